package postgres

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// Why a change cannot be put in the log. Each makes its table stale.
var (
	errShape    = errors.New("its columns changed in a way that the stream does not tell apart")
	errIdentity = errors.New("changes were logged without the columns that name their rows")
	errLabel    = errors.New("an enum label was renamed")
	errValue    = errors.New("the stream holds a value that cannot be read")
)

// binding turns the tuples of one layout into rows of a table.
type binding struct {
	table     *change.Table
	fields    int
	cells     []cellPlan
	generated []*generator
}

// cellPlan says where a column's cell comes from.
type cellPlan struct {
	// field is -1 if the tuples do not have the column; then constant stands in.
	field    int
	constant change.Cell
	kind     change.Kind
	inOld    bool
	// verbatim says that the binary form is the cell.
	verbatim bool
	jsonb    bool
	width    int
	labels   *pg.LabelSet
}

// bind works out a binding for a transaction that commits at commit.
func bind(shape *layout, known *captured, l *leaf, relation *pg.Relation, commit LSN) (*binding, error) {
	ids, ok := align(shape.fields, known.origin, l, commit)
	if !ok {
		return nil, errShape
	}
	b := &binding{table: known.table, fields: len(shape.fields)}
	for i, c := range known.table.Columns {
		attribute, kind := relation.Attributes[i], c.Type.Kind
		plan := cellPlan{field: slices.Index(ids, c.ID), kind: kind, width: kind.Width(), jsonb: attribute.BaseOID == pgtype.JSONBOID}
		plan.verbatim = !plan.jsonb && kind != change.Float32 && kind != change.Float64 && kind != change.Native
		switch {
		case plan.field >= 0:
			plan.inOld = shape.fields[plan.field].inOld
		case known.origin.column(c.ID).Unsent:
			plan.constant = change.Absent
		case c.Fill != nil:
			plan.constant = c.Fill.Body()
		default:
			plan.constant = change.Null
		}
		plan.labels = attribute.LabelSet()
		b.cells = append(b.cells, plan)
	}
	identity := known.table.Identity
	if shape.identity == fullIdentity {
		// Such a layout does not show whether the key was in force.
		if len(identity) > 0 && commit < known.origin.KeyedBy {
			return nil, errIdentity
		}
	} else if slices.ContainsFunc(identity, func(at int) bool { return !b.cells[at].inOld }) {
		return nil, errIdentity
	}
	return b, nil
}

// convert sets the record to the change in m, reusing the record's buffers.
func (b *binding) convert(record *change.Record, m *message) (err error) {
	record.Table, record.Old, record.New = b.table.ID, record.Old[:0], record.New[:0]
	switch m.kind {
	case insertMessage:
		record.Kind = change.Insert
	case updateMessage:
		record.Kind = change.Update
	default:
		record.Kind = change.Delete
	}
	if record.Kind != change.Insert && len(b.table.Identity) == 0 && m.oldTag != wholeOldTuple {
		return errIdentity
	}
	if m.oldTag != 0 {
		if record.Old, err = b.appendRow(record.Old, m.old, m.oldTag == keyTuple); err != nil {
			return err
		}
		// The old tuple has the large values that the update left alone, as far as it goes.
		for i := range min(len(m.new), len(m.old)) {
			if m.new[i].tag == unchangedValue && m.old[i].tag != nullValue {
				m.new[i] = m.old[i]
			}
		}
	}
	if record.Kind == change.Delete {
		return nil
	}
	if record.Kind == change.Insert && slices.ContainsFunc(m.new, func(v value) bool { return v.tag == unchangedValue }) {
		return errValue
	}
	record.New, err = b.appendRow(record.New, m.new, false)
	return err
}

func (b *binding) appendRow(row []byte, values []value, keyOnly bool) (_ []byte, err error) {
	if len(values) != b.fields {
		return row, errShape
	}
	row = change.BeginRow(row, len(b.cells))
	for i := range b.cells {
		plan := &b.cells[i]
		switch {
		case keyOnly && !plan.inOld:
			row = append(row, change.Absent...)
		case plan.field < 0:
			row = append(row, plan.constant...)
		default:
			if row, err = plan.appendCell(row, &values[plan.field]); err != nil {
				return row, err
			}
		}
	}
	return row, nil
}

func (p *cellPlan) appendCell(row []byte, v *value) ([]byte, error) {
	const jsonbVersion = 1
	switch {
	case v.tag == nullValue:
		return append(row, change.Null...), nil
	case v.tag == unchangedValue:
		return append(row, change.Absent...), nil
	case p.labels != nil && !p.labels.Covers(v.data):
		return row, errLabel
	case v.tag == textValue:
		row, err := change.AppendParsed(row, p.kind, v.data)
		if err != nil {
			return row, errValue
		}
		return row, nil
	case p.width != 0 && p.width != len(v.data):
		return row, errValue
	case p.verbatim:
		return change.AppendCell(row, v.data), nil
	case p.width != 0: // A NaN has many bit patterns.
		return change.AppendFloat(row, p.kind, change.Float(v.data)), nil
	case p.jsonb && len(v.data) > 0 && v.data[0] == jsonbVersion:
		return change.AppendCell(row, v.data[1:]), nil
	default:
		return row, errValue
	}
}
