//go:build cgo

package duckdb

import (
	"cmp"
	"runtime"
	"unsafe"

	api "github.com/duckdb/duckdb-go-bindings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	arenaSize = 1 << 20
	// flushSize bounds what an appender gathers outside DuckDB's memory limit.
	flushSize = 8 << 20
)

// appender turns rows into chunks of a table.
type appender struct {
	conn    *conn
	handle  api.Appender
	chunk   api.DataChunk
	pinner  runtime.Pinner
	columns []dialect.Column
	layouts []layout
	vectors []vector
	cells   []change.Cell
	printed []byte
	// rows counts those in the chunk, and unflushed the bytes since the last flush.
	rows, capacity, unflushed int
}

// open must be followed by close, even if it fails.
func (a *appender) open(c *conn, database string, table *dialect.Table) error {
	*a = appender{conn: c, columns: table.Columns, vectors: make([]vector, len(table.Columns)), capacity: int(api.VectorSize())}
	if api.AppenderCreateExt(c.handle, database, cmp.Or(table.Name.Schema, defaultSchema), table.Name.Table, &a.handle) != api.StateSuccess {
		return a.failure()
	}
	for _, column := range table.Columns {
		if api.AppenderAddColumn(a.handle, column.Name) != api.StateSuccess {
			return fault.Table("the DuckDB table %s has no column %s: reload it", table.Name, column.Name)
		}
	}
	types := make([]api.LogicalType, len(table.Columns))
	for i, column := range table.Columns {
		types[i] = api.AppenderColumnType(a.handle, api.IdxT(i))
		defer api.DestroyLogicalType(&types[i])
		a.layouts = append(a.layouts, layoutOf(column.Type, types[i]))
	}
	if c.arena == nil {
		c.arena = make([]byte, 0, arenaSize)
	}
	a.pinner.Pin(unsafe.SliceData(c.arena))
	a.chunk = api.CreateDataChunk(types)
	a.startChunk()
	return nil
}

func (a *appender) startChunk() {
	a.rows, a.conn.arena = 0, a.conn.arena[:0]
	for i := range a.vectors {
		a.vectors[i].point(api.DataChunkGetVector(a.chunk, api.IdxT(i)))
	}
}

func (a *appender) write(rows change.Rows) error {
	for row := range rows.All() {
		a.cells = row.Cells(a.cells)
		for i := range a.vectors {
			switch cell, l := a.cells[i], &a.layouts[i]; {
			case !cell.HasValue():
				a.vectors[i].setNull(a.rows)
			case l.form == formPrinted:
				a.printed = change.AppendText(a.printed[:0], l.kind, cell.Value())
				a.vectors[i].setText(a.rows, a.printed, &a.conn.arena)
			case !a.vectors[i].set(l, a.rows, cell.Value(), &a.conn.arena):
				return fault.Table("the DuckDB column %s cannot hold a %s value: reload the table", a.columns[i].Name, l.kind)
			}
		}
		a.rows++
		var err error
		if a.unflushed += len(row); a.unflushed >= flushSize {
			err = a.flush()
		} else if a.rows == a.capacity {
			err = a.endChunk()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *appender) endChunk() error {
	if a.rows == 0 {
		return nil
	}
	api.DataChunkSetSize(a.chunk, api.IdxT(a.rows))
	if api.AppendDataChunk(a.handle, a.chunk) != api.StateSuccess {
		return a.failure()
	}
	api.DataChunkReset(a.chunk)
	a.startChunk()
	return nil
}

func (a *appender) flush() error {
	if err := a.endChunk(); err != nil {
		return err
	}
	if a.unflushed = 0; api.AppenderFlush(a.handle) != api.StateSuccess {
		return a.failure()
	}
	return nil
}

func (a *appender) failure() error {
	data := api.AppenderErrorData(a.handle)
	defer api.DestroyErrorData(&data)
	return classify(api.ErrorDataErrorType(data), api.ErrorDataMessage(data))
}

// close discards what was not flushed.
func (a *appender) close() {
	if a.chunk.Ptr != nil {
		api.AppenderClear(a.handle)
	}
	api.AppenderDestroy(&a.handle)
	api.DestroyDataChunk(&a.chunk)
	a.pinner.Unpin()
}
