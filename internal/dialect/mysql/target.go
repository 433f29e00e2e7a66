package mysql

import (
	"context"
	"database/sql/driver"
	"log/slog"
	"sync"
	"sync/atomic"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const maxIdleTargetConns = 8

type target struct {
	dialect.Standard
	url    func() (string, error)
	logger *slog.Logger
	// mirrors says that the rows have met their foreign keys at the source.
	mirrors bool
	// slowLoads says once that the server has no LOAD DATA LOCAL.
	slowLoads sync.Once
	// signedZero says that the server is known to store -0. MariaDB does not.
	signedZero atomic.Bool
	// indexTried holds, by [dialect.Name], when a table last refused its [rowsIndex].
	indexTried sync.Map

	mutex sync.Mutex
	idle  []*targetConn
}

// NewTarget returns the database at a mysql:// URL.
func NewTarget(url func() (string, error), logger *slog.Logger) dialect.Database {
	return &target{url: url, logger: logger, mirrors: true}
}

func (*target) Traits() dialect.Traits {
	return dialect.Traits{
		FoldsCase: true, MaxName: 64, CommitsDDL: true,
		TableList: "SELECT '', table_name FROM information_schema.tables WHERE table_schema = database()",
		// A new index renews create_time, and each server of a cluster has its own. So does a chown of
		// the files, which is why only a time after the server's start counts. uuid_short() holds that.
		BirthList: `SELECT '', table_name, if(unix_timestamp(max(born)) > (uuid_short() >> 24) & 0xffffffff, max(born), ''),
			concat_ws(' ', @@server_id, @@hostname, count(*)) FROM (
			SELECT table_name, create_time AS born FROM information_schema.tables WHERE table_schema = database()
			UNION ALL SELECT table_name, NULL FROM information_schema.statistics WHERE table_schema = database()) parts GROUP BY table_name`,
	}
}

func (*target) Quote(identifier string) string { return Quote(identifier) }

func (*target) UpdateJoined(table, relation, on string, set []dialect.Assignment) string {
	assignments := dialect.Join(set, ", ", func(_ int, a dialect.Assignment) string { return "t." + a.Column + " = " + a.Value })
	return "UPDATE " + relation + " STRAIGHT_JOIN " + table + " AS t ON " + on + " SET " + assignments
}

func (*target) DeleteJoined(table, relation, on string) string {
	return "DELETE t FROM " + relation + " STRAIGHT_JOIN " + table + " AS t ON " + on
}

func (*target) DropTemporary(table string) string { return "DROP TEMPORARY TABLE IF EXISTS " + table }

func (t *target) Acquire(ctx context.Context) (dialect.Session, error) {
	conn := t.takeIdle()
	for conn != nil && conn.link.ResetSession(ctx) != nil {
		conn.close()
		conn = t.takeIdle()
	}
	if conn == nil {
		var err error
		if conn, err = dialTarget(ctx, t.url, t.mirrors); err != nil {
			return nil, err
		}
		t.signedZero.Store(!conn.mariaDB)
		if !conn.localInfile {
			t.slowLoads.Do(func() { t.logger.Info("writing by INSERT: set local_infile=ON at the target server for faster loads") })
		}
	}
	return &targetSession{target: t, conn: conn}, nil
}

func (t *target) takeIdle() (conn *targetConn) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if last := len(t.idle) - 1; last >= 0 {
		conn, t.idle = t.idle[last], t.idle[:last]
	}
	return conn
}

// discard closes a connection. What broke it has most likely broken the idle ones too.
func (t *target) discard(conn *targetConn) {
	if !conn.link.IsValid() {
		_ = t.Close()
	}
	conn.close()
}

func (t *target) keepIdle(conn *targetConn) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.idle = append(t.idle, conn); len(t.idle) > maxIdleTargetConns {
		t.idle[0].close()
		t.idle = t.idle[1:]
	}
}

func (t *target) Close() error {
	for conn := t.takeIdle(); conn != nil; conn = t.takeIdle() {
		conn.close()
	}
	return nil
}

type targetSnapshot struct{ conn *targetConn }

func (t *target) Snapshot(ctx context.Context) (dialect.Snapshot, error) {
	conn, err := dialTarget(ctx, t.url, t.mirrors)
	if err != nil {
		return nil, err
	}
	if err := conn.play(ctx, step{sql: "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"}, step{sql: "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"}); err != nil {
		conn.close()
		return nil, err
	}
	return targetSnapshot{conn}, nil
}

func (s targetSnapshot) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	columns := dialect.Join(table.Columns, ", ", func(_ int, c dialect.Column) string { return exactly(c, Quote(c.Name)) })
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	// An index that is newer than the snapshot cannot be read.
	err := s.conn.scan(ctx, "SELECT "+columns+" FROM "+Quote(table.Name.Table)+" USE INDEX ()", func(fields []driver.Value) error {
		batcher.Rows = change.BeginRow(batcher.Rows, len(fields))
		for i, field := range fields {
			batcher.Rows = appendTargetField(batcher.Rows, table.Columns[i].Type.Kind, field)
		}
		return batcher.FlushIfFull()
	})
	if err != nil {
		return err
	}
	return batcher.Flush()
}

func (s targetSnapshot) Close() { s.conn.close() }
