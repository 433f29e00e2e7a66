package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// packing is a way for a statement to take rows as parameters, so that they are written nowhere but in their table.
type packing struct {
	oids []uint32
	// relation is the rows in SQL, as s.
	relation string
	// fill overwrites the parameters.
	fill func(parameters [][]byte, rows change.Rows)
}

// The server unpacks rows faster whole than by column, if they have from wideRow to mostColumns.
const wideRow, mostColumns = 64, 1600

func (s *targetSession) packingOf(ctx context.Context, columns []dialect.Column, rows change.Rows) (packing, error) {
	if len(columns) < wideRow || len(columns) > mostColumns || len(rows) < pieceBytes {
		return byColumn(columns), nil
	}
	fields := dialect.Join(columns, ", ", func(_ int, c dialect.Column) string { return Quote(c.Name) + " " + wireTypeOf(c.Type.Kind).sql })
	name := "pg_temp." + Quote(dialect.OwnName("row", fields))
	// The type goes with the session, or with the transaction if that is rolled back.
	find := "SELECT has_database_privilege(current_database(), 'TEMP'), oid, typarray FROM (SELECT) one LEFT JOIN pg_type ON oid = to_regtype(" + Literal(name) + ")"
	found, err := s.Query(ctx, find)
	if err != nil || found[0][0] == "f" {
		return byColumn(columns), err
	} else if found[0][1] == "" {
		if _, err := s.Exec(ctx, "CREATE TYPE "+name+" AS ("+fields+")"); err != nil {
			return packing{}, err
		} else if found, err = s.Query(ctx, find); err != nil {
			return packing{}, err
		}
	}
	var element, array uint32
	_, err = fmt.Sscan(found[0][1]+" "+found[0][2], &element, &array)
	return byRow(columns, element, array), err
}

// byColumn sends an array for each column.
func byColumn(columns []dialect.Column) packing {
	oids := make([]uint32, len(columns))
	casts := dialect.Join(columns, ", ", func(i int, column dialect.Column) string {
		oids[i] = wireTypeOf(column.Type.Kind).array
		return "unnest($" + strconv.Itoa(i+1) + ")::" + column.SQL + " AS " + Quote(column.Name)
	})
	return packing{oids, "(SELECT " + casts + ") AS s", func(arrays [][]byte, rows change.Rows) {
		for i, column := range columns {
			arrays[i] = beginArray(slices.Grow(arrays[i][:0], len(rows)/len(columns)), wireTypeOf(column.Type.Kind).element)
		}
		var cells []change.Cell
		var count uint32
		for row := range rows.All() {
			count++
			cells = row.Cells(cells)
			for i, cell := range cells {
				if columns[i].Type.Kind == change.Variant {
					arrays[i] = appendWire(arrays[i], change.Variant, cell)
				} else {
					arrays[i] = append(arrays[i], cell...) // The call would cost as much as the copy.
				}
			}
		}
		for _, array := range arrays {
			endArray(array, count)
		}
	}}
}

// byRow sends one array of a composite type, whose fields are the columns' wire types.
func byRow(columns []dialect.Column, element, array uint32) packing {
	fields, variant := make([]uint32, len(columns)), make([]bool, len(columns))
	casts := dialect.Join(columns, ", ", func(i int, column dialect.Column) string {
		fields[i], variant[i] = wireTypeOf(column.Type.Kind).element, column.Type.Kind == change.Variant
		return Quote(column.Name) + "::" + column.SQL + " AS " + Quote(column.Name)
	})
	return packing{[]uint32{array}, "(SELECT " + casts + " FROM unnest($1) u) AS s", func(arrays [][]byte, rows change.Rows) {
		records := beginArray(arrays[0][:0], element)
		var cells []change.Cell
		var count uint32
		for row := range rows.All() {
			count++
			cells = row.Cells(cells)
			record, start := change.BeginCell(records)
			record = binary.BigEndian.AppendUint32(record, uint32(len(cells)))
			for i, cell := range cells {
				if record = binary.BigEndian.AppendUint32(record, fields[i]); variant[i] {
					record = appendWire(record, change.Variant, cell)
				} else {
					record = append(record, cell...)
				}
			}
			records = change.EndCell(record, start)
		}
		arrays[0] = records
		endArray(records, count)
	}}
}

func beginArray(dst []byte, element uint32) []byte {
	// Dimensions, "may hold NULL", element type, length, lower bound.
	for _, field := range [...]uint32{1, 1, element, 0, 1} {
		dst = binary.BigEndian.AppendUint32(dst, field)
	}
	return dst
}

func endArray(array []byte, length uint32) {
	const lengthAt = 12
	binary.BigEndian.PutUint32(array[lengthAt:], length)
}
