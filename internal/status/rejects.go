package status

import (
	"slices"
	"sync"
	"time"
)

// Misfit says in which column values landed as NULL, and why. It never holds a value.
type Misfit struct {
	Column string `json:"column,omitempty"`
	Reason string `json:"reason"`
}

// Reject counts the like misfits of one table, since the process started.
type Reject struct {
	Table string `json:"table"`
	Misfit
	Count int64     `json:"count"`
	Last  time.Time `json:"last,omitzero"`
}

// Misfits tallies those of one table. Any goroutine may use it.
type Misfits struct {
	mu      sync.Mutex
	rejects []Reject
}

// Add counts more of one kind.
func (m *Misfits) Add(misfit Misfit, count int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := slices.IndexFunc(m.rejects, func(r Reject) bool { return r.Misfit == misfit })
	if at < 0 {
		at, m.rejects = len(m.rejects), append(m.rejects, Reject{Misfit: misfit})
	}
	m.rejects[at].Count += count
	m.rejects[at].Last = time.Now()
}

// AppendTo adds the tallies to rejects, under the table's current name.
func (m *Misfits) AppendTo(rejects []Reject, table string) []Reject {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, reject := range m.rejects {
		reject.Table = table
		rejects = append(rejects, reject)
	}
	return rejects
}
