package sqlite

import (
	"context"
	"encoding/binary"
	"math"
	"regexp"
	"strings"

	codes "modernc.org/sqlite/lib"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// maxStoredValue is SQLite's limit on a value, and on a row.
const maxStoredValue = 1_000_000_000

var plainTypeName = regexp.MustCompile(`^\w[\w ]*(\([\d ,]+\))?$`)

func (*targetSession) Declare(_ context.Context, t change.Type, _ bool) (string, error) {
	// ANY keeps values as they are only in a STRICT table.
	if t.Engine == Engine && plainTypeName.MatchString(t.Declared) && !strings.EqualFold(t.Declared, "ANY") {
		return t.Declared, nil
	}
	switch t.Kind {
	case change.Bool, change.Int16, change.Int32, change.Int64:
		return "INTEGER", nil
	case change.Float32, change.Float64, change.Variant:
		return "", nil // A REAL column would drop the sign of -0.
	case change.Bytes:
		return "BLOB", nil
	default:
		return "TEXT", nil
	}
}

func (*target) Fits(t change.Type) func([]byte) bool {
	if t.Kind.Width() > 0 {
		return nil
	}
	return func(value []byte) bool { return len(value) < maxStoredValue }
}

// storedValues are a statement's parameters.
type storedValues struct {
	list []storedValue
	// data holds the text and blobs, one after the other.
	data []byte
}

type storedValue struct {
	class, size int32
	integer     int64
	float       float64
}

func textValues(texts ...string) *storedValues {
	values := &storedValues{}
	for _, text := range texts {
		values.add(change.Text, change.AppendCell(nil, text))
	}
	return values
}

func (v *storedValues) reset() { v.list, v.data = v.list[:0], v.data[:0] }

func (v *storedValues) add(kind change.Kind, cell change.Cell) {
	if !cell.HasValue() {
		v.list = append(v.list, storedValue{class: codes.SQLITE_NULL})
		return
	}
	value, start := cell.Value(), len(v.data)
	if kind == change.Variant {
		kind, value = change.Unwrap(value)
	}
	stored := storedValue{class: codes.SQLITE_TEXT}
	switch kind {
	case change.Bool, change.Int16, change.Int32, change.Int64:
		stored = storedValue{class: codes.SQLITE_INTEGER, integer: change.Int(value)}
	case change.Float32, change.Float64:
		if f := change.Float(value); math.IsNaN(f) {
			v.data = append(v.data, "NaN"...) // SQLite would make it NULL.
		} else {
			stored = storedValue{class: codes.SQLITE_FLOAT, float: f}
		}
	case change.Bytes:
		stored.class, v.data = codes.SQLITE_BLOB, append(v.data, value...)
	default:
		v.data = change.AppendText(v.data, kind, value)
	}
	stored.size = int32(len(v.data) - start)
	v.list = append(v.list, stored)
}

// appendColumn undoes [storedValues.add].
func (c *rawConn) appendColumn(dst []byte, kind change.Kind, statement uintptr, column int32) []byte {
	switch codes.Xsqlite3_column_type(c.tls, statement, column) {
	case codes.SQLITE_NULL:
		return append(dst, change.Null...)
	case codes.SQLITE_INTEGER:
		n := codes.Xsqlite3_column_int64(c.tls, statement, column)
		switch {
		case kind == change.Variant:
			return appendStoredNumber(dst, change.VariantInt64, uint64(n))
		case kind == change.Int64, kind == change.Int32 && n == int64(int32(n)),
			kind == change.Int16 && n == int64(int16(n)), kind == change.Bool && n>>1 == 0:
			return change.AppendInt(dst, kind, n)
		case kind == change.Float64 && -largestExactFloat <= n && n <= largestExactFloat:
			return change.AppendFloat(dst, kind, float64(n)) // A NUMERIC column stores 2.0 as 2.
		}
	case codes.SQLITE_FLOAT:
		f := codes.Xsqlite3_column_double(c.tls, statement, column)
		switch {
		case kind == change.Variant:
			return appendStoredNumber(dst, change.VariantFloat64, math.Float64bits(f))
		case kind == change.Float64, kind == change.Float32 && f == float64(float32(f)):
			return change.AppendFloat(dst, kind, f)
		}
	case codes.SQLITE_BLOB:
		blob := c.columnBytes(statement, column, codes.Xsqlite3_column_blob)
		switch kind {
		case change.Variant:
			return change.AppendVariant(dst, change.VariantBytes, blob)
		case change.Bytes:
			return change.AppendCell(dst, blob)
		}
	default:
		text := c.columnBytes(statement, column, codes.Xsqlite3_column_text)
		switch kind {
		case change.Bool, change.Int16, change.Int32, change.Int64, change.Bytes:
		case change.Float32, change.Float64:
			if string(text) == "NaN" {
				return change.AppendFloat(dst, kind, math.NaN())
			}
		default:
			return dialect.AppendStored(dst, kind, text)
		}
	}
	return append(dst, change.Absent...)
}

func appendStoredNumber(dst []byte, tag byte, bits uint64) []byte {
	dst, start := change.BeginCell(dst)
	return change.EndCell(binary.BigEndian.AppendUint64(append(dst, tag), bits), start)
}
