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
	// commit is as of the last Commit. Its Position is reused, and its Time is in micros.
	commit change.Checkpoint
	micros int64
}

// Reset starts from a Commit.
func (t *Tracker) Reset(to change.Checkpoint) {
	t.offset, t.catalog, t.commit, t.micros = to.Offset, to.Catalog, to, to.Time.UnixMicro()
	t.commit.Position = slices.Clone(to.Position)
}

// Append passes a record.
func (t *Tracker) Append(record *change.Record) error {
	if record.Kind == change.Commit {
		t.commit.Offset, t.commit.Catalog, t.micros = t.offset+1, t.catalog, change.Int(record.New)
		t.commit.Position = append(t.commit.Position[:0], record.Old...)
	} else if altersCatalog(record.Kind) {
		catalog, err := t.catalog.With(record)
		if err != nil {
			return err
		}
		t.catalog = catalog
	}
	t.offset++
	return nil
}

// Rollback goes back to the last Commit.
func (t *Tracker) Rollback() { t.offset, t.catalog = t.commit.Offset, t.commit.Catalog }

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
