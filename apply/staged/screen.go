package staged

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

// Screen turns the values that a target cannot hold into NULL, and keeps the originals.
type Screen struct {
	target *Target
	source *change.Table
	// name is what the rejects call the table.
	name   string
	checks []check

	cells    []change.Cell
	screened []byte
	rejects  change.Rows
	// silent says that another screen keeps the originals.
	silent bool
	// Rejected counts the values that were turned into NULL.
	Rejected int64
	// Misfits counts those whose originals were kept.
	Misfits map[status.Misfit]int64
}

type check struct {
	at   int
	fits func(value []byte) bool
}

// Screen returns the screen for a source table's rows.
func (t *Target) Screen(source *change.Table) *Screen {
	screen := &Screen{target: t, source: source, name: source.String()}
	for at, column := range source.Columns {
		if fits := t.Fits(column.Type); fits != nil {
			screen.checks = append(screen.checks, check{at, fits})
		}
	}
	return screen
}

// Pass screens rows whose cells from the given one on are those of the table.
// The result is valid until the next call. With keep, the originals await [Screen.Flush].
func (s *Screen) Pass(rows change.Rows, first int, keep bool) (change.Rows, error) {
	if len(s.checks) == 0 {
		return rows, nil
	}
	s.screened = s.screened[:0]
	copied, end := 0, 0
	for row := range rows.All() {
		start := end
		end += len(row)
		s.cells = row.Cells(s.cells)
		changed, err := s.nullMisfits(s.cells[first:], keep)
		if err != nil {
			return nil, err
		} else if !changed {
			continue
		}
		s.screened = change.BeginRow(append(s.screened, rows[copied:start]...), len(s.cells))
		for _, cell := range s.cells {
			s.screened = append(s.screened, cell...)
		}
		copied = end
	}
	if copied == 0 {
		return rows, nil
	}
	s.screened = append(s.screened, rows[copied:]...)
	return s.screened, nil
}

func (s *Screen) nullMisfits(cells []change.Cell, keep bool) (changed bool, err error) {
	var key string
	for _, c := range s.checks {
		if !cells[c.at].HasValue() || c.fits(cells[c.at].Value()) {
			continue
		}
		column := s.source.Columns[c.at]
		if slices.Contains(s.source.Identity, c.at) || slices.Contains(s.source.Key, c.at) {
			return false, fault.Table("the key column %s holds a value that the target cannot: correct that row at the source", column.Name)
		}
		if keep && !s.silent {
			if !changed {
				key = DescribeKey(s.source, cells)
			}
			s.keep(key, column, column.Type.Kind, cells[c.at].Value())
		}
		s.Rejected++
		cells[c.at], changed = change.Null, true
	}
	return changed, nil
}

func (s *Screen) keep(key string, column change.Column, kind change.Kind, value []byte) {
	original, reason := change.AppendText(nil, kind, value), "the target cannot hold this "+string(column.Type.Kind)+" value"
	if !isPlain(original) {
		original, reason = change.AppendText(nil, change.Bytes, original), reason+"; it is kept in hexadecimal"
	}
	if s.Misfits == nil {
		s.Misfits = make(map[status.Misfit]int64)
	}
	s.Misfits[status.Misfit{Column: column.Name, Reason: reason}]++
	row := textRow(len(s.target.rejects.Columns), s.target.subscriber, s.name, key, column.Name, string(original), reason)
	s.rejects = append(s.rejects, appendTime(row, time.Now())...)
}

func isPlain(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

func appendTime(dst []byte, at time.Time) []byte {
	const microsPerDay = int64(24 * time.Hour / time.Microsecond)
	return change.AppendInt(dst, change.Timestamp, at.UnixMicro()-change.EpochDays*microsPerDay)
}

// DescribeKey names a row for people: by its key, or by all of its cells if it has none.
func DescribeKey(table *change.Table, cells []change.Cell) string {
	var parts []string
	for at, column := range table.Columns {
		if len(table.Identity) > 0 && !slices.Contains(table.Identity, at) {
			continue
		}
		text := []byte("NULL")
		if cells[at].HasValue() {
			text = change.AppendText(nil, column.Type.Kind, cells[at].Value())
		}
		parts = append(parts, column.Name+"="+string(text))
	}
	return strings.Join(parts, ", ")
}

// Pending is the size in bytes of the originals that await Flush.
func (s *Screen) Pending() int { return len(s.rejects) }

// Flush adds the originals to the rejects table.
func (s *Screen) Flush(ctx context.Context, session *Session) error {
	if len(s.rejects) == 0 {
		return nil
	}
	rejects := s.rejects
	s.rejects = nil
	return session.Append(ctx, session.rejects, rejects.Reader())
}

// onRejects runs a statement on the rejects that a source table had before a time.
func (s *Session) onRejects(ctx context.Context, table string, before time.Time, statement func(table, relation, on string) string) (int64, error) {
	columns := s.rejects.Pick([]int{0, 1, len(s.rejects.Columns) - 1})
	staged := dialect.StageColumns(columns)
	on := s.equal(columns[:2], staged) + " AND t.rejected_at < s." + staged[2].Name
	row := appendTime(textRow(len(columns), s.subscriber, table), before)
	return s.ExecStaged(ctx, staged, row, func(relation string) string { return statement(s.rejects.Name.SQL(s), relation, on) })
}

// ForgetRejects removes the rejects that a load begun at the given time has replaced.
func (s *Session) ForgetRejects(ctx context.Context, table string, loadBegan time.Time) error {
	if s.hadRejects == nil {
		rows, err := s.Query(ctx, s.AnyRow(s.rejects.Name.SQL(s)))
		if err != nil {
			return err
		}
		s.hadRejects = new(len(rows) > 0)
	}
	if !*s.hadRejects {
		return nil
	}
	_, err := s.onRejects(ctx, table, loadBegan, s.DeleteJoined)
	return err
}

// renameRejects has a table's rejects follow its change of name, and counts them.
func (s *Session) renameRejects(ctx context.Context, from, to string) (int64, error) {
	columns := s.rejects.Pick([]int{0, 1, 1})
	staged := dialect.StageColumns(columns)
	return s.ExecStaged(ctx, staged, textRow(len(columns), s.subscriber, from, to), func(relation string) string {
		set := []dialect.Assignment{{Column: s.Quote(columns[2].Name), Value: "s." + staged[2].Name}}
		return s.UpdateJoined(s.rejects.Name.SQL(s), relation, s.equal(columns[:2], staged), set)
	})
}
