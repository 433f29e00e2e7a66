package staged

import (
	"bytes"
	"cmp"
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
	// LoadBegan is set for a shadow. It dates the rejects, which tells them from those of the live table.
	LoadBegan int64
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

// holdsAll reports whether rows begin with cells that the columns can hold, none of them absent.
func (s *Session) holdsAll(columns []dialect.Column, rows change.Rows) bool {
	fits := make([]func(value []byte) bool, len(columns))
	for at, column := range columns {
		fits[at] = s.Fits(column.Type)
	}
	var cells []change.Cell
	for row := range rows.All() {
		cells = row.Cells(cells)
		for at, cell := range cells[:len(columns)] {
			if cell.IsAbsent() || fits[at] != nil && cell.HasValue() && !fits[at](cell.Value()) {
				return false
			}
		}
	}
	return true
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
	s.rejects = append(s.rejects, appendMoment(row, cmp.Or(s.LoadBegan, time.Now().UnixMicro()))...)
}

func isPlain(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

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
