package apply

import (
	"context"

	"tailrace/apply/staged"
	"tailrace/internal/fault"
)

// Adoption says which tables that hold rows a load may take over.
type Adoption int

// The kinds of adoption.
const (
	AdoptNone Adoption = iota
	// AdoptOwn takes the tables that a subscriber of the same name filled from another source.
	AdoptOwn
	AdoptAll
)

// mayWrite refuses a table that is another's. It returns the subscriber that has to give it up, if any.
func (a *Applier) mayWrite(ctx context.Context, table *Table, adoption Adoption) (*staged.Holder, error) {
	holder, err := a.session.HolderOf(ctx, table.Target)
	if holder == nil && err == nil && !table.Held {
		if existing, err := a.session.Describe(ctx, table.Target); existing == nil {
			return nil, err
		}
		a.session.ForgetHolders() // Another subscriber may just have made it.
		holder, err = a.session.HolderOf(ctx, table.Target)
	}
	if err != nil || adoption == AdoptAll || holder != nil && adoption == AdoptOwn && holder.Name == a.Target.Subscriber() {
		return holder, err
	}
	if holder != nil {
		if existing, err := a.session.Describe(ctx, table.Target); existing == nil {
			return holder, err
		}
		return nil, fault.Table("the target's table %s is kept by the subscriber %q of the source %s: "+
			"use another target, or take the table over with --adopt, which replaces its rows", table.Target, holder.Name, holder.Source)
	}
	if table.Held {
		return nil, nil
	}
	if occupied, err := a.session.HasRows(ctx, table.Target); !occupied {
		return nil, err
	}
	return nil, staged.Occupied(table.Target)
}
