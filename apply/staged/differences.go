package staged

import (
	"bytes"
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/spool"
	"tailrace/subscribe"
)

// differences are the rows of a table and its shadow that may differ, sorted by key on disk.
type differences struct {
	// total says that no old row can be matched with a new one.
	total bool
	// An entry is a cell that holds a key, then its side, then the row.
	sorted spool.Tally
}

const (
	oldSide byte = iota
	newSide

	// bucketCount lets a few differences be found without sorting all rows.
	bucketCount = 1 << 16
)

func (d *differences) close() { d.sorted.Close() }

// compare reads the table and its shadow as they were last committed, and again for the keys near a difference.
func (s *Session) compare(ctx context.Context, r *Reload, to *Layout, succession *succession) (*differences, error) {
	old, heirs := *to, succession.heirs
	if to.Journal.Mode == subscribe.Changelog {
		if r.Previous == nil {
			return &differences{total: true}, nil
		}
		old.Journal = r.Previous.Journal
		var err error
		if heirs, err = s.mirroredHeirs(ctx, r, heirs); heirs == nil {
			return &differences{total: true}, err
		}
	}
	found := &differences{total: !slices.ContainsFunc(heirs, func(c dialect.Column) bool { return c.Name != "" }) ||
		slices.ContainsFunc(to.Identity, func(at int) bool { return heirs[at].Name == "" }) ||
		r.Previous != nil && !slices.EqualFunc(r.Previous.Identity, to.Identity, func(was, at int) bool { return r.Previous.Columns[was].Name == heirs[at].Name })}
	if found.total && to.Journal.Mode == subscribe.Changelog {
		return found, nil
	}
	reader, reads := s.Session.(Reader)
	if !reads {
		snapshot, err := s.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		defer snapshot.Close()
		reader = snapshot
	}
	sides := &sides{snapshot: reader, reload: r, old: &old, heirs: heirs, keys: keys{identity: to.Identity}}
	sums := make([]uint64, bucketCount)
	err := sides.scan(ctx, func(side byte, key, row change.Row) error {
		sums[xxhash.Sum64(key)%bucketCount] += (2*uint64(side) - 1) * xxhash.Sum64(row)
		return nil
	})
	if err != nil || found.total || !slices.ContainsFunc(sums, func(sum uint64) bool { return sum != 0 }) {
		return found, err
	}
	var entry []byte
	if err := sides.scan(ctx, func(side byte, key, row change.Row) error {
		if sums[xxhash.Sum64(key)%bucketCount] == 0 {
			return nil
		}
		entry = append(append(change.AppendCell(entry[:0], key), side), row...)
		return found.sorted.Add(entry, 1)
	}); err != nil {
		found.close()
		return nil, err
	}
	return found, nil
}

// mirroredHeirs leaves out the empty columns that an interrupted alteration gave a changelog and not its mirror.
// It returns nil if the mirror cannot stand for the changelog's rows.
func (s *Session) mirroredHeirs(ctx context.Context, r *Reload, heirs []dialect.Column) ([]dialect.Column, error) {
	mirror, err := s.Describe(ctx, r.Previous.Journal.Current)
	if mirror == nil {
		return nil, err
	}
	heirs = slices.Clone(heirs)
	for at, heir := range heirs {
		if heir.Name == "" || s.columnNamed(mirror.Columns, heir.Name) >= 0 {
			continue
		}
		if rows, err := s.Query(ctx, s.AnyRow(r.Name.SQL(s)+" WHERE "+s.Quote(heir.Name)+" IS NOT NULL")); len(rows) > 0 || err != nil {
			return nil, err
		}
		heirs[at] = dialect.Column{}
	}
	return heirs, nil
}

// sides reads both tables in the shadow's layout.
type sides struct {
	snapshot Reader
	reload   *Reload
	old      *Layout
	heirs    []dialect.Column
	keys
	row change.Row
}

func (s *sides) scan(ctx context.Context, visit func(side byte, key, row change.Row) error) error {
	each := func(side byte) func(change.Rows) error {
		return func(rows change.Rows) error {
			for row := range rows.All() {
				if side == oldSide {
					row = s.inherited(row)
				}
				if s.to = append(s.to[:0], row...); len(s.identity) > 0 {
					s.to = s.pick(s.to[:0], row)
				}
				if err := visit(side, s.to, row); err != nil {
					return err
				}
			}
			return nil
		}
	}
	passTimes := func(stamps []change.Cell) {
		for _, stamp := range stamps {
			if stamp.HasValue() && change.Infinity(change.TimestampTZ, change.Int(stamp.Value())) == 0 {
				s.reload.Stamp.At = max(s.reload.Stamp.At, change.Int(stamp.Value())+change.EpochMicros+1)
			}
		}
	}
	carried := slices.DeleteFunc(slices.Clone(s.heirs), func(c dialect.Column) bool { return c.Name == "" })
	if err := s.old.readCurrent(ctx, s.snapshot, carried, passTimes, each(oldSide)); err != nil {
		return err
	}
	return s.reload.Shadow.ReadCurrent(ctx, s.snapshot, each(newSide))
}

// inherited returns an old row as it will be once the table has been altered.
func (s *sides) inherited(row change.Row) change.Row {
	s.cells, s.row = row.Cells(s.cells), change.BeginRow(s.row[:0], len(s.heirs))
	rest := s.cells
	for at, heir := range s.heirs {
		cell := change.Null
		if heir.Name != "" {
			cell, rest = rest[0], rest[1:]
		}
		if kind := s.reload.Shadow.Columns[at].Type.Kind; cell.HasValue() && kind != heir.Type.Kind {
			s.row = change.AppendInt(s.row, kind, change.Int(cell.Value()))
		} else {
			s.row = append(s.row, cell...)
		}
	}
	return s.row
}

// each passes on the changes that lead from the old rows to the new.
func (d *differences) each(keyed bool, visit func(*change.Record) error) error {
	var key []byte
	var rows [2][]byte
	var counts [2]int64
	settle := func() error {
		record, times := change.Record{Kind: change.Update, Old: rows[oldSide], New: rows[newSide]}, int64(1)
		switch surplus := counts[newSide] - counts[oldSide]; {
		case surplus == 0 && bytes.Equal(record.Old, record.New):
			return nil
		case keyed && counts[oldSide] > 0 && counts[newSide] > 0:
		case surplus > 0:
			record.Kind, record.Old, times = change.Insert, nil, surplus
		default:
			record.Kind, record.New, times = change.Delete, nil, -surplus
		}
		for range times {
			if err := visit(&record); err != nil {
				return err
			}
		}
		return nil
	}
	err := d.sorted.Each(func(entry []byte, count int64) error {
		end := len(change.Null) + int(change.Int(entry[:len(change.Null)]))
		if !bytes.Equal(key, entry[:end]) {
			if err := settle(); err != nil {
				return err
			}
			key, rows[oldSide], rows[newSide], counts = append(key[:0], entry[:end]...), rows[oldSide][:0], rows[newSide][:0], [2]int64{}
		}
		side := entry[end]
		rows[side], counts[side] = append(rows[side][:0], entry[end+1:]...), counts[side]+count
		return nil
	})
	if err != nil {
		return err
	}
	return settle()
}
