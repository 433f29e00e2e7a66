package capture

import (
	"context"
	"errors"

	"tailrace/change"
	"tailrace/internal/fault"
)

// Frozen presents one export of a source as a source in which nothing ever
// changes, so that a load with no stream takes the same path as any other.
func Frozen(source Source) Source { return &frozen{Source: source} }

type frozen struct {
	Source
	snapshot Snapshot
}

func (f *frozen) Stream(ctx context.Context, feed *Feed) error {
	snapshot, catalog, err := f.Export(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	f.snapshot = frozenSnapshot{snapshot}
	var definitions []Definition
	for _, table := range catalog.Sorted() {
		definitions = append(definitions, Definition{Table: table})
	}
	if err := feed.Identify(catalog.Source); err != nil {
		return err
	}
	if _, err := feed.Define(definitions, nil); err != nil {
		return err
	}
	for {
		select {
		case request := <-feed.CatchUps():
			if err := feed.CaughtUp(request); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Snapshot follows an answered CatchUp, so the export exists.
func (f *frozen) Snapshot(context.Context) (Snapshot, error) { return f.snapshot, nil }

type frozenSnapshot struct{ Snapshot }

func (frozenSnapshot) Contains(change.Position) bool { return true }
func (frozenSnapshot) Close()                        {}

func (s frozenSnapshot) Split(ctx context.Context, table *change.Table) ([]Part, error) {
	parts, err := s.Snapshot.Split(ctx, table)
	for i, part := range parts {
		parts[i].Read = func(ctx context.Context, emit func(change.Rows) error) error { return final(part.Read(ctx, emit)) }
	}
	return parts, final(err)
}

// final keeps an error from being retried, since there is no other snapshot to retry with.
func final(err error) error {
	if err == nil || fault.IsTable(err) || fault.IsSetting(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.Setting("%s: run the command again", err.Error())
}
