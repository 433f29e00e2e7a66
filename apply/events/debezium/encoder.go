// Package debezium writes events as the Kafka records that Debezium's JSON converter makes.
package debezium

import (
	"regexp"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/fault"
)

// The ways to write a decimal, as in Debezium's decimal.handling.mode.
const (
	Precise = "precise"
	String  = "string"
	Double  = "double"
)

// The headers. The last two are followed by a column's name.
const (
	newKeyHeader      = "__debezium.newkey"
	oldKeyHeader      = "__debezium.oldkey"
	resetHeader       = "__tailrace.reset"
	originalHeader    = "__tailrace.original."
	unavailableHeader = "__tailrace.unavailable."
)

// Message is a Kafka record. It is valid until the next is made.
type Message struct {
	Topic string
	// Key is nil for a table without one, and Value for a tombstone.
	Key, Value []byte
	Headers    []Header
	// Voids says that the message concerns all keys of the topic.
	Voids bool
}

// Header is a header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Format says how events are written.
type Format struct {
	// Prefix starts each topic. Engine and Database are the source's.
	Prefix, Engine, Database string
	Schemas                  bool
	Decimals                 string
	// Locator may be nil.
	Locator change.Locator
}

// Encoder is used by one goroutine.
type Encoder struct {
	Format
	plans         map[change.TableID]*plan
	message       Message
	before, after []change.Cell
	key, otherKey []byte
	value, text   []byte
	rejects       int64
	times         times
	numbers       numbers
}

var illegalInTopic = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

const maxTopicLength = 249

// Topic is that of a table's events.
func (f Format) Topic(table *change.Table) string {
	middle := table.Schema
	if middle == "" {
		middle = f.Database
	} else if f.Engine == sqlServer {
		middle = f.Database + "." + middle
	}
	return legalTopic(f.Prefix + "." + middle + "." + table.Name)
}

func legalTopic(name string) string {
	name = illegalInTopic.ReplaceAllString(name, "_")
	return name[:min(len(name), maxTopicLength)]
}

// Encode passes on the messages of an event.
func (e *Encoder) Encode(event *events.Event, emit func(*Message) error) (err error) {
	p := e.planOf(event.Table)
	e.before, e.after = cellsOf(event.Before, e.before), cellsOf(event.After, e.after)
	send := func(op string, key []byte, before, after []change.Cell, headers ...Header) error {
		e.message = Message{Topic: p.topic, Key: key, Headers: append(e.message.Headers[:0], headers...), Voids: op == "t"}
		if isNotice(op) {
			e.message.Topic = legalTopic(e.Prefix + ".tailrace_notices")
		}
		e.message.Value = e.envelope(p, event, op, before, after)
		if err := emit(&e.message); err != nil || op != "d" || key == nil {
			return err
		}
		e.message.Value = nil
		return emit(&e.message)
	}
	switch event.Op {
	case events.Loaded, events.Redefine:
		return nil
	case events.Reset:
		return send("t", nil, nil, nil, Header{resetHeader, []byte(event.Reason)})
	case events.Truncate:
		return send("t", nil, nil, nil)
	case events.DeleteWhere, events.UpdateWhere, events.DeleteRange, events.Indirect:
		return send(string(event.Op), p.noticeKey, e.before, e.after)
	case events.Delete:
		if e.key, err = e.appendKey(e.key[:0], p, e.before); err != nil {
			return err
		}
		return send("d", e.key, e.before, nil)
	default:
	}
	if e.key, err = e.appendKey(e.key[:0], p, e.after); err != nil {
		return err
	}
	switch {
	case event.Op == events.Read:
		return send("r", e.key, nil, e.after)
	case event.Op == events.Insert:
		return send("c", e.key, nil, e.after)
	case !events.MovesKey(e.before, e.after, p.key):
		if len(e.before) > 0 && event.Before.HasAbsent() {
			return send("u", e.key, nil, e.after)
		}
		return send("u", e.key, e.before, e.after)
	}
	if e.otherKey, err = e.appendKey(e.otherKey[:0], p, e.before); err != nil {
		return err
	}
	if err := send("d", e.otherKey, e.before, nil, Header{newKeyHeader, e.payloadOf(p, e.key)}); err != nil {
		return err
	}
	return send("c", e.key, nil, e.after, Header{oldKeyHeader, e.payloadOf(p, e.otherKey)})
}

// isNotice tells Tailrace's own operations from Debezium's, which are one letter.
func isNotice(op string) bool { return len(op) > 1 }

func cellsOf(row change.Row, buffer []change.Cell) []change.Cell {
	if len(row) == 0 {
		return buffer[:0]
	}
	return row.Cells(buffer)
}

func (e *Encoder) payloadOf(p *plan, key []byte) []byte {
	if !e.Schemas {
		return key
	}
	return key[len(p.keyOpening) : len(key)-1]
}

func (e *Encoder) closed(dst []byte) []byte {
	if e.Schemas {
		return append(dst, '}')
	}
	return dst
}

func (e *Encoder) appendKey(dst []byte, p *plan, cells []change.Cell) ([]byte, error) {
	if len(p.key) == 0 {
		return nil, nil
	}
	dst = append(dst, p.keyOpening...)
	separator := byte('{')
	for _, at := range p.key {
		var fits bool
		f := &p.fields[at]
		if dst = append(append(dst, separator), f.label...); cells[at].HasValue() {
			dst, fits = f.write(e, dst, cells[at].Value())
		} else if fits = cells[at].IsNull(); fits {
			dst = append(dst, "null"...)
		}
		if !fits {
			return dst, fault.Table("a value of the key column %s is missing or does not fit Debezium's type %s: correct it at the source, or try decimals=string", f.Field, f.Type)
		}
		separator = ','
	}
	return e.closed(append(dst, '}')), nil
}

func (e *Encoder) envelope(p *plan, event *events.Event, op string, before, after []change.Cell) []byte {
	e.rejects = 0
	dst := e.appendRow(append(append(e.value[:0], p.valueOpening...), `{"before":`...), p, before, false, isNotice(op))
	dst = e.appendRow(append(dst, `,"after":`...), p, after, true, isNotice(op))
	if e.rejects > 0 && event.Rejected != nil {
		event.Rejected(e.rejects)
	}
	dst = append(append(e.appendSource(dst, p, event), opOpening...), op...)
	dst = append(dst, e.times.processed...)
	if event.Op == events.Indirect {
		e.message.Headers = append(e.message.Headers, Header{"__tailrace.through", []byte(event.Reason)})
	}
	e.value = e.closed(append(dst, '}'))
	return e.value
}

// appendRow leaves out the absent cells of a sparse row. Otherwise they are null, or in a new row unavailable.
func (e *Encoder) appendRow(dst []byte, p *plan, cells []change.Cell, isNew, sparse bool) []byte {
	if len(cells) == 0 {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	for i, cell := range cells {
		f := &p.fields[i]
		if sparse && cell.IsAbsent() {
			continue
		} else if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = append(dst, f.label...)
		if cell.HasValue() {
			if written, fits := f.write(e, dst, cell.Value()); fits {
				dst = written
				continue
			} else if isNew {
				e.rejects++
				e.message.Headers = append(e.message.Headers, Header{originalHeader + f.Field, change.AppendText(nil, f.kind, cell.Value())})
			}
		} else if isNew && cell.IsAbsent() {
			e.message.Headers = append(e.message.Headers, Header{unavailableHeader + f.Field, nil})
			dst = append(dst, f.unavailable()...)
			continue
		}
		dst = append(dst, "null"...)
	}
	return append(dst, '}')
}
