package load

import (
	"context"
	"errors"
	"slices"

	"tailrace/apply"
	"tailrace/apply/staged"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/publish"
)

// A load that was cut short resumes like this. The shadow holds rows as of its
// first cut. Those that the log has touched since are removed, the remaining
// ranges are copied from the new snapshot, and the touched rows are read again.

// touchedBatch is how many keys are read again at a time.
const touchedBatch = 5000

var errStartOver = errors.New("the log does not say which rows changed")

// resume returns the load of the rest of a table, or nil if it has to start over.
func (r *round) resume(ctx context.Context, cut *Cut, table *apply.Table) (*tableLoad, error) {
	source := cut.Catalog.Tables[table.ID]
	resumer, resumes := cut.Snapshot.(capture.Resumer)
	if table.Partial == nil || !resumes {
		return nil, nil
	} else if slices.ContainsFunc(source.Identity, func(at int) bool { return table.Shadow.Layout.Shape.Alters(source.Columns[at].ID) }) {
		return nil, nil // The log's keys are not the shadow's.
	}
	t := &tableLoad{
		round: r, source: source, shadow: table.Shadow.Layout, rest: slices.Clone(table.Partial.Rest),
		resumed: &resumption{resumer: resumer, from: table.Shadow.AsOf, to: cut.Offset, begun: table.Partial.Begun},
	}
	var err error
	if t.parts, err = resumer.Resplit(ctx, source, table.Partial.Rest); err == nil {
		err = t.eachTouched(func(change.Rows) error { return nil })
	}
	if err == nil {
		err = r.Applier.Target.BuildIndexes(ctx, t.shadow)
	}
	if err == nil {
		err = t.eachTouched(func(keys change.Rows) error { return t.remove(ctx, keys) })
	}
	if errors.Is(err, errStartOver) || errors.Is(err, publish.ErrNotRetained) || concernsOneTable(err) {
		r.Logger.Info("an interrupted load starts over", "table", source.String(), "reason", err)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.Logger.Info("an interrupted load resumes", "table", source.String(), "ranges", len(t.parts))
	return t, nil
}

type resumption struct {
	resumer  capture.Resumer
	from, to change.Offset
	// begun is how many of the first ranges may have left rows in the shadow.
	begun int
}

// rereadTouched gives the rows that changed between the cuts their values as of the second.
func (t *tableLoad) rereadTouched(ctx context.Context) error {
	return t.eachTouched(func(keys change.Rows) error {
		if err := t.remove(ctx, keys); err != nil {
			return err
		}
		return t.copyRows(ctx, false, func(ctx context.Context, emit func(change.Rows) error) error {
			return t.resumed.resumer.Lookup(ctx, t.source, keys, emit)
		})
	})
}

// eachTouched passes on the identities that the log names between the cuts, in batches of distinct ones.
func (t *tableLoad) eachTouched(visit func(keys change.Rows) error) error {
	reader, err := t.Capture.Log.Read(t.resumed.from)
	if err != nil {
		return err
	}
	defer reader.Close()
	if first := reader.Catalog().Tables[t.source.ID]; first == nil || !first.SameShape(t.source) {
		return errStartOver
	}
	links := staged.LinksOf(reader.Catalog())
	batch := keyBatch{identity: t.source.Identity, seen: make(map[string]bool)}
	for record := new(change.Record); reader.Offset() < t.resumed.to; {
		if _, err := reader.Next(record); err != nil {
			return err
		}
		switch effect := links.EffectOn(t.source, record, reader.Catalog()); effect {
		case staged.OnUnknownRows:
			return errStartOver
		case staged.OnOneRow:
			batch.add(record.Old)
			batch.add(record.New)
		case staged.OnNoRows:
		}
		if len(batch.seen) >= touchedBatch {
			if err := batch.flush(visit); err != nil {
				return err
			}
		}
	}
	return batch.flush(visit)
}

type keyBatch struct {
	identity []int
	keys     change.Rows
	seen     map[string]bool
	cells    []change.Cell
}

func (b *keyBatch) add(row change.Row) {
	if len(row) == 0 {
		return
	}
	b.cells = row.Cells(b.cells)
	extended := change.AppendPicked(b.keys, b.cells, b.identity)
	if key := change.Row(extended[len(b.keys):]); !key.HasAbsent() && !b.seen[string(key)] {
		b.seen[string(key)], b.keys = true, extended
	}
}

func (b *keyBatch) flush(visit func(change.Rows) error) error {
	keys := b.keys
	if len(keys) == 0 {
		return nil
	}
	b.keys = keys[:0]
	clear(b.seen)
	return visit(keys)
}
