package clickhouse

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/fault"
)

const markOpening = "Written by Tailrace"

// mark is the comment of this subscriber's tables. Its number is the version of their layout.
func (t *target) mark() string {
	return fmt.Sprintf("%s, layout 1, from %s (%s)", markOpening, t.settings.Source, t.settings.Database)
}

// comment tells a table from one that was altered after the progress was stored. Its columns may not:
// they are the same after a swap of names, which a replay would then undo.
func (v *versions) comment(mark string) string {
	if v.Altered == 0 {
		return mark
	}
	return fmt.Sprintf("%s, altered at offset %d", mark, v.Altered)
}

// replaceable refuses a table with the rows of users, or that of another source.
func (s *sink) replaceable(ctx context.Context, name string) (exists bool, err error) {
	if exists, err := s.mayExist(ctx, name); !exists {
		return false, err
	}
	all, err := s.describe(ctx, name)
	found := all[name]
	if taken := found.MayHoldRows || strings.HasPrefix(found.Comment, markOpening); taken && !strings.HasPrefix(found.Comment, s.mark()) && !s.settings.Adopt {
		return true, fault.Table("%s exists at the target, and is not this source's: drop it, or replace it with --adopt", name)
	}
	return len(found.Columns) > 0, err
}

// startLoad fills a shadow, so that readers keep the old rows meanwhile.
func (s *sink) startLoad(ctx context.Context, source *change.Table, cut change.Offset) error {
	if old := s.tables[source.ID]; old != nil {
		if err := s.send(ctx, old); err != nil {
			return err
		}
	}
	name := s.Name(source)
	if _, err := s.replaceable(ctx, name); err != nil {
		return err
	}
	t, err := newTable(source, fmt.Sprintf("%s_load_%.8x", change.OwnPrefix, sha256.Sum256([]byte(s.mark()+name))), &versions{Floor: cut})
	if err != nil {
		return err
	}
	statements := []string{t.createStatement(s.mark())}
	if s.names[t.name] {
		statements = []string{"DROP TABLE IF EXISTS " + quote(t.name) + " SYNC", statements[0]}
	}
	s.tables[source.ID], s.Versions[source.ID], s.names[t.name], t.seenAt = t, t.versions, true, time.Now()
	return s.runAll(ctx, statements...)
}

func (s *sink) endLoad(ctx context.Context, t *table) error {
	if err := s.send(ctx, t); err != nil {
		return err
	}
	shadow := quote(t.name)
	t.name = s.Name(t.source)
	if exists, err := s.replaceable(ctx, t.name); err != nil {
		return err
	} else if s.names[t.name] = true; !exists {
		return s.runAll(ctx, "RENAME TABLE "+shadow+" TO "+quote(t.name))
	}
	return s.runAll(ctx, "EXCHANGE TABLES "+shadow+" AND "+quote(t.name), "DROP TABLE "+shadow+" SYNC")
}

func (s *sink) redefine(ctx context.Context, t *table, event *events.Event) error {
	next, err := newTable(event.Table, t.name, t.versions)
	if err != nil {
		return err
	}
	commands, possible := t.alterations(next)
	if !possible {
		return event.Reload()
	} else if err := s.send(ctx, t); err != nil {
		return err
	} else if len(commands) > 0 {
		t.Altered = event.Offset
		commands = append([]string{"MODIFY COMMENT " + literal(t.comment(s.mark()))}, commands...)
	}
	for _, command := range commands {
		// Users' views can be in the way, which a load gets around.
		if _, err := s.run(ctx, "ALTER TABLE "+quote(t.name)+" "+command); err != nil {
			return fmt.Errorf("%w: %w", events.ErrReload, err)
		}
	}
	s.tables[event.Table.ID], next.uuid = next, t.uuid
	return nil
}

func (s *sink) truncate(ctx context.Context, t *table, at change.Offset) error {
	s.discard(t)
	if t.Floor, t.Newest = at, 0; s.settings.Shared == nil {
		return s.runAll(ctx, "TRUNCATE TABLE "+quote(t.name))
	}
	// This does no harm if it arrives after a successor's rows.
	return s.runAll(ctx, fmt.Sprintf("ALTER TABLE %s DELETE WHERE _version < %d SETTINGS mutations_sync = 1", quote(t.name), at))
}
