package staged

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tailrace/apply/fold"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// Reload is the publishing of a shadow, which is a plain mirror, in a table with a journal.
type Reload struct {
	// Previous is the table as it was last known, or nil.
	Shadow, Previous *Layout
	Name             dialect.Name
	// Hidden are the source's columns that the shadow's shape leaves out.
	Hidden []change.Column
	// Stamp is moved past all times that the table holds.
	Stamp Stamp
	// Source and LoadBegan tell its earlier rejects, which go if it had no past, or values are erased because they are now
	// hidden or hashed. That comes before DDL, which may commit: after a crash nothing would show that it is due.
	Source    string
	LoadBegan time.Time
}

// CheckMode refuses a change of mode that would erase what a table has kept.
func (s *Session) CheckMode(ctx context.Context, previous *Layout, wanted subscribe.Mode, name dialect.Name) error {
	if previous == nil || previous.Journal == nil || previous.Journal.Mode == wanted {
		return nil
	}
	if existing, err := s.Describe(ctx, name); existing == nil {
		return err
	}
	return fault.Table("the target's table %s is kept as %s, and %s would erase that: give it `mode: %[2]s`, or rename or drop the table there", name, previous.Journal.Mode, wanted)
}

// PublishJournal records how a shadow differs from the table's current rows, and returns
// the table's layout. A changelog takes the shadow for its mirror. DDL comes before all rows.
func (s *Session) PublishJournal(ctx context.Context, r *Reload) (*Layout, error) {
	to, err := s.planJournal(ctx, r.Shadow, r.Name)
	if err != nil {
		return nil, err
	}
	existing, err := s.Describe(ctx, r.Name)
	if err != nil {
		return nil, err
	} else if existing == nil {
		if err := s.ForgetRejects(ctx, r.Source, r.LoadBegan); err != nil {
			return nil, err
		} else if err := s.Create(ctx, to.stored()); err != nil {
			return nil, err
		}
		return to, s.recordAll(ctx, r, to, false)
	}
	if err := s.refuseInterference(ctx, r.Name); err != nil {
		return nil, err
	}
	wanted, err := s.describeShadow(ctx, r.Shadow)
	if err != nil {
		return nil, err
	}
	lacking := slices.DeleteFunc(slices.Clone(to.Journal.Stamps), func(c dialect.Column) bool { return s.columnNamed(existing.Columns, c.Name) >= 0 })
	if len(lacking) > 0 || r.Previous != nil && r.Previous.Journal == nil {
		return to, s.beginJournal(ctx, r, to, s.refit(existing, &dialect.Table{Columns: wanted.Columns}, r.Previous, to), lacking)
	}
	succession, err := s.succeed(ctx, r, existing, wanted, to)
	if err != nil {
		return nil, err
	}
	differences, err := s.compare(ctx, r, to, succession)
	if err != nil {
		return nil, err
	}
	defer differences.close()
	if len(succession.Drop) > 0 {
		if err := s.ForgetRejects(ctx, r.Source, r.LoadBegan); err != nil {
			return nil, err
		}
	}
	if err := s.alterIfNeeded(ctx, succession.Alteration); err != nil {
		return nil, err
	}
	if differences.total {
		return to, s.recordAll(ctx, r, to, true)
	}
	if err := s.Index(ctx, to.stored()); err != nil {
		return nil, err
	}
	return to, s.recordDifferences(ctx, r, to, differences)
}

func (s *Session) planJournal(ctx context.Context, shadow *Layout, name dialect.Name) (*Layout, error) {
	to := shadow.Named(name)
	to.Journal = &Journal{Mode: shadow.Shape.Keeps()}
	if to.Journal.Mode == subscribe.Changelog {
		to.Journal.Current = shadow.Name
	}
	stamps, err := s.Plan(ctx, &change.Table{Columns: stampsOf[to.Journal.Mode]}, name)
	if err != nil {
		return nil, err
	}
	to.Journal.Stamps = stamps.Columns
	return to, nil
}

// beginJournal replaces the rows of a table that has kept no past.
func (s *Session) beginJournal(ctx context.Context, r *Reload, to *Layout, alteration *dialect.Alteration, stamps []dialect.Column) error {
	alteration.To = to.stored()
	for _, stamp := range stamps {
		alteration.Add = append(alteration.Add, dialect.Addition{Column: stamp, Fill: change.Null})
	}
	if err := s.ForgetRejects(ctx, r.Source, r.LoadBegan); err != nil {
		return err
	}
	if err := s.Empty(ctx, r.Name); err != nil {
		return err
	}
	if err := s.alterIfNeeded(ctx, alteration); err != nil {
		return err
	}
	return s.recordAll(ctx, r, to, false)
}

// recordAll records each row of the shadow as new, after a truncation if need be.
func (s *Session) recordAll(ctx context.Context, r *Reload, to *Layout, truncate bool) error {
	table := to.stored()
	if s.Traits().CommitsDDL {
		if err := s.Index(ctx, table); err != nil {
			return err
		}
	}
	if truncate {
		w := s.differenceWriter(to)
		if err := w.Note(&change.Record{Kind: change.Truncate}, r.Stamp, false); err != nil {
			return err
		}
		if err := w.Flush(ctx, s, nil); err != nil {
			return err
		}
	}
	stamps := change.BeginRow(nil, len(to.Journal.Stamps))
	switch to.Journal.Mode {
	case subscribe.Changelog:
		if stamps = appendChangelogStamps(stamps, subscribe.InsertEvent, r.Stamp); !to.Shape.Logs(subscribe.InsertEvent) {
			return nil
		}
	case subscribe.History:
		stamps = append(appendMoment(stamps, r.Stamp.At), change.Null...)
	default:
		stamps = append(stamps, change.Null...)
	}
	values := dialect.Join(to.Columns, ", ", func(_ int, c dialect.Column) string { return "t." + s.Quote(c.Name) })
	if _, err := s.ExecStaged(ctx, dialect.StageColumns(to.Journal.Stamps), stamps, func(relation string) string {
		return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s, s.* FROM %s CROSS JOIN %s AS t", r.Name.SQL(s), dialect.Names(s, table.Columns), values, relation, r.Shadow.Name.SQL(s))
	}); err != nil {
		return err
	}
	if s.Traits().CommitsDDL {
		return nil
	}
	return s.Index(ctx, table)
}

// differenceWriter writes rows that have been at the target before.
func (s *Session) differenceWriter(to *Layout) *Writer {
	source := &change.Table{Name: to.Name.Table, Identity: to.Identity}
	for _, column := range to.Columns {
		source.Columns = append(source.Columns, change.Column{Name: column.Name, Type: column.Type})
	}
	w := s.Writer(source, to)
	if log, is := w.recorder.(*changelog); is {
		log.mirror = nil
	}
	return w
}

// differenceBytes is how many differences are written at a time.
const differenceBytes = 16 << 20

func (s *Session) recordDifferences(ctx context.Context, r *Reload, to *Layout, found *differences) error {
	w, net := s.differenceWriter(to), new(fold.Net)
	err := found.each(len(to.Identity) > 0, func(record *change.Record) error {
		// Someone may have doubled a current row.
		if err := w.Note(record, r.Stamp, to.Journal.Mode != subscribe.Changelog); err != nil || w.Size() < differenceBytes {
			return err
		}
		return w.Flush(ctx, s, net)
	})
	if err != nil {
		return err
	}
	return w.Flush(ctx, s, net)
}
