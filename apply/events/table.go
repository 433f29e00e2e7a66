package events

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tailrace/change"
	"tailrace/internal/status"
	"tailrace/subscribe"
)

// detail is stored with the subscriber's place, whose version covers it.
type detail struct {
	SentTo  string                    `json:"sent_to"`
	Receipt []byte                    `json:"receipt,omitempty"`
	Tables  map[change.TableID]*table `json:"tables"`
}

// table is what the target has of one table.
type table struct {
	// Stale says why the table has to be loaded. Its changes are passed over meanwhile.
	Stale string `json:"stale,omitempty"`
	// Due says that the load need not wait for the reload policy.
	Due bool `json:"due,omitempty"`
	// Columns are the only ones taken while new ones are ignored.
	Columns []change.Column `json:"columns,omitempty"`
	// Source is the name at the source.
	Source change.Name `json:"source"`
	// Name and Shape are as the rules had them. Known is the definition with all its earlier names, if rules depend on those.
	Name  string           `json:"name"`
	Shape *subscribe.Shape `json:"shape,omitempty"`
	Known *change.Table    `json:"known,omitempty"`

	*lane    `json:"-"`
	counters *counters
	// asOf is an offset up to which this session has given the target all changes, even if the table is stale.
	asOf change.Offset
	// loading is set from the choice of a table for a round to its end.
	loading bool
	// stopped says why the last load failed.
	stopped   string
	loads     int
	notBefore time.Time
}

const firstLoad = "it has not been loaded yet"

func (t *table) takes(column change.Column) bool {
	return t.Columns == nil || slices.ContainsFunc(t.Columns, func(c change.Column) bool { return c.ID == column.ID || c.Name == column.Name })
}

// define gives a table its lane, and has it loaded again if the rules now make something else of the given columns.
func (s *session) define(t *table, source *change.Table, columns []change.Column) {
	if !s.IgnoresNewColumns {
		t.Columns = nil
	}
	recalled := subscribe.Recall(source, t.Known)
	t.lane = &lane{source, s.Rules.Apply(recalled, t.takes)}
	if s.IgnoresNewColumns && t.Columns == nil {
		t.Columns = source.Columns
	}
	if !s.Rules.Empty() {
		t.Known = recalled
	}
	name := s.Target.Name(t.Placed)
	switch {
	case t.Name == "":
	case t.Err != nil || !t.Shape.Agrees(t.lane.Shape, columns):
		// What is now hidden must not stay readable, whatever the `reload` setting.
		s.lose(t, 0, "its shaping changed")
		t.Due = true
	case t.Name != name:
		s.lose(t, 0, "it was renamed")
	}
	t.Source, t.Name, t.Shape = source.FullName(), name, t.lane.Shape
}

// admit starts a table that the target does not have. earlier is one of its name from another log, or nil.
func (s *session) admit(source *change.Table, earlier *table, reason string) {
	t := &table{Stale: reason, Due: reason == firstLoad, counters: s.countersOf(source)}
	if earlier != nil {
		if t.Known = earlier.Known; t.Known != nil {
			t.Known.ID = 0 // Ids of different logs say nothing.
		}
		for _, column := range earlier.Columns {
			t.Columns = append(t.Columns, change.Column{Name: column.Name})
		}
	}
	s.define(t, source, nil)
	s.Tables[source.ID], s.altered = t, true
}

// lose passes over a table's changes after an offset, until it has been loaded again.
func (s *session) lose(t *table, after change.Offset, reason string) {
	if t.Stale == "" {
		s.Logger.Warn("table is stale", "table", t.source.String(), "reason", reason)
		t.Stale, t.asOf, s.altered = reason, max(t.asOf, after), true
	}
}

// stop gives a table up until it is asked for or the process starts again.
func (s *session) stop(t *table, err error) {
	const never = 100 * 365 * 24 * time.Hour
	s.Logger.Error("a table is stopped", "table", t.source.String(), "error", err)
	t.Stale, t.stopped, t.notBefore, s.altered = cmp.Or(t.Stale, err.Error()), err.Error(), time.Now().Add(never), true
}

// obstacle reports rules that do not fit a table, and events that would mingle with those of another.
func (s *session) obstacle(t *table) error {
	if t.Err != nil {
		return t.Err
	}
	for id, other := range s.Tables {
		if id != t.source.ID && (id < t.source.ID || other.Stale == "") && other.stopped == "" && other.Name == t.Name {
			return fmt.Errorf("it would go to %s, as %s does: rename or exclude one of them", t.Name, other.source)
		}
	}
	return nil
}

func (s *session) tableStates() []status.Table {
	states := make([]status.Table, 0, len(s.Tables))
	for id, t := range s.Tables {
		state := status.Table{ID: id, Name: t.source.String(), Target: t.Name, State: status.Stale, Reason: t.Stale}
		switch {
		case t.stopped != "":
			state.State, state.Reason = status.Stopped, t.stopped
		case t.Stale == "":
			state.State, state.Reason = status.Live, t.source.Unstreamed
		case t.Stale == firstLoad:
			state.State, state.Reason = status.Loading, ""
		case t.loading || t.Due:
			state.State = status.Loading
		}
		states = append(states, state)
	}
	slices.SortFunc(states, func(a, b status.Table) int { return cmp.Compare(a.ID, b.ID) })
	return states
}
