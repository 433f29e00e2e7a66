// Package apply keeps one target at the head of a log. It owns the state of the
// target's tables, and stores that with their rows.
package apply

import (
	"cmp"
	"encoding/json"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/status"
)

// Copy is a set of a source table's rows at the target.
type Copy struct {
	// Layout is nil if there is no such copy.
	Layout *staged.Layout `json:"layout,omitempty"`
	// AsOf is the offset up to which the copy has all changes without taking any more.
	AsOf change.Offset `json:"as_of,omitempty"`
	// Stale says why the copy takes no more changes.
	Stale string `json:"stale,omitempty"`
}

func (c *Copy) current() bool { return c.Layout != nil && c.Stale == "" }

// Table is the state of one table at the target. It is stored as JSON, under [staged.StateVersion].
type Table struct {
	// ID is 0 once the source no longer has the table or the subscriber no longer takes it.
	ID     change.TableID `json:"id"`
	Schema string         `json:"schema,omitempty"`
	Name   string         `json:"name"`
	Target dialect.Name   `json:"target"`
	// Held says that Tailrace created or adopted what is at Target.
	Held bool `json:"held,omitempty"`
	// Visible is what readers see. Shadow is its successor while that is being loaded.
	Visible Copy `json:"visible,omitzero"`
	Shadow  Copy `json:"shadow,omitzero"`
	// Filled says that Shadow holds all rows, and LoadBegan when its load did, in Unix microseconds.
	Filled    bool  `json:"filled,omitempty"`
	LoadBegan int64 `json:"load_began,omitempty"`
	// Partial is set while a load that can be resumed has not filled Shadow.
	Partial *Partial `json:"partial,omitempty"`
	// Altering is stored while DDL that commits by itself is under way.
	Altering bool `json:"altering,omitempty"`
	// Strays are the columns that such DDL may have added, and that Visible does not know of.
	Strays *staged.Layout `json:"strays,omitempty"`
	// LacksColumns says that new columns were ignored.
	LacksColumns bool `json:"lacks_columns,omitempty"`
	// Known holds the names that the table and its columns have had, and Placement what rules made of its own.
	Known     *change.Table `json:"known,omitempty"`
	Placement change.Name   `json:"placement,omitzero"`
	// Reshaped says that Visible may show what the rules now hide.
	Reshaped bool `json:"reshaped,omitempty"`
	// Requested says that a user asked for a reload.
	Requested bool `json:"requested,omitempty"`
	// AfterGap says that the stream lost track of the whole source, or that all its tables went.
	AfterGap bool `json:"after_gap,omitempty"`
	// Stopped is why the last load failed. With NeedsConsent it is only tried again on request.
	Stopped      string `json:"stopped,omitempty"`
	NeedsConsent bool   `json:"needs_consent,omitempty"`
}

// Partial is what remains of a load. It is never modified.
type Partial struct {
	// Rest are the source's ranges that have not been copied, of which the first Begun may have been in part.
	Rest  []string `json:"rest"`
	Begun int      `json:"begun"`
}

// String is the table's name at the source.
func (t *Table) String() string { return (&change.Table{Schema: t.Schema, Name: t.Name}).String() }

// State says what the table is doing and, unless all is well, why.
func (t *Table) State() (state status.State, reason string) {
	switch {
	case t.ID == 0:
		return status.Dropped, "the source no longer sends this table; its rows are kept"
	case t.Visible.current():
		return status.Live, cmp.Or(t.Stopped, t.Visible.Layout.Shape.Caveat())
	case t.Stopped != "":
		return status.Stopped, t.Stopped
	case t.Visible.Layout == nil:
		return status.Loading, ""
	default:
		return status.Stale, t.Visible.Stale
	}
}

// NeedsLoad reports whether only a load can bring the table up to date, or one has to be finished.
func (t *Table) NeedsLoad() bool {
	return t.ID != 0 && (t.Requested || !t.Visible.current() || t.Resumable())
}

// Resumable reports whether the shadow is worth keeping, for which it holds the log back.
func (t *Table) Resumable() bool { return t.Filled || t.Partial != nil }

func (t *Table) stored() (staged.TableState, error) {
	detail, err := json.Marshal(t)
	state, reason := t.State()
	return staged.TableState{Name: t.Target, Source: t.String(), State: string(state), Reason: reason, Held: t.Held, Detail: detail}, err
}

func (c *Copy) lose(reason string, asOf change.Offset) {
	if c.current() {
		c.AsOf = asOf
	}
	c.Stale = cmp.Or(c.Stale, reason)
}
