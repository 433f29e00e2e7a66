package daemon

import (
	"cmp"
	"time"

	"tailrace/apply"
	"tailrace/change"
	"tailrace/internal/status"
)

const reportEvery = 100 * time.Millisecond

func (p *pipeline) report() {
	head, warning := p.capture.Log.Head(), p.retentionWarning()
	p.Board.Source(p.config.Name, func(s *status.Source) {
		s.Offset, s.Committed, s.LogBytes = head.Offset, head.Time, p.capture.Log.Size()
		s.LogLimit, s.Warning = p.cursors.Limit(), warning
	})
	for _, s := range p.subscribers {
		s.report(head)
	}
	for _, f := range p.followers {
		f.report(head)
	}
}

func (s *subscriber) report(head change.Checkpoint) {
	view := s.applier.View()
	report := status.Subscriber{
		Name: s.config.Name, Source: s.config.Source, State: status.Starting,
		Offset: view.Offset, Committed: view.Time, Tables: make([]status.Table, len(view.Tables)),
		Verified: s.verified.Load(),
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
	if view.Revision > 0 && view.Offset < head.Offset {
		report.LagSeconds = max(time.Since(s.oldestUnapplied(&view, head)).Round(time.Millisecond).Seconds(), 0)
	}
	for i := range view.Tables {
		table, counters := &view.Tables[i], s.applier.Counters(view.Tables[i].ID)
		state, reason := table.State()
		if source := view.Catalog.Tables[table.ID]; source != nil && reason == "" {
			reason = source.Unstreamed
		}
		report.Tables[i] = status.Table{
			ID: table.ID, Name: table.String(), Target: table.Target.String(), State: state, Reason: reason,
			RowsLoaded: counters.Loaded.Load(), RowsEstimated: counters.Estimated.Load(),
			Changes: counters.Changes.Load(), Rejects: counters.Rejects.Load(),
		}
	}
	s.pipeline.Board.Subscriber(s.config.Name, func(entry *status.Subscriber) { *entry = report })
}

// oldestUnapplied is when the source committed the first transaction that the target lacks.
func (s *subscriber) oldestUnapplied(view *apply.View, head change.Checkpoint) time.Time {
	if !view.Oldest.IsZero() {
		return view.Oldest
	} else if view.Ready {
		return head.Time
	}
	return view.Time
}

func (f *forwarder) report(head change.Checkpoint) {
	view := f.View()
	entry := status.Subscriber{
		Name: f.config.Name, Source: f.config.Source, State: status.Starting,
		Offset: view.Offset, Committed: view.Committed, Tables: append([]status.Table{}, view.Tables...),
	}
	if failure := f.failure.Load(); view.Ready {
		entry.State = status.Streaming
	} else if failure != nil {
		if entry.State, entry.LastError = status.Retrying, (*failure).Error(); f.gaveUp.Load() {
			entry.State = status.Stopped
		}
	}
	if view.Started && view.Offset < head.Offset {
		oldest := cmp.Or(view.Oldest, view.Committed)
		if view.Ready {
			oldest = cmp.Or(view.Oldest, head.Time)
		}
		entry.LagSeconds = max(time.Since(oldest).Round(time.Millisecond).Seconds(), 0)
	}
	f.pipeline.Board.Subscriber(entry.Name, func(shown *status.Subscriber) { *shown = entry })
}
