package subscribe

import (
	"fmt"
	"slices"
	"time"

	"tailrace/change"
	"tailrace/publish"
)

// Change is a record of the log with what it takes to understand it. It is valid until the next is read.
type Change struct {
	change.Record
	Offset change.Offset
	// Definition is the table as the record's rows have it. It is nil for a Commit or an Identify.
	Definition *change.Table
	// Catalog is as of after the record.
	Catalog change.Catalog
	// Committed is when the source committed the record's transaction.
	Committed time.Time
	// Ends is the position of that transaction's Commit, and Follows that of the one before.
	Ends, Follows change.Position
	// First is set if the reader ignores new columns. The rows have them until they are shaped.
	First *FirstColumns
}

// Changes reads a log's records together with their commit times.
type Changes struct {
	*publish.Reader
	// scout stays at the end of the open transaction, so that none is held in memory.
	scout   *publish.Reader
	ahead   change.Record
	current Change
}

// ReadChanges reads what follows a Commit, given a log's Read method.
func ReadChanges(read func(change.Offset) (*publish.Reader, error), after change.Offset) (*Changes, error) {
	reader, err := read(after)
	if err != nil {
		return nil, err
	}
	scout, err := read(after)
	if err != nil {
		reader.Close()
		return nil, err
	}
	return &Changes{Reader: reader, scout: scout, current: Change{Ends: slices.Clone(reader.Checkpoint().Position)}}, nil
}

// Next returns nil at the head of the log, and can be called again.
func (c *Changes) Next() (*Change, error) {
	for c.scout.Offset() == c.Offset() || c.ahead.Kind != change.Commit {
		if more, err := c.scout.Next(&c.ahead); !more {
			return nil, err
		} else if c.ahead.Kind == change.Commit {
			c.current.Committed, c.current.Follows, c.current.Ends = c.ahead.Time(), c.current.Ends, append(c.current.Follows[:0], c.ahead.Position()...)
		}
	}
	current, before := &c.current, c.Catalog().Tables
	if more, err := c.Reader.Next(&current.Record); err != nil {
		return nil, err
	} else if !more {
		return nil, fmt.Errorf("the log ends within a transaction, after offset %d", c.Offset())
	}
	if current.Offset, current.Catalog = c.Offset(), c.Catalog(); current.Kind == change.Schema {
		before = current.Catalog.Tables
	}
	current.Definition = before[current.Table]
	return current, nil
}

// Place is that of the last Commit passed.
func (c *Changes) Place() Place {
	checkpoint := c.Checkpoint()
	return Place{Log: c.LogID(), Offset: checkpoint.Offset, Position: checkpoint.Position, Committed: checkpoint.Time}
}

// Close releases the log's files.
func (c *Changes) Close() {
	c.Reader.Close()
	c.scout.Close()
}
