package debezium

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"tailrace/change"
)

// schema is one of Kafka Connect, with its keys in the converter's order, on which a key's partition depends.
type schema struct {
	Type       string          `json:"type"`
	Fields     []schema        `json:"fields,omitempty"`
	Items      *schema         `json:"items,omitempty"`
	Optional   bool            `json:"optional"`
	Name       string          `json:"name,omitempty"`
	Version    int             `json:"version,omitempty"`
	Doc        string          `json:"doc,omitempty"`
	Parameters *parameters     `json:"parameters,omitempty"`
	Default    json.RawMessage `json:"default,omitempty"`
	Field      string          `json:"field,omitempty"`
}

type parameters struct {
	Scale     string `json:"scale,omitempty"`
	Precision string `json:"connect.decimal.precision,omitempty"`
	Length    string `json:"length,omitempty"`
	Allowed   string `json:"allowed,omitempty"`
}

// plan holds all of a table's messages that is the same in each.
type plan struct {
	table                    *change.Table
	topic                    string
	fields                   []field
	key                      []int
	keyOpening, valueOpening string
	source                   sourceBlock
	// noticeKey keeps a table's notices in order.
	noticeKey []byte
}

func optional(name, kind string) schema { return schema{Type: kind, Optional: true, Field: name} }

func required(name, kind string) schema { return schema{Type: kind, Field: name} }

func marshal[Value string | schema](value Value) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Neither type can fail.
	return strings.TrimSpace(text.String())
}

func (e *Encoder) planOf(table *change.Table) *plan {
	if p := e.plans[table.ID]; p != nil && p.table == table {
		return p
	}
	if e.plans == nil {
		e.plans = make(map[change.TableID]*plan)
	}
	e.plans[table.ID] = e.newPlan(table)
	return e.plans[table.ID]
}

func (e *Encoder) newPlan(table *change.Table) *plan {
	p := &plan{table: table, topic: e.Topic(table), key: table.Identity}
	if len(p.key) == 0 {
		p.key = table.Key
	}
	for at, column := range table.Columns {
		f := e.fieldOf(column.Type)
		f.Field, f.Optional, f.kind, f.label = column.Name, true, column.Type.Kind, marshal(column.Name)+":"
		// Kafka Connect reads null as the default, which must not stand in for a value that did not fit.
		if slices.Contains(p.key, at) || slices.Contains(alwaysFit, f.kind) {
			f.Default = e.defaultOf(&f, column.Default)
		}
		p.fields = append(p.fields, f)
	}
	var source schema
	p.source, source = e.sourceBlockOf(table)
	if p.noticeKey = []byte(marshal(p.topic)); e.Schemas {
		p.noticeKey = []byte(opening(schema{Type: "string"}) + marshal(p.topic) + "}")
		p.describe(source)
	}
	return p
}

var alwaysFit = []change.Kind{change.Bool, change.Int16, change.Int32, change.Int64, change.Float32, change.Float64, change.Text, change.UUID, change.JSON}

// standIns are what Debezium gives for a default that is computed, such as that of a serial column.
var standIns = map[change.Kind]string{
	change.Bool: "false", change.Int16: "0", change.Int32: "0", change.Int64: "0", change.Float32: "0", change.Float64: "0", change.Decimal: "0",
	change.Text: "", change.JSON: "{}", change.UUID: "00000000-0000-0000-0000-000000000000", change.Date: "1970-01-01", change.Time: "00:00:00",
	change.Timestamp: "1970-01-01 00:00:00", change.TimestampTZ: "1970-01-01 00:00:00+00",
}

func (e *Encoder) defaultOf(f *field, row change.Row) json.RawMessage {
	if len(row) == 0 {
		return nil
	}
	cell := change.Cell(row.Body())
	if standIn, found := standIns[f.kind]; found && cell.IsAbsent() {
		cell, _ = change.AppendParsed(nil, f.kind, []byte(standIn)) // Each is valid.
	}
	if cell.HasValue() {
		if written, fits := f.write(e, nil, cell.Value()); fits {
			return written
		}
	}
	return nil
}

// SameKeys reports whether a row has the same bytes for its key, and so the same partition, under both definitions.
func (e *Encoder) SameKeys(former, table *change.Table) bool {
	was, is := e.newPlan(former), e.newPlan(table)
	return was.keyOpening == is.keyOpening && slices.EqualFunc(was.key, is.key, func(a, b int) bool {
		x, y := &was.fields[a], &is.fields[b]
		return x.label == y.label && x.Name == y.Name && former.Columns[a].Type.Scale == table.Columns[b].Type.Scale
	})
}

func opening(of schema) string { return `{"schema":` + marshal(of) + `,"payload":` }

func (p *plan) describe(source schema) {
	key := schema{Type: "struct", Name: p.topic + ".Key"}
	for _, at := range p.key {
		column := p.fields[at].schema
		column.Optional = false
		key.Fields = append(key.Fields, column)
	}
	before := schema{Type: "struct", Optional: true, Name: p.topic + ".Value", Field: "before"}
	for _, f := range p.fields {
		before.Fields = append(before.Fields, f.schema)
	}
	after := before
	after.Field = "after"
	transaction := schema{Type: "struct", Optional: true, Name: "event.block", Version: 1, Field: "transaction", Fields: []schema{
		required("id", "string"), required("total_order", "int64"), required("data_collection_order", "int64"),
	}}
	p.keyOpening, p.valueOpening = opening(key), opening(schema{Type: "struct", Name: p.topic + ".Envelope", Version: 2, Fields: []schema{
		before, after, source, transaction, required("op", "string"), optional("ts_ms", "int64"), optional("ts_us", "int64"), optional("ts_ns", "int64"),
	}})
}
