package staged

import (
	"context"

	"tailrace/apply/fold"
	"tailrace/change"
	"tailrace/internal/fault"
)

// Mender replaces the rows under some identities with the right ones, and keeps
// those current while the table's changes go by.
type Mender struct {
	writer *Writer
	// keys are the identities to be cleared, and tracked the same as a set.
	keys    change.Rows
	tracked map[string]bool
	cells   []change.Cell
}

// Mender takes the identities that are wrong, or the surplus rows of a table with none, and the right rows.
func (t *Target) Mender(source *change.Table, layout *Layout, remove, add change.Rows) (*Mender, error) {
	m := &Mender{writer: t.Writer(source, layout), tracked: make(map[string]bool)}
	for row := range add.All() {
		if err := m.writer.Add(&change.Record{Kind: change.Insert, New: row}); err != nil {
			return nil, err
		}
	}
	for row := range remove.All() {
		if len(source.Identity) > 0 {
			m.track(row)
		} else if err := m.writer.Add(&change.Record{Kind: change.Delete, Old: row}); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *Mender) track(key []byte) {
	if !m.tracked[string(key)] {
		m.tracked[string(key)], m.keys = true, append(m.keys, key...)
	}
}

// keyOf returns a row's identity, or nil if there is no row or it does not say.
func (m *Mender) keyOf(row change.Row) []byte {
	if len(row) == 0 {
		return nil
	}
	m.cells = row.Cells(m.cells)
	key := change.Row(change.AppendPicked(nil, m.cells, m.writer.Source.Identity))
	if key.HasAbsent() {
		return nil
	}
	return key
}

// Follow takes an Insert, Update or Delete that the target has had since the comparison.
func (m *Mender) Follow(record *change.Record) error {
	if len(m.tracked) == 0 {
		return nil // Adding and removing copies is right before and after any change.
	}
	from, to := m.keyOf(record.Old), m.keyOf(record.New)
	if from == nil {
		from = to
	}
	switch {
	case m.tracked[string(from)]:
		if to != nil {
			m.track(to)
		}
		return m.writer.Add(record)
	case !m.tracked[string(to)]:
		return nil
	case change.Row(record.New).HasAbsent():
		return fault.Table("a row whose cells only the target has took the key of a wrong one")
	default:
		return m.writer.Add(&change.Record{Kind: change.Insert, New: record.New})
	}
}

// Write makes the changes in the session's transaction.
func (m *Mender) Write(ctx context.Context, s *Session) error {
	if len(m.keys) > 0 {
		if err := m.writer.deleteKeys(ctx, s, m.keys, nil); err != nil {
			return err
		}
	}
	return m.writer.Flush(ctx, s, new(fold.Net))
}
