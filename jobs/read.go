package jobs

import (
	"cmp"
	"context"
	"errors"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/spool"
	"tailrace/jobs/format"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// stream is rows that can be read once, while the function that it was given to runs.
type stream struct {
	table *change.Table
	// parts can be read in parallel.
	parts []capture.Part
	// file is set if the rows come from one.
	file *format.Reader
}

func newStream(columns []change.Column, rows change.RowReader) *stream {
	part := capture.Part{Read: func(_ context.Context, emit func(change.Rows) error) error { return rows(emit) }}
	return &stream{table: &change.Table{Columns: columns}, parts: []capture.Part{part}}
}

// reader reads the parts one after the other.
func (s *stream) reader(ctx context.Context) change.RowReader {
	return func(emit func(change.Rows) error) error {
		for _, part := range s.parts {
			if err := part.Read(ctx, func(rows change.Rows) error { return cmp.Or(emit(rows), ctx.Err()) }); err != nil {
				return err
			}
		}
		return nil
	}
}

// read opens any input but changes.
func (f *frame) read(ctx context.Context, r *spec.Read, use func(*stream) error) error {
	switch {
	case r.Cache.Given():
		return f.readCache(r, use)
	case r.Command != nil:
		return f.throughProgram(ctx, r.Command, r.Columns, nil, use)
	case r.Inputs != nil:
		return f.queryInputs(ctx, r, use)
	case r.File.Given():
		path, err := f.filePath(r.File)
		if err != nil {
			return err
		}
		return f.readFile(path, r.Options, use)
	}
	db, err := f.source(r.Database)
	if err != nil {
		return err
	}
	switch {
	case r.List != "":
		return f.readCatalog(ctx, db, r, use)
	case r.Query.Given():
		return f.readQuery(ctx, db, r.Query, use)
	}
	name, err := f.text(r.Table)
	if err != nil {
		return err
	}
	return f.readTable(ctx, db, db.tableName(name), r, use)
}

// source is a database that is to be read.
func (f *frame) source(name spec.Text) (*database, error) {
	db, err := f.database(name)
	if err != nil {
		return nil, err
	}
	return db, db.mustExist()
}

func (f *frame) readFile(path string, options format.Options, use func(*stream) error) error {
	file, err := format.Open(path, options)
	if err != nil {
		return err
	}
	defer file.Close()
	if f.opened != nil {
		f.opened[stamp(path)] = true
	}
	in := newStream(nil, file.Read)
	in.table, in.file = file.Table(), file
	if err := use(in); err != nil {
		return err
	}
	f.warn(file.Warnings()...)
	return nil
}

func (f *frame) warn(warnings ...string) {
	for _, warning := range warnings {
		f.Logger.Warn(warning, "step", f.path)
	}
}

func (f *frame) readQuery(ctx context.Context, db *database, text spec.Text, use func(*stream) error) error {
	query, err := f.fragment(text, db.syntax, f.scope)
	if err != nil {
		return err
	}
	return f.query(ctx, db, query, use)
}

// selection is the query for a table's chosen columns and rows.
func (f *frame) selection(db *database, name dialect.Name, r *spec.Read, scope formula.Scope) (*statement, error) {
	columns, err := f.texts(r.Select...)
	if err != nil {
		return nil, err
	}
	// SQLite would take a bare quoted name that is no column's for a string.
	list := dialect.Join(columns, ", ", func(_ int, column string) string { return db.Quote(name.Table) + "." + db.Quote(column) })
	query := plainSQL("SELECT " + cmp.Or(list, "*") + " FROM " + name.SQL(db))
	if !r.Where.Given() {
		return query, nil
	}
	where, err := f.fragment(r.Where, db.syntax, scope)
	if err != nil {
		return nil, err
	}
	return query.then(plainSQL(" WHERE (")).then(where).then(plainSQL("\n)")), nil
}

// keyOf names the columns of a table's primary key.
func (f *frame) keyOf(ctx context.Context, db *database, name dialect.Name) (key []string, err error) {
	err = db.use(ctx, cmp.Or(f.snapshot, f.transactionIn(db)), func(s session) error {
		table, err := s.Describe(ctx, name)
		if table != nil {
			key = keyNames(table)
		}
		return err
	})
	return key, err
}

func (f *frame) readTable(ctx context.Context, db *database, name dialect.Name, r *spec.Read, use func(*stream) error) error {
	query, err := f.selection(db, name, r, f.scope)
	if err != nil {
		return err
	}
	key, err := f.keyOf(ctx, db, name)
	if err != nil {
		return err
	}
	if f.step.CommitEvery > 0 && key != nil {
		query.then(plainSQL(" ORDER BY " + dialect.Join(key, ", ", func(_ int, column string) string { return db.Quote(column) })))
	}
	return f.query(ctx, db, query, func(in *stream) error {
		in.table.Schema, in.table.Name = name.Schema, name.Table
		in.table.Key = keyAmong(in.table.Columns, key)
		return use(in)
	})
}

// query streams a result, unless its session is shared or must be rolled back: then it is read whole first.
func (f *frame) query(ctx context.Context, db *database, query *statement, use func(*stream) error) error {
	bound, err := query.bind(db)
	if err != nil {
		return err
	}
	f.noteTaken(query.takesRows())
	streams := f.snapshot != nil || f.transactionIn(db) == nil && (f.preview == nil || query.words == nil)
	run := func(s session, receive dialect.Receiver) (err error) {
		received := false
		noting := func(columns []change.Column, rows change.RowReader) error {
			received = true
			return receive(columns, rows)
		}
		if streams && f.snapshot == nil {
			err = s.runReadOnly(ctx, query, bound, noting)
		} else {
			_, err = f.runWatching(ctx, s, query, bound, noting, false)
		}
		if err == nil && !received {
			return errors.New("the statement has no result to read: run it with sql")
		}
		return err
	}
	if streams {
		return db.use(ctx, f.snapshot, func(s session) error {
			return run(s, func(columns []change.Column, rows change.RowReader) error { return use(newStream(columns, rows)) })
		})
	}
	kept := spool.New(f.caches.budget)
	defer kept.Close()
	var in *stream
	if err := f.atomically(ctx, db, func(s session) error {
		return run(s, func(columns []change.Column, rows change.RowReader) error {
			in = newStream(columns, kept.Read)
			return rows(kept.Append)
		})
	}); err != nil {
		return err
	}
	return use(in)
}
