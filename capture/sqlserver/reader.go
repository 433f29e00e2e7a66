package sqlserver

import (
	"context"
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/sqlserver"
)

const rowsPerPart, maxParts = 500_000, 1000

// reader reads tables through sessions that are all in the same snapshot.
type reader struct {
	tables map[int32]*table
	// outdated, if set, reports whether the stream cannot go on from this snapshot for a table.
	outdated func(*table) bool
	idle     chan *session

	mu     sync.Mutex
	closed bool
}

func newReader(tables []*table, sessions int) *reader {
	r := &reader{tables: map[int32]*table{}, idle: make(chan *session, sessions)}
	for _, t := range tables {
		r.tables[t.Object] = t
	}
	return r
}

// put gives the reader a session, which it will close.
func (r *reader) put(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		s.close()
	} else {
		r.idle <- s
	}
}

func (r *reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.closed = true
	close(r.idle)
	for s := range r.idle {
		s.close()
	}
}

// with lends a session, and the table as it is in the catalog, if that still fits the definition.
func (r *reader) with(ctx context.Context, defined *change.Table, read func(*session, *sqlserver.Table) error) error {
	t := r.tables[originOf(defined).Object]
	if t == nil || r.outdated != nil && r.outdated(t) {
		return capture.ErrTableChanged
	}
	if t.unreadable != "" {
		return t.refusal()
	}
	var s *session
	select {
	case s = <-r.idle:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s == nil {
		return fmt.Errorf("read %s: the snapshot is closed", t)
	}
	defer r.put(s)
	live, err := s.describe(ctx, t, defined)
	if err == nil {
		err = read(s, live)
	}
	if isGone(err) || sqlserver.ErrorNumber(err) == sqlserver.ChangedByDDL {
		return capture.ErrTableChanged
	}
	return err
}

// describe first makes sure of the snapshot: the server ends one that meets DDL, and would go on without it.
func (s *session) describe(ctx context.Context, t *table, defined *change.Table) (*sqlserver.Table, error) {
	var open bool
	if err := s.row(ctx, "SELECT @@TRANCOUNT", []any{&open}); err != nil {
		return nil, err
	}
	if !open {
		return nil, capture.ErrTableChanged
	}
	live, err := sqlserver.ReadTable(ctx, s, t.SQL())
	if err != nil {
		return nil, err
	}
	same := func(a, b change.Column) bool { return a.ID == b.ID && a.Type == b.Type }
	if live == nil || live.Object != t.Object || !slices.EqualFunc(columnsOf(live), defined.Columns, same) {
		return nil, capture.ErrTableChanged
	}
	return live, nil
}

// keyRange is the rows whose first key column is at least From and less than Below, where those are set.
type keyRange struct {
	Column int32  `json:"column,omitempty"`
	From   *int64 `json:"from,omitempty"`
	Below  *int64 `json:"below,omitempty"`
}

// rangeColumn is the first key column if that is an integer, and otherwise has the id 0.
func rangeColumn(t *sqlserver.Table) sqlserver.Column {
	if len(t.Key) > 0 && slices.Contains([]change.Kind{change.Int16, change.Int32, change.Int64}, t.Columns[t.Key[0]].Kind()) {
		return t.Columns[t.Key[0]]
	}
	return sqlserver.Column{}
}

func (s *session) estimateRows(ctx context.Context, t *sqlserver.Table) (rows int64, err error) {
	const query = "SELECT COALESCE(SUM(p.rows), 0) FROM sys.partitions AS p WHERE p.object_id = @p1 AND p.index_id < 2"
	err = s.row(ctx, query, []any{&rows}, t.Object)
	return rows, err
}

func (r *reader) Split(ctx context.Context, defined *change.Table) (parts []capture.Part, err error) {
	err = r.with(ctx, defined, func(s *session, t *sqlserver.Table) error {
		rows, err := s.estimateRows(ctx, t)
		column, count := rangeColumn(t), uint64(min(rows/rowsPerPart+1, maxParts))
		ranges := []keyRange{{Column: column.ID}}
		if err == nil && column.ID != 0 && count > 1 {
			var least, most int64
			query := fmt.Sprintf("SELECT COALESCE(MIN(t.%[1]s), 0), COALESCE(MAX(t.%[1]s), 0) FROM %s AS t", sqlserver.Quote(column.Name), t.SQL())
			err = s.row(ctx, query, []any{&least, &most})
			for i := uint64(1); i < count && uint64(most-least) >= count; i++ {
				high, low := bits.Mul64(uint64(most-least), i)
				offset, _ := bits.Div64(high, low, count)
				bound := least + int64(offset)
				ranges[i-1].Below = &bound
				ranges = append(ranges, keyRange{Column: column.ID, From: &bound})
			}
		}
		parts = r.parts(defined, ranges, rows)
		return err
	})
	return parts, err
}

func (r *reader) Resplit(ctx context.Context, defined *change.Table, names []string) (parts []capture.Part, err error) {
	err = r.with(ctx, defined, func(s *session, t *sqlserver.Table) error {
		ranges := make([]keyRange, len(names))
		for i, name := range names {
			if json.Unmarshal([]byte(name), &ranges[i]) != nil || ranges[i].Column != rangeColumn(t).ID {
				return capture.ErrTableChanged
			}
		}
		rows, err := s.estimateRows(ctx, t)
		parts = r.parts(defined, ranges, min(rows, rowsPerPart*int64(len(ranges))))
		return err
	})
	return parts, err
}

func (r *reader) parts(defined *change.Table, ranges []keyRange, rows int64) []capture.Part {
	parts := make([]capture.Part, len(ranges))
	for i, k := range ranges {
		name, _ := json.Marshal(k) // Numbers always encode.
		parts[i] = capture.Part{Range: string(name), EstimatedRows: rows / int64(len(ranges))}
		parts[i].Read = func(ctx context.Context, emit func(change.Rows) error) error {
			return r.with(ctx, defined, func(s *session, t *sqlserver.Table) error {
				return sqlserver.ReadRows(ctx, s, k.query(t), t.Columns, emit)
			})
		}
	}
	return parts
}

func (k keyRange) query(t *sqlserver.Table) string {
	query, keyword := "SELECT "+sqlserver.SelectList("t", t.Columns)+" FROM "+t.SQL()+" AS t", "WHERE"
	column := sqlserver.Quote(rangeColumn(t).Name)
	if k.From != nil {
		query, keyword = fmt.Sprintf("%s WHERE t.%s >= %d", query, column, *k.From), "AND"
	}
	if k.Below != nil {
		query = fmt.Sprintf("%s %s t.%s < %d", query, keyword, column, *k.Below)
	}
	return query
}
