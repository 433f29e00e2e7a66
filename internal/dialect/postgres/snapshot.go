package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"tailrace/capture"
	"tailrace/change"
)

// BeginSnapshot starts a transaction that sees one state of the database.
const BeginSnapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

// readerSettings keep a range on one process and on its own pages.
var readerSettings = map[string]string{"enable_seqscan": "off", "max_parallel_workers_per_gather": "0"}

// Snapshot reads tables as an exported snapshot sees them. With a Contains method
// it is a [capture.Snapshot]. A table is locked only while a part of it is read.
type Snapshot struct {
	options capture.Options
	name    string
	holder  *pgx.Conn
	// readers bounds the sessions in use. One is opened only if none is idle.
	readers *semaphore.Weighted
	idle    chan *pgx.Conn

	mu        sync.Mutex
	relations []*Relation
}

// Hold exports the snapshot of the repeatable-read transaction that is open on
// holder. The result owns holder, which is closed if Hold fails.
func Hold(ctx context.Context, options capture.Options, holder *pgx.Conn) (*Snapshot, error) {
	var name string
	if err := holder.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&name); err != nil {
		Close(holder)
		return nil, fmt.Errorf("export a snapshot: %w", Classify(err))
	}
	most := max(options.Connections, 1)
	return &Snapshot{options: options, name: name, holder: holder, readers: semaphore.NewWeighted(int64(most)), idle: make(chan *pgx.Conn, most)}, nil
}

// Take holds a new snapshot, or the exported one of that name, which then outlives its exporter.
func Take(ctx context.Context, options capture.Options, exported string) (*Snapshot, error) {
	holder, err := Begin(ctx, options.URL, exported)
	if err != nil {
		return nil, err
	}
	return Hold(ctx, options, holder)
}

// Begin opens a session with a new snapshot, or with the exported one of that name.
func Begin(ctx context.Context, url func() (string, error), exported string) (*pgx.Conn, error) {
	conn, err := Connect(ctx, url, nil)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, beginSQL(exported)); err != nil {
		Close(conn)
		return nil, fmt.Errorf("open a snapshot: %w", Classify(err))
	}
	return conn, nil
}

func beginSQL(exported string) string {
	if exported == "" {
		return BeginSnapshot
	}
	return BeginSnapshot + "; SET TRANSACTION SNAPSHOT " + Literal(exported)
}

// Export serves [capture.Source.Export].
func Export(ctx context.Context, options capture.Options) (capture.Snapshot, change.Catalog, error) {
	snapshot, err := Take(ctx, options, "")
	if err != nil {
		return nil, change.Catalog{}, err
	}
	identity, err := DatabaseIdentity(ctx, snapshot.holder)
	if err == nil {
		snapshot.relations, err = ReadCatalog(ctx, snapshot.holder, options.Wants)
	}
	if err != nil {
		snapshot.Close()
		return nil, change.Catalog{}, err
	}
	tables := make([]*change.Table, len(snapshot.relations))
	for i, relation := range snapshot.relations {
		tables[i] = relation.Table(change.TableID(i + 1))
	}
	return streamless{snapshot}, change.CatalogOf(identity, tables), nil
}

type streamless struct{ *Snapshot }

func (streamless) Contains(change.Position) bool { return true }

// Use runs read in a transaction that sees the snapshot, once a reader is free.
func (s *Snapshot) Use(ctx context.Context, read func(*pgx.Conn) error) error {
	return s.lend(ctx, func(conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, beginSQL(s.name)); err != nil {
			// Whatever its class, this is no fault of a table: a new snapshot mends it.
			return fmt.Errorf("join the snapshot: %s", Classify(err).Error())
		}
		if err := read(conn); err != nil {
			return err
		}
		_, err := conn.Exec(ctx, "ROLLBACK")
		return Classify(err)
	})
}

// lend runs use on a reader that is in no transaction.
func (s *Snapshot) lend(ctx context.Context, use func(*pgx.Conn) error) (err error) {
	if err := s.readers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.readers.Release(1)
	var conn *pgx.Conn
	select {
	case conn = <-s.idle:
	default:
		if conn, err = Connect(ctx, s.options.URL, readerSettings); err != nil {
			return err
		}
	}
	if err := use(conn); err != nil {
		Close(conn)
		return err
	}
	s.idle <- conn
	return nil
}

// Relation returns the table as the snapshot sees it, or [capture.ErrTableChanged]
// if that is not the given definition.
func (s *Snapshot) Relation(ctx context.Context, table *change.Table) (*Relation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.relations == nil {
		err := s.Use(ctx, func(conn *pgx.Conn) (err error) {
			s.relations, err = ReadCatalog(ctx, conn, s.options.Wants)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	at := slices.IndexFunc(s.relations, func(r *Relation) bool { return r.Schema == table.Schema && r.Name == table.Name })
	if at < 0 || !slices.EqualFunc(s.relations[at].Attributes, table.Columns, func(a *Attribute, c change.Column) bool {
		return a.Name == c.Name && a.Type == c.Type
	}) {
		return nil, capture.ErrTableChanged
	}
	return s.relations[at], nil
}

// Split divides a table into ranges of pages.
func (s *Snapshot) Split(ctx context.Context, table *change.Table) ([]capture.Part, error) {
	relation, err := s.Relation(ctx, table)
	if err != nil {
		return nil, err
	}
	return s.SplitLeaves(ctx, relation, relation.Leaves)
}

// Close ends the sessions. No part may be in use.
func (s *Snapshot) Close() {
	for range len(s.idle) {
		Close(<-s.idle)
	}
	Close(s.holder)
}
