//go:build cgo

package duckdb

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"

	api "github.com/duckdb/duckdb-go-bindings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	memoryVariable     = "TAILRACE_DUCKDB_MEMORY_LIMIT"
	defaultMemoryLimit = "1GiB"
)

func pathOf(url string) (string, error) {
	scheme, rest, _ := strings.Cut(url, ":")
	path := strings.TrimPrefix(rest, "//")
	if scheme != "duckdb" || path == "" || strings.HasPrefix(path, ":memory:") {
		return "", fault.Usage("a DuckDB address must name a file, as in duckdb:warehouse.duckdb")
	}
	return filepath.Abs(path)
}

type target struct {
	dialect.Standard
	url    func() (string, error)
	logger *slog.Logger
	// last is the hold that was used last.
	last atomic.Pointer[hold]
}

// NewTarget returns the DuckDB file at a duckdb: address, which is made if it is missing.
func NewTarget(url func() (string, error), logger *slog.Logger) dialect.Database {
	return &target{url: url, logger: logger}
}

func (*target) Traits() dialect.Traits {
	return dialect.Traits{
		Schemas: true, FoldsCase: true, ReplacesRows: true,
		TableList: "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = '" + catalog + "'",
	}
}

func (t *target) borrow(ctx context.Context, pin bool) (*hold, *conn, error) {
	url, err := t.url()
	if err != nil {
		return nil, nil, err
	}
	path, err := pathOf(url)
	if err != nil {
		return nil, nil, err
	}
	h := holdOf(path)
	t.last.Store(h)
	c, err := h.borrow(ctx, path, pin, t.logger)
	return h, c, err
}

func (t *target) Acquire(ctx context.Context) (dialect.Session, error) {
	h, c, err := t.borrow(ctx, false)
	if err != nil {
		return nil, err
	}
	return &session{target: t, hold: h, conn: c}, nil
}

func (t *target) Close() error {
	if h := t.last.Load(); h != nil {
		h.closeIfUnused()
	}
	return nil
}

type snapshot struct {
	hold *hold
	conn *conn
}

func (t *target) Snapshot(ctx context.Context) (dialect.Snapshot, error) {
	h, c, err := t.borrow(ctx, true)
	if err != nil {
		return nil, err
	}
	s := &snapshot{h, c}
	// A transaction starts in a file when it first looks at it.
	if _, err := c.exec(ctx, "BEGIN; SELECT count(*) FROM duckdb_tables()"); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *snapshot) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	defer s.conn.watch(ctx)()
	var q dialect.Standard
	var statement api.PreparedStatement
	defer api.DestroyPrepare(&statement)
	if api.Prepare(s.conn.handle, "SELECT "+dialect.Names(q, table.Columns)+" FROM "+table.Name.SQL(q), &statement) != api.StateSuccess {
		return classify(api.ErrorTypeBinder, api.PrepareError(statement))
	}
	var result api.Result
	defer api.DestroyResult(&result)
	if api.ExecutePreparedStreaming(statement, &result) != api.StateSuccess {
		return resultError(ctx, &result)
	}
	layouts := make([]layout, len(table.Columns))
	for i, column := range table.Columns {
		logical := api.ColumnLogicalType(&result, api.IdxT(i))
		layouts[i] = layoutOf(column.Type, logical)
		api.DestroyLogicalType(&logical)
	}
	return readResult(ctx, &result, layouts, emit)
}

func (s *snapshot) Close() {
	if s.conn != nil {
		s.hold.giveBack(s.conn, false, true)
		s.conn = nil
	}
}
