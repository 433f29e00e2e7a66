package capture

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"tailrace/change"
	"tailrace/publish"
)

// forgetful is a log whose Rollback goes back to an earlier Commit, as it does after a failed write.
type forgetful struct {
	Writer
	publish.Tracker
	synced change.Checkpoint
	last   change.Row
}

func (f *forgetful) Append(record *change.Record) error {
	f.last = bytes.Clone(record.New)
	return f.Tracker.Append(record)
}

func (f *forgetful) Written() change.Checkpoint { return f.Checkpoint() }
func (f *forgetful) Sync() error                { f.synced = f.Checkpoint(); return nil }
func (f *forgetful) Rollback() error            { f.Reset(f.synced); return nil }

func TestWithholdingFollowsALostDefinition(t *testing.T) {
	log := &forgetful{}
	feed := NewFeed(log)
	feed.withholder.choose = func(table *change.Table) []int { return []int{table.Named("secret")} }
	open, secret := change.Column{ID: 1, Name: "open"}, change.Column{ID: 2, Name: "secret"}
	define := func(columns ...change.Column) error {
		_, err := feed.Define([]Definition{{Table: &change.Table{ID: 1, Name: "t", Columns: columns}}}, nil)
		return err
	}
	if err := errors.Join(
		define(open, secret), feed.Sync(),
		define(secret), feed.Insert(1, change.AppendCell(change.BeginRow(nil, 1), "s")), feed.Commit(nil, time.Now()), feed.Rollback(),
		feed.Insert(1, change.AppendCell(change.AppendCell(change.BeginRow(nil, 2), "o"), "s")),
	); err != nil {
		t.Fatal(err)
	}
	if want := append(change.AppendCell(change.BeginRow(nil, 2), "o"), change.Null...); !bytes.Equal(log.last, want) {
		t.Errorf("the log has %q, want %q", log.last, want)
	}
}
