package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"tailrace/change"
	"tailrace/config"
	"tailrace/jobs/spec"
	"tailrace/subscribe"
)

// consumption says that a step has read a table's changes up to a place.
type consumption struct {
	Config     string          `json:"config"`
	Subscriber string          `json:"subscriber"`
	Table      string          `json:"table"`
	Until      subscribe.Place `json:"until"`
}

// feed is a subscriber's changes up to where the log was when the run first asked.
// Each table has a place of its own, and the subscriber's cursor follows the slowest.
type feed struct {
	consumer *subscribe.Consumer
	tables   config.Patterns
	rules    *subscribe.Rules
	first    *subscribe.FirstColumns
	head     subscribe.Place
	catalog  change.Catalog
	places   map[string]subscribe.Place
	// wanted are the subscriber's tables in the catalog.
	wanted []*change.Table
	sorted sortedChanges
}

type feeds struct {
	mu   sync.Mutex
	open map[[2]string]*feed
	// missed says that a failure, which the job has passed over, may have kept a step from its changes.
	missed atomic.Bool
}

func (r *run) feed(ctx context.Context, configPath, name string) (*feed, error) {
	r.feeds.mu.Lock()
	defer r.feeds.mu.Unlock()
	key := [2]string{configPath, name}
	if f := r.feeds.open[key]; f != nil {
		return f, nil
	} else if r.Pipeline == nil {
		return nil, errors.New("this program cannot read changes: its Runner has no Pipeline")
	}
	cfg, err := r.Pipeline(ctx, configPath, name)
	if err != nil {
		return nil, err
	}
	subscriber := cfg.Subscriber(name)
	if subscriber == nil || subscriber.Engine() != config.Pull {
		return nil, fmt.Errorf(`%s has no subscriber %s with the url "pull:"`, configPath, name)
	}
	f := &feed{tables: subscriber.Tables, rules: &subscriber.Rules, places: map[string]subscribe.Place{}}
	if f.consumer, err = subscribe.Open(cfg.StateDir, subscriber.Source, name); err != nil {
		return nil, err
	}
	if err := f.begin(ctx, cfg.Source(subscriber.Source)); err != nil {
		return nil, errors.Join(err, f.consumer.Close())
	}
	if r.feeds.open == nil {
		r.feeds.open = map[[2]string]*feed{}
	}
	r.feeds.open[key] = f
	return f, nil
}

func (f *feed) begin(ctx context.Context, source *config.Source) (err error) {
	if detail := f.consumer.Detail(); len(detail) > 0 {
		if err := json.Unmarshal(detail, &f.places); err != nil {
			return err
		}
	}
	f.head, f.catalog, err = f.consumer.Head()
	f.wanted = slices.DeleteFunc(f.catalog.Sorted(), func(t *change.Table) bool { return !f.tables.Match(t.Schema, t.Name) })
	if err != nil || source.NewColumns != config.Ignore {
		return err
	}
	// Steps ask for the columns at the head, so the earlier definitions have to be met before.
	f.first = f.consumer.IgnoreNewColumns()
	return f.read(ctx, func(*subscribe.Change) error { return nil })
}

func (f *feed) placeOf(table string) subscribe.Place {
	if place, own := f.places[table]; own {
		return place
	}
	return f.consumer.Cursor()
}

func (f *feed) read(ctx context.Context, handle func(*subscribe.Change) error) error {
	_, err := f.consumer.Read(ctx, f.consumer.Cursor(), func(c *subscribe.Change) error {
		if c.Offset > f.head.Offset && string(c.Old) != change.WholeSource {
			return nil
		}
		return handle(c)
	})
	return err
}

func readsChanges(file *spec.Job, steps []*spec.Step) bool {
	for step := range spec.All(steps) {
		if step.Read != nil && step.Read.Changes != nil {
			return true
		} else if step.Job == nil {
			continue
		} else if child, err := spec.Load(file.Resolve(step.Job.File.Source)); err != nil || readsChanges(child, child.Steps) {
			return true
		}
	}
	return false
}

// acknowledge moves the places of the tables that all their steps have read, in this run or the one that it resumes.
func (r *run) acknowledge(ctx context.Context) error {
	if r.feeds.missed.Load() {
		r.Logger.Warn("the changes stay unconsumed, as a step that reads some has failed")
		return nil
	}
	reached, failed := map[[3]string]subscribe.Place{}, map[[3]string]bool{}
	for _, step := range r.journal.done {
		for _, taken := range step.Consumed {
			key := [3]string{taken.Config, taken.Subscriber, taken.Table}
			if known, found := reached[key]; !found || taken.Until.Offset < known.Offset {
				reached[key] = taken.Until
			}
			failed[key] = failed[key] || step.Status != statusOK
		}
	}
	for key, place := range reached {
		f, err := r.feed(ctx, key[0], key[1])
		if err != nil {
			return err
		} else if !failed[key] {
			f.places[key[2]] = place
		}
	}
	for key, f := range r.feeds.open {
		unread, err := f.advance(ctx)
		if err != nil {
			return err
		} else if len(unread) > 0 {
			r.Logger.Warn("the log is kept for changes that the subscriber has and no job has read yet", "subscriber", key[1], "tables", unread)
		}
	}
	return nil
}

// advance stores the places, and moves the cursor up to the first change that is still wanted.
func (f *feed) advance(ctx context.Context) (unread []string, _ error) {
	cursor, waiting := f.head, map[string]bool{}
	names := map[change.TableID]string{}
	for _, table := range f.wanted {
		names[table.ID] = table.String()
	}
	if err := f.read(ctx, func(c *subscribe.Change) error {
		table, wanted := names[c.Table]
		if !wanted || !concernsRows(c) {
			return nil
		}
		if place := f.placeOf(table); place.Log != f.head.Log || c.Offset > place.Offset {
			if waiting[table] = true; place.Log != f.head.Log || place.Offset < cursor.Offset {
				cursor = place
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	maps.DeleteFunc(f.places, func(table string, place subscribe.Place) bool {
		return place.Log == cursor.Log && place.Offset <= cursor.Offset
	})
	unread = slices.DeleteFunc(slices.Sorted(maps.Keys(waiting)), func(table string) bool { _, read := f.places[table]; return read })
	detail, err := json.Marshal(f.places)
	return unread, errors.Join(err, f.consumer.MoveWith(cursor, detail))
}

func (f *feeds) close() {
	for _, open := range f.open {
		open.sorted.buckets.close()
		_ = open.consumer.Close() // It only unlocks.
	}
}
