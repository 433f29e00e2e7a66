package clickhouse

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/fault"
)

const markOpening = "Written by Tailrace"

// mark is the comment of this subscriber's tables. Its number is the version of their layout.
func (t *target) mark() string {
	return fmt.Sprintf("%s, layout 1, from %s (%s)", markOpening, t.settings.Source, t.settings.Database)
}

// replaceable refuses a table with the rows of users, or that of another source.
func (s *sink) replaceable(ctx context.Context, name string) (exists bool, err error) {
	found, err := s.describe(ctx, name)
	if taken := found.mayHoldRows || strings.HasPrefix(found.comment, markOpening); taken && found.comment != s.mark() && !s.settings.Adopt {
		return true, fault.Table("%s exists at the target, and is not this source's: drop it, or replace it with --adopt", name)
	}
	return found.columns != nil, err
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
	if s.tables[source.ID] = t; found.comment != s.mark() || slices.ContainsFunc(t.declarations(), func(d declaration) bool { return !slices.Contains(found.columns, d) }) ||
		len(found.columns) != len(t.declarations()) {
		return fmt.Errorf("%w: the table is missing there, or has other columns", events.ErrReload)
	}
	return s.requireNewest(ctx, t)
}

// startLoad fills a shadow, so that readers keep the old rows meanwhile.
func (s *sink) startLoad(ctx context.Context, source *change.Table) error {
	if old := s.tables[source.ID]; old != nil {
		if err := s.send(ctx, old); err != nil {
			return err
		}
	}
	name := s.Name(source)
	if _, err := s.replaceable(ctx, name); err != nil {
		return err
	}
	t, err := newTable(source, fmt.Sprintf("%s_load_%.8x", change.OwnPrefix, sha256.Sum256([]byte(s.mark()+name))))
	if err != nil {
		return err
	}
	s.tables[source.ID] = t
	s.receipt.note(source.ID, 0)
	return s.runAll(ctx, "DROP TABLE IF EXISTS "+quote(t.name)+" SYNC", t.createStatement(s.mark()))
}

func (s *sink) endLoad(ctx context.Context, t *table) error {
	if err := s.send(ctx, t); err != nil {
		return err
	}
	shadow := quote(t.name)
	t.name = s.Name(t.source)
	if exists, err := s.replaceable(ctx, t.name); err != nil {
		return err
	} else if !exists {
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
