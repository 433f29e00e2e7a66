package staged

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"tailrace/apply/fold"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/subscribe"
)

// versions records history, or soft deletes, which are the last version of each key.
type versions struct {
	*Writer
	keys
	arena []byte
	made  []version
	// latest finds a key's last version among the first indexed, so a table that only grows is not hashed.
	latest  map[string]int
	indexed int
	// closed are the keys whose current row at the target ends.
	closed      []closure
	truncatedAt int64
	// lenient says that some of those rows may not be there.
	lenient, continued bool
	rows               change.Rows
}

// version is a row in the arena. It is current while to is 0.
type version struct {
	start, end int
	from, to   int64
}

type closure struct {
	key string
	at  int64
}

// noVersion stands in latest for a key that was only closed.
const noVersion = -1

func (v *versions) size() int { return 2*len(v.arena) + 64*(len(v.made)+len(v.latest)+len(v.closed)) }

func (v *versions) row(made version) change.Row { return v.arena[made.start:made.end] }

func (v *versions) add(record *change.Record, stamp Stamp, doubtful bool) error {
	v.lenient, v.continued = v.lenient || doubtful, v.continued || stamp.Continued
	switch {
	case record.Kind == change.Truncate:
		for i := range v.made {
			v.end(i, stamp.At)
		}
		if v.truncatedAt == 0 {
			v.truncatedAt = stamp.At
		}
		return nil
	case record.Kind == change.Update && !doubtful && bytes.Equal(record.Old, record.New):
		return nil
	case record.Kind != change.Insert:
		v.index()
		if err := v.read(record); err != nil {
			return err
		}
		if i, seen := v.latest[string(v.from)]; seen && i != noVersion {
			v.end(i, stamp.At)
		} else if !seen && v.truncatedAt == 0 {
			key := string(v.from)
			v.latest[key], v.closed = noVersion, append(v.closed, closure{key, stamp.At})
		}
	}
	if record.Kind != change.Delete {
		v.arena = append(v.arena, record.New...)
		v.made = append(v.made, version{start: len(v.arena) - len(record.New), end: len(v.arena), from: stamp.At})
	}
	return nil
}

func (v *versions) end(i int, at int64) {
	if v.made[i].to == 0 {
		v.made[i].to = at
	}
}

func (v *versions) index() {
	for ; v.indexed < len(v.made); v.indexed++ {
		v.to = v.pick(v.to[:0], v.row(v.made[v.indexed]))
		v.latest[string(v.to)] = v.indexed
	}
}

func (v *versions) flush(ctx context.Context, s *Session, _ *fold.Net) error {
	// No reader of the source has seen what began and ended within one transaction.
	v.made = slices.DeleteFunc(v.made, func(made version) bool { return made.from == made.to })
	isHistory := v.Layout.Journal.Mode == subscribe.History
	if !isHistory {
		if err := v.replace(ctx, s); err != nil {
			return err
		}
	}
	if err := v.close(ctx, s); err != nil {
		return err
	}
	v.rows = v.rows[:0]
	for _, made := range v.made {
		v.rows = append(change.BeginRow(v.rows, len(v.Layout.Columns)+len(v.Layout.Journal.Stamps)), v.row(made).Body()...)
		if isHistory {
			v.rows = appendMoment(v.rows, made.from)
		}
		if made.to == 0 {
			v.rows = append(v.rows, change.Null...)
		} else {
			v.rows = appendMoment(v.rows, made.to)
		}
	}
	clear(v.latest)
	v.arena, v.made, v.closed, v.indexed, v.truncatedAt, v.lenient, v.continued = v.arena[:0], v.made[:0], v.closed[:0], 0, 0, false, false
	return v.appendStamped(ctx, s, v.rows)
}

// replace keeps only the last version of each key, and deletes the row that the target has under it.
func (v *versions) replace(ctx context.Context, s *Session) error {
	clear(v.latest)
	v.indexed = 0
	v.index()
	var last []version
	v.rows = v.rows[:0]
	for i, made := range v.made {
		if v.to = v.pick(v.to[:0], v.row(made)); v.latest[string(v.to)] == i {
			last, v.rows = append(last, made), append(v.rows, v.to...)
		}
	}
	v.made = last
	v.closed = slices.DeleteFunc(v.closed, func(c closure) bool { _, replaced := v.latest[c.key]; return replaced })
	if len(v.rows) == 0 {
		return nil
	}
	return v.deleteKeys(ctx, s, v.rows, nil)
}

// close ends the rows that the target has as current.
func (v *versions) close(ctx context.Context, s *Session) error {
	if len(v.closed) > 0 {
		slices.SortFunc(v.closed, func(a, b closure) int { return strings.Compare(a.key, b.key) })
		v.rows = v.rows[:0]
		for _, c := range v.closed {
			v.rows = appendMoment(append(change.BeginRow(v.rows, len(v.keys.identity)+1), c.key[len(change.BeginRow(nil, 0)):]...), c.at)
		}
		if !s.holdsAll(v.Writer.identity, v.rows) {
			return errKeyMisfits
		}
		check := expect(int64(len(v.closed)), "changed or deleted")
		if v.lenient {
			check = nil
		}
		if err := s.endRows(ctx, v.Layout, v.Writer.identity, v.rows, v.continued, check); err != nil {
			return err
		}
	}
	if v.truncatedAt == 0 {
		return nil
	}
	return s.endRows(ctx, v.Layout, nil, appendMoment(change.BeginRow(nil, 1), v.truncatedAt), v.continued, nil)
}

// endRows takes rows of the given columns and a time, and ends the current rows that
// match. With continued it first deletes the versions that began at that very time.
func (s *Session) endRows(ctx context.Context, layout *Layout, by []dialect.Column, rows change.Rows, continued bool, check func(matched int64) error) error {
	stamps, table := layout.Journal.Stamps, layout.Name.SQL(s)
	end := stamps[len(stamps)-1]
	staged := dialect.StageColumns(append(slices.Clone(by), end))
	at, on := "s."+staged[len(by)].Name, "t."+s.Quote(end.Name)+" IS NULL"
	if len(by) > 0 {
		on = s.equal(by, staged) + " AND " + on
	}
	var deleted int64
	if continued && layout.Journal.Mode == subscribe.History {
		if err := s.submit(ctx, staged, rows, func(relation string) string {
			return s.DeleteJoined(table, relation, on+" AND t."+s.Quote(stamps[0].Name)+" = "+at)
		}, func(matched int64) error {
			deleted = matched
			return nil
		}); err != nil {
			return err
		}
	}
	return s.submit(ctx, staged, rows, func(relation string) string {
		return s.UpdateJoined(table, relation, on, []dialect.Assignment{{Column: s.Quote(end.Name), Value: at}})
	}, func(ended int64) error {
		if check == nil {
			return nil
		}
		return check(deleted + ended)
	})
}
