package apply

import (
	"context"
	"errors"
	"slices"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// Mending is what a table needed at one offset to equal its source.
type Mending struct {
	// Table is the state that was compared, at the offset AsOf.
	Table Table
	AsOf  change.Offset
	// Remove holds identities or, for a table with none, a whole row for each copy too many.
	Remove change.Rows
	// Add holds whole rows.
	Add change.Rows
}

var errBeyondMending = fault.Table("the table has changed too much since it was compared")

// Mend applies a mending as it is after the changes since, which the log must
// retain. It reports false, and changes nothing, if only a reload can.
func (a *Applier) Mend(ctx context.Context, m *Mending) (mended bool, err error) {
	err = a.do(ctx, func(ctx context.Context) error {
		table := a.byID[m.Table.ID]
		if table == nil || !table.Visible.current() || table.Visible.AsOf != m.Table.Visible.AsOf {
			return nil
		}
		err := a.mend(ctx, table.Visible.Layout, a.at.Catalog.Tables[table.ID], m)
		if fault.IsTable(err) {
			a.rollback()
			return nil
		} else if err != nil {
			return err
		}
		mended = true
		return a.commit(ctx)
	})
	return mended, err
}

func (a *Applier) mend(ctx context.Context, layout *staged.Layout, source *change.Table, m *Mending) error {
	if layout.Journal != nil || !slices.Equal(layout.IDs, m.Table.Visible.Layout.IDs) {
		return errBeyondMending
	}
	projection, _, err := a.Target.Projection(layout, source, false)
	if err != nil {
		return err
	}
	mender, err := a.Target.Mender(projection.Table, layout, m.Remove, m.Add)
	if err != nil {
		return err
	}
	reader, err := a.Log.Read(m.AsOf)
	if err != nil {
		return errors.Join(errBeyondMending, err)
	}
	defer reader.Close()
	links := staged.LinksOf(a.at.Catalog)
	for record := new(change.Record); reader.Offset() < a.at.Offset; {
		if _, err := reader.Next(record); err != nil {
			return err
		}
		switch links.EffectOn(source, record, reader.Catalog()) {
		case staged.OnUnknownRows:
			return errBeyondMending
		case staged.OnOneRow:
			if fate, err := projection.Record(record); err != nil || fate == subscribe.Doubtful {
				return errBeyondMending
			} else if fate == subscribe.Skipped {
				continue
			}
			if err := mender.Follow(record); err != nil {
				return err
			}
		case staged.OnNoRows:
		}
	}
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	return mender.Write(ctx, session)
}
