package sqlserver

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"slices"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
)

// The values of __$operation. An update that moves a key, or that the server defers, is a delete and an insert.
const (
	opDelete = iota + 1
	opInsert
	opBefore
	opAfter
)

// entry is one change, laid out so that entries sort into the order of the log: the commit's LSN, the
// command, the table and a serial number, which keeps the server's order, and then the encoded record.
type entry []byte

const (
	commandAt = len(lsn{})
	tableAt   = commandAt + 4
	recordAt  = tableAt + 4 + 8
)

func (e entry) commit() lsn { return lsn(e) }
func (e entry) table() int  { return int(binary.BigEndian.Uint32(e[tableAt:])) }

func (e entry) writeTo(feed *capture.Feed, table change.TableID) error {
	var record change.Record
	if _, err := record.Decode(e[recordAt:]); err != nil {
		return err
	}
	record.Table = table
	return feed.Append(record)
}

// header is what a change table says about a row.
type header struct {
	command, operation int64
	// bytes holds the commit's LSN, the row's own LSN and the update mask.
	bytes sql.RawBytes
}

// headerColumns packs five columns into two, since the driver allocates for each.
const headerColumns = "CONVERT(bigint, COALESCE(c.[__$command_id], 0)) * 8 + c.[__$operation], " +
	"c.[__$start_lsn] + c.[__$seqval] + COALESCE(c.[__$update_mask], 0x00)"

// Scan takes the first of those.
func (h *header) Scan(value any) error {
	packed, _ := value.(int64)
	h.command, h.operation = packed/8, packed%8
	return nil
}

// changesQuery orders by __$command_id, since __$seqval alone can put a deferred update's insert before its delete.
// The change table has NULL for a computed column, so the server works out its formula.
func changesQuery(t *table) string {
	columns := dialect.Join(t.Columns, ", ", func(_ int, c sqlserver.Column) string {
		if c.Computed {
			return c.Select("CONVERT(" + c.SQL() + ", " + t.formulas[c.ID] + ")")
		}
		return c.Select("c." + sqlserver.Quote(c.Name))
	})
	return "SELECT " + headerColumns + ", " + columns + " FROM " + changeTable(t.instance.name) + inWindow + " ORDER BY c.[__$start_lsn], c.[__$command_id], c.[__$seqval], c.[__$operation]"
}

var errUnpaired = fault.Table("the two rows of an update do not follow each other")

// readChanges adds the changes of one of the window's tables.
func (s *stream) readChanges(ctx context.Context, w *window, index int) error {
	t := w.tables[index]
	var (
		h           header
		row, before []byte
		e, mark     []byte
		serial      uint64
		images      = newImages(t, s.options.WantsWholeRows(t.Schema, t.Name))
	)
	fields := append([]any{&h, &h.bytes}, sqlserver.Fields(t.Columns, &row)...)
	err := sqlserver.Each(ctx, s.session, changesQuery(t), fields, func() error {
		const size = len(lsn{})
		if len(h.bytes) < 2*size {
			return fault.Table("a row has no LSN")
		}
		commit, sequence, mask := h.bytes[:size], h.bytes[size:2*size], h.bytes[2*size:]
		if (h.operation == opAfter) != (len(before) > 0) {
			return errUnpaired
		}
		var record change.Record
		rowsRead := byte(1)
		switch h.operation {
		case opBefore:
			before, row = row, before
			return nil
		case opInsert:
			record.Kind, record.New = change.Insert, row
		case opDelete:
			record.Kind, record.Old = change.Delete, images.deleted(row)
		case opAfter:
			record.Kind, rowsRead = change.Update, 2
			record.Old, record.New = images.updated(before, row, mask)
		default:
			return fault.Table("it has the unknown operation %d", h.operation)
		}
		if images.whole {
			mark = append(append(mark[:0], sequence...), rowsRead)
			record.Mark = mark
		}
		serial++
		e = binary.BigEndian.AppendUint32(append(e[:0], commit...), uint32(h.command))
		e = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(e, uint32(index)), serial)
		e, row, before = record.AppendTo(e), row[:0], before[:0]
		return w.changes.Add(e, 1)
	}, w.bounds()...)
	if err == nil && len(before) > 0 {
		return errUnpaired
	}
	return err
}

// images mends the rows of a change table, which has NULL for some large values.
type images struct {
	*table
	whole bool
	// large and computed hold positions of columns. The latter leaves out the key.
	large, computed []int
	old, new        []change.Cell
	before, after   []byte
}

func newImages(t *table, whole bool) *images {
	m := &images{table: t, whole: whole}
	for at, c := range t.Columns {
		if isLarge(c) {
			m.large = append(m.large, at)
		} else if c.Computed && !slices.Contains(t.Key, at) {
			m.computed = append(m.computed, at)
		}
	}
	return m
}

// deleted leaves out what the change table never has of an old row: text, ntext and image.
func (m *images) deleted(row change.Row) change.Row {
	if len(m.large) == 0 {
		return row
	}
	m.old = row.Cells(m.old)
	for _, at := range m.large {
		if isLegacyLarge(m.Columns[at]) {
			m.old[at] = change.Absent
		}
	}
	m.before = appendRow(m.before[:0], m.old)
	return m.before
}

// updated leaves out the old row where the key is enough.
//
// An old row has NULL for a large value that did not change. Microsoft documents the new row as
// complete. Where an absent cell will do, a NULL in it that the mask calls unchanged is not relied on.
func (m *images) updated(before, after change.Row, mask []byte) (change.Row, change.Row) {
	m.old, m.new = before.Cells(m.old), after.Cells(m.new)
	needsOld := m.whole || len(m.Key) == 0
	for _, at := range m.large {
		switch unchanged := !isSet(mask, m.instance.columns[m.Columns[at].ID].ordinal); {
		case unchanged && m.new[at].IsNull() && !needsOld:
			m.old[at], m.new[at] = change.Absent, change.Absent
		case unchanged:
			m.old[at] = m.new[at]
		case isLegacyLarge(m.Columns[at]):
			m.old[at] = change.Absent
		}
	}
	if len(m.large) > 0 {
		for _, at := range m.computed {
			m.old[at] = change.Absent
		}
		m.before, m.after = appendRow(m.before[:0], m.old), appendRow(m.after[:0], m.new)
		before, after = m.before, m.after
	}
	if needsOld || slices.ContainsFunc(m.Key, func(at int) bool { return !bytes.Equal(m.old[at], m.new[at]) }) {
		return before, after
	}
	return nil, after
}

// isSet counts the bits of an update mask from its last byte.
func isSet(mask []byte, ordinal int) bool {
	at := len(mask) - 1 - (ordinal-1)/8
	return at >= 0 && mask[at]>>((ordinal-1)%8)&1 != 0
}

func appendRow(dst []byte, cells []change.Cell) []byte {
	dst = change.BeginRow(dst, len(cells))
	for _, cell := range cells {
		dst = append(dst, cell...)
	}
	return dst
}
