package apply

import (
	"context"

	"tailrace/apply/staged"
	"tailrace/change"
)

// A restore from a dump makes the tables anew one by one, so until it has ended the offset at the target says nothing
// of the others. An applier that finds its own tables replaced therefore stops. Any other table is loaded again.

const replacedAtTarget = "it was dropped or made anew at the target, as by a restore"

// sighting is the target as it was last seen. A finite run has none.
type sighting struct {
	births staged.Births
	// tables are as they were then. One whose state has changed since may have been replaced by the applier itself.
	tables   map[*Table]Table
	replaced []change.TableID
}

// sight follows a commit.
func (a *Applier) sight(ctx context.Context) error {
	births, err := a.births(ctx)
	if err == nil {
		a.sighted = &sighting{births: births, tables: a.stored}
	}
	return err
}

func (a *Applier) births(ctx context.Context) (staged.Births, error) {
	session, err := a.Target.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer session.Release()
	return session.Births(ctx)
}

// findReplaced adds to the sighting's replaced tables.
func (a *Applier) findReplaced(now staged.Births) {
	for table, was := range a.sighted.tables {
		if was.ID != 0 && was.Visible.current() && a.stored[table] == was && a.sighted.births.Replaced(was.Target, now) {
			a.sighted.replaced = append(a.sighted.replaced, was.ID)
		}
	}
}

// refuseRestore precedes a new claim, which would write.
func (a *Applier) refuseRestore(ctx context.Context) error {
	if a.sighted == nil {
		return nil
	}
	now, err := a.births(ctx)
	if err != nil {
		return err
	} else if a.sighted.births.Replaced(a.Target.ProgressTable(), now) {
		return staged.ErrRestoring
	}
	a.findReplaced(now)
	for _, id := range a.sighted.replaced {
		a.faults[id] = replacedAtTarget
	}
	return nil
}
