package apply

import (
	"context"
	"fmt"

	"tailrace/apply/staged"
	"tailrace/change"
)

// addCascade joins a record to the pending cascade, or starts another once the
// earlier changes to the tables that it reaches have been written.
func (r *replay) addCascade(ctx context.Context, record *change.Record) error {
	if r.cascade != nil {
		before := r.cascade.Size()
		if r.cascade.Add(record) {
			r.size += r.cascade.Size() - before
			return nil
		}
		if err := r.runCascade(ctx); err != nil {
			return err
		}
	}
	if r.links == nil {
		r.links = staged.LinksOf(r.catalog)
	}
	cascade := staged.NewCascade(r.links, r.catalog.Tables[record.Table], record)
	layouts := make(map[change.TableID]*staged.Layout)
	for _, id := range cascade.Reaches {
		if l := r.lane(id); l != nil {
			if err := r.flushLane(ctx, l); err != nil {
				return err
			}
			if r.links.Follows(l.copy.Layout, r.catalog.Tables[id]) {
				layouts[id] = l.copy.Layout
			} else {
				r.lose(id, "a foreign key may have acted on it, which cannot be repeated on rows that are shaped like these", false)
			}
		}
	}
	if len(layouts) > 0 {
		cascade.Add(record)
		r.cascade, r.reached = cascade, layouts
	}
	return nil
}

func (r *replay) runCascade(ctx context.Context) error {
	cascade := r.cascade
	if cascade == nil {
		return nil
	}
	r.cascade = nil
	session, err := r.begin(ctx)
	if err != nil {
		return err
	}
	return cascade.Run(ctx, session, children{r})
}

// children are the copies that took changes when the pending cascade began.
type children struct{ *replay }

func (c children) Layout(child change.TableID) *staged.Layout { return c.reached[child] }

func (c children) Lost(child change.TableID, reason string) {
	if c.reached[child] != nil {
		c.copyOf(c.edit(child)).lose(reason, 0)
	}
}

func (c children) Blame(child change.TableID, err error) error {
	return blame(child, fmt.Errorf("follow a foreign key to %s: %w", c.catalog.Tables[child], err))
}
