package debezium

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"tailrace/change"
)

// schema is one of Kafka Connect, with its keys in the converter's order, on which a key's partition depends.
type schema struct {
	Type       string      `json:"type"`
	Fields     []schema    `json:"fields,omitempty"`
	Optional   bool        `json:"optional"`
	Name       string      `json:"name,omitempty"`
	Version    int         `json:"version,omitempty"`
	Doc        string      `json:"doc,omitempty"`
	Parameters *parameters `json:"parameters,omitempty"`
	Field      string      `json:"field,omitempty"`
}

type parameters struct {
	Scale     string `json:"scale,omitempty"`
	Precision string `json:"connect.decimal.precision,omitempty"`
	Length    string `json:"length,omitempty"`
	Allowed   string `json:"allowed,omitempty"`
}

// plan holds all of a table's messages that is the same in each.
type plan struct {
	table                                      *change.Table
	topic                                      string
	fields                                     []field
	key                                        []int
	keyOpening, valueOpening                   string
	sourceOpening, sourceMiddle, sourceClosing string
	// noticeKey keeps a table's notices in order.
	noticeKey []byte
}

// connectors has each engine's name in Debezium, and the fields of its source block that Tailrace leaves null.
var connectors = map[string]struct {
	name  string
	nulls []schema
}{
	"postgres": {"postgresql", []schema{optional("txId", "int64"), optional("lsn", "int64"), optional("xmin", "int64")}},
	"mysql": {"mysql", []schema{
		optional("server_id", "int64"), optional("gtid", "string"), optional("file", "string"), optional("pos", "int64"),
		optional("row", "int32"), optional("thread", "int64"), optional("query", "string"),
	}},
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
	p := &plan{table: table, topic: e.Topic(table), key: table.Identity}
	if len(p.key) == 0 {
		p.key = table.Key
	}
	for _, column := range table.Columns {
		f := e.fieldOf(column.Type)
		f.Field, f.Optional, f.kind, f.label = column.Name, true, column.Type.Kind, marshal(column.Name)+":"
		p.fields = append(p.fields, f)
	}
	connector := connectors[e.Engine]
	connector.name = cmp.Or(connector.name, e.Engine)
	p.sourceOpening = `,"source":{"version":"tailrace","connector":` + marshal(connector.name) + `,"name":` + marshal(e.Prefix) + `,"ts_ms":`
	p.sourceMiddle = `","db":` + marshal(e.Database) + `,"sequence":null`
	source := []schema{
		required("version", "string"), required("connector", "string"), required("name", "string"), required("ts_ms", "int64"),
		optional("snapshot", "string"), required("db", "string"), optional("sequence", "string"), optional("ts_us", "int64"), optional("ts_ns", "int64"),
	}
	if table.Schema != "" {
		p.sourceClosing, source = `,"schema":`+marshal(table.Schema), append(source, required("schema", "string"))
	}
	p.sourceClosing, source = p.sourceClosing+`,"table":`+marshal(table.Name), append(source, required("table", "string"))
	for _, null := range connector.nulls {
		p.sourceClosing, source = p.sourceClosing+`,"`+null.Field+`":null`, append(source, null)
	}
	p.sourceClosing, source = p.sourceClosing+`,"offset":`, append(source, required("offset", "int64"))
	if p.noticeKey = []byte(marshal(p.topic)); e.Schemas {
		p.noticeKey = []byte(opening(schema{Type: "string"}) + marshal(p.topic) + "}")
		p.describe(schema{Type: "struct", Fields: source, Name: "io.debezium.connector." + connector.name + ".Source", Field: "source"})
	}
	if e.plans == nil {
		e.plans = make(map[change.TableID]*plan)
	}
	e.plans[table.ID] = p
	return p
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
