// Package load fills a subscriber's tables from snapshots and hands them over to
// the stream at an exact cut. First loads, reloads and adoption are all this.
package load

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/apply"
	"tailrace/apply/staged"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/subscribe"
)

// maxRounds lets small tables be reloaded while a large one is.
const maxRounds = 3

// Loader loads the tables of one subscriber whenever they need it.
type Loader struct {
	Capture  *capture.Capture
	Cursors  *subscribe.Cursors
	Limits   *Limits
	Applier  *apply.Applier
	Adoption apply.Adoption
	// MayReload reports whether a stale table may be reloaded unasked at that time.
	MayReload func(time.Time) bool
	Logger    *slog.Logger

	mu      sync.Mutex
	history map[change.TableID]*history
	rounds  int
}

// Run loads tables until ctx ends or a connection fails. It can then be called again.
func (l *Loader) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for revision := -1; ; {
			// Back-off and time windows end with no change to any table.
			waiting, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			view, _ := l.Applier.Await(waiting, func(v *apply.View) bool { return v.Revision != revision })
			cancel()
			if revision = view.Revision; ctx.Err() != nil {
				return ctx.Err()
			}
			if !view.Ready || l.running() == maxRounds || len(l.choose(&view, l.isDue)) == 0 {
				continue
			}
			run, err := l.begin(ctx, l.isDue)
			if err != nil {
				return err
			}
			group.Go(run)
		}
	})
	return group.Wait()
}

// Settle loads tables, with no back-off, until all hold the changes up to goal or cannot be loaded.
// The latter it names in unsettled. After any other error it can be called again.
func (l *Loader) Settle(ctx context.Context, goal change.Offset) (unsettled, err error) {
	loads := make(map[change.TableID]int)
	behind := func(t *apply.Table) bool { return t.NeedsLoad() && (t.Requested || t.Visible.AsOf < goal) }
	isDue := func(t *apply.Table) bool {
		return behind(t) && l.isAllowed(t) && loads[t.ID] < subscribe.MaxLoadsInARow && (t.Stopped == "" || loads[t.ID] == 0)
	}
	for {
		view, err := l.Applier.Reach(ctx, goal)
		if err != nil {
			return nil, err
		}
		due := l.choose(&view, isDue)
		if len(due) == 0 {
			var failures []error
			for _, table := range view.Tables {
				if behind(&table) {
					failures = append(failures, l.explain(&table))
				}
			}
			return errors.Join(failures...), nil
		}
		run, err := l.begin(ctx, isDue)
		if err == nil {
			err = run()
		}
		if err != nil {
			return nil, err
		}
		for _, id := range due {
			loads[id]++
		}
	}
}

func (l *Loader) explain(table *apply.Table) error {
	switch state, reason := table.State(); {
	case table.Stopped != "":
		return fmt.Errorf("table %s cannot be loaded: %s", table, reason)
	case !l.isAllowed(table):
		return fmt.Errorf("table %s is %s (%s), and the `reload` setting makes it wait: run `tailrace reload %[1]s`", table, state, reason)
	default:
		return fmt.Errorf("table %s kept changing at the source while it was being loaded: run the command again", table)
	}
}

func (l *Loader) isAllowed(t *apply.Table) bool {
	return t.Requested || !t.NeedsConsent && (t.Visible.Layout == nil || t.Reshaped || t.Resumable() || l.MayReload(time.Now()))
}

func (l *Loader) isDue(t *apply.Table) bool {
	return t.NeedsLoad() && l.isAllowed(t) && (t.Requested && t.Stopped == "" || !time.Now().Before(l.historyOf(t.ID).notBefore))
}

// choose lists the due tables that no round has, with the tables through which
// foreign keys reach them: a cascade finds its way only through copies of one age.
func (l *Loader) choose(view *apply.View, isDue func(*apply.Table) bool) (ids []change.TableID) {
	var links staged.Links
	for i := range view.Tables {
		if table := &view.Tables[i]; table.NeedsLoad() && !l.historyOf(table.ID).busy && isDue(table) {
			ids = append(ids, table.ID)
		}
	}
	if len(ids) > 0 {
		links = staged.LinksOf(view.Catalog)
	}
	due := slices.Clone(ids)
	for parent := range links {
		if table := view.Table(parent); table == nil || table.NeedsLoad() || len(view.Catalog.Tables[parent].References) == 0 || l.historyOf(parent).busy {
			continue
		}
		if slices.ContainsFunc(links.Descendants(parent), func(id change.TableID) bool { return slices.Contains(due, id) }) {
			ids = append(ids, parent)
		}
	}
	return ids
}

// begin chooses the tables of a round once the applier knows all that the source has. The caller runs the result.
func (l *Loader) begin(ctx context.Context, isDue func(*apply.Table) bool) (run func() error, err error) {
	pin := l.Cursors.Pin()
	defer func() {
		if err != nil {
			pin.Close()
		}
	}()
	view, err := CatchUp(ctx, l.Capture, l.Applier)
	if err != nil {
		return nil, err
	}
	if err := pin.Move(view.Offset); err != nil {
		return nil, err
	}
	r := &round{Loader: l, ids: l.choose(&view, isDue), since: view.Checkpoint}
	for _, table := range view.Tables {
		if !table.Filled && slices.Contains(r.ids, table.ID) {
			r.toFill = append(r.toFill, table.ID)
		}
	}
	began := l.noteBegun(r.ids)
	return func() error {
		defer pin.Close()
		err := r.run(ctx)
		l.noteEnded(r.ids, began, err == nil)
		return err
	}, nil
}

// CatchUp waits until an applier has all that its source committed before the call.
func CatchUp(ctx context.Context, source *capture.Capture, applier *apply.Applier) (apply.View, error) {
	head, err := source.CatchUp(ctx)
	if err != nil {
		return apply.View{}, err
	}
	return applier.Reach(ctx, head.Offset)
}
