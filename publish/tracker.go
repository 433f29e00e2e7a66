package publish

import (
	"slices"
	"time"

	"tailrace/change"
)

// Tracker follows a run of records without allocating for rows or commits.
type Tracker struct {
	offset  change.Offset
	catalog change.Catalog
	// private says that nobody else has catalog, so that a run of definitions takes one copy.
	private bool
	// commit is as of the last Commit. Its Position is reused, and its Time is in micros.
	commit change.Checkpoint
	micros int64
}

// Reset starts from a Commit.
func (t *Tracker) Reset(to change.Checkpoint) {
	t.offset, t.catalog, t.commit, t.micros = to.Offset, to.Catalog, to, to.Time.UnixMicro()
	t.commit.Position, t.private = slices.Clone(to.Position), false
}

// Append passes a record.
func (t *Tracker) Append(record *change.Record) error {
	if record.Kind == change.Commit {
		t.commit.Offset, t.commit.Catalog, t.micros = t.offset+1, t.catalog, change.Int(record.New)
		t.commit.Position, t.private = append(t.commit.Position[:0], record.Old...), false
	} else if altersCatalog(record.Kind) {
		if !t.private {
			t.catalog, t.private = t.catalog.Clone(), true
		}
		if err := t.catalog.Alter(record); err != nil {
			return err
		}
	}
	t.offset++
	return nil
}

// Rollback goes back to the last Commit.
func (t *Tracker) Rollback() {
	t.offset, t.catalog, t.private = t.commit.Offset, t.commit.Catalog, false
}

// Catalog is as of the last record.
func (t *Tracker) Catalog() change.Catalog {
	t.private = false
	return t.catalog
}

// Offset is that of the last record.
func (t *Tracker) Offset() change.Offset { return t.offset }

// Checkpoint is as of the last Commit.
func (t *Tracker) Checkpoint() change.Checkpoint {
	checkpoint := t.commit
	checkpoint.Position = append(change.Position(nil), t.commit.Position...)
	if checkpoint.Offset > 0 {
		checkpoint.Time = time.UnixMicro(t.micros).UTC()
	}
	return checkpoint
}

func altersCatalog(kind change.RecordKind) bool {
	return kind == change.Identify || kind == change.Schema || kind == change.Drop
}
