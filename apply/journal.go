package apply

import (
	"context"
	"time"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/subscribe"
)

// note hands a change to the writer of a table that keeps its past.
func (r *replay) note(l *lane, record *change.Record, fate subscribe.Fate) error {
	if record.Kind == change.Update && change.Row(record.New).HasAbsent() {
		r.lose(record.Table, "the source sent a row without some of its cells", false)
		return nil
	}
	stamp, err := r.stamp()
	if err != nil {
		return err
	}
	return l.writer.Note(record, stamp, fate == subscribe.Doubtful)
}

// publishJournal is publishTable for a table that keeps its past.
func (a *Applier) publishJournal(ctx context.Context, session *staged.Session, table *Table) (*staged.Layout, error) {
	reload := &staged.Reload{Shadow: table.Shadow.Layout, Previous: table.Visible.Layout, Name: table.Target, Stamp: a.tick(a.at.Time.UnixMicro())}
	reload.Stamp.Offset, reload.Source, reload.LoadBegan = a.at.Offset, table.String(), time.UnixMicro(table.LoadBegan)
	for _, column := range a.at.Catalog.Tables[table.ID].Columns {
		if reload.Shadow.Shape.Of(column.ID).Hidden {
			reload.Hidden = append(reload.Hidden, column)
		}
	}
	layout, err := session.PublishJournal(ctx, reload)
	if err != nil {
		return nil, err
	}
	a.latest = reload.Stamp.At
	return layout, nil
}

// dropSpent ends a publishing. Where DDL commits, a journal's new rows must
// first commit with the state, or a crash would have them recorded twice.
func (a *Applier) dropSpent(ctx context.Context, table *Table, shadow, previous *staged.Layout) error {
	var spent []*staged.Layout
	if previous != nil && previous.Journal != nil && previous.Journal.Mode == subscribe.Changelog {
		spent = append(spent, previous.Named(previous.Journal.Current))
	}
	if shadow.Shape.Keeps() != subscribe.Changelog {
		spent = append(spent, shadow)
	}
	for _, layout := range spent {
		// As a stale shadow, it is dropped after a crash too.
		a.edit(table.ID).Shadow = Copy{Layout: layout, Stale: "it has served"}
		if table.Visible.Layout.Journal != nil && a.Target.Traits().CommitsDDL {
			if err := a.commit(ctx); err != nil {
				return err
			}
		}
		if err := a.discardShadow(ctx, a.edit(table.ID)); err != nil {
			return err
		}
	}
	return nil
}

// wouldGoBack reports whether publishing a shadow would record older rows than its table has.
func (t *Table) wouldGoBack() bool {
	return t.Shadow.Layout.Shape.Keeps() != subscribe.Mirror && !t.Shadow.current() && (t.Visible.current() || t.Shadow.AsOf < t.Visible.AsOf)
}
