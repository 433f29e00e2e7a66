package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/apply/events"
	"tailrace/change"
)

const (
	// batchBytes is too small for the million rows at which ClickHouse would split an insert.
	batchBytes = 12 << 20
	// batchAge keeps to about one new part a second for each table.
	batchAge = time.Second
)

type sink struct {
	*target
	*client
	receipt
	identity string
	// names are those of the database's tables, or nil.
	names         map[string]bool
	tables        map[change.TableID]*table
	size          int
	before, after []change.Cell
}

func (s *sink) Identity() string { return s.identity }

func (s *sink) Write(ctx context.Context, event *events.Event) (err error) {
	t := s.tables[event.Table.ID]
	switch event.Op {
	case events.Reset:
		return s.startLoad(ctx, event.Table, event.Offset)
	case events.Loaded:
		return s.endLoad(ctx, t)
	case events.Redefine:
		return s.redefine(ctx, t, event)
	case events.Truncate:
		return s.truncate(ctx, t, event.Offset)
	case events.Read, events.Insert:
		if t.loaded++; event.Op == events.Insert {
			t.loaded = 0
		}
		s.after = event.After.Cells(s.after)
		err = s.add(t, s.after, nil, event, false)
	case events.Update, events.Delete:
		err = s.change(ctx, t, event)
	default:
		return event.Reload()
	}
	if err == nil && s.size >= batchBytes {
		return s.sendAll(ctx)
	}
	return err
}

func (s *sink) add(t *table, cells []change.Cell, stored map[int][]byte, event *events.Event, deleted bool) error {
	before := len(t.rows)
	err := t.add(cells, stored, event.Offset, deleted)
	if len(t.rejects) > 0 && event.Rejected != nil {
		event.Rejected(int64(len(t.rejects)))
	}
	if len(t.rows) > before {
		s.size, t.last = s.size+len(t.rows)-before, event.Offset
	}
	return err
}

func (s *sink) change(ctx context.Context, t *table, event *events.Event) (err error) {
	if t.keyless() {
		return fmt.Errorf("%w: a row of a table without a key changed", events.ErrReload)
	}
	if s.before = s.before[:0]; len(event.Before) > 0 {
		s.before = event.Before.Cells(s.before)
	}
	if event.Op == events.Delete {
		return s.add(t, s.before, nil, event, true)
	}
	s.after = event.After.Cells(s.after)
	moves, old := events.MovesKey(s.before, s.after, t.source.Identity), s.after
	if moves {
		old = s.before
	}
	var stored map[int][]byte
	if event.After.HasAbsent() {
		if stored, err = s.lookUp(ctx, t, old, event.Offset); stored == nil {
			return err
		}
	}
	if err := s.add(t, s.after, stored, event, false); err != nil || !moves {
		return err
	}
	return s.add(t, s.before, nil, event, true)
}

// lookUp reads the cells that an update left out. It returns none if the update is there already.
func (s *sink) lookUp(ctx context.Context, t *table, old []change.Cell, version change.Offset) (map[int][]byte, error) {
	if err := s.send(ctx, t); err != nil {
		return nil, err
	}
	var key []byte
	var structure []string
	for i, at := range t.source.Identity {
		key, _ = t.columns[at].appendCell(key, old[at])
		structure = append(structure, fmt.Sprintf("k%d %s", i, t.columns[at].base))
	}
	stored := make(map[int][]byte)
	for at, cell := range s.after {
		if !cell.IsAbsent() {
			continue
		}
		output, err := s.run(ctx, fmt.Sprintf(
			"SELECT _version, _deleted, %s FROM %s WHERE (%s) IN (SELECT * FROM format(RowBinary, %s, unhex('%x'))) ORDER BY _version DESC LIMIT 1 FORMAT RowBinary",
			quote(t.columns[at].Name), quote(t.name), t.key(), literal(strings.Join(structure, ", ")), key))
		const versionSize = 8
		switch {
		case err != nil:
			return nil, fmt.Errorf("read an unchanged value: %w", err)
		case len(output) > versionSize && change.Offset(binary.LittleEndian.Uint64(output)) >= version:
			return nil, nil
		case len(output) <= versionSize || output[versionSize] != 0:
			return nil, fmt.Errorf("%w: a changed row is missing there", events.ErrReload)
		}
		stored[at] = output[versionSize+1:]
	}
	return stored, nil
}

func (s *sink) discard(t *table) { s.size, t.rows = s.size-len(t.rows), nil }

func (s *sink) send(ctx context.Context, tables ...*table) error {
	tables = slices.DeleteFunc(tables, func(t *table) bool { return len(t.rows) == 0 })
	if err := s.checkUnseen(ctx, tables); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxRequests)
	for _, t := range tables {
		rows := t.rows
		s.discard(t)
		group.Go(func() error {
			if _, err := s.post(ctx, []byte(t.insertStatement()), rows); err != nil {
				return fmt.Errorf("insert into %s: %w", t.name, err)
			}
			t.Newest, t.seenAt = t.last, time.Now()
			return nil
		})
	}
	return group.Wait()
}

func (s *sink) sendAll(ctx context.Context) error {
	return s.send(ctx, slices.Collect(maps.Values(s.tables))...)
}

func (*sink) Patience() time.Duration { return batchAge }

func (s *sink) Flush(ctx context.Context, commit func(urgent bool) error) error {
	if err := s.sendAll(ctx); err != nil {
		return err
	}
	return commit(false)
}

func (s *sink) Close() { s.http.CloseIdleConnections() }
