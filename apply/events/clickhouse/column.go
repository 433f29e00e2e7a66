package clickhouse

import (
	"encoding/binary"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/internal/int128"
	"tailrace/internal/spelling"
)

// ClickHouse shows days outside 1900 to 2299 as the nearest one inside.
const (
	firstDay, lastDay = -25567, 120529
	microsPerDay      = 24 * 3600 * 1e6
)

// column is how one source column is declared, and written in RowBinary.
type column struct {
	change.Column
	base     string
	nullable bool
	// write appends a value, unless the type cannot hold it.
	write func(dst, value []byte) (_ []byte, fits bool)
}

func newColumn(source change.Column, isKey bool) column {
	c := column{Column: source, nullable: !isKey, write: writeReversed}
	switch t := source.Type; t.Kind {
	case change.Bool, change.Int16, change.Int32, change.Int64, change.Float32, change.Float64:
		c.base = string(t.Kind[0]-'a'+'A') + string(t.Kind[1:])
	case change.UUID:
		c.base, c.write = "UUID", func(dst, value []byte) ([]byte, bool) {
			dst, _ = writeReversed(dst, value[:8])
			return writeReversed(dst, value[8:])
		}
	case change.Date:
		c.base, c.write = "Date32", momentWriter(t.Kind, 1)
	case change.Timestamp, change.TimestampTZ:
		c.base, c.write = "DateTime64(6, 'UTC')", momentWriter(t.Kind, microsPerDay)
	case change.Text, change.Bytes, change.JSON, change.Native:
		c.base, c.write = "String", writeString
	default:
		if int128.Holds(t) {
			c.base, c.write = fmt.Sprintf("Decimal(%d, %d)", t.Precision, t.Scale), decimalWriter(t)
			break
		}
		var text []byte
		c.base, c.write = "String", func(dst, value []byte) ([]byte, bool) {
			text = spelling.AppendText(text[:0], t.Kind, value)
			return writeString(dst, text)
		}
	}
	return c
}

// declared is spelt as ClickHouse prints it.
func (c *column) declared() string {
	if c.nullable {
		return "Nullable(" + c.base + ")"
	}
	return c.base
}

// appendCell writes NULL for a cell without a value or one that does not fit.
func (c *column) appendCell(dst []byte, cell change.Cell) (_ []byte, fits bool) {
	if cell.HasValue() {
		start := dst
		if c.nullable {
			start = append(dst, 0)
		}
		if written, fits := c.write(start, cell.Value()); fits {
			return written, true
		}
	}
	return append(dst, 1), c.nullable && !cell.HasValue()
}

func writeReversed(dst, value []byte) ([]byte, bool) {
	dst = append(dst, value...)
	slices.Reverse(dst[len(dst)-len(value):])
	return dst, true
}

func writeString(dst, value []byte) ([]byte, bool) {
	return append(binary.AppendUvarint(dst, uint64(len(value))), value...), true
}

func momentWriter(kind change.Kind, perDay int64) func(dst, value []byte) ([]byte, bool) {
	epoch := change.EpochDays * perDay
	return func(dst, value []byte) ([]byte, bool) {
		if kind.OffCalendar(value) {
			return dst, false
		}
		moment := change.Int(value)
		fits := moment >= firstDay*perDay-epoch && moment < (lastDay+1)*perDay-epoch
		return binary.LittleEndian.AppendUint64(dst, uint64(moment+epoch))[:len(dst)+kind.Width()], fits
	}
}

func decimalWriter(t change.Type) func(dst, value []byte) ([]byte, bool) {
	width := 16
	if t.Precision <= 9 {
		width = 4
	} else if t.Precision <= 18 {
		width = 8
	}
	return func(dst, value []byte) ([]byte, bool) {
		n, fits := int128.Unscaled(value, t.Precision, t.Scale)
		return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, n.Low), n.High)[:len(dst)+width], fits
	}
}
