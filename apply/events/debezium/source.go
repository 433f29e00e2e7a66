package debezium

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strconv"
	"time"

	"tailrace/apply/events"
	"tailrace/change"
)

// The engines that Debezium has too.
const (
	postgres  = "postgres"
	mysql     = "mysql"
	sqlServer = "sqlserver"
)

// offsetLabel opens the last field of the source block, and opOpening follows the block.
const offsetLabel, opOpening = `,"offset":`, `,"transaction":null,"op":"`

// connector is an engine in Debezium, with its own fields of the source block.
type connector struct {
	name   string
	fields []schema
	write  func(e *Encoder, dst []byte, at change.Coordinates, loaded bool) []byte
}

var connectors = map[string]connector{
	postgres: {"postgresql", []schema{optional("txId", "int64"), optional("lsn", "int64"), optional("xmin", "int64")}, writePostgres},
	mysql: {"mysql", []schema{
		optional("server_id", "int64"), optional("gtid", "string"), optional("file", "string"), optional("pos", "int64"),
		optional("row", "int32"), optional("thread", "int64"), optional("query", "string"),
	}, writeMySQL},
	sqlServer: {"sqlserver", []schema{optional("change_lsn", "string"), optional("commit_lsn", "string"), optional("event_serial_no", "int64")}, writeSQLServer},
}

// number remembers its digits, since the next event is likely to have the same.
type number struct {
	value  uint64
	digits []byte
}

func (n *number) of(value uint64) []byte {
	if value != n.value || n.digits == nil {
		n.value, n.digits = value, strconv.AppendUint(n.digits[:0], value, 10)
	}
	return n.digits
}

type numbers struct{ previous, change, transaction, server number }

func writePostgres(e *Encoder, dst []byte, at change.Coordinates, _ bool) []byte {
	if dst = append(dst, `,"txId":`...); at.Transaction == 0 {
		dst = append(dst, "null"...)
	} else {
		dst = append(dst, e.numbers.transaction.of(at.Transaction)...)
	}
	return append(append(append(dst, `,"lsn":`...), e.numbers.change.of(at.Change)...), `,"xmin":null`...)
}

func writeMySQL(e *Encoder, dst []byte, at change.Coordinates, loaded bool) []byte {
	dst = append(append(append(dst, `,"server_id":`...), e.numbers.server.of(uint64(at.Server))...), `,"gtid":`...)
	if at.Origin == "" || loaded {
		dst = append(dst, "null"...)
	} else {
		dst = append(append(append(append(dst, '"'), at.Origin...), e.numbers.transaction.of(at.Transaction)...), '"')
	}
	e.text = append(e.text[:0], at.File...)
	dst, _ = writeString(e, append(dst, `,"file":`...), e.text)
	dst = append(append(append(dst, `,"pos":`...), e.numbers.change.of(at.Change)...), `,"row":`...)
	return append(strconv.AppendUint(dst, at.Row, 10), `,"thread":null,"query":null`...)
}

func writeSQLServer(_ *Encoder, dst []byte, at change.Coordinates, _ bool) []byte {
	dst = appendLSN(append(appendLSN(append(dst, `,"change_lsn":`...), at.ChangeLSN), `,"commit_lsn":`...), at.CommitLSN)
	if dst = append(dst, `,"event_serial_no":`...); at.Row == 0 {
		return append(dst, "null"...)
	}
	return strconv.AppendUint(dst, at.Row, 10)
}

func appendLSN(dst []byte, lsn [10]byte) []byte {
	if lsn == [10]byte{} {
		return append(dst, "null"...)
	}
	dst = append(hex.AppendEncode(append(dst, '"'), lsn[:4]), ':')
	return append(hex.AppendEncode(append(hex.AppendEncode(dst, lsn[4:8]), ':'), lsn[8:]), '"')
}

// sourceBlock holds what is the same in all of a table's source blocks.
type sourceBlock struct {
	connector
	opening, database, names string
	// nowhere has the connector's fields for a source that has no coordinates.
	nowhere string
}

func (f Format) sourceBlockOf(table *change.Table) (b sourceBlock, described schema) {
	b.connector = connectors[f.Engine]
	b.name = cmp.Or(b.name, f.Engine)
	b.opening = `,"source":{"version":"tailrace","connector":` + marshal(b.name) + `,"name":` + marshal(f.Prefix) + `,"ts_ms":`
	b.database = `","db":` + marshal(f.Database) + `,"sequence":`
	fields := []schema{
		required("version", "string"), required("connector", "string"), required("name", "string"), required("ts_ms", "int64"),
		optional("snapshot", "string"), required("db", "string"), optional("sequence", "string"), optional("ts_us", "int64"), optional("ts_ns", "int64"),
	}
	if table.Schema != "" {
		b.names, fields = `,"schema":`+marshal(table.Schema), append(fields, required("schema", "string"))
	}
	b.names, fields = b.names+`,"table":`+marshal(table.Name), append(fields, required("table", "string"))
	for _, field := range b.fields {
		b.nowhere, fields = b.nowhere+`,"`+field.Field+`":null`, append(fields, field)
	}
	return b, schema{Type: "struct", Fields: append(fields, required("offset", "int64")), Name: "io.debezium.connector." + b.name + ".Source", Field: "source"}
}

func (e *Encoder) locate(position change.Position, mark []byte) (at change.Coordinates, known bool) {
	if e.Locator == nil {
		return at, false
	}
	return e.Locator(position, mark)
}

func (e *Encoder) appendSource(dst []byte, p *plan, event *events.Event) []byte {
	b, loaded := &p.source, event.Op == events.Read
	e.times.advance(event.Committed)
	at, known := e.locate(event.Position, event.Mark)
	dst = append(append(append(dst, b.opening...), e.times.millis...), `,"snapshot":"`...)
	if dst = append(strconv.AppendBool(dst, loaded), b.database...); known && e.Engine == postgres {
		dst = e.appendSequence(dst, event.Previous, at.Change)
	} else {
		dst = append(dst, "null"...)
	}
	if dst = append(append(dst, e.times.fine...), b.names...); known && b.write != nil {
		dst = b.write(e, dst, at, loaded)
	} else {
		dst = append(dst, b.nowhere...)
	}
	return append(strconv.AppendUint(append(dst, offsetLabel...), uint64(event.Offset), 10), '}')
}

// Origin reads the offset of a message's event. It is not known for a tombstone, or a record that Tailrace did not write.
func Origin(value []byte) (offset change.Offset, voids, known bool) {
	end := bytes.LastIndex(value, []byte("}"+opOpening))
	if end < 0 {
		return 0, false, false
	}
	label := bytes.TrimRight(value[:end], "0123456789")
	n, err := strconv.ParseUint(string(value[len(label):end]), 10, 64)
	return change.Offset(n), bytes.HasPrefix(value[end+1+len(opOpening):], []byte(`t"`)), err == nil && bytes.HasSuffix(label, []byte(offsetLabel))
}

func (e *Encoder) appendSequence(dst []byte, previous change.Position, lsn uint64) []byte {
	if before, known := e.locate(previous, nil); known {
		dst = append(append(append(dst, `"[\"`...), e.numbers.previous.of(before.Commit)...), `\",\"`...)
	} else {
		dst = append(dst, `"[null,\"`...)
	}
	return append(append(dst, e.numbers.change.of(lsn)...), `\"]"`...)
}

// times are the texts of when an event was committed, and when it was processed.
type times struct {
	committed               time.Time
	millis, fine, processed []byte
	uses                    int
}

// advance reads the clock once for each transaction, and now and then within a long one.
func (t *times) advance(committed time.Time) {
	const mostUses = 256
	if t.uses++; t.millis != nil && t.uses < mostUses && committed.Equal(t.committed) {
		return
	}
	micros, now := committed.UnixMicro(), time.Now().UnixMicro()
	t.committed, t.uses = committed, 0
	t.millis, t.fine = strconv.AppendInt(t.millis[:0], micros/1000, 10), appendFineTimes(t.fine[:0], micros)
	t.processed = appendFineTimes(strconv.AppendInt(append(t.processed[:0], `","ts_ms":`...), now/1000, 10), now)
}

func appendFineTimes(dst []byte, micros int64) []byte {
	dst = append(dst, `,"ts_us":`...)
	start := len(dst)
	dst = strconv.AppendInt(dst, micros, 10)
	digits := dst[start:]
	if dst = append(append(dst, `,"ts_ns":`...), digits...); micros == 0 {
		return dst
	}
	return append(dst, "000"...)
}
