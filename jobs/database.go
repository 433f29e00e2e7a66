package jobs

import (
	"context"
	"fmt"
	"os"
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

// staged lends the session to the helpers of the applier's writer.
func (s session) staged() *staged.Session {
	return &staged.Session{Session: s.JobSession, Target: staged.New(s.JobDatabase, "")}
}

// plan lays out a new table.
func (s session) plan(ctx context.Context, table *change.Table, name dialect.Name) (*dialect.Table, error) {
	layout, err := s.staged().Plan(ctx, &change.Table{Columns: table.Columns, Key: table.Key, Identity: table.Key}, name)
	if err != nil {
		return nil, err
	}
	return &layout.Table, nil
}

// ensure makes a table with its key, unless it exists. It does not commit the session's transaction.
func (s session) ensure(ctx context.Context, table *dialect.Table) error {
	create := func(s session) error { return s.staged().Ensure(ctx, table) }
	if s.Traits().CommitsDDL {
		return s.use(ctx, nil, create)
	}
	return create(s)
}

// columnsOf returns those of a query's result, without running it for its rows.
func (s session) columnsOf(ctx context.Context, query dialect.Statement) (columns []change.Column, err error) {
	query.SQL, query.OnlyColumns = "SELECT * FROM ("+query.SQL+"\n) AS q WHERE 1 = 0", true
	_, err = s.Run(ctx, query, func(found []change.Column, _ change.RowReader) error {
		columns = found
		return nil
	})
	return columns, err
}
