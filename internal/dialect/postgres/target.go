package postgres

import (
	"context"
	"log/slog"
	neturl "net/url"
	"sync"

	"github.com/jackc/pgx/v5"

	"tailrace/internal/dialect"
)

// targetSettings suit statements that join a few staged rows to a large table by
// an index. Each is planned once, perhaps while its table is still empty.
var targetSettings = map[string]string{
	"synchronous_commit":   "on",
	"plan_cache_mode":      "force_generic_plan",
	"enable_hashjoin":      "off",
	"enable_mergejoin":     "off",
	"enable_seqscan":       "off",
	"enable_bitmapscan":    "off",
	"lock_timeout":         "5s", // DDL that waits for one reader holds up all others. The applier tries again.
	"work_mem":             "64MB",
	"maintenance_work_mem": "256MB",
}

// Target is PostgreSQL as a [dialect.Database].
type Target struct {
	dialect.Standard
	url      func() (string, error)
	settings map[string]string
	// mirrors says that the rows are copies of a source's.
	mirrors bool

	mu   sync.Mutex
	idle []*targetSession
}

// NewTarget does not connect.
func NewTarget(url func() (string, error), _ *slog.Logger) dialect.Database {
	return &Target{url: url, settings: targetSettings, mirrors: true}
}

// Traits implements [dialect.Syntax].
func (*Target) Traits() dialect.Traits {
	return dialect.Traits{
		Schemas: true, MaxName: 63, AsGiven: "OVERRIDING SYSTEM VALUE",
		TableList: "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')",
		BirthList: "SELECT nspname, relname, c.oid::text, '' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')",
	}
}

// DropTemporary implements [dialect.Syntax].
func (*Target) DropTemporary(table string) string { return "DROP TABLE IF EXISTS pg_temp." + table }

// Acquire implements [dialect.Database].
func (t *Target) Acquire(ctx context.Context) (dialect.Session, error) {
	t.mu.Lock()
	if last := len(t.idle) - 1; last >= 0 {
		defer t.mu.Unlock()
		session := t.idle[last]
		t.idle = t.idle[:last]
		return session, nil
	}
	t.mu.Unlock()
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	if t.mirrors {
		if err := actAsReplica(ctx, conn); err != nil {
			Close(conn)
			return nil, err
		}
	}
	return &targetSession{target: t, conn: conn}, nil
}

func (t *Target) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := Config(t.url, t.settings)
	if err != nil {
		return nil, err
	}
	// The user's own search path says where tables with no schema go.
	delete(config.RuntimeParams, "search_path")
	if address, err := neturl.Parse(config.ConnString()); err == nil && address.Query().Has("search_path") {
		config.RuntimeParams["search_path"] = address.Query().Get("search_path")
	}
	return ConnectConfig(ctx, config)
}

// Close ends the idle sessions.
func (t *Target) Close() error {
	t.mu.Lock()
	idle := t.idle
	t.idle = nil
	t.mu.Unlock()
	for _, session := range idle {
		Close(session.conn)
	}
	return nil
}

func (t *Target) release(session *targetSession) {
	if session.conn.IsClosed() {
		_ = t.Close() // What ended this one has most likely ended them all.
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = append(t.idle, session)
}
