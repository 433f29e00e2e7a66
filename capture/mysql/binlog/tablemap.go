package binlog

import (
	"bytes"
	"cmp"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
)

// MariaDB's types for COMPRESSED columns.
const (
	typeCompressedBlob    = 140
	typeCompressedVarchar = 141
)

// TableNumber is the number by which a Map event and its row events name their table.
func (e *Event) TableNumber() uint64 { return (&cursor{rest: e.Body}).little(6) }

// TableMap is a Map event. It gives only the columns' storage: their names, signs,
// character sets and labels are logged only under binlog_row_metadata=FULL.
type TableMap struct {
	Database, Table string
	fields          []field
}

// field is how one column is stored.
type field struct {
	code byte
	// size is the bytes of the value, or of its length if counted is set.
	size    int
	counted bool
	// limit is a string's most bytes, a decimal's precision or a BIT's bits.
	limit, scale int
	// labels are in the column's character set, and are seldom logged.
	labels [][]byte

	// column is nil for one that the server keeps to itself.
	column  *schema.Column
	kind    change.Kind
	charset *Charset
	rowEnd  bool
}

// TableMap reads a Map event. The names are set even if it fails on the columns.
func (e *Event) TableMap() (TableMap, error) {
	c := cursor{rest: e.Body}
	c.bytes(8)
	name := func() string {
		defer c.bytes(1)
		return string(c.counted(1))
	}
	m := TableMap{Database: name(), Table: name()}
	codes := c.bytes(c.packed())
	metadata := cursor{rest: c.bytes(c.packed())}
	for _, code := range codes {
		f := field{code: code}
		if !f.readMetadata(&metadata) {
			return m, Unreadable("a column is stored in an old or unknown format: rebuild the table with ALTER TABLE … FORCE")
		}
		m.fields = append(m.fields, f)
	}
	c.bytes((len(codes) + 7) / 8) // which columns can be NULL
	for len(c.rest) > 0 {
		const setLabels, enumLabels = 5, 6
		switch section, content := c.little(1), (cursor{rest: c.bytes(c.packed())}); section {
		case setLabels:
			m.readLabels(content, wire.MYSQL_TYPE_SET)
		case enumLabels:
			m.readLabels(content, wire.MYSQL_TYPE_ENUM)
		}
	}
	return m, cmp.Or(c.err(), metadata.err())
}

func (m TableMap) readLabels(c cursor, code byte) {
	for i := range m.fields {
		if f := &m.fields[i]; f.code == code {
			for count := c.packed(); count > 0 && !c.failed; count-- {
				f.labels = append(f.labels, bytes.Clone(c.bytes(c.packed())))
			}
		}
	}
}

var fixedSizes = map[byte]int{
	wire.MYSQL_TYPE_TINY: 1, wire.MYSQL_TYPE_SHORT: 2, wire.MYSQL_TYPE_INT24: 3, wire.MYSQL_TYPE_LONG: 4, wire.MYSQL_TYPE_LONGLONG: 8,
	wire.MYSQL_TYPE_YEAR: 1, wire.MYSQL_TYPE_DATE: 3, wire.MYSQL_TYPE_FLOAT: 4, wire.MYSQL_TYPE_DOUBLE: 8,
	wire.MYSQL_TYPE_TIME2: 3, wire.MYSQL_TYPE_TIMESTAMP2: 4, wire.MYSQL_TYPE_DATETIME2: 5,
}

func (f *field) readMetadata(c *cursor) (known bool) {
	switch f.size = fixedSizes[f.code]; f.code {
	case wire.MYSQL_TYPE_FLOAT, wire.MYSQL_TYPE_DOUBLE:
		c.bytes(1)
	case wire.MYSQL_TYPE_TIME2, wire.MYSQL_TYPE_TIMESTAMP2, wire.MYSQL_TYPE_DATETIME2:
		f.scale = int(c.little(1))
		f.size += (f.scale + 1) / 2
		return f.scale <= 6
	case wire.MYSQL_TYPE_NEWDECIMAL:
		f.limit, f.scale = int(c.little(1)), int(c.little(1))
		if f.scale > f.limit {
			return false
		}
		f.size = decimalSize(f.limit-f.scale) + decimalSize(f.scale)
	case wire.MYSQL_TYPE_BIT:
		f.limit = int(c.little(1) + 8*c.little(1))
		f.size = (f.limit + 7) / 8
	case wire.MYSQL_TYPE_BLOB, wire.MYSQL_TYPE_GEOMETRY, wire.MYSQL_TYPE_JSON, wire.MYSQL_TYPE_VECTOR, typeCompressedBlob:
		f.size, f.counted = int(c.little(1)), true
	case wire.MYSQL_TYPE_VARCHAR, typeCompressedVarchar:
		f.setLimit(int(c.little(2)))
	case wire.MYSQL_TYPE_STRING:
		// Two bits of the real type hold, inverted, the high bits of the length.
		realType, length := byte(c.little(1)), int(c.little(1))
		if realType == wire.MYSQL_TYPE_ENUM || realType == wire.MYSQL_TYPE_SET {
			f.code, f.size = realType, length
		} else {
			f.setLimit(length | int(^realType&0x30)<<4)
		}
	}
	return f.size > 0
}

func (f *field) setLimit(most int) {
	if f.limit, f.counted, f.size = most, true, 1; most > 255 {
		f.size = 2
	}
}

var (
	codesOfBases = map[string]byte{
		"tinyint": wire.MYSQL_TYPE_TINY, "smallint": wire.MYSQL_TYPE_SHORT, "mediumint": wire.MYSQL_TYPE_INT24,
		"int": wire.MYSQL_TYPE_LONG, "bigint": wire.MYSQL_TYPE_LONGLONG, "year": wire.MYSQL_TYPE_YEAR, "date": wire.MYSQL_TYPE_DATE,
		"float": wire.MYSQL_TYPE_FLOAT, "double": wire.MYSQL_TYPE_DOUBLE, "json": wire.MYSQL_TYPE_JSON, "vector": wire.MYSQL_TYPE_VECTOR,
		"enum": wire.MYSQL_TYPE_ENUM, "set": wire.MYSQL_TYPE_SET,
		"time": wire.MYSQL_TYPE_TIME2, "timestamp": wire.MYSQL_TYPE_TIMESTAMP2, "datetime": wire.MYSQL_TYPE_DATETIME2,
	}
	// paddedSizes are those of MariaDB's types that are stored as BINARY.
	paddedSizes = map[string]int{"uuid": 16, "inet6": 16, "inet4": 4}
)

// stores reports whether the server would store the column in this way.
func (f *field) stores(c *schema.Column) bool {
	most := c.Size * schema.CharacterBytes(c.Charset)
	switch f.code {
	case wire.MYSQL_TYPE_NEWDECIMAL:
		return c.Base == "decimal" && f.limit == c.Size && f.scale == c.Scale
	case wire.MYSQL_TYPE_BIT:
		return c.Base == "bit" && f.limit == c.Size
	case wire.MYSQL_TYPE_BLOB, typeCompressedBlob:
		return f.size == c.LengthBytes()
	case wire.MYSQL_TYPE_GEOMETRY:
		return c.Spatial()
	case wire.MYSQL_TYPE_VARCHAR:
		return (c.Base == "varchar" || c.Base == "varbinary") && f.limit == most || c.Base == "vector"
	case typeCompressedVarchar:
		return (c.Base == "varchar" || c.Base == "varbinary") && f.limit == most+1
	case wire.MYSQL_TYPE_STRING:
		return (c.Base == "char" || c.Base == "binary") && f.limit == most || f.limit > 0 && f.limit == paddedSizes[c.Base]
	case wire.MYSQL_TYPE_TIME2, wire.MYSQL_TYPE_TIMESTAMP2, wire.MYSQL_TYPE_DATETIME2:
		return f.code == codesOfBases[c.Base] && f.scale == c.Scale
	default:
		return f.code == codesOfBases[c.Base]
	}
}

// errMismatch says that a table's definition is not that of its events.
const errMismatch = Unreadable("its rows in the binlog do not match its definition")

// Decoder reads the rows of this map as a load from the server would read those of the table.
func (m TableMap) Decoder(table *schema.Table, server *client.Server, charsets *Charsets) (*Decoder, error) {
	d := &Decoder{fields: m.fields, columns: len(table.Columns), unsignedZero: server.MariaDB, pointZero: server.AtLeast(8, 0)}
	if len(m.fields) < d.columns {
		return nil, errMismatch
	}
	for i := range table.Columns {
		f, column := &d.fields[i], &table.Columns[i]
		if !f.stores(column) {
			return nil, errMismatch
		}
		f.column, f.kind, f.charset, f.rowEnd = column, column.Kind(), charsets.Named(column.Charset), column.RowEnd
	}
	if !table.Versioned {
		return d, nil
	}
	// Hidden columns come last: the two of the period, then those of indexes.
	end := slices.IndexFunc(d.fields, func(f field) bool { return f.rowEnd })
	if end < 0 {
		end = d.columns + 1
	}
	if end >= len(d.fields) || d.fields[end].code != wire.MYSQL_TYPE_TIMESTAMP2 {
		return nil, errMismatch
	}
	d.fields[end].rowEnd = true
	return d, nil
}
