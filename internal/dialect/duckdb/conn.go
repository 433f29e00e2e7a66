//go:build cgo

package duckdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	api "github.com/duckdb/duckdb-go-bindings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// catalog is the file's name in SQL. By default it would be the file's own
// name, and a schema of that name would be ambiguous.
const catalog = "_tailrace_file"

var errLocked = errors.New("another program has the DuckDB file open")

// conn is one connection. One goroutine uses it at a time.
type conn struct {
	handle api.Connection
	// arena holds the longer strings of the chunk that is being filled.
	arena []byte
}

// openDatabase returns an error that wraps errLocked while another process has the file.
func openDatabase(ctx context.Context, path string) (db api.Database, err error) {
	var config api.Config
	defer api.DestroyConfig(&config)
	if api.CreateConfig(&config) != api.StateSuccess {
		return db, errors.New("DuckDB is out of memory")
	}
	for name, value := range map[string]string{
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"memory_limit":                 cmp.Or(os.Getenv(memoryVariable), defaultMemoryLimit),
		"temp_directory":               path + ".tmp",
		// Up to so many keys, a join passes over the groups of rows between them too.
		"dynamic_or_filter_threshold": "2048",
		// Letting go of the file checkpoints it anyway.
		"checkpoint_threshold": "256MiB",
	} {
		if api.SetConfig(config, name, value) != api.StateSuccess {
			return db, fault.Setting("DuckDB refuses %q as its %s", value, name)
		}
	}
	var message string
	if api.OpenExt(":memory:", &db, config, &message) != api.StateSuccess {
		return db, fault.Setting("start DuckDB: %s", message)
	}
	var c conn
	if api.Connect(db, &c.handle) != api.StateSuccess {
		api.Close(&db)
		return db, errors.New("cannot connect to DuckDB")
	}
	_, err = c.exec(ctx, "ATTACH "+quoteText(path)+" AS "+catalog+" (TYPE duckdb)")
	c.close()
	if err == nil {
		return db, nil
	}
	api.Close(&db)
	switch {
	case ctx.Err() != nil:
		return db, ctx.Err()
	case strings.Contains(err.Error(), "Could not set lock") || strings.Contains(err.Error(), "used by another process"):
		return db, fmt.Errorf("%w: %w", errLocked, err)
	default:
		return db, fault.Setting("cannot open the DuckDB file %s: check the path, and this user's rights to the file and its directory: %w", path, err)
	}
}

func connect(ctx context.Context, db api.Database) (*conn, error) {
	c := &conn{}
	if api.Connect(db, &c.handle) != api.StateSuccess {
		return nil, errors.New("cannot connect to DuckDB")
	}
	if _, err := c.exec(ctx, "USE "+catalog); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) close() { api.Disconnect(&c.handle) }

// hasTable looks one name up, where the catalog's functions would describe every table.
func (c *conn) hasTable(schema, table string) (bool, error) {
	var description api.TableDescription
	defer api.TableDescriptionDestroy(&description)
	if api.TableDescriptionCreateExt(c.handle, catalog, schema, table, &description) == api.StateSuccess {
		return true, nil
	}
	// A view of that name is no table either.
	if message := api.TableDescriptionError(description); !strings.Contains(message, "No table with") && !strings.Contains(message, "is not a") {
		return false, fmt.Errorf("look up %s in DuckDB: %s", table, message)
	}
	return false, nil
}

// watch interrupts the connection's statement once ctx ends, until stop is called.
func (c *conn) watch(ctx context.Context) (stop func()) {
	return dialect.Interrupt(ctx, func() { api.Interrupt(c.handle) })
}

// run executes a statement and lends its result to read.
func (c *conn) run(ctx context.Context, sql string, read func(*api.Result) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.watch(ctx)()
	var result api.Result
	defer api.DestroyResult(&result)
	if api.Query(c.handle, sql, &result) != api.StateSuccess {
		return resultError(ctx, &result)
	}
	return read(&result)
}

func (c *conn) exec(ctx context.Context, sql string) (matched int64, err error) {
	err = c.run(ctx, sql, func(result *api.Result) error {
		if api.ResultStatementType(*result) != api.StatementTypeCreate {
			matched = int64(api.RowsChanged(result))
			return nil
		}
		// CREATE TABLE AS gives its count as a row.
		return eachChunk(ctx, result, func(vectors []vector, _ int) error {
			matched = vectors[0].integer(0, change.Int64.Width())
			return nil
		})
	})
	return matched, err
}

// eachChunk passes on a result's rows, a chunk at a time.
func eachChunk(ctx context.Context, result *api.Result, read func(vectors []vector, rows int) error) error {
	vectors := make([]vector, api.ColumnCount(result))
	for {
		chunk := api.FetchChunk(*result)
		if chunk.Ptr == nil {
			if api.ResultError(result) != "" {
				return resultError(ctx, result)
			}
			return ctx.Err()
		}
		for i := range vectors {
			vectors[i].point(api.DataChunkGetVector(chunk, api.IdxT(i)))
		}
		err := read(vectors, int(api.DataChunkGetSize(chunk)))
		api.DestroyDataChunk(&chunk)
		if err != nil {
			return err
		}
	}
}

func (c *conn) query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = c.run(ctx, "SELECT COLUMNS(*)::VARCHAR FROM ("+sql+")", func(result *api.Result) error {
		return eachChunk(ctx, result, func(vectors []vector, count int) error {
			for at := range count {
				row := make([]string, len(vectors))
				for i := range vectors {
					if vectors[i].valid(at) {
						row[i] = string(vectors[i].text(at))
					}
				}
				rows = append(rows, row)
			}
			return nil
		})
	})
	return rows, err
}

func resultError(ctx context.Context, result *api.Result) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return classify(api.ResultErrorType(result), api.ResultError(result))
}

// memoryAtCommit finds a lack of memory in the message of a failed commit, which has another kind.
var memoryAtCommit = regexp.MustCompile(`^TransactionContext Error: Failed to commit: (could not allocate|failed to (pin|allocate))`)

// classify keeps the first line of a message, as the others quote the statement.
func classify(kind api.ErrorType, message string) error {
	message, _, _ = strings.Cut(message, "\n")
	switch {
	case kind == api.ErrorTypeConstraint || strings.Contains(message, "constraint violat"):
		return fault.Table("a row breaks a constraint or unique index of the DuckDB table: drop it")
	case kind == api.ErrorTypeOutOfMemory || memoryAtCommit.MatchString(message):
		return fault.Setting("%s: raise %s", message, memoryVariable)
	}
	switch kind {
	case api.ErrorTypeConversion, api.ErrorTypeOutOfRange, api.ErrorTypeInvalidInput, api.ErrorTypeDecimal:
		return fault.Table("a value does not suit the type of its DuckDB column: reload the table")
	case api.ErrorTypeCatalog, api.ErrorTypeBinder, api.ErrorTypeDependency, api.ErrorTypeMismatchType, api.ErrorTypeNotImplemented, api.ErrorTypeParser:
		return fault.Table("%s", message)
	default:
		return errors.New(message)
	}
}

// quoteText writes a string as SQL.
func quoteText(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, "\x00") {
		return "(" + strings.ReplaceAll(quoted, "\x00", "' || chr(0) || '") + ")"
	}
	return quoted
}
