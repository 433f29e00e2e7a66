package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tailrace/apply"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
)

// Scope names tables at targets. What is left empty means all.
type Scope struct {
	Subscriber string          `json:"subscriber,omitempty"`
	Tables     config.Patterns `json:"tables,omitempty"`
	// Elsewhere are the tables of subscribers in scope that other processes run.
	Elsewhere []config.TableName `json:"elsewhere,omitempty"`
}

func (s Scope) has(table *apply.Table) bool {
	return table.ID != 0 && s.Tables.Match(table.Schema, table.Name)
}

// subscribers returns those in scope, once they know the source's tables, and refuses names that match
// nothing. Unless names is nil, subscribers of another kind are in scope too, and have those tables.
func (s Scope) subscribers(ctx context.Context, pipelines []*pipeline, names []config.TableName) ([]*subscriber, error) {
	for _, paused := range followers[*resting](pipelines) {
		if s.Subscriber == "" || s.Subscriber == paused.config.Name {
			return nil, fmt.Errorf("%s is paused: resume it or its source, or name another with --subscriber", title("subscriber", paused.config.Name))
		}
	}
	subscribers := slices.DeleteFunc(followers[*subscriber](pipelines), func(candidate *subscriber) bool {
		return s.Subscriber != "" && candidate.config.Name != s.Subscriber
	})
	if len(subscribers) == 0 && names == nil {
		if s.Subscriber == "" {
			return nil, fault.Usage("no subscriber has a target that allows that: only SQL targets can be verified, and pulls cannot be reloaded")
		}
		return nil, fault.Usage("there is no subscriber %q whose target allows that: `tailrace status` lists them", s.Subscriber)
	}
	for _, subscriber := range subscribers {
		view, err := subscriber.current(ctx)
		if err != nil {
			return nil, err
		}
		for _, table := range view.Tables {
			if table.ID != 0 {
				names = append(names, config.TableName{Schema: table.Schema, Table: table.Name})
			}
		}
	}
	var problems []error
	for _, pattern := range s.Tables.Unmatched(append(names, s.Elsewhere...)) {
		problems = append(problems, fault.Usage("no table matches %q: `tailrace status` lists them", pattern))
	}
	return subscribers, errors.Join(problems...)
}

// current waits until the applier has all that the source has committed, unless either database is down.
func (s *subscriber) current(ctx context.Context) (view apply.View, err error) {
	if failed := s.failure.Load(); failed != nil && !s.pipeline.finite && !s.applier.View().Ready {
		return view, s.named(errors.New(failed.text))
	}
	ctx, release := s.bound(ctx)
	defer release()
	if err = s.pipeline.catchUpUnlessDown(ctx); err == nil {
		view, err = s.applier.Reach(ctx, s.pipeline.log.Head().Offset)
	}
	return view, cmp.Or(s.named(context.Cause(s.alive)), err)
}

// forwarded returns the tables in scope, by the forwarder that sends them, and the names of all that those send.
func (s Scope) forwarded(pipelines []*pipeline) (found map[*forwarder][]change.TableID, names []config.TableName) {
	found = make(map[*forwarder][]change.TableID)
	for _, f := range followers[*forwarder](pipelines) {
		if s.Subscriber != "" && f.config.Name != s.Subscriber {
			continue
		}
		found[f], names = nil, append([]config.TableName{}, names...)
		for _, table := range f.Log.Head().Catalog.Sorted() {
			if !f.Wants(table) {
				continue
			} else if names = append(names, config.TableName{Schema: table.Schema, Table: table.Name}); s.Tables.Match(table.Schema, table.Name) {
				found[f] = append(found[f], table.ID)
			}
		}
	}
	return found, names
}
