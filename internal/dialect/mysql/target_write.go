package mysql

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"io"
	"strconv"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	// writeSlice is how many bytes of rows go into one LOAD DATA.
	writeSlice = 2 << 20
	// smallestLoad is the size below which an INSERT is quicker. It is larger for one that can share its round trip.
	smallestLoad, smallestQueuedLoad = 8 << 10, 64 << 10
)

// fieldEscapes has the letter that stands for a byte after a backslash in LOAD DATA.
var fieldEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n'}

// store pushes the steps that add rows to a table. Only a table that Tailrace has just declared is trusted to hold them.
func (s *targetSession) store(ctx context.Context, table string, columns []dialect.Column, rows change.Rows, trusted bool) error {
	c := s.conn
	defer func() {
		if cap(c.buffer) > 4*writeSlice {
			c.buffer = nil
		}
	}()
	if c.localInfile && (len(rows) >= smallestQueuedLoad || len(rows) >= smallestLoad && s.queue.blame == nil) {
		return s.load(ctx, table, columns, rows)
	}
	insert := func(sql []byte) error {
		if trusted {
			return s.push(ctx, step{sql: string(sql)})
		}
		return s.push(ctx, step{sql: string(sql)}, step{sql: "SHOW WARNINGS", result: refuseWarnings})
	}
	head := "INSERT INTO " + table + " (" + dialect.Join(columns, ",", func(_ int, c dialect.Column) string { return Quote(c.Name) }) + ") VALUES "
	sql, limit := append(c.buffer[:0], head...), min(scriptBytes, c.maxPacket/2)
	var cells []change.Cell
	for row := range rows.All() {
		start, separator := len(sql), byte('(')
		cells = row.Cells(cells)
		for i := range columns {
			sql, separator = appendTargetLiteral(append(sql, separator), &columns[i], cells[i]), ','
		}
		if sql = append(sql, "),"...); len(sql) > limit && start > len(head) {
			if err := insert(sql[:start-1]); err != nil {
				return err
			}
			sql = append(sql[:len(head)], sql[start:]...)
		}
	}
	if c.buffer = sql; len(sql) == len(head) {
		return nil
	}
	return insert(sql[:len(sql)-1])
}

func appendTargetLiteral(dst []byte, column *dialect.Column, cell change.Cell) []byte {
	if !cell.HasValue() {
		return append(dst, "NULL"...)
	}
	kind, value := column.Type.Kind, cell.Value()
	switch {
	case kind == change.Bytes:
		return append(hex.AppendEncode(append(dst, "x'"...), value), '\'')
	case kind == change.Int16, kind == change.Int32, kind == change.Int64, kind == change.Decimal && strings.HasPrefix(column.SQL, "bit"):
		return appendTargetText(dst, kind, value)
	}
	start := len(dst) + 1
	dst = appendTargetText(append(dst, '\''), kind, value)
	if bytes.IndexByte(dst[start:], '\'') >= 0 {
		end := len(dst)
		for _, b := range dst[start:end] {
			if dst = append(dst, b); b == '\'' {
				dst = append(dst, b)
			}
		}
		dst = append(dst[:start], dst[end:]...)
	}
	return append(dst, '\'')
}

// load serves rows from memory. The driver gives a server no file that was not registered, and none is.
func (s *targetSession) load(ctx context.Context, table string, columns []dialect.Column, rows change.Rows) error {
	var cells []change.Cell
	data, count := s.conn.buffer[:0], int64(0)
	for row := range rows.All() {
		cells = row.Cells(cells)
		for i := range columns {
			data = append(appendLoadField(data, columns[i].Type.Kind, cells[i]), '\t')
		}
		data[len(data)-1] = '\n'
		count++
	}
	s.conn.buffer = data
	stream := rand.Text()
	mysqldriver.RegisterReaderHandler(stream, func() io.Reader { return bytes.NewReader(data) })
	defer mysqldriver.DeregisterReaderHandler(stream)
	load := step{sql: "LOAD DATA LOCAL INFILE 'Reader::" + stream + "' INTO TABLE " + table +
		` CHARACTER SET utf8mb4 FIELDS TERMINATED BY x'09' ESCAPED BY x'5c' LINES TERMINATED BY x'0a' ` + loadColumns(columns)}
	if err := s.push(ctx, counted(load, true, func(stored int64) error {
		if stored != count {
			return fault.Table("the server stored %d of %d rows in %s: look for a trigger or unique index on it", stored, count, table)
		}
		return nil
	})...); err != nil {
		return err
	}
	return s.flush()
}

func loadColumns(columns []dialect.Column) string {
	var conversions []string
	list := "(" + dialect.Join(columns, ", ", func(i int, column dialect.Column) string {
		name, variable := Quote(column.Name), "@v"+strconv.Itoa(i)
		switch {
		case column.Type.Kind == change.Bytes:
			conversions = append(conversions, name+" = UNHEX("+variable+")")
		case parseSQLType(column.SQL).numbered():
			conversions = append(conversions, name+" = CAST("+variable+" AS unsigned)")
		default:
			return name
		}
		return variable
	}) + ")"
	if len(conversions) == 0 {
		return list
	}
	return list + " SET " + strings.Join(conversions, ", ")
}

func appendLoadField(dst []byte, kind change.Kind, cell change.Cell) []byte {
	switch {
	case !cell.HasValue():
		return append(dst, `\N`...)
	case kind == change.Bytes:
		return hex.AppendEncode(dst, cell.Value())
	case kind.Width() > 0 || kind == change.Decimal:
		return appendTargetText(dst, kind, cell.Value())
	}
	text := cell.Value()
	if kind == change.Variant {
		if kind, text = change.Unwrap(text); kind == change.Bytes {
			return change.AppendText(append(dst, '\\'), kind, text)
		} else if kind != change.Text {
			return change.AppendText(dst, kind, text)
		}
	}
	start := 0
	for i, b := range text {
		if escape := fieldEscapes[b]; escape != 0 {
			dst, start = append(append(dst, text[start:i]...), '\\', escape), i+1
		}
	}
	return append(dst, text[start:]...)
}
