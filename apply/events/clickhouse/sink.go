package clickhouse

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/fault"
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
	identity      string
	tables        map[change.TableID]*table
	size          int
	before, after []change.Cell
}

func (s *sink) Identity() string { return s.identity }

func (s *sink) Write(ctx context.Context, event *events.Event) (err error) {
	t := s.tables[event.Table.ID]
	switch event.Op {
	case events.Resume:
		return s.resume(ctx, event.Table)
	case events.Reset:
		return s.startLoad(ctx, event.Table)
	case events.Loaded:
		return s.endLoad(ctx, t)
	case events.Redefine:
		return s.redefine(ctx, t, event)
	case events.Truncate:
		s.discard(t)
		_, err = s.run(ctx, "TRUNCATE TABLE "+quote(t.name))
		return err
	case events.Read, events.Insert:
		if t.loaded++; event.Op == events.Insert {
			t.loaded = 0
		}
		s.after = event.After.Cells(s.after)
		err = s.add(t, s.after, nil, event.Offset, false)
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

func (s *sink) add(t *table, cells []change.Cell, stored map[int][]byte, version change.Offset, deleted bool) error {
	before := len(t.rows)
	err := t.add(cells, stored, version, deleted)
	s.size += len(t.rows) - before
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
		return s.add(t, s.before, nil, event.Offset, true)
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
	if err := s.add(t, s.after, stored, event.Offset, false); err != nil || !moves {
		return err
	}
	return s.add(t, s.before, nil, event.Offset, true)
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

// resume makes sure that a table is as the last session left it.
func (s *sink) resume(ctx context.Context, source *change.Table) error {
	t, err := newTable(source, s.Name(source))
	if err != nil {
		return err
	}
	found, err := s.describe(ctx, t.name)
	if err != nil {
		return err
	}
	if s.tables[source.ID] = t; found.comment != mark || slices.ContainsFunc(t.declarations(), func(d declaration) bool { return !slices.Contains(found.columns, d) }) ||
		len(found.columns) != len(t.declarations()) {
		return fmt.Errorf("%w: the table is missing there, or has other columns", events.ErrReload)
	}
	return nil
}

// startLoad fills a shadow, so that readers keep the old rows meanwhile.
func (s *sink) startLoad(ctx context.Context, source *change.Table) error {
	if old := s.tables[source.ID]; old != nil {
		if err := s.send(ctx, old); err != nil {
			return err
		}
	}
	name := s.Name(source)
	if found, err := s.describe(ctx, name); err != nil {
		return err
	} else if found.comment != mark && found.mayHoldRows && !s.settings.Adopt {
		return fault.Table("%s exists at the target and holds rows: drop it, or replace it with --adopt", name)
	}
	t, err := newTable(source, change.OwnPrefix+"_load_"+name)
	if err != nil {
		return err
	}
	s.tables[source.ID] = t
	return s.runAll(ctx, "DROP TABLE IF EXISTS "+quote(t.name)+" SYNC", t.createStatement())
}

func (s *sink) endLoad(ctx context.Context, t *table) error {
	if err := s.send(ctx, t); err != nil {
		return err
	}
	shadow := quote(t.name)
	t.name = s.Name(t.source)
	if found, err := s.describe(ctx, t.name); err != nil {
		return err
	} else if found.columns == nil {
		return s.runAll(ctx, "RENAME TABLE "+shadow+" TO "+quote(t.name))
	}
	return s.runAll(ctx, "EXCHANGE TABLES "+shadow+" AND "+quote(t.name), "DROP TABLE "+shadow+" SYNC")
}

func (s *sink) redefine(ctx context.Context, t *table, event *events.Event) error {
	next, err := newTable(event.Table, t.name)
	if err != nil {
		return err
	}
	commands, possible := t.alterations(next)
	if !possible {
		return event.Reload()
	} else if err := s.send(ctx, t); err != nil {
		return err
	}
	for _, command := range commands {
		// Users' views can be in the way, which a load gets around.
		if _, err := s.run(ctx, "ALTER TABLE "+quote(t.name)+" "+command); err != nil {
			return fmt.Errorf("%w: %w", events.ErrReload, err)
		}
	}
	s.tables[event.Table.ID] = next
	return nil
}

func (s *sink) discard(t *table) { s.size, t.rows = s.size-len(t.rows), nil }

func (s *sink) send(ctx context.Context, t *table) error {
	if len(t.rows) == 0 {
		return nil
	}
	if _, err := s.post(ctx, []byte(t.insertStatement()), t.rows); err != nil {
		return fmt.Errorf("insert into %s: %w", t.name, err)
	}
	s.discard(t)
	return nil
}

func (s *sink) sendAll(ctx context.Context) error {
	for _, t := range s.tables {
		if err := s.send(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (*sink) Patience() time.Duration { return batchAge }

func (s *sink) Flush(ctx context.Context, commit func(json.RawMessage) error) error {
	if err := s.sendAll(ctx); err != nil {
		return err
	}
	return commit(nil)
}

func (s *sink) Close() { s.http.CloseIdleConnections() }
