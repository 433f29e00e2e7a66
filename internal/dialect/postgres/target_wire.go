package postgres

import (
	"bytes"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// wireType is the type whose binary form a kind's cells are.
type wireType struct {
	sql            string
	element, array uint32
}

var textWire = wireType{"text", pgtype.TextOID, pgtype.TextArrayOID}

var wireTypes = map[change.Kind]wireType{
	change.Bool:        {"boolean", pgtype.BoolOID, pgtype.BoolArrayOID},
	change.Int16:       {"smallint", pgtype.Int2OID, pgtype.Int2ArrayOID},
	change.Int32:       {"integer", pgtype.Int4OID, pgtype.Int4ArrayOID},
	change.Int64:       {"bigint", pgtype.Int8OID, pgtype.Int8ArrayOID},
	change.Float32:     {"real", pgtype.Float4OID, pgtype.Float4ArrayOID},
	change.Float64:     {"double precision", pgtype.Float8OID, pgtype.Float8ArrayOID},
	change.Decimal:     {"numeric", pgtype.NumericOID, pgtype.NumericArrayOID},
	change.Bytes:       {"bytea", pgtype.ByteaOID, pgtype.ByteaArrayOID},
	change.Date:        {"date", pgtype.DateOID, pgtype.DateArrayOID},
	change.Time:        {"time without time zone", pgtype.TimeOID, pgtype.TimeArrayOID},
	change.Timestamp:   {"timestamp without time zone", pgtype.TimestampOID, pgtype.TimestampArrayOID},
	change.TimestampTZ: {"timestamp with time zone", pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID},
	change.Interval:    {"interval", pgtype.IntervalOID, pgtype.IntervalArrayOID},
	change.UUID:        {"uuid", pgtype.UUIDOID, pgtype.UUIDArrayOID},
}

func wireTypeOf(kind change.Kind) wireType {
	if wire, known := wireTypes[kind]; known {
		return wire
	}
	return textWire
}

// appendWire appends a cell as its wire type has it.
func appendWire(dst []byte, kind change.Kind, cell change.Cell) []byte {
	if kind != change.Variant || !cell.HasValue() {
		return append(dst, cell...)
	}
	dst, start := change.BeginCell(dst)
	return change.EndCell(change.AppendText(dst, kind, cell.Value()), start)
}

// copyFormat is a way to send rows to COPY.
type copyFormat struct {
	name            string
	header, trailer []byte
	// convert is nil if the rows go as they are.
	convert func(dst []byte, columns []dialect.Column, rows change.Rows) []byte
}

func copyFormatOf(columns []dialect.Column) copyFormat {
	if slices.ContainsFunc(columns, func(c dialect.Column) bool { return c.Type.Kind == change.Native && c.SQL != textWire.sql }) {
		return copyFormat{name: "text", convert: appendTextRows}
	}
	format := copyFormat{name: "binary", header: CopyHeader, trailer: CopyTrailer}
	if slices.ContainsFunc(columns, func(c dialect.Column) bool { return c.SQL == "jsonb" || c.Type.Kind == change.Variant }) {
		format.convert = appendBinaryRows
	}
	return format
}

func appendBinaryRows(dst []byte, columns []dialect.Column, rows change.Rows) []byte {
	const jsonbVersion = 1
	var cells []change.Cell
	for row := range rows.All() {
		cells = row.Cells(cells)
		dst = change.BeginRow(dst, len(cells))
		for i, cell := range cells {
			if columns[i].SQL == "jsonb" && cell.HasValue() {
				extended, start := change.BeginCell(dst)
				dst = change.EndCell(append(append(extended, jsonbVersion), cell.Value()...), start)
			} else {
				dst = appendWire(dst, columns[i].Type.Kind, cell)
			}
		}
	}
	return dst
}

func appendTextRows(dst []byte, columns []dialect.Column, rows change.Rows) []byte {
	var cells []change.Cell
	var text []byte
	for row := range rows.All() {
		cells = row.Cells(cells)
		for i, cell := range cells {
			if cell.HasValue() {
				text = change.AppendText(text[:0], columns[i].Type.Kind, cell.Value())
				dst = appendEscaped(dst, text)
			} else {
				dst = append(dst, `\N`...)
			}
			dst = append(dst, '\t')
		}
		dst[len(dst)-1] = '\n'
	}
	return dst
}

func appendEscaped(dst, text []byte) []byte {
	const special, letters = "\\\t\n\r", `\tnr`
	for {
		at := bytes.IndexAny(text, special)
		if at < 0 {
			return append(dst, text...)
		}
		dst = append(append(dst, text[:at]...), '\\', letters[bytes.IndexByte([]byte(special), text[at])])
		text = text[at+1:]
	}
}
