// Package events is the one loop of all targets that take a source's changes as
// events: each table's rows at an exact cut, then its changes in commit order.
// Progress is stored only once the target has the events.
package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"tailrace/change"
	"tailrace/internal/address"
	"tailrace/subscribe"
)

// Op says what an event means.
type Op string

// What happens to a table.
const (
	// Reset voids all earlier events of the table, for the Reason. Its rows follow as Read, and then Loaded.
	Reset  Op = "reset"
	Read   Op = "read"
	Loaded Op = "loaded"
	// Redefine gives the table other columns than Former has.
	Redefine Op = "redefine"
	Truncate Op = "truncate"
)

// What happens to a row. The rows are as in [change.Insert], [change.Update] and [change.Delete].
const (
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
)

// What happens to rows that the source does not list. Only the cells that select or change them are present.
const (
	// DeleteWhere deletes the rows that have the cells of Before.
	DeleteWhere Op = "delete_where"
	// UpdateWhere gives those the cells of After.
	UpdateWhere Op = "update_where"
	// DeleteRange deletes the rows from Before to below After, where NULL is no bound.
	DeleteRange Op = "delete_range"
	// Indirect says that foreign keys passed one of these on from the table that Reason names.
	Indirect Op = "indirect"
)

// Event is valid only during the call that gets it.
type Event struct {
	Op            Op
	Table, Former *change.Table
	Before, After change.Row
	Reason        string
	// Offset and Committed are those of the change, or those of the load's cut.
	Offset    change.Offset
	Committed time.Time
	// Position is that of the same transaction, Previous that of the one before, and Mark the change's own.
	Position, Previous change.Position
	Mark               []byte
	// Rejected, if set, counts values of the table that land as NULL. A sink may keep it.
	Rejected func(values int64)
}

// Target is a place that takes events. Making one does not connect.
type Target interface {
	// Ping changes nothing.
	Ping(context.Context) error
	// Name says where a table's events go. No two tables are sent to one name.
	Name(*change.Table) string
	// Open starts a session, given the last receipt that was stored.
	Open(ctx context.Context, receipt json.RawMessage) (Sink, error)
}

// Sink is a session with a target. One goroutine uses it.
type Sink interface {
	// Identity names what the session writes to. If it changes, all tables are loaded again.
	Identity() string
	// Write may hold the event back. [ErrReload] and a fault.Table concern only
	// the event's table, and any other error ends the session.
	Write(context.Context, *Event) error
	// Patience is how long after a Write the Flush should come.
	Patience() time.Duration
	// Flush is called between transactions. It calls commit once nothing that was written can
	// be lost. If that is urgent, the progress and the receipt are stored before commit returns.
	Flush(ctx context.Context, commit func(urgent bool) error) error
	// Receipt is what the next session has to know of this one. It is asked for only while nothing is held back.
	Receipt() (json.RawMessage, error)
	// Audit is given the live tables at the start of a session, and now and then while nothing is held back. It says
	// why some have to be loaded again: the target has lost what it took, or has taken old events after newer ones.
	Audit(context.Context, []*change.Table) (flaws map[change.TableID]string, err error)
	Close()
}

var (
	// ErrReload is a sink's answer to an event that it can follow only by having the table loaded again.
	ErrReload = errors.New("the target cannot follow a change in place")
	// ErrRefused marks an event that the target will refuse each time. Nothing after it is sent.
	ErrRefused = errors.New("the target refuses an event")
)

// Shared tells one daemon's turn at a subscriber from the others. Later turns have higher epochs.
type Shared struct {
	Subscriber string
	Epoch      int64
}

// Settings are what every target is made from.
type Settings struct {
	// URL returns the address with its password.
	URL func() (string, error)
	// Home is the subscriber's directory.
	Home subscribe.Home
	// Shared is set if daemons on other hosts can take the subscriber over.
	Shared *Shared
	// Source is the source's name in the config, with its engine and database.
	Source, Engine, Database string
	// Locator is nil for a source whose positions mean nothing outside Tailrace.
	Locator change.Locator
	// Adopt allows replacing tables that Tailrace did not create.
	Adopt bool
}

// Address reads the target's URL, and with it the password.
func (s Settings) Address() (*address.Address, error) { return address.Read(s.URL) }

// ReadReceipt fills a sink's receipt, unless none was stored.
func ReadReceipt[Receipt any](stored json.RawMessage, receipt *Receipt) error {
	if stored == nil {
		return nil
	} else if err := json.Unmarshal(stored, receipt); err != nil {
		return fmt.Errorf("read what the target had taken: %w", err)
	}
	return nil
}

// Reload returns the [ErrReload] for an event.
func (e *Event) Reload() error { return fmt.Errorf("%w (%s)", ErrReload, e.Op) }
