package parquet

import (
	"context"
	"slices"
	"strings"
	"time"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/durable"
	"tailrace/internal/fault"
)

const (
	// The library holds a file's row group in memory. Above these, files are finished early.
	maxHeldBytes = 64 << 20
	maxOpenFiles = 64
)

type sink struct {
	*target
	layout
	receipt
	drafts string
	// mark completes the store's identity.
	mark  string
	files map[change.TableID]*file
	// held is the memory of all open files.
	held int
	// full says that a file has reached its size.
	full          bool
	before, after []change.Cell
}

func (s *sink) Identity() string { return s.store.String() + s.mark }

func (s *sink) Write(_ context.Context, event *events.Event) error {
	switch event.Op {
	case events.Loaded:
		return nil
	case events.Redefine:
		if !onlyAddsNulls(event.Former, event.Table) {
			return event.Reload()
		}
		return nil
	case events.Reset, events.Truncate:
		return s.add(event, event.Op, nil)
	case events.Read, events.Insert:
		return s.add(event, event.Op, event.After)
	case events.Delete:
		return s.add(event, event.Op, event.Before)
	case events.Update:
		return s.update(event)
	default:
		return event.Reload()
	}
}

// update is a delete and an insert unless the key says which row it replaces.
func (s *sink) update(event *events.Event) error {
	if len(event.Before) == 0 {
		return s.add(event, event.Op, event.After)
	}
	s.before, s.after = event.Before.Cells(s.before), event.After.Cells(s.after)
	if key := event.Table.Identity; len(key) > 0 && !events.MovesKey(s.before, s.after, key) {
		return s.add(event, event.Op, event.After)
	} else if event.After.HasAbsent() {
		return event.Reload()
	} else if err := s.add(event, events.Delete, event.Before); err != nil {
		return err
	}
	return s.add(event, events.Insert, event.After)
}

// onlyAddsNulls reports whether the files so far read right beside later ones, with columns matched by name.
func onlyAddsNulls(former, table *change.Table) bool {
	kept := 0
	for _, column := range table.Columns {
		at := former.Position(column.ID)
		if at < 0 && len(column.Fill) > 0 && !change.Cell(column.Fill.Body()).IsNull() {
			return false
		} else if at >= 0 {
			was, is := former.Columns[at].Type, column.Type
			if former.Columns[at].Name == column.Name && was.Kind == is.Kind && was.Precision == is.Precision && was.Scale == is.Scale {
				kept++
			}
		}
	}
	return kept == len(former.Columns)
}

func (s *sink) add(event *events.Event, op events.Op, row change.Row) error {
	f, err := s.fileFor(event)
	if err != nil {
		return err
	}
	s.Sequence++
	s.held -= f.held
	err = f.add(event, op, s.Sequence, row)
	switch s.held += f.held; {
	case err != nil:
		return err
	case f.size+uint64(f.held) >= s.rollBytes:
		s.full = true
		return s.finish(f)
	case s.held > maxHeldBytes:
		return s.finish(s.largest())
	default:
		return nil
	}
}

func (s *sink) fileFor(event *events.Event) (*file, error) {
	table, day := event.Table, event.Committed.Unix()/secondsPerDay
	f := s.files[table.ID]
	if f != nil && f.table == table && f.day == day {
		return f, nil
	} else if f == nil && len(s.files) == maxOpenFiles {
		f = s.largest()
	}
	if f != nil {
		if err := s.finish(f); err != nil {
			return nil, err
		}
	}
	for _, column := range table.Columns {
		same := func(own change.Column) bool { return strings.EqualFold(own.Name, column.Name) }
		if slices.ContainsFunc(ownColumns, same) || same(change.Column{Name: partitionColumn}) {
			return nil, fault.Table("the files have their own column %s: rename the table's in the config", column.Name)
		}
	}
	f, err := s.create(table, day)
	if err == nil {
		s.files[table.ID], f.rejected = f, event.Rejected
	}
	return f, err
}

func (s *sink) largest() (largest *file) {
	for _, f := range s.files {
		if largest == nil || f.held > largest.held {
			largest = f
		}
	}
	return largest
}

func (s *sink) finish(f *file) error {
	delete(s.files, f.table.ID)
	s.held, s.Files = s.held-f.held, append(s.Files, f.made)
	return f.finish()
}

func (s *sink) Patience() time.Duration {
	if s.full {
		return 0
	}
	return s.rollAge
}

func (s *sink) Flush(ctx context.Context, commit func(urgent bool) error) error {
	for _, f := range s.files {
		if err := s.finish(f); err != nil {
			return err
		}
	}
	if s.full = false; len(s.Files) == 0 {
		return commit(false)
	} else if err := s.addWitness(); err != nil {
		return err
	} else if err := s.beginUploads(ctx); err != nil {
		return err
	} else if err := s.park(ctx); err != nil {
		return err
	} else if err := durable.Sync(s.drafts); err != nil {
		return err
	} else if err := commit(true); err != nil {
		return err
	}
	fault.Reach(fault.FilesRecorded)
	return s.publish(ctx)
}

func (s *sink) Close() {
	for _, f := range s.files {
		_ = f.output.Close() // The next session deletes it.
	}
}
