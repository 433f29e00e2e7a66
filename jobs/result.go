package jobs

import (
	"sync"

	"tailrace/jobs/formula"
)

const (
	statusPending = "pending"
	statusOK      = "ok"
	statusFailed  = "failed"
	// statusSkipped is that of a step whose condition does not hold. Its followers run.
	statusSkipped = "skipped"
)

// Counts are the rows of a step. Those written to a file or cache count as inserted.
type Counts struct {
	Read     int64 `json:"read,omitempty"`
	Inserted int64 `json:"inserted,omitempty"`
	Updated  int64 `json:"updated,omitempty"`
	Deleted  int64 `json:"deleted,omitempty"`
	Rejected int64 `json:"rejected,omitempty"`
}

func (c *Counts) add(more Counts) {
	*c = Counts{c.Read + more.Read, c.Inserted + more.Inserted, c.Updated + more.Updated, c.Deleted + more.Deleted, c.Rejected + more.Rejected}
}

// Result is what a step did. That of a loop, group or child job has the sums of its parts.
type Result struct {
	Status string `json:"status"`
	Counts
	Error        string `json:"error,omitempty"`
	Code         int    `json:"code,omitempty"`
	LastInsertID int64  `json:"last_insert_id,omitempty"`
	// NoInsertID says that SQL ran in an engine that reports no ids.
	NoInsertID bool `json:"no_insert_id,omitempty"`
}

func (r Result) fields() map[string]formula.Value {
	fields := map[string]formula.Value{
		"read": formula.Int(r.Read), "inserted": formula.Int(r.Inserted), "updated": formula.Int(r.Updated),
		"deleted": formula.Int(r.Deleted), "rejected": formula.Int(r.Rejected), "last_insert_id": formula.Int(r.LastInsertID),
		"status": formula.Text(r.Status), "error": formula.Text(r.Error), "code": formula.Int(int64(r.Code)),
	}
	if r.NoInsertID {
		delete(fields, "last_insert_id")
	}
	return fields
}

// attempt is one try at a step, and gathers what it does.
type attempt struct {
	*frame
	tally    sync.Mutex
	result   Result
	assigned []assignment
	// usedCaches says that the step has changed a cache.
	usedCaches bool
	consumed   []consumption
}

func (a *attempt) count(more Counts) {
	a.tally.Lock()
	defer a.tally.Unlock()
	a.result.add(more)
}

func (a *attempt) set(name string, value formula.Value) error {
	a.assigned = append(a.assigned, assignment{name, value.Kind, value.Cell()})
	return a.assign(a.assigned[len(a.assigned)-1])
}
