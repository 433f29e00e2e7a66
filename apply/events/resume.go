package events

import (
	"context"
	"encoding/json"
	"slices"

	"tailrace/change"
	"tailrace/internal/fault"
)

// resume opens the target, and the log where the target left off.
func (s *session) resume(ctx context.Context) error {
	progress, err := s.Home.Load()
	if err != nil {
		return err
	}
	isNew := progress.Detail == nil
	if !isNew {
		if err := json.Unmarshal(progress.Detail, &s.detail); err != nil {
			return fault.Setting("%s is damaged: delete it to have the tables loaded again: %w", s.Home, err)
		}
	}
	if s.sink, err = s.Target.Open(ctx, s.Receipt); err != nil {
		return err
	}
	var lost string
	continues := !isNew && s.SentTo == s.sink.Identity()
	if continues {
		s.changes, lost, err = progress.Resume(s.Log.Read, s.Log.Head().Offset)
	} else {
		s.changes, err = s.begin(ctx, isNew)
	}
	if err != nil {
		return err
	}
	known, skips := s.Tables, s.SkipsLoad && isNew
	s.Tables, s.SentTo, s.altered = make(map[change.TableID]*table), s.sink.Identity(), true
	if skips {
		s.Logger.Warn("starting without a load; take `snapshot: never` out now, or a loss of the state directory would go unnoticed")
	}
	byName := make(map[change.Name]*table)
	for _, t := range known {
		byName[t.Source] = t
	}
	for _, source := range s.changes.Catalog().Sorted() {
		switch t := known[source.ID]; {
		case !s.Wants(source):
		case lost != "":
			s.admit(source, byName[source.FullName()], lost)
		case skips:
			s.admit(source, nil, "")
		case t == nil || !continues:
			s.admit(source, byName[source.FullName()], firstLoad)
		default:
			s.Tables[source.ID], t.counters = t, s.countersOf(source)
			ignored := !s.IgnoresNewColumns && t.Columns != nil && slices.ContainsFunc(source.Columns, func(c change.Column) bool { return !t.takes(c) })
			if s.define(t, source, source.Columns); ignored {
				s.lose(t, 0, "it now takes the columns that were ignored")
			}
		}
	}
	for _, t := range s.Tables {
		if t.Stale != "" {
			continue
		} else if err := s.obstacle(t); err != nil {
			return fault.Setting("table %s: %w", t.source, err)
		}
	}
	if err := s.audit(ctx); err != nil || !skips {
		return err
	}
	// No load makes up for what a second start at a later head would pass over.
	return s.flush(ctx)
}
