package capture

import (
	"fmt"
	"time"

	"tailrace/change"
)

// Writer is a log as its one writer sees it. The methods are those of package publish.
type Writer interface {
	Append(*change.Record) error
	Rollback() error
	Flush() error
	Sync() error
	Written() change.Checkpoint
	Head() change.Checkpoint
}

// Feed is a source's end of the log. One goroutine uses it at a time. Rows are
// copied before a call returns. Nothing is visible before its Commit, and what is
// not committed when Stream returns is dropped.
type Feed struct {
	log      Writer
	catchUps chan CatchUp
	timeCell [8]byte
	// awaitRoom blocks while the log is full.
	awaitRoom  func() error
	unmeasured int
	withholder withholder
	// record is the one being appended, which would otherwise be allocated for each row.
	record change.Record
}

// measureEvery is how many bytes are written between two looks at the log's size.
const measureEvery = 1 << 20

// NewFeed writes to log.
func NewFeed(log Writer) *Feed {
	return &Feed{log: log, catchUps: make(chan CatchUp)}
}

// CatchUp asks for all that the source has committed so far, new tables and
// changed definitions included. Pass it to [Feed.CaughtUp] once that is in the feed.
type CatchUp struct{ done chan struct{} }

// CatchUps delivers the requests. Those left open when Stream returns are asked again.
func (f *Feed) CatchUps() <-chan CatchUp { return f.catchUps }

// CaughtUp syncs the log and answers the requests.
func (f *Feed) CaughtUp(requests ...CatchUp) error {
	if err := f.Sync(); err != nil {
		return err
	}
	for _, request := range requests {
		close(request.done)
	}
	return nil
}

// Position is that of the last Commit, and empty in a new log.
func (f *Feed) Position() change.Position { return f.log.Written().Position }

// Catalog holds the tables as of the last Commit.
func (f *Feed) Catalog() change.Catalog { return f.log.Written().Catalog }

// Synced is the last position on disk. The source may forget up to it and no further.
func (f *Feed) Synced() change.Position { return f.log.Head().Position }

// Identify records which database this is, and refuses another than the log's.
// A failover or a restore of the same database keeps its identity.
func (f *Feed) Identify(identity string) error {
	switch known := f.Catalog().Source; known {
	case identity:
		return nil
	case "":
		if err := f.Append(change.Record{Kind: change.Identify, New: []byte(identity)}); err != nil {
			return err
		}
		return f.Commit(f.Position(), time.Now())
	default:
		return OtherDatabase(fmt.Sprintf("(%s) than this pipeline was following (%s)", identity, known))
	}
}

// Append adds a change, with its mark if it has one. A transaction ends with [Feed.Commit].
func (f *Feed) Append(record change.Record) error {
	if f.record = record; f.withholder.choose != nil {
		f.withholder.blank(&f.record, f)
	}
	f.unmeasured += len(f.record.Old) + len(f.record.New)
	err := f.log.Append(&f.record)
	f.record = change.Record{} // It would keep a large row in memory.
	return err
}

// Insert adds a row.
func (f *Feed) Insert(table change.TableID, row change.Row) error {
	return f.Append(change.Record{Kind: change.Insert, Table: table, New: row})
}

// Update changes a row; see [change.Update].
func (f *Feed) Update(table change.TableID, before, after change.Row) error {
	return f.Append(change.Record{Kind: change.Update, Table: table, Old: before, New: after})
}

// Delete removes a row; see [change.Delete].
func (f *Feed) Delete(table change.TableID, before change.Row) error {
	return f.Append(change.Record{Kind: change.Delete, Table: table, Old: before})
}

// Cascade announces the effects of foreign keys; see [change.Cascade].
func (f *Feed) Cascade(parent change.TableID, before, after change.Row) error {
	return f.Append(change.Record{Kind: change.Cascade, Table: parent, Old: before, New: after})
}

// Truncate empties a table.
func (f *Feed) Truncate(table change.TableID) error {
	return f.Append(change.Record{Kind: change.Truncate, Table: table})
}

// Prune deletes the rows of a partition that was dropped, detached or truncated.
func (f *Feed) Prune(table change.TableID, rows change.Pruning) error {
	return f.Append(rows.Record(table))
}

// Stale has every subscriber load the table again. It belongs in each
// transaction that leaves out a change to the table.
func (f *Feed) Stale(table change.TableID, reason string) error {
	return f.Append(change.Record{Kind: change.Stale, Table: table, New: []byte(reason)})
}

// Gap commits a jump to position over changes that are lost: all tables turn stale.
func (f *Feed) Gap(position change.Position, reason string) error {
	for _, table := range f.Catalog().Sorted() {
		stale := change.Record{Kind: change.Stale, Table: table.ID, Old: []byte(change.WholeSource), New: []byte(reason)}
		if err := f.Append(stale); err != nil {
			return err
		}
	}
	return f.Commit(position, time.Now())
}

// Commit ends a transaction, after which capture can resume from position.
func (f *Feed) Commit(position change.Position, at time.Time) error {
	if err := f.Append(change.CommitRecord(position, at, &f.timeCell)); err != nil || f.unmeasured < measureEvery || f.awaitRoom == nil {
		return err
	}
	f.unmeasured = 0
	return f.awaitRoom()
}

// Rollback drops everything since the last Commit.
func (f *Feed) Rollback() error {
	clear(f.withholder.positions) // After a failed write, definitions are dropped too.
	return f.log.Rollback()
}

// Flush starts syncing what is committed, and does not wait. Call it whenever
// the source has nothing more to give for now.
func (f *Feed) Flush() error { return f.log.Flush() }

// Sync waits until what is committed is on disk.
func (f *Feed) Sync() error { return f.log.Sync() }
