package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"modernc.org/libc"
	codes "modernc.org/sqlite/lib"

	"tailrace/internal/dialect"
)

const (
	maxCachedStatements = 512
	maxKeptArena        = 4 << 20
	busyMilliseconds    = 200
	pointerSize         = int(unsafe.Sizeof(uintptr(0)))
)

// rawConn is a connection through SQLite's own API, since database/sql
// allocates for every cell. One goroutine uses it at a time.
type rawConn struct {
	tls        *libc.TLS
	db         uintptr
	statements map[string]uintptr
	// arena is C memory that holds the text and blobs of the running statement.
	arena     uintptr
	arenaSize int
	// onBusy is called each time that another connection's lock has been waited for in vain.
	onBusy func()
}

type rawError struct {
	code    int32
	message string
}

func (e *rawError) Error() string { return e.message }

// Code is SQLite's result code.
func (e *rawError) Code() int { return int(e.code) }

var errNoMemory = errors.New("SQLite is out of memory")

func openRaw(path string, onBusy func()) (*rawConn, error) {
	c := &rawConn{tls: libc.NewTLS(), statements: map[string]uintptr{}, onBusy: onBusy}
	var err error
	c.db, err = c.create(path, func(name, out uintptr) int32 {
		return codes.Xsqlite3_open_v2(c.tls, name, out, codes.SQLITE_OPEN_READWRITE|codes.SQLITE_OPEN_CREATE|codes.SQLITE_OPEN_NOMUTEX, 0)
	})
	if err != nil {
		c.close()
		return nil, err
	}
	codes.Xsqlite3_busy_timeout(c.tls, c.db, busyMilliseconds)
	return c, nil
}

// create calls a function that takes a string and returns a handle through a pointer.
func (c *rawConn) create(text string, call func(text, out uintptr) int32) (uintptr, error) {
	cText, err := libc.CString(text)
	if err != nil {
		return 0, err
	}
	defer libc.Xfree(c.tls, cText)
	const outSize = 8
	out := c.tls.Alloc(outSize)
	defer c.tls.Free(outSize)
	code := call(cText, out)
	if pointerSize < outSize {
		return uintptr(binary.NativeEndian.Uint32(libc.GoBytes(out, outSize))), c.failure(code)
	}
	return uintptr(binary.NativeEndian.Uint64(libc.GoBytes(out, outSize))), c.failure(code)
}

func (c *rawConn) failure(code int32) error {
	switch {
	case code == codes.SQLITE_OK || code == codes.SQLITE_DONE:
		return nil
	case c.db == 0:
		return &rawError{code, libc.GoString(codes.Xsqlite3_errstr(c.tls, code))}
	default:
		return &rawError{code, libc.GoString(codes.Xsqlite3_errmsg(c.tls, c.db))}
	}
}

func (c *rawConn) close() {
	c.forgetStatements()
	codes.Xsqlite3_close_v2(c.tls, c.db)
	libc.Xfree(c.tls, c.arena)
	c.tls.Close()
}

// privateCopy returns a temporary database that holds what the open transaction sees.
func (c *rawConn) privateCopy() (*rawConn, error) {
	private, err := openRaw("", c.onBusy)
	if err != nil {
		return nil, err
	}
	_, err = private.create("main", func(name, _ uintptr) int32 {
		backup := codes.Xsqlite3_backup_init(c.tls, private.db, name, c.db, name)
		if backup == 0 {
			return codes.Xsqlite3_errcode(c.tls, private.db)
		}
		codes.Xsqlite3_backup_step(c.tls, backup, -1)
		return codes.Xsqlite3_backup_finish(c.tls, backup) // It repeats the step's error.
	})
	if err != nil {
		private.close()
		return nil, fmt.Errorf("copy the database to a temporary file (TMPDIR chooses the place): %w", err)
	}
	return private, nil
}

func (c *rawConn) forgetStatements() {
	for _, statement := range c.statements {
		codes.Xsqlite3_finalize(c.tls, statement)
	}
	clear(c.statements)
}

func (c *rawConn) inTransaction() bool { return codes.Xsqlite3_get_autocommit(c.tls, c.db) == 0 }

// hasTable looks one name up, where a query would read the whole schema table. A view is no table.
func (c *rawConn) hasTable(ctx context.Context, name string) (bool, error) {
	// Reading a table makes the connection notice another's change of schema.
	if err := c.run(ctx, "SELECT 1 FROM sqlite_schema LIMIT 1", nil, nil); err != nil {
		return false, err
	}
	const database = "main\x00"
	names, err := libc.CString(database + name)
	if err != nil {
		return false, err
	}
	defer libc.Xfree(c.tls, names)
	code := codes.Xsqlite3_table_column_metadata(c.tls, c.db, names, names+uintptr(len(database)), 0, 0, 0, 0, 0, 0)
	if code == codes.SQLITE_ERROR {
		return false, nil
	}
	return code == codes.SQLITE_OK, c.failure(code)
}

// watch interrupts the connection's statements once ctx ends, until stop is called.
func (c *rawConn) watch(ctx context.Context) (stop func()) {
	return dialect.Interrupt(ctx, func() {
		tls := libc.NewTLS()
		defer tls.Close()
		codes.Xsqlite3_interrupt(tls, c.db)
	})
}

func (c *rawConn) prepare(sql string) (uintptr, error) {
	if statement, found := c.statements[sql]; found {
		return statement, nil
	}
	if len(c.statements) >= maxCachedStatements {
		c.forgetStatements()
	}
	statement, err := c.create(sql, func(text, out uintptr) int32 { return codes.Xsqlite3_prepare_v2(c.tls, c.db, text, -1, out, 0) })
	if err != nil {
		return 0, err
	}
	if rest := strings.TrimPrefix(sql, libc.GoString(codes.Xsqlite3_sql(c.tls, statement))); strings.TrimSpace(rest) != "" {
		codes.Xsqlite3_finalize(c.tls, statement)
		return 0, &rawError{codes.SQLITE_ERROR, "only one statement can run at a time"}
	}
	c.statements[sql] = statement
	return statement, nil
}

// run executes a statement, and waits for as long as another connection's lock
// is in its way. It calls onRow, if given, with the statement at each row.
func (c *rawConn) run(ctx context.Context, sql string, values *storedValues, onRow func(statement uintptr) error) error {
	for ctx.Err() == nil {
		err := c.runOnce(sql, values, onRow)
		failure, own := err.(*rawError) //nolint:errorlint // An error that onRow passes on is not this connection's.
		if !own || failure.code != codes.SQLITE_BUSY && failure.code != codes.SQLITE_INTERRUPT {
			return err
		}
		if failure.code == codes.SQLITE_INTERRUPT {
			break
		}
		c.onBusy()
	}
	return ctx.Err()
}

func (c *rawConn) runOnce(sql string, values *storedValues, onRow func(statement uintptr) error) error {
	statement, err := c.prepare(sql)
	if err != nil {
		return err
	}
	defer codes.Xsqlite3_reset(c.tls, statement)
	if values != nil {
		if err := c.bind(statement, values); err != nil {
			return err
		}
	}
	for {
		if code := codes.Xsqlite3_step(c.tls, statement); code != codes.SQLITE_ROW {
			return c.failure(code)
		}
		if onRow == nil {
			continue
		}
		if err := onRow(statement); err != nil {
			return err
		}
	}
}

func (c *rawConn) bind(statement uintptr, values *storedValues) error {
	if need := len(values.data) + 1; need > c.arenaSize || c.arenaSize > max(maxKeptArena, 2*need) {
		libc.Xfree(c.tls, c.arena)
		c.arenaSize = need + need/4
		if c.arena = libc.Xmalloc(c.tls, libc.Tsize_t(c.arenaSize)); c.arena == 0 {
			c.arenaSize = 0
			return errNoMemory
		}
	}
	copy(libc.GoBytes(c.arena, c.arenaSize), values.data)
	at := c.arena
	for i, value := range values.list {
		var code int32
		switch position := int32(i + 1); value.class {
		case codes.SQLITE_INTEGER:
			code = codes.Xsqlite3_bind_int64(c.tls, statement, position, value.integer)
		case codes.SQLITE_FLOAT:
			code = codes.Xsqlite3_bind_double(c.tls, statement, position, value.float)
		case codes.SQLITE_TEXT:
			code = codes.Xsqlite3_bind_text(c.tls, statement, position, at, value.size, codes.SQLITE_STATIC)
		case codes.SQLITE_BLOB:
			code = codes.Xsqlite3_bind_blob(c.tls, statement, position, at, value.size, codes.SQLITE_STATIC)
		default:
			code = codes.Xsqlite3_bind_null(c.tls, statement, position)
		}
		if code != codes.SQLITE_OK {
			return c.failure(code)
		}
		at += uintptr(value.size)
	}
	return nil
}

// exec returns the number of rows that the statement itself changed.
func (c *rawConn) exec(ctx context.Context, sql string) (int64, error) {
	before := codes.Xsqlite3_total_changes64(c.tls, c.db)
	if err := c.run(ctx, sql, nil, nil); err != nil || codes.Xsqlite3_total_changes64(c.tls, c.db) == before {
		return 0, err
	}
	return codes.Xsqlite3_changes64(c.tls, c.db), nil
}

func (c *rawConn) execAll(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if err := c.run(ctx, sql, nil, nil); err != nil {
			return err
		}
	}
	return nil
}

func (c *rawConn) query(ctx context.Context, sql string, values *storedValues) (rows [][]string, err error) {
	err = c.run(ctx, sql, values, func(statement uintptr) error {
		row := make([]string, codes.Xsqlite3_column_count(c.tls, statement))
		for i := range row {
			row[i] = string(c.columnBytes(statement, int32(i), codes.Xsqlite3_column_text))
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// columnBytes is valid until the statement's next step.
func (c *rawConn) columnBytes(statement uintptr, column int32, read func(*libc.TLS, uintptr, int32) uintptr) []byte {
	start := read(c.tls, statement, column)
	return libc.GoBytes(start, int(codes.Xsqlite3_column_bytes(c.tls, statement, column)))
}
