package events

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"testing"
	"time"

	"tailrace/change"
	"tailrace/publish"
	"tailrace/subscribe"
)

var errDown = errors.New("the target is down")

// downTarget opens, and fails at the first event.
type downTarget struct {
	Target
	Sink
	offered []change.Offset
}

func (d *downTarget) Name(table *change.Table) string                     { return table.Name }
func (d *downTarget) Open(context.Context, json.RawMessage) (Sink, error) { return d, nil }
func (d *downTarget) Identity() string                                    { return "down" }
func (d *downTarget) Patience() time.Duration                             { return 0 }
func (d *downTarget) Receipt() (json.RawMessage, error)                   { return nil, nil }
func (d *downTarget) Close()                                              {}

func (d *downTarget) Audit(context.Context, []*change.Table) (map[change.TableID]string, error) {
	return nil, nil
}

func (d *downTarget) Write(_ context.Context, event *Event) error {
	d.offered = append(d.offered, event.Offset)
	return errDown
}

// busySource commits a row just after each catch-up.
type busySource struct {
	Source
	log *publish.Log
}

func (b busySource) CatchUp(context.Context) (change.Checkpoint, error) {
	head := b.log.Head()
	return head, b.commit(&change.Record{Kind: change.Insert, Table: 1, New: change.AppendCell(change.BeginRow(nil, 1), "row")})
}

func (b busySource) commit(record *change.Record) error {
	return errors.Join(b.log.Append(record), b.log.Append(new(change.CommitRecord(nil, time.Now(), new([8]byte)))), b.log.Sync())
}

func TestStartWithoutALoadIsStoredBeforeAnyEvent(t *testing.T) {
	log, err := publish.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	source, target, cursors := busySource{log: log}, new(downTarget), subscribe.New(log, 1<<30)
	schema, err := change.SchemaRecord(&change.Table{ID: 1, Name: "t", Columns: []change.Column{{ID: 1, Name: "v", Type: change.Type{Kind: change.Text}}}})
	if err := errors.Join(err, source.commit(&schema)); err != nil {
		t.Fatal(err)
	}
	forwarder := New(Options{
		Target: target, Home: subscribe.Home{Dir: t.TempDir()}, Source: source, Log: log, Cursors: cursors, Cursor: cursors.Pin(),
		Logger: slog.New(slog.DiscardHandler), Wants: func(*change.Table) bool { return true }, Rules: new(subscribe.Rules), SkipsLoad: true,
	})
	for range 2 {
		if err := forwarder.Run(t.Context()); !errors.Is(err, errDown) {
			t.Fatal(err)
		}
	}
	if target.offered[1] != target.offered[0] {
		t.Errorf("the event at offset %d failed, and the next try began at %d", target.offered[0], target.offered[1])
	}
}
