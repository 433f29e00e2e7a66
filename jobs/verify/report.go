package verify

import "slices"

// Outcome is what the check of one table found.
type Outcome string

// The outcomes. Only Different and Unchecked leave something to do.
const (
	Equal     Outcome = "equal"
	Different Outcome = "different"
	Repaired  Outcome = "repaired"
	Reloaded  Outcome = "reloaded"
	Unchecked Outcome = "unchecked"
)

// Report is the result for one subscriber.
type Report struct {
	Subscriber string  `json:"subscriber"`
	Tables     []Table `json:"tables"`
}

// Sound reports whether every table is now known to equal its source.
func (r *Report) Sound() bool {
	return !slices.ContainsFunc(r.Tables, func(t Table) bool { return t.Outcome == Different || t.Outcome == Unchecked })
}

// Table is the result for one table.
type Table struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Reason says why a table is unchecked.
	Reason     string `json:"reason,omitempty"`
	SourceRows int64  `json:"source_rows"`
	TargetRows int64  `json:"target_rows"`
	// Rejects counts the values that are rightly NULL, because the target cannot hold them.
	Rejects int64 `json:"rejects"`
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	Changed int64 `json:"changed"`
	// Incomplete says that there are more differences than were counted.
	Incomplete bool `json:"incomplete,omitempty"`
	// Differences lists the first [MaxListed].
	Differences []Difference `json:"differences,omitempty"`
}

// MaxListed is how many differences of a table are named.
const MaxListed = 100

// Difference is one row that the target has wrong.
type Difference struct {
	// Kind is "missing", "extra" or "changed".
	Kind    string   `json:"kind"`
	Key     string   `json:"key"`
	Columns []string `json:"columns,omitempty"`
}
