package staged

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"tailrace/apply/fold"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/subscribe"
)

// truncateEvent goes with the deletes.
const truncateEvent = "truncate"

// changelog records each change as a row.
type changelog struct {
	*Writer
	keys
	// mirror is nil while a reload's differences are recorded.
	mirror  *Writer
	arena   []byte
	entries []entry
	// doubts says that only the mirror knows whether some old rows were there.
	doubts bool
	rows   change.Rows
}

type entry struct {
	// end is that of the encoded record in the arena.
	end      int
	stamp    Stamp
	doubtful bool
}

func (c *changelog) size() int {
	size := 2*len(c.arena) + 96*len(c.entries)
	if c.mirror != nil {
		size += c.mirror.fold.Size()
	}
	return size
}

func (c *changelog) add(record *change.Record, stamp Stamp, doubtful bool) error {
	c.arena = record.AppendTo(c.arena)
	c.entries, c.doubts = append(c.entries, entry{len(c.arena), stamp, doubtful}), c.doubts || doubtful
	switch {
	case c.mirror == nil:
		return nil
	case doubtful:
		return c.mirror.AddDoubtful(record)
	default:
		return c.mirror.Add(record)
	}
}

// each visits the entries with their keys read.
func (c *changelog) each(visit func(*entry, *change.Record)) error {
	var record change.Record
	start := 0
	for i := range c.entries {
		if _, err := record.Decode(c.arena[start:c.entries[i].end]); err != nil {
			return err
		} else if err := c.read(&record); err != nil {
			return err
		}
		visit(&c.entries[i], &record)
		start = c.entries[i].end
	}
	return nil
}

func (c *changelog) flush(ctx context.Context, s *Session, net *fold.Net) error {
	present, err := c.resolveDoubts(ctx, s)
	if err != nil {
		return err
	}
	c.rows = c.rows[:0]
	if err := c.each(func(e *entry, record *change.Record) {
		had := len(c.from) > 0 && (!e.doubtful || present[string(c.from)])
		switch {
		case record.Kind == change.Truncate:
			c.log(truncateEvent, nil, e.stamp)
			clear(present)
		case record.Kind == change.Update && had && len(c.keys.identity) > 0 && bytes.Equal(c.from, c.to):
			c.log(subscribe.UpdateEvent, record.New, e.stamp)
		default:
			// A row that changes its key, or has none, goes and comes.
			if had {
				c.log(subscribe.DeleteEvent, record.Old, e.stamp)
			}
			if record.Kind != change.Delete {
				c.log(subscribe.InsertEvent, record.New, e.stamp)
			}
		}
		if c.doubts {
			present[string(c.from)] = false
			present[string(c.to)] = true
		}
	}); err != nil {
		return err
	}
	c.arena, c.entries, c.doubts = c.arena[:0], c.entries[:0], false
	if err := c.appendStamped(ctx, s, c.rows); err != nil || c.mirror == nil {
		return err
	}
	return c.mirror.Flush(ctx, s, net)
}

// log gives NULL for the cells that a row lacks.
func (c *changelog) log(event string, row change.Row, stamp Stamp) {
	if shape := c.Layout.Shape; !shape.Logs(event) && (event != truncateEvent || !shape.Logs(subscribe.DeleteEvent)) {
		return
	}
	c.rows = change.BeginRow(c.rows, len(c.Layout.Columns)+len(c.Layout.Journal.Stamps))
	if len(row) == 0 {
		c.rows = append(c.rows, bytes.Repeat(change.Null, len(c.Layout.Columns))...)
	} else {
		c.cells = row.Cells(c.cells)
		for _, cell := range c.cells {
			if cell.IsAbsent() {
				cell = change.Null
			}
			c.rows = append(c.rows, cell...)
		}
	}
	c.rows = appendChangelogStamps(c.rows, event, stamp)
}

func appendChangelogStamps(dst []byte, event string, stamp Stamp) []byte {
	return appendMoment(change.AppendInt(change.AppendCell(dst, event), change.Int64, int64(stamp.Offset)), stamp.Committed)
}

// resolveDoubts finds out which of the doubtful old rows the mirror had before these changes.
func (c *changelog) resolveDoubts(ctx context.Context, s *Session) (present map[string]bool, err error) {
	if !c.doubts {
		return nil, nil
	}
	const found = change.OwnPrefix + "_found"
	var asked []string
	var rows change.Rows
	if err := c.each(func(e *entry, _ *change.Record) {
		if e.doubtful && s.holdsAll(c.Writer.identity, change.Rows(c.from)) {
			rows = append(change.BeginRow(rows, c.from.Count()+1), c.from.Body()...)
			rows, asked = change.AppendInt(rows, change.Int64, int64(len(asked))), append(asked, string(c.from))
		}
	}); err != nil {
		return nil, err
	}
	staged := dialect.StageColumns(append(slices.Clone(c.Writer.identity), c.Layout.Journal.Stamps[1]))
	if _, err := s.Exec(ctx, s.DropTemporary(found)); err != nil {
		return nil, err
	}
	if _, err := s.ExecStaged(ctx, staged, rows, func(relation string) string {
		return s.CreateTemporary(found, "s."+staged[len(staged)-1].Name,
			fmt.Sprintf("%s AS t JOIN %s ON %s", c.mirror.table(s), relation, s.equal(c.Writer.identity, staged)))
	}); err != nil {
		return nil, err
	}
	serials, err := s.Query(ctx, "SELECT * FROM "+s.Temporary(found))
	if err != nil {
		return nil, err
	}
	present = make(map[string]bool, len(serials))
	for _, serial := range serials {
		i, err := strconv.Atoi(serial[0])
		if err != nil {
			return nil, err
		}
		present[asked[i]] = true
	}
	_, err = s.Exec(ctx, s.DropTemporary(found))
	return present, err
}
