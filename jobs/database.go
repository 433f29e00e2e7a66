package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/config"
	"tailrace/config/contexts"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

// database is one address. All names for it share it, as a file's sessions take turns.
type database struct {
	dialect.JobDatabase
	endpoint config.Endpoint
	engine   Engine
	syntax   dialect.JobSyntax
	// redirected says that a script has told a session where else to write.
	redirected atomic.Bool
	swept      sync.Once
	creating   sync.Mutex
}

func (r Runner) open(endpoint config.Endpoint) (*database, error) {
	engine, known := r.Engines[endpoint.Engine()]
	if !known {
		return nil, fmt.Errorf("jobs cannot use %s", endpoint)
	}
	opened := engine.Open(endpoint.Resolve, r.Logger)
	return &database{JobDatabase: opened, endpoint: endpoint, engine: engine, syntax: opened.JobSyntax()}, nil
}

func (r Runner) openContext(address contexts.Address) (dialect.Database, error) {
	endpoint, err := config.EndpointOf(address)
	if err != nil {
		return nil, err
	}
	db, err := r.open(endpoint)
	if err == nil && !address.Create {
		err = db.mustExist()
	}
	return db, err
}

// database does not connect.
func (f *frame) database(name spec.Text) (*database, error) {
	wanted, err := f.text(name)
	if err != nil {
		return nil, err
	}
	declared, err := f.declared(name, wanted)
	if err != nil {
		return nil, err
	}
	parts, err := f.texts(declared.URL, declared.Password, declared.PasswordFile)
	if err != nil {
		return nil, err
	}
	endpoint, err := config.EndpointOf(contexts.Address{URL: parts[0], Password: parts[1], Dir: f.spec.Resolve(".")})
	if err != nil {
		return nil, f.at(declared.URL.Line, err)
	}
	if parts[2] != "" {
		endpoint.PasswordFile = f.spec.Resolve(parts[2])
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.databases[endpoint.URL] == nil {
		db, err := f.open(endpoint)
		if err != nil {
			return nil, f.at(declared.URL.Line, err)
		}
		f.databases[endpoint.URL] = db
	}
	return f.databases[endpoint.URL], nil
}

func (f *frame) declared(name spec.Text, wanted string) (spec.Database, error) {
	var names []string
	for _, entry := range f.spec.Databases {
		if names = append(names, entry.Name); entry.Name == wanted {
			return entry.Value, nil
		}
	}
	// The text is not quoted, as it may be a URL with a password.
	return spec.Database{}, f.at(name.Line, fmt.Errorf("this is not the name of one of the job's databases (%s)", strings.Join(names, ", ")))
}

// mustExist keeps a read from creating a file.
func (db *database) mustExist() error {
	if path := db.endpoint.Path(); path != "" {
		_, err := os.Stat(path)
		return err
	}
	return nil
}

// tableName takes what precedes a dot for a schema, where there are schemas.
func (db *database) tableName(written string) dialect.Name {
	if schema, table, found := strings.Cut(written, "."); found && db.Traits().Schemas {
		return dialect.Name{Schema: schema, Table: table}
	}
	return dialect.Name{Table: written}
}

// session is a connection and its database.
type session struct {
	dialect.JobSession
	*database
}

func (db *database) acquire(ctx context.Context) (session, error) {
	acquired, err := db.Acquire(ctx)
	if err != nil {
		return session{}, fmt.Errorf("connect to %s: %w", db.endpoint, err)
	}
	return session{acquired.(dialect.JobSession), db}, nil
}

// use lends the session of the transaction, if that is open in this database, and otherwise another.
func (db *database) use(ctx context.Context, open *transaction, work func(session) error) error {
	if open.covers(db) {
		open.turn.Lock()
		defer open.turn.Unlock()
		return work(open.session)
	}
	s, err := db.acquire(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	return work(s)
}

// plan lays out a new table.
func (s session) plan(ctx context.Context, table *change.Table, name dialect.Name) (*dialect.Table, error) {
	planner := staged.Session{Session: s.JobSession, Target: staged.New(s.JobDatabase, "")}
	layout, err := planner.Plan(ctx, &change.Table{Columns: table.Columns, Key: table.Key, Identity: table.Key}, name)
	if err != nil {
		return nil, err
	}
	return &layout.Table, nil
}

// ensure makes a table with its key, unless it exists. It does not commit the session's transaction.
func (s session) ensure(ctx context.Context, table *dialect.Table) error {
	create := func(s session) error {
		if existing, err := s.Describe(ctx, table.Name); existing != nil || err != nil {
			return err
		}
		if err := s.Create(ctx, table); err != nil {
			return err
		}
		return s.Index(ctx, table)
	}
	if s.Traits().CommitsDDL {
		return s.use(ctx, nil, create)
	}
	return create(s)
}

// columnsOf returns those of a query's result, without running it for its rows.
func (s session) columnsOf(ctx context.Context, query dialect.Statement) (columns []change.Column, err error) {
	query.SQL = "SELECT * FROM (" + query.SQL + "\n) AS q WHERE 1 = 0"
	_, err = s.Run(ctx, query, func(found []change.Column, _ change.RowReader) error {
		columns = found
		return nil
	})
	return columns, err
}

// transaction is a session that goroutines use by turns.
type transaction struct {
	turn    sync.Mutex
	session session
	// settlers learn how the transaction has ended.
	settlers []func(committed bool) error
	// steps are those that have shared it.
	steps []*StepRecord
}

func (db *database) begin(ctx context.Context) (*transaction, error) {
	if db.syntax.HidesNewTables && !db.redirected.Load() {
		if _, err := db.progressTable(ctx); err != nil {
			return nil, err
		}
	}
	return db.beginWith(ctx, dialect.JobSession.Begin)
}

func (db *database) beginWith(ctx context.Context, begin func(dialect.JobSession, context.Context) error) (*transaction, error) {
	s, err := db.acquire(ctx)
	if err != nil {
		return nil, err
	}
	if err := begin(s.JobSession, ctx); err != nil {
		s.Release()
		return nil, err
	}
	return &transaction{session: s}, nil
}

func (t *transaction) covers(db *database) bool { return t != nil && t.session.database == db }

// end rolls back what is not committed.
func (t *transaction) end(committed bool) (err error) {
	t.session.Release()
	if !committed {
		slices.Reverse(t.settlers)
	}
	for _, settle := range t.settlers {
		err = errors.Join(err, settle(committed))
	}
	return err
}

// whenSettled calls settle at the end of the shared transaction, or now if there is none.
func (f *frame) whenSettled(settle func(committed bool) error) error {
	if f.shared == nil {
		return settle(true)
	}
	f.shared.turn.Lock()
	defer f.shared.turn.Unlock()
	f.shared.settlers = append(f.shared.settlers, settle)
	return nil
}

// transactionIn returns the one that is open in a database, or nil. Reads use it too, as a file has one session at a time.
func (f *frame) transactionIn(db *database) *transaction {
	if f.shared.covers(db) {
		return f.shared
	}
	return f.own[db]
}

// atomically runs work in the open transaction or one of its own, which a preview rolls back.
func (f *frame) atomically(ctx context.Context, db *database, work func(session) error) error {
	return db.use(ctx, f.transactionIn(db), func(s session) error {
		if f.transactionIn(db) != nil {
			return work(s)
		}
		if err := s.Begin(ctx); err != nil {
			return err
		}
		if err := work(s); err != nil || f.preview != nil {
			return err
		}
		return s.Commit(ctx)
	})
}
