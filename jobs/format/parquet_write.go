package format

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"tailrace/change"
	"tailrace/internal/int128"
	"tailrace/internal/spelling"
)

// The footer's keys.
const (
	schemaKey  = "tailrace.schema"
	misfitsKey = "tailrace.misfits"
)

const createdBy = "tailrace version 1 (parquet-go)"

const (
	rowGroupBytes = 32 << 20
	// parquetBatch is the number of rows that go to or come from the library at once.
	parquetBatch   = 512
	maxMisfitBytes = 32 << 20
	// A Parquet decimal is an integer of 4, 8 or 16 bytes.
	int32Digits, int64Digits, int128Bytes = 9, 18, 16
)

var codecs = map[string]compress.Codec{
	"": &parquet.Snappy, "snappy": &parquet.Snappy, "zstd": &parquet.Zstd, "gzip": &parquet.Gzip, "none": &parquet.Uncompressed,
}

// ParquetWriter is the [Writer] of Parquet.
//
// A value that its column's Parquet type cannot hold, such as the date
// 0000-00-00 or a decimal NaN, is a misfit. It is NULL in the column and kept in
// the footer, from where a [Reader] puts it back.
type ParquetWriter struct {
	plan   *writePlan
	writer *parquet.GenericWriter[any]
	cells  []change.Cell
	values [][]parquet.Value
	// arena holds the bytes of values that are not in the rows as they are.
	arena         []byte
	rows, pending int64
	misfits       []misfitList
	misfitCount   int64
	misfitBytes   int
}

// misfitList is a column's misfits. For each it has a varint, which is twice the
// rows since the one before, plus 1 if a cell follows because it differs from that one.
type misfitList struct {
	encoded []byte
	row     int64
	cell    change.Cell
}

// orderedGroup keeps the columns in their order, where a Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func newParquetWriter(output io.Writer, plan *writePlan) (*ParquetWriter, error) {
	root := orderedGroup{Group: parquet.Group{}}
	config := &parquet.WriterConfig{CreatedBy: createdBy}
	for at, column := range plan.Table.Columns {
		if mayBeLong(plan.Table, at) {
			config.SkipPageBounds = append(config.SkipPageBounds, []string{column.Name})
		}
		node := parquet.Optional(parquetNode(column.Type))
		root.Group[column.Name], root.fields = node, append(root.fields, parquet.Group{column.Name: node}.Fields()...)
	}
	config.SkipPageStatistics = config.SkipPageBounds
	described, err := json.Marshal(plan.schema)
	if err != nil {
		return nil, err
	}
	writer := parquet.NewGenericWriter[any](output, config, parquet.NewSchema("row", root), parquet.Compression(codecs[plan.Options.Compression]),
		parquet.KeyValueMetadata(schemaKey, string(described)), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	count := len(plan.picked)
	return &ParquetWriter{plan: plan, writer: writer, values: make([][]parquet.Value, count), misfits: make([]misfitList, count)}, nil
}

// mayBeLong is true of the columns that get no statistics: the library would hold each page's least and greatest value whole, and write them too.
func mayBeLong(table *change.Table, at int) bool {
	const longestShort = 1024
	t := table.Columns[at].Type
	return (isTextual(t.Kind) || t.Kind == change.Bytes || t.Kind == change.Variant) && !slices.Contains(table.Key, at) && (t.Length == 0 || t.Length > longestShort)
}

// IsParquetText reports whether Parquet files hold a type's values as plain text.
func IsParquetText(t change.Type) bool { return parquet.EqualNodes(parquetNode(t), parquet.String()) }

// parquetNode takes text for what has no lossless type. Parquet's own interval has no sign and no microseconds.
func parquetNode(t change.Type) parquet.Node {
	switch {
	case int128.Holds(t) && t.Precision <= int32Digits:
		return parquet.Decimal(t.Scale, t.Precision, parquet.Int32Type)
	case int128.Holds(t) && t.Precision <= int64Digits:
		return parquet.Decimal(t.Scale, t.Precision, parquet.Int64Type)
	case int128.Holds(t):
		return parquet.Decimal(t.Scale, t.Precision, parquet.FixedLenByteArrayType(int128Bytes))
	}
	switch t.Kind {
	case change.Bool:
		return parquet.Leaf(parquet.BooleanType)
	case change.Int16, change.Int32, change.Int64:
		return parquet.Int(8 * t.Kind.Width())
	case change.Float32:
		return parquet.Leaf(parquet.FloatType)
	case change.Float64:
		return parquet.Leaf(parquet.DoubleType)
	case change.Bytes:
		return parquet.Leaf(parquet.ByteArrayType)
	case change.Date:
		return parquet.Date()
	case change.Time:
		return parquet.TimeAdjusted(parquet.Microsecond, false)
	case change.Timestamp, change.TimestampTZ:
		return parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == change.TimestampTZ)
	case change.UUID:
		return parquet.UUID()
	case change.JSON:
		return parquet.JSON()
	default:
		return parquet.String()
	}
}

// Write implements [Writer].
func (w *ParquetWriter) Write(rows change.Rows) error {
	for row := range rows.All() {
		w.cells, w.rows, w.pending = row.Cells(w.cells), w.rows+1, w.pending+int64(len(row))
		for i, at := range w.plan.picked {
			if err := w.add(i, w.cells[at]); err != nil {
				return w.plan.badValue(w.rows, i, err)
			}
		}
		if len(w.values[0]) == parquetBatch || w.pending >= rowGroupBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return w.flush()
}

func (w *ParquetWriter) add(column int, cell change.Cell) error {
	if cell.IsAbsent() {
		return errAbsent
	}
	if cell.HasValue() {
		if value, fits := w.convert(&w.plan.Table.Columns[column].Type, cell.Value()); fits {
			w.values[column] = append(w.values[column], value.Level(0, 1, column))
			return nil
		}
		list := &w.misfits[column]
		before, distance := len(list.encoded), 2*uint64(w.rows-list.row)
		if string(cell) == string(list.cell) {
			list.encoded = binary.AppendUvarint(list.encoded, distance)
		} else {
			list.encoded = append(binary.AppendUvarint(list.encoded, distance+1), cell...)
			list.cell = list.encoded[len(list.encoded)-len(cell):]
		}
		list.row, w.misfitCount = w.rows, w.misfitCount+1
		if w.misfitBytes += len(list.encoded) - before; w.misfitBytes > maxMisfitBytes {
			return errors.New("too many values do not fit their Parquet types: convert the column to text or bytes")
		}
	}
	w.values[column] = append(w.values[column], parquet.NullValue().Level(0, 0, column))
	return nil
}

func (w *ParquetWriter) convert(t *change.Type, value []byte) (_ parquet.Value, fits bool) {
	start := len(w.arena)
	if int128.Holds(*t) {
		n, fits := int128.Unscaled(value, t.Precision, t.Scale)
		if t.Precision <= int32Digits {
			return parquet.Int32Value(int32(n.Low)), fits
		} else if t.Precision <= int64Digits {
			return parquet.Int64Value(int64(n.Low)), fits
		}
		w.arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(w.arena, n.High), n.Low)
		return parquet.FixedLenByteArrayValue(w.arena[start:]), fits
	}
	switch kind := t.Kind; kind {
	case change.Bool:
		return parquet.BooleanValue(value[0] != 0), true
	case change.Int16, change.Int32:
		return parquet.Int32Value(int32(change.Int(value))), true
	case change.Int64:
		return parquet.Int64Value(change.Int(value)), true
	case change.Float32:
		return parquet.FloatValue(math.Float32frombits(uint32(change.Int(value)))), true
	case change.Float64:
		return parquet.DoubleValue(change.Float(value)), true
	case change.Bytes:
		return parquet.ByteArrayValue(value), true
	case change.UUID:
		return parquet.FixedLenByteArrayValue(value), true
	case change.Time:
		return parquet.Int64Value(change.Int(value)), uint64(change.Int(value)) <= microsPerDay
	case change.Date, change.Timestamp, change.TimestampTZ:
		if kind.OffCalendar(value) {
			return parquet.Value{}, false
		}
		return sinceUnixEpoch(kind, change.Int(value))
	case change.Text, change.Native, change.JSON:
		return parquet.ByteArrayValue(value), utf8.Valid(value) && (kind != change.JSON || json.Valid(value))
	default:
		w.arena = spelling.AppendText(w.arena, kind, value)
		return parquet.ByteArrayValue(w.arena[start:]), utf8.Valid(w.arena[start:])
	}
}

// unixRange gives a kind's distance from the Unix epoch, and the number that stands for infinity, as it does in DuckDB.
func unixRange(kind change.Kind) (epoch, infinity int64) {
	if kind == change.Date {
		return change.EpochDays, math.MaxInt32
	}
	return change.EpochMicros, math.MaxInt64
}

func sinceUnixEpoch(kind change.Kind, moment int64) (_ parquet.Value, fits bool) {
	epoch, infinity := unixRange(kind)
	shifted, fits := moment+epoch, moment < infinity-epoch
	if sign := change.Infinity(kind, moment); sign != 0 {
		shifted, fits = int64(sign)*infinity, true
	}
	if kind == change.Date {
		return parquet.Int32Value(int32(shifted)), fits
	}
	return parquet.Int64Value(shifted), fits
}

func (w *ParquetWriter) flush() error {
	if len(w.values[0]) == 0 {
		return nil
	}
	for i, column := range w.writer.ColumnWriters() {
		if _, err := column.WriteRowValues(w.values[i]); err != nil {
			return err
		}
		w.values[i] = w.values[i][:0]
	}
	if w.arena = w.arena[:0]; w.pending < rowGroupBytes {
		return nil
	}
	w.pending = 0
	return w.writer.Flush()
}

// Misfits counts the values that other programs will read as NULL.
func (w *ParquetWriter) Misfits() int64 { return w.misfitCount }

// Close implements [Writer].
func (w *ParquetWriter) Close() error {
	if w.misfitCount > 0 {
		var lists [][]byte
		for _, list := range w.misfits {
			lists = append(lists, list.encoded)
		}
		encoded, err := json.Marshal(lists)
		if err != nil {
			return err
		}
		w.writer.SetKeyValueMetadata(misfitsKey, string(encoded))
	}
	return w.writer.Close()
}

// advance moves to the next misfit that was read from a footer. At the end, or at damage, the row is -1.
func (l *misfitList) advance() {
	distance, size := binary.Uvarint(l.encoded)
	if size <= 0 {
		l.row = -1
		return
	}
	l.row, l.encoded = l.row+int64(distance/2), l.encoded[size:]
	if distance%2 == 1 && len(l.encoded) >= len(change.Null) {
		size = min(len(change.Null)+int(binary.BigEndian.Uint32(l.encoded)), len(l.encoded))
		l.cell, l.encoded = l.encoded[:size], l.encoded[size:]
	}
}
