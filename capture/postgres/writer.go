package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/change"
)

const heldBytes = 1 << 20

// writer passes records to the feed. From a row with generated columns on, it holds
// them back until drain, so that the source computes those for many rows at once.
type writer struct {
	feed *capture.Feed
	conn *pgx.Conn
	// uncommitted says that records were added since the last Commit.
	uncommitted bool
	// staled are the tables that the feed's open transaction has marked stale.
	staled []change.TableID

	// marks says that some subscriber may pass LSNs on. mark is that of the message being received.
	marks bool
	mark  []byte

	// held are encoded records, and generators has an entry for each.
	held       []byte
	generators [][]*generator
	asked      []*generator
	cells      []change.Cell
	old, new   []byte
}

func (w *writer) add(ctx context.Context, record *change.Record, generators []*generator) error {
	if w.uncommitted = record.Kind != change.Commit; w.uncommitted {
		record.Mark = w.mark
	}
	if len(generators) == 0 && len(w.held) == 0 {
		return w.pass(record)
	}
	w.held, w.generators = record.AppendTo(w.held), append(w.generators, generators)
	for _, row := range [...]change.Row{record.Old, record.New} {
		if len(row) == 0 || len(generators) == 0 {
			continue
		}
		w.cells = row.Cells(w.cells)
		for _, g := range generators {
			if g.absentInputs(w.cells) > 0 {
				continue
			}
			if g.count == 0 {
				w.asked = append(w.asked, g)
			}
			g.ask(w.cells)
		}
	}
	if len(w.held) >= heldBytes {
		return w.drain(ctx)
	}
	return nil
}

func (w *writer) stale(ctx context.Context, table change.TableID, reason string) error {
	if len(w.held) == 0 && slices.Contains(w.staled, table) {
		return nil
	}
	return w.add(ctx, &change.Record{Kind: change.Stale, Table: table, New: []byte(reason)}, nil)
}

func (w *writer) pass(record *change.Record) error {
	switch record.Kind {
	case change.Commit:
		w.staled = w.staled[:0]
		return w.feed.Commit(record.Position(), record.Time())
	case change.Stale:
		if slices.Contains(w.staled, record.Table) {
			return nil
		}
		w.staled = append(w.staled, record.Table)
	}
	return w.feed.Append(*record)
}

// drain passes on all that is held. After an error the writer is of no further use.
func (w *writer) drain(ctx context.Context) (err error) {
	for _, g := range w.asked {
		if err := g.evaluate(ctx, w.conn); err != nil {
			return fmt.Errorf("compute a generated column of %s: %w", g.table, err)
		}
	}
	var record change.Record
	rest := w.held
	for _, generators := range w.generators {
		if rest, err = record.Decode(rest); err != nil {
			return err
		}
		if len(generators) > 0 {
			w.complete(&record, generators)
		}
		if err := w.pass(&record); err != nil {
			return err
		}
	}
	w.held, w.generators, w.asked = w.held[:0], w.generators[:0], w.asked[:0]
	return nil
}

// complete fills in the generated cells, or turns the record into a Stale.
func (w *writer) complete(record *change.Record, generators []*generator) {
	var trouble error
	fill := func(dst []byte, row change.Row, mayLackInputs bool) []byte {
		if len(row) == 0 {
			return dst
		}
		w.cells = row.Cells(w.cells)
		for _, g := range generators {
			switch absent := g.absentInputs(w.cells); {
			case absent == 0 && g.failure != nil:
				trouble = g.failure
			case absent == 0:
				w.cells[g.position] = g.answer()
			case absent < len(g.inputs) && !mayLackInputs: // With all of them unchanged, so is the result.
				trouble = fmt.Errorf("an update left out a large value that the generated column %s needs; REPLICA IDENTITY FULL avoids that", g.attribute.Name)
			}
		}
		dst = change.BeginRow(dst, len(w.cells))
		for _, cell := range w.cells {
			dst = append(dst, cell...)
		}
		return dst
	}
	w.old = fill(w.old[:0], record.Old, true)
	w.new = fill(w.new[:0], record.New, false)
	record.Old, record.New = w.old, w.new
	if trouble != nil {
		*record = change.Record{Kind: change.Stale, Table: record.Table, New: []byte(trouble.Error())}
	}
}

// flush starts syncing all that is committed.
func (w *writer) flush(ctx context.Context) error {
	if err := w.drain(ctx); err != nil {
		return err
	}
	return w.feed.Flush()
}

// rollback drops the open transaction and keeps the others.
func (w *writer) rollback(ctx context.Context) error {
	if err := w.drain(ctx); err != nil {
		return err
	}
	w.uncommitted, w.staled = false, w.staled[:0]
	return w.feed.Rollback()
}
