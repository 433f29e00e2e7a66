package staged

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tailrace/apply/fold"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// Writer collects the changes to one table and writes their net effect.
type Writer struct {
	Source *change.Table
	Layout *Layout
	Screen *Screen

	// recorder takes the place of fold if the table has a journal.
	recorder  recorder
	fold      *fold.Fold
	style     fold.Style
	truncated bool
	// doubtful says that rows which the fold deletes may not be there.
	doubtful bool
	// identity holds the identity's columns, and others the positions of the rest.
	identity []dialect.Column
	others   []int
}

// Writer writes the changes of a source table to a table with the given layout.
func (t *Target) Writer(source *change.Table, layout *Layout) *Writer {
	w := &Writer{Source: source, Layout: layout, Screen: t.Screen(source), fold: fold.New(source.Identity), identity: layout.Pick(source.Identity)}
	for at := range source.Columns {
		if !slices.Contains(source.Identity, at) {
			w.others = append(w.others, at)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(layout.Key)), slices.Sorted(slices.Values(source.Identity))) || len(w.others) == 0 {
		w.style = fold.ReplaceAll
	} else if t.Traits().ReplacesRows {
		w.style = fold.ReplaceWhole
	}
	if layout.Journal == nil {
		return w
	}
	if found := (keys{identity: source.Identity}); layout.Journal.Mode == subscribe.Changelog {
		mirror := t.Writer(source, layout.mirror())
		w.recorder, mirror.Screen.silent = &changelog{Writer: w, keys: found, mirror: mirror}, true
	} else {
		w.recorder = &versions{Writer: w, keys: found, latest: make(map[string]int)}
	}
	return w
}

// Add takes an Insert, Update, Delete or Truncate.
func (w *Writer) Add(record *change.Record) error {
	if record.Kind == change.Truncate {
		w.fold.Reset()
		w.truncated = true
		return nil
	}
	if err := w.checkWidth(record); err != nil {
		return err
	}
	if err := w.fold.Add(record); err != nil {
		return fault.Table("%w", err)
	}
	return nil
}

func (w *Writer) checkWidth(record *change.Record) error {
	for _, row := range [...]change.Row{record.Old, record.New} {
		if len(row) > 0 && row.Count() != len(w.Layout.Columns) {
			return fault.Table("a change has %d columns where the table has %d", row.Count(), len(w.Layout.Columns))
		}
	}
	return nil
}

// AddDoubtful takes an Update with a whole new row, or a Delete, whose old row the table may not have.
func (w *Writer) AddDoubtful(record *change.Record) error {
	w.doubtful = true
	if err := w.fold.Add(&change.Record{Kind: change.Delete, Old: record.Old}); err != nil && !errors.Is(err, fold.ErrContradiction) {
		return fault.Table("%w", err)
	}
	if record.Kind == change.Delete {
		return nil
	}
	return w.Add(&change.Record{Kind: change.Insert, New: record.New})
}

// Size is about the number of bytes that await Flush.
func (w *Writer) Size() int {
	if w.recorder != nil {
		return w.recorder.size() + w.Screen.Pending()
	}
	return w.fold.Size() + w.Screen.Pending()
}

// Flush writes what was added. It uses net as its buffer.
func (w *Writer) Flush(ctx context.Context, s *Session, net *fold.Net) error {
	if w.recorder != nil {
		if err := w.recorder.flush(ctx, s, net); err != nil {
			return err
		}
		return w.Screen.Flush(ctx, s)
	}
	if w.truncated {
		if err := s.Empty(ctx, w.Layout.Name); err != nil {
			return err
		}
		w.truncated = false
	}
	if w.doubtful {
		w.fold.Net(net, max(w.style, fold.ReplaceWhole))
	} else {
		w.fold.Net(net, w.style)
	}
	for _, step := range [...]func(context.Context, *Session, *fold.Net) error{
		w.setMovedAside, w.delete, w.update, w.patch, w.insertMoved, w.insert, w.removeCopies,
	} {
		if err := step(ctx, s, net); err != nil {
			return err
		}
	}
	w.fold.Reset()
	w.doubtful = false
	return w.Screen.Flush(ctx, s)
}

func (w *Writer) table(s *Session) string { return w.Layout.Name.SQL(s) }

// expect turns a statement that missed rows into an error, which heals the table.
func expect(count int64, verb string) func(matched int64) error {
	return func(matched int64) error {
		if matched != count {
			return fault.Table("the target has %d of the %d rows that the source %s", matched, count, verb)
		}
		return nil
	}
}

func (w *Writer) delete(ctx context.Context, s *Session, net *fold.Net) error {
	if net.Deletes.Count == 0 {
		return nil
	}
	if w.doubtful {
		return w.deleteKeys(ctx, s, net.Deletes.Rows, nil)
	}
	return w.deleteKeys(ctx, s, net.Deletes.Rows, expect(net.Deletes.Count, "changed or deleted"))
}

// DeleteIfThere deletes a row at once. Nothing may await Flush.
func (w *Writer) DeleteIfThere(ctx context.Context, s *Session, row change.Row) error {
	return w.deleteKeys(ctx, s, change.AppendPicked(nil, row.Cells(nil), w.Source.Identity), nil)
}

var errKeyMisfits = fault.Table("the target lacks a row whose key it cannot hold")

func (w *Writer) deleteKeys(ctx context.Context, s *Session, keys change.Rows, check func(matched int64) error) error {
	if !s.holdsAll(w.identity, keys) {
		return errKeyMisfits
	}
	staged := dialect.StageColumns(w.identity)
	return s.submit(ctx, staged, keys, func(relation string) string {
		return s.DeleteJoined(w.table(s), relation, s.equal(w.identity, staged))
	}, check)
}

func (w *Writer) update(ctx context.Context, s *Session, net *fold.Net) error {
	return w.updateRows(ctx, s, net.Updates, false)
}

func (w *Writer) patch(ctx context.Context, s *Session, net *fold.Net) error {
	return w.updateRows(ctx, s, net.Patches, true)
}

func (w *Writer) updateRows(ctx context.Context, s *Session, set fold.Set, partial bool) error {
	if set.Count == 0 {
		return nil
	}
	stage, err := w.stage(ctx, s, set.Rows, nil, partial)
	if err != nil {
		return err
	}
	return s.submit(ctx, stage.columns, stage.rows, func(relation string) string {
		assignments := make([]dialect.Assignment, len(w.others))
		for i, at := range w.others {
			assignments[i] = dialect.Assignment{Column: s.Quote(w.Layout.Columns[at].Name), Value: stage.values[at]}
		}
		on := s.equal(w.identity, (&dialect.Table{Columns: stage.columns}).Pick(w.Source.Identity))
		return s.UpdateJoined(w.table(s), relation, on, assignments)
	}, expect(set.Count, "updated"))
}

const movedRows = change.OwnPrefix + "_moved"

// setMovedAside completes the rows that change identity, before any of them is deleted.
func (w *Writer) setMovedAside(ctx context.Context, s *Session, net *fold.Net) error {
	if net.Moves.Count == 0 {
		return nil
	}
	stage, err := w.stage(ctx, s, net.Moves.Rows, w.identity, true)
	if err != nil {
		return err
	}
	if _, err := s.Exec(ctx, s.DropTemporary(movedRows)); err != nil {
		return err
	}
	_, err = s.ExecStaged(ctx, stage.columns, stage.rows, func(relation string) string {
		values := dialect.Join(stage.values, ", ", func(i int, value string) string { return value + " AS c" + strconv.Itoa(i) })
		return s.CreateTemporary(movedRows, values, fmt.Sprintf("%s AS t JOIN %s ON %s", w.table(s), relation, s.equal(w.identity, stage.columns)))
	})
	return err
}

func (w *Writer) insertMoved(ctx context.Context, s *Session, net *fold.Net) error {
	if net.Moves.Count == 0 {
		return nil
	}
	return dialect.ExecAll(ctx, s, dialect.InsertSelect(s, &w.Layout.Table, "*", s.Temporary(movedRows)), s.DropTemporary(movedRows))
}

func (w *Writer) insert(ctx context.Context, s *Session, net *fold.Net) error {
	if len(net.Inserts) == 0 {
		return nil
	}
	rows, err := w.Screen.Pass(net.Inserts, 0, true)
	if err != nil {
		return err
	}
	return s.insert(ctx, &w.Layout.Table, rows)
}

func (w *Writer) removeCopies(ctx context.Context, s *Session, net *fold.Net) error {
	if net.Removals.Count == 0 {
		return nil
	}
	rejected := w.Screen.Rejected
	rows, err := w.Screen.Pass(net.Removals.Rows, 0, false)
	if err != nil {
		return err
	}
	if w.Screen.Rejected != rejected {
		rows, w.Screen.Rejected = sumCopies(rows), rejected
	}
	removed, err := s.RemoveCopies(ctx, &w.Layout.Table, rows)
	if err != nil {
		return err
	}
	return expect(net.Removals.Count, "changed or deleted")(removed)
}

// sumCopies joins the removals that screening has made equal.
func sumCopies(removals change.Rows) (summed change.Rows) {
	countSize := change.Int64.Width()
	ends := make(map[string]int)
	for row := range removals.All() {
		cells, count := row[:len(row)-countSize], change.Int(row[len(row)-countSize:])
		if end, seen := ends[string(cells)]; seen {
			total := summed[end-countSize : end]
			binary.BigEndian.PutUint64(total, uint64(change.Int(total)+count))
		} else {
			summed = append(summed, row...)
			ends[string(cells)] = len(summed)
		}
	}
	return summed
}
