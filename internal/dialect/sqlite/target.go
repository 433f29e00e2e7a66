package sqlite

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// rowAddress is the least likely of the three names of a row's id to be a column's name.
const rowAddress = "_rowid_"

// target writes through one connection, at which its sessions take turns.
type target struct {
	dialect.Standard
	url    func() (string, error)
	logger *slog.Logger

	// turn is granted in the order of asking, and guards the fields below.
	turn   *semaphore.Weighted
	writer *rawConn
	path   string
	file   os.FileInfo
}

// NewTarget returns the SQLite file at a sqlite: address, which is made if it is missing.
func NewTarget(url func() (string, error), logger *slog.Logger) dialect.Database {
	return &target{url: url, logger: logger, turn: semaphore.NewWeighted(1)}
}

func (*target) Traits() dialect.Traits {
	return dialect.Traits{FoldsCase: true, TableList: "SELECT '', name FROM sqlite_schema WHERE type = 'table'"}
}

func (*target) DeleteJoined(table, relation, on string) string {
	return "DELETE FROM " + table + " WHERE " + rowAddress + " IN (SELECT t." + rowAddress +
		" FROM " + relation + " CROSS JOIN " + table + " AS t ON " + on + ")"
}

func (t *target) Acquire(ctx context.Context) (dialect.Session, error) {
	if err := t.takeTurn(ctx); err != nil {
		return nil, err
	}
	t.turn.Release(1)
	return &targetSession{target: t}, nil
}

// takeTurn waits for the writer, and opens it anew if its file has been removed or replaced.
func (t *target) takeTurn(ctx context.Context) (err error) {
	if err := t.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	if t.writer != nil {
		if file, err := os.Stat(t.path); err == nil && os.SameFile(file, t.file) {
			return nil
		}
		t.closeWriter()
	}
	if t.writer, t.path, err = t.connect(ctx); err == nil {
		t.file, err = os.Stat(t.path)
	}
	if err != nil {
		t.closeWriter()
		t.turn.Release(1)
	}
	return err
}

func (t *target) connect(ctx context.Context) (*rawConn, string, error) {
	path, err := Path(t.url)
	if err != nil {
		return nil, "", err
	}
	conn, err := openRaw(path, sync.OnceFunc(func() { t.logger.Info("waiting for another program's lock on the SQLite file", "file", path) }))
	if err != nil {
		return nil, "", Classify(path, err)
	}
	pages, err := conn.query(ctx, "PRAGMA page_count", nil)
	if err == nil && pages[0][0] == "0" {
		err = conn.execAll(ctx, "PRAGMA journal_mode = WAL")
	}
	if err == nil {
		// With legacy_alter_table, a table can be renamed while a view lacks it.
		// The cache takes twice its size, since the allocator rounds a page with its header up to a power of two.
		err = conn.execAll(ctx, "PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA foreign_keys = OFF", "PRAGMA legacy_alter_table = ON",
			"PRAGMA cache_size = -16384", "PRAGMA wal_autocheckpoint = 8192", "PRAGMA journal_size_limit = 67108864")
	}
	if err != nil {
		conn.close()
		return nil, "", Classify(path, err)
	}
	return conn, path, nil
}

func (t *target) closeWriter() {
	if t.writer != nil {
		t.writer.close()
		t.writer = nil
	}
}

func (t *target) Close() error {
	if err := t.turn.Acquire(context.Background(), 1); err != nil {
		return err
	}
	defer t.turn.Release(1)
	t.closeWriter()
	return nil
}

type targetSnapshot struct {
	conn *rawConn
	path string
}

func (t *target) Snapshot(ctx context.Context) (dialect.Snapshot, error) {
	conn, path, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	var mode [][]string
	if err = conn.execAll(ctx, "PRAGMA cache_size = -2048", "BEGIN", "SELECT count(*) FROM sqlite_schema"); err == nil {
		mode, err = conn.query(ctx, "PRAGMA journal_mode", nil)
	}
	if err != nil {
		conn.close()
	} else if mode[0][0] != "wal" {
		// In the other modes no session could commit while this one reads.
		defer conn.close()
		conn, err = conn.privateCopy()
	}
	if err != nil {
		return nil, Classify(path, err)
	}
	return &targetSnapshot{conn, path}, nil
}

func (s *targetSnapshot) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	defer s.conn.watch(ctx)()
	return Classify(s.path, s.conn.read(ctx, table, emit))
}

// Read is that of a snapshot, for which another connection might wait on this session's own lock.
func (s *targetSession) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	return s.use(ctx, func() error { return s.writer.read(ctx, table, emit) })
}

func (c *rawConn) read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	var q dialect.Standard
	// A bare quoted name that is no column's would be read as a string.
	columns := dialect.Join(table.Columns, ", ", func(_ int, c dialect.Column) string { return "t." + q.Quote(c.Name) })
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	err := c.run(ctx, "SELECT "+columns+" FROM "+table.Name.SQL(q)+" AS t", nil, func(statement uintptr) error {
		batcher.Rows = change.BeginRow(batcher.Rows, len(table.Columns))
		for i := range table.Columns {
			batcher.Rows = c.appendColumn(batcher.Rows, table.Columns[i].Type.Kind, statement, int32(i))
		}
		return batcher.FlushIfFull()
	})
	if err != nil {
		return err
	}
	return batcher.Flush()
}

func (s *targetSnapshot) Close() {
	if s.conn != nil {
		s.conn.close()
		s.conn = nil
	}
}
