package change

import (
	"encoding/binary"
	"iter"
)

const (
	nullLength   = -1
	absentLength = -2
	countSize    = 2
	lengthSize   = 4
)

// Row is one encoded row.
type Row []byte

// Rows is a run of encoded rows.
type Rows []byte

// Cell is one encoded cell with its length. It points into its row.
type Cell []byte

// The two cells that hold no value.
var (
	Null   = Cell{0xff, 0xff, 0xff, 0xff}
	Absent = Cell{0xff, 0xff, 0xff, 0xfe}
)

func cellLength(b []byte) int { return int(int32(binary.BigEndian.Uint32(b))) }

// IsNull reports whether the cell is SQL's NULL.
func (c Cell) IsNull() bool { return cellLength(c) == nullLength }

// IsAbsent reports whether the source left the cell out.
func (c Cell) IsAbsent() bool { return cellLength(c) == absentLength }

// HasValue reports whether the cell is neither NULL nor absent.
func (c Cell) HasValue() bool { return cellLength(c) >= 0 }

// Value is the cell's bytes, in the encoding of its kind.
func (c Cell) Value() []byte { return c[lengthSize:] }

// Count is the number of cells in the row.
func (r Row) Count() int { return int(binary.BigEndian.Uint16(r)) }

// Body is the row's cells without their count.
func (r Row) Body() []byte { return r[countSize:] }

// Cells splits the row into buffer, which it overwrites and returns.
func (r Row) Cells(buffer []Cell) []Cell {
	buffer = buffer[:0]
	at := countSize
	for range r.Count() {
		end := at + lengthSize + max(cellLength(r[at:]), 0)
		buffer = append(buffer, Cell(r[at:end]))
		at = end
	}
	return buffer
}

// HasAbsent reports whether the source left any cell of the row out.
func (r Row) HasAbsent() bool {
	for at := countSize; at < len(r); {
		length := cellLength(r[at:])
		if length == absentLength {
			return true
		}
		at += lengthSize + max(length, 0)
	}
	return false
}

// All yields each row.
func (rows Rows) All() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for rest := rows; len(rest) > 0; {
			end := countSize
			for range Row(rest).Count() {
				end += lengthSize + max(cellLength(rest[end:]), 0)
			}
			if !yield(Row(rest[:end])) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Count is the number of rows, which it walks.
func (rows Rows) Count() (count int) {
	for range rows.All() {
		count++
	}
	return count
}

// BeginRow starts a row of count cells. Append exactly that many after it; a
// [Cell] is appended as it is.
func BeginRow(dst []byte, count int) []byte {
	return binary.BigEndian.AppendUint16(dst, uint16(count))
}

// AppendPicked appends a row of the cells at the given positions.
func AppendPicked(dst []byte, cells []Cell, positions []int) []byte {
	dst = BeginRow(dst, len(positions))
	for _, at := range positions {
		dst = append(dst, cells[at]...)
	}
	return dst
}

// AppendCell appends a cell that holds value.
func AppendCell[Value ~[]byte | ~string](dst []byte, value Value) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// BeginCell starts a cell whose value is appended next. Pass start to [EndCell].
func BeginCell(dst []byte) (extended []byte, start int) {
	return append(dst, 0, 0, 0, 0), len(dst) + lengthSize
}

// EndCell closes the cell that [BeginCell] started.
func EndCell(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start-lengthSize:], uint32(len(dst)-start))
	return dst
}

// AppendInt appends a cell of a kind that is one integer: Bool, an Int, Date,
// Time or a Timestamp. Floats go in as their bits.
func AppendInt(dst []byte, kind Kind, value int64) []byte {
	return appendInteger(binary.BigEndian.AppendUint32(dst, uint32(kind.Width())), kind.Width(), value)
}

func appendInteger(dst []byte, width int, value int64) []byte {
	switch width {
	case 1:
		return append(dst, byte(value))
	case 2:
		return binary.BigEndian.AppendUint16(dst, uint16(value))
	case 4:
		return binary.BigEndian.AppendUint32(dst, uint32(value))
	default:
		return binary.BigEndian.AppendUint64(dst, uint64(value))
	}
}

// Int reads a value that [AppendInt] wrote.
func Int(value []byte) int64 {
	switch len(value) {
	case 1:
		return int64(value[0])
	case 2:
		return int64(int16(binary.BigEndian.Uint16(value)))
	case 4:
		return int64(int32(binary.BigEndian.Uint32(value)))
	default:
		return int64(binary.BigEndian.Uint64(value))
	}
}

// RowReader passes rows to emit in chunks, which are valid only during the
// call, and stops at emit's first error. It is called once.
type RowReader func(emit func(Rows) error) error

// Reader yields the rows as one chunk.
func (rows Rows) Reader() RowReader {
	return func(emit func(Rows) error) error { return emit(rows) }
}
