package verify

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"tailrace/apply/staged"
	"tailrace/change"
)

const (
	// passBytes bounds the rows that one closer look holds, and maxPasses how many looks are taken.
	passBytes = 16 << 20
	maxPasses = 4
	// rowOverhead is what holding a row costs beyond its bytes.
	rowOverhead = 100
)

// digest sums up the rows of a bucket, in any order.
type digest struct {
	rows, size int64
	sum        uint64
}

type digests [bucketCount]digest

func (d *digests) add(row *scanned) {
	bucket := &d[row.bucket]
	bucket.rows, bucket.size, bucket.sum = bucket.rows+1, bucket.size+int64(len(row.row)+rowOverhead), bucket.sum+xxhash.Sum64(row.row)
}

// comparison is the check of one table.
type comparison struct {
	*Job
	*moment
	// source is the table as the source has it, and table as the subscriber takes it.
	source, table *change.Table
	layout        *staged.Layout

	mu     sync.Mutex
	result Table
	// remove and add would mend the table, unless it is unmendable.
	remove, add change.Rows
	unmendable  bool
}

// run reads both sides once, and again for the buckets that differ.
func (c *comparison) run(ctx context.Context) error {
	projection, _, err := c.Applier.Target.Projection(c.layout, c.source, false)
	if err != nil {
		return err
	}
	c.table = projection.Table
	source, target, err := c.digest(ctx)
	if err != nil {
		return err
	}
	var passes []map[int]bool
	var size int64
	for bucket := range bucketCount {
		c.result.SourceRows += source[bucket].rows
		c.result.TargetRows += target[bucket].rows
		if source[bucket] == target[bucket] {
			continue
		}
		c.result.Outcome = Different
		held := max(source[bucket].size, target[bucket].size)
		if size += held; len(passes) == 0 || size > passBytes {
			passes, size = append(passes, make(map[int]bool)), held
		}
		passes[len(passes)-1][bucket] = true
	}
	if c.result.Incomplete = len(passes) > maxPasses; c.result.Incomplete {
		passes = passes[:1]
	}
	for _, buckets := range passes {
		if err := c.lookCloser(ctx, buckets); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) digest(ctx context.Context) (source, target *digests, err error) {
	source, target = new(digests), new(digests)
	var group errgroup.Group // Ending the target's read early would spoil its snapshot for the next table.
	group.Go(func() error { return c.scanTarget(ctx, target.add) })
	group.Go(func() error {
		return c.scanSource(ctx, func() (func(*scanned), func(int64)) {
			part := new(digests)
			return part.add, func(rejects int64) {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.result.Rejects += rejects
				for i, d := range part {
					source[i] = digest{source[i].rows + d.rows, source[i].size + d.size, source[i].sum + d.sum}
				}
			}
		})
	})
	return source, target, group.Wait()
}

// expected is what the source has under one key.
type expected struct {
	raw, row change.Row
	// unseen counts the copies that the target has not shown yet.
	unseen int
	// replaced says that the mending clears the key and adds the row.
	replaced bool
}

func (c *comparison) lookCloser(ctx context.Context, buckets map[int]bool) error {
	rows := make(map[string]*expected)
	collect := func(row *scanned) {
		if !buckets[row.bucket] {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if rows[string(row.key)] == nil {
			rows[string(row.key)] = &expected{raw: slices.Clone(row.raw), row: slices.Clone(row.row)}
		}
		rows[string(row.key)].unseen++
	}
	if err := c.scanSource(ctx, func() (func(*scanned), func(int64)) { return collect, func(int64) {} }); err != nil {
		return err
	}
	if err := c.scanTarget(ctx, func(row *scanned) {
		if buckets[row.bucket] {
			c.match(rows[string(row.key)], row)
		}
	}); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		for want := rows[key]; want.unseen > 0; want.unseen-- {
			c.note(&c.result.Missing, Difference{Kind: "missing"}, want.row)
			c.restore(want)
		}
	}
	return nil
}

func (c *comparison) match(want *expected, got *scanned) {
	if want == nil || want.unseen == 0 {
		c.note(&c.result.Extra, Difference{Kind: "extra"}, got.row)
		if c.clear(got.raw); want != nil && len(c.table.Identity) > 0 {
			c.restore(want)
		}
		return
	}
	if want.unseen--; bytes.Equal(want.row, got.row) {
		return
	}
	difference := Difference{Kind: "changed"}
	wanted := want.row.Cells(nil)
	for at, cell := range got.row.Cells(nil) {
		if !bytes.Equal(cell, wanted[at]) {
			difference.Columns = append(difference.Columns, c.table.Columns[at].Name)
		}
	}
	c.note(&c.result.Changed, difference, want.row)
	c.restore(want)
}

func (c *comparison) note(count *int64, difference Difference, row change.Row) {
	if *count++; len(c.result.Differences) < MaxListed {
		difference.Key = staged.DescribeKey(c.table, row.Cells(nil))
		c.result.Differences = append(c.result.Differences, difference)
	}
}

// clear has the mending remove a row's identity or, if there is none, one copy of the row.
func (c *comparison) clear(row change.Row) {
	if len(c.table.Identity) > 0 {
		row = change.AppendPicked(nil, row.Cells(nil), c.table.Identity)
		c.unmendable = c.unmendable || slices.ContainsFunc(row.Cells(nil), change.Cell.IsNull)
	}
	c.remove, c.unmendable = append(c.remove, row...), c.unmendable || row.HasAbsent()
}

// restore has the mending add one copy of the source's row.
func (c *comparison) restore(want *expected) {
	if len(c.table.Identity) > 0 {
		if want.replaced {
			return
		}
		want.replaced = true
		c.clear(want.raw)
	}
	c.add = append(c.add, want.raw...)
}
