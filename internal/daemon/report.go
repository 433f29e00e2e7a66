package daemon

import (
	"cmp"
	"slices"
	"time"

	"tailrace/apply"
	"tailrace/change"
	"tailrace/internal/status"
)

const reportEvery = 100 * time.Millisecond

func (p *pipeline) report() {
	head, warning := p.log.Head(), p.retentionWarning()
	p.Board.Source(p.config.Name, func(s *status.Source) {
		s.Offset, s.Committed, s.LogBytes = head.Offset, head.Time, p.log.Size()
		s.LogLimit, s.Warning = p.cursors.Limit(), warning
	})
	p.reportMembers(head)
}

func (s *subscriber) report(change.Checkpoint) {
	view := s.applier.View()
	report := status.Subscriber{
		Name: s.config.Name, Source: s.config.Source, State: status.Starting,
		Offset: view.Offset, Committed: view.Time, Oldest: view.Oldest,
	}
	if view.Ready {
		report.State = status.Streaming
	}
	if failed := s.failure.Load(); failed != nil && (failed.revision == view.Revision || !view.Ready) {
		if report.LastError = failed.text; s.alive.Err() != nil {
			report.State = status.Stopped
		} else if !view.Ready {
			report.State = status.Retrying
		}
	}
	report.Tables, report.Rejects = s.tables(&view)
	s.pipeline.Board.Subscriber(s.config.Name, func(entry *status.Subscriber) {
		report.Verified = cmp.Or(s.verified.Load(), entry.Verified, s.verifiedEarlier())
		*entry = report
	})
}

// verifiedEarlier keeps a restart from hiding a difference.
func (s *subscriber) verifiedEarlier() *status.Verification {
	for _, earlier := range s.pipeline.supervisor.earlier.Subscribers {
		if earlier.Name == s.config.Name && earlier.Source == s.config.Source {
			return earlier.Verified
		}
	}
	return nil
}

// shownTables is the last report of a subscriber's tables, which the next one shares unless something has changed.
type shownTables struct {
	revision int
	tables   []status.Table
	counters []*apply.Counters
}

func (s *subscriber) tables(view *apply.View) (tables []status.Table, rejects []status.Reject) {
	shared := s.shown.tables != nil && s.shown.revision == view.Revision
	if !shared {
		s.shown = s.describeTables(view)
	}
	for i, counters := range s.shown.counters {
		now := s.shown.tables[i]
		now.RowsLoaded, now.RowsEstimated = counters.Loaded.Load(), counters.Estimated.Load()
		now.Changes, now.Rejects, now.Reloads = counters.Changes.Load(), counters.Rejects.Load(), counters.Reloads.Load()
		if now.Rejects > 0 {
			rejects = counters.Misfits.AppendTo(rejects, now.Name)
		}
		if now == s.shown.tables[i] {
			continue
		} else if shared {
			s.shown.tables, shared = slices.Clone(s.shown.tables), false
		}
		s.shown.tables[i] = now
	}
	return s.shown.tables, rejects
}

func (s *subscriber) describeTables(view *apply.View) shownTables {
	shown := shownTables{view.Revision, make([]status.Table, len(view.Tables)), make([]*apply.Counters, len(view.Tables))}
	for i := range view.Tables {
		table := &view.Tables[i]
		state, reason := table.State()
		if s.pauses(table.Schema, table.Name) {
			state, reason = status.Paused, ""
		}
		if source := view.Catalog.Tables[table.ID]; source != nil && reason == "" {
			reason = source.Unstreamed
		}
		shown.tables[i] = status.Table{ID: table.ID, Name: table.String(), Target: table.Target.String(), State: state, Reason: reason}
		shown.counters[i] = s.applier.Counters(table.ID)
	}
	return shown
}

// eventMisfit stands for all, as event targets count their rejects by table.
var eventMisfit = status.Misfit{Reason: "the target's type cannot hold the value"}

func (f *forwarder) report(change.Checkpoint) {
	view := f.View()
	entry := status.Subscriber{
		Name: f.config.Name, Source: f.config.Source, State: status.Starting,
		Offset: view.Offset, Committed: view.Committed, Oldest: view.Oldest, Tables: view.Tables,
	}
	if entry.Tables == nil {
		entry.Tables = []status.Table{}
	}
	for i := range view.Tables {
		if table := &view.Tables[i]; table.Rejects > 0 {
			entry.Rejects = append(entry.Rejects, status.Reject{Table: table.Name, Misfit: eventMisfit, Count: table.Rejects})
		}
	}
	if failure := f.failure.Load(); view.Ready {
		entry.State = status.Streaming
	} else if failure != nil {
		if entry.State, entry.LastError = status.Retrying, (*failure).Error(); f.gaveUp.Load() {
			entry.State = status.Stopped
		}
	}
	f.pipeline.Board.Subscriber(entry.Name, func(shown *status.Subscriber) { *shown = entry })
}
