package sqlserver

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	microsPerDay = 86400 * 1_000_000
	// fractions is cut to a column's scale to make the layout of its decimals of a second.
	fractions = ".0000000"
)

// AppendCell appends the cell for a value from the driver.
func (c *Column) AppendCell(dst []byte, value driver.Value) ([]byte, error) {
	return c.appendCell(dst, c.Kind(), value)
}

func (c *Column) appendCell(dst []byte, kind change.Kind, value driver.Value) ([]byte, error) {
	textual := kind == change.Text || kind == change.JSON || kind == change.Native
	switch v := value.(type) {
	case nil:
		return append(dst, change.Null...), nil
	case bool:
		if kind == change.Bool && v {
			return change.AppendInt(dst, kind, 1), nil
		} else if kind == change.Bool {
			return change.AppendInt(dst, kind, 0), nil
		}
	case int64:
		if kind == change.Int64 || kind == change.Int32 && v == int64(int32(v)) || kind == change.Int16 && v == int64(int16(v)) {
			return change.AppendInt(dst, kind, v), nil
		}
	case float64:
		if kind == change.Float64 || kind == change.Float32 && v == float64(float32(v)) {
			return change.AppendFloat(dst, kind, v), nil
		}
	case string:
		if textual {
			return change.AppendCell(dst, v), nil
		}
	case time.Time:
		if extended := c.appendTime(dst, kind, v); extended != nil {
			return extended, nil
		}
	case []byte:
		switch {
		case kind == change.Bytes:
			return change.AppendCell(dst, v), nil
		case kind == change.Decimal:
			return change.AppendParsed(dst, kind, v)
		case kind == change.UUID && len(v) == kind.Width():
			dst, start := change.BeginCell(dst)
			return change.EndCell(AppendSwappedGUID(dst, v), start), nil
		case textual && len(v)%2 == 0 && c.Base != "sql_variant":
			dst, start := change.BeginCell(dst)
			return change.EndCell(appendUTF16(dst, v), start), nil
		}
	}
	return dst, fault.Table("column %s holds a value that cannot be read as %s: convert it to another type", c.Name, c.SQL())
}

// AppendSwappedGUID turns the 16 bytes of a GUID from the wire's order into that of its text, or back.
func AppendSwappedGUID(dst, g []byte) []byte {
	return append(append(dst, g[3], g[2], g[1], g[0], g[5], g[4], g[7], g[6]), g[8:]...)
}

// appendTime returns nil if the column's kind would not hold the whole value.
func (c *Column) appendTime(dst []byte, kind change.Kind, t time.Time) []byte {
	micros := t.UnixMicro() - change.EpochMicros
	switch {
	case kind == change.Native && c.Base != "sql_variant":
		dst, start := change.BeginCell(dst)
		if c.Base != "time" {
			dst = t.AppendFormat(dst, time.DateOnly+" ")
		}
		if dst = t.AppendFormat(dst, time.TimeOnly); c.Scale > 0 {
			dst = t.AppendFormat(dst, fractions[:1+c.Scale])
		}
		if c.Base == "datetimeoffset" {
			dst = t.AppendFormat(dst, "-07:00")
		}
		return change.EndCell(dst, start)
	case t.Nanosecond()%1000 != 0:
		return nil
	case kind == change.Timestamp:
		return change.AppendInt(dst, kind, micros)
	case kind == change.Date && micros%microsPerDay == 0:
		return change.AppendInt(dst, kind, micros/microsPerDay)
	case kind == change.Time:
		return change.AppendInt(dst, kind, (micros%microsPerDay+microsPerDay)%microsPerDay)
	default:
		return nil
	}
}

// appendUTF16 gives half a surrogate pair the three bytes of its code. They are
// not valid UTF-8, so a target keeps or rejects the value, and none alters it.
func appendUTF16(dst, units []byte) []byte {
	for at := 0; at < len(units); at += 2 {
		r := rune(binary.LittleEndian.Uint16(units[at:]))
		if r < utf8.RuneSelf {
			dst = append(dst, byte(r))
			continue
		}
		if utf16.IsSurrogate(r) && at+2 < len(units) {
			if pair := utf16.DecodeRune(r, rune(binary.LittleEndian.Uint16(units[at+2:]))); pair != utf8.RuneError {
				r, at = pair, at+2
			}
		}
		if utf16.IsSurrogate(r) {
			dst = append(dst, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// Fields returns what [sql.Rows.Scan] needs to append the columns to *rows as one row.
func Fields(columns []Column, rows *[]byte) []any {
	fields := make([]any, len(columns))
	for i := range columns {
		fields[i] = &field{column: &columns[i], kind: columns[i].Kind(), rows: rows}
	}
	if len(fields) > 0 {
		fields[0].(*field).begins = len(columns)
	}
	return fields
}

type field struct {
	column *Column
	kind   change.Kind
	rows   *[]byte
	// begins is the number of cells in the row, if this is its first.
	begins int
}

func (f *field) Scan(value any) (err error) {
	if f.begins > 0 {
		*f.rows = change.BeginRow(*f.rows, f.begins)
	}
	*f.rows, err = f.column.appendCell(*f.rows, f.kind, value)
	return err
}

// ReadRows passes on, in chunks, the rows of a query that selects the [SelectList] of the columns.
func ReadRows(ctx context.Context, q Querier, query string, columns []Column, emit func(change.Rows) error) error {
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	if err := Each(ctx, q, query, Fields(columns, &batcher.Rows), batcher.FlushIfFull); err != nil {
		return err
	}
	return batcher.Flush()
}
