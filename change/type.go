package change

// Kind is a canonical type. Each value of a kind has one encoding, so cells are
// compared as bytes. Numbers are big-endian.
type Kind string

// The canonical types.
const (
	Bool        Kind = "bool"        // one byte, 0 or 1
	Int16       Kind = "int16"       // two's complement
	Int32       Kind = "int32"       // two's complement
	Int64       Kind = "int64"       // two's complement
	Float32     Kind = "float32"     // IEEE 754
	Float64     Kind = "float64"     // IEEE 754
	Decimal     Kind = "decimal"     // see decimal.go
	Text        Kind = "text"        // UTF-8
	Bytes       Kind = "bytes"       // as they are
	Date        Kind = "date"        // int32 days since 2000-01-01; the extremes are the infinities
	Time        Kind = "time"        // int64 microseconds since midnight
	Timestamp   Kind = "timestamp"   // int64 microseconds since 2000-01-01; the extremes are the infinities
	TimestampTZ Kind = "timestamptz" // as Timestamp, in UTC
	Interval    Kind = "interval"    // int64 microseconds, int32 days, int32 months
	UUID        Kind = "uuid"        // 16 bytes
	JSON        Kind = "json"        // the document's text
	Native      Kind = "native"      // the source's own text form of any other type
	Variant     Kind = "variant"     // one of the Variant tags, then a cell of that kind
)

// The first byte of a Variant cell.
const (
	VariantInt64   = 'i'
	VariantFloat64 = 'f'
	VariantText    = 't'
	VariantBytes   = 'b'
)

// Type is a column's canonical type and, for targets of the source's own
// engine, its declaration there.
type Type struct {
	Kind Kind `json:"kind"`
	// Precision and Scale bound a Decimal. Precision 0 means no bound.
	Precision int `json:"precision,omitempty"`
	Scale     int `json:"scale,omitempty"`
	// Length bounds Text in characters and Bytes in bytes. 0 means no bound.
	Length int `json:"length,omitempty"`
	// Element is the kind of a Native array's elements.
	Element Kind `json:"element,omitempty"`
	// Engine is the source's engine, and Declared the type in its SQL. Declared
	// is empty where it would mean nothing in another database.
	Engine   string `json:"engine,omitempty"`
	Declared string `json:"declared,omitempty"`
}

// Width is the size of the kind's cells, or 0 if it varies.
func (k Kind) Width() int {
	switch k {
	case Bool:
		return 1
	case Int16:
		return 2
	case Int32, Float32, Date:
		return 4
	case Int64, Float64, Time, Timestamp, TimestampTZ:
		return 8
	case Interval, UUID:
		return 16
	default:
		return 0
	}
}

// OffCalendar reports whether cell is a date or timestamp that names no day,
// such as MySQL's 0000-00-00. Such a cell holds the source's text.
func (k Kind) OffCalendar(cell []byte) bool {
	return (k == Date || k == Timestamp || k == TimestampTZ) && len(cell) != k.Width()
}

// Unwrap returns the kind and the cell inside a Variant cell.
func Unwrap(variant []byte) (Kind, []byte) {
	switch variant[0] {
	case VariantInt64:
		return Int64, variant[1:]
	case VariantFloat64:
		return Float64, variant[1:]
	case VariantText:
		return Text, variant[1:]
	default:
		return Bytes, variant[1:]
	}
}

// AppendVariant appends a Variant cell. It undoes [Unwrap].
func AppendVariant(dst []byte, tag byte, value []byte) []byte {
	dst, start := BeginCell(dst)
	return EndCell(append(append(dst, tag), value...), start)
}
