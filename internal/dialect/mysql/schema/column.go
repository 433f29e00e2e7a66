package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
)

// Encoding is a character set and a collation. An empty collation is the set's default.
type Encoding struct {
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
}

// Column is a column as the server defines it.
type Column struct {
	ID   change.ColumnID `json:"id"`
	Name string          `json:"name"`
	// Base is the type's name as the server prints it, such as "int" or "varchar".
	Base string `json:"base"`
	// Size is a string's length, a decimal's precision, or the number of bits.
	Size int `json:"size,omitempty"`
	// Scale is the number of digits after the point, of a second too.
	Scale    int      `json:"scale,omitempty"`
	Unsigned bool     `json:"unsigned,omitempty"`
	Labels   []string `json:"labels,omitempty"`
	Encoding
	Nullable      bool `json:"nullable,omitempty"`
	AutoIncrement bool `json:"auto_increment,omitempty"`
	Generated     bool `json:"generated,omitempty"`
	// Inputs are the words of a generated column's expression, in lower case, and its strings, in quotes.
	Inputs []string `json:"inputs,omitempty"`
	// RowEnd marks the column that ends a row's life in a versioned table.
	RowEnd bool `json:"row_end,omitempty"`
	// Default is the cell of a row that gives none. It is empty unless that is a known constant.
	Default change.Cell `json:"default,omitempty"`
	// StatesDefault says that the column has a DEFAULT clause.
	StatesDefault bool `json:"states_default,omitempty"`
	// Fill is [change.Column.Fill].
	Fill change.Row `json:"fill,omitempty"`
}

var (
	integerBytes = map[string]int{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
	// sizeClasses start the names of the text and blob types, which store their length in 1 to 4 bytes.
	sizeClasses = []string{"tiny", "", "medium", "long"}
	geometries  = []string{
		"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection",
	}
	simpleKinds = map[string]change.Kind{
		"year": change.Int16, "float": change.Float32, "double": change.Float64, "date": change.Date, "time": change.Interval,
		"datetime": change.Timestamp, "timestamp": change.TimestampTZ, "json": change.JSON, "uuid": change.UUID,
		"enum": change.Text, "set": change.Text, "char": change.Text, "varchar": change.Text, "inet4": change.Text, "inet6": change.Text,
		"binary": change.Bytes, "varbinary": change.Bytes, "vector": change.Bytes, "decimal": change.Decimal,
	}
	characterBytes = map[string]int{
		"utf8mb4": 4, "utf16": 4, "utf16le": 4, "utf32": 4, "gb18030": 4, "utf8mb3": 3, "ujis": 3, "eucjpms": 3,
		"ucs2": 2, "big5": 2, "cp932": 2, "euckr": 2, "gb2312": 2, "gbk": 2, "sjis": 2,
	}
)

// CharacterBytes is the most bytes that a character of the set takes.
func CharacterBytes(charset string) int { return cmp.Or(characterBytes[charset], 1) }

// IntegerBytes is the size of an integer type, or 0.
func (c *Column) IntegerBytes() int { return integerBytes[c.Base] }

// LengthBytes is how many bytes hold the length of a text or blob type, or 0.
func (c *Column) LengthBytes() int {
	if !strings.HasSuffix(c.Base, "text") && !strings.HasSuffix(c.Base, "blob") {
		return 0
	}
	return slices.Index(sizeClasses, c.Base[:len(c.Base)-len("text")]) + 1
}

// Spatial reports whether the column holds geometry.
func (c *Column) Spatial() bool { return slices.Contains(geometries, c.Base) }

// Encoded reports whether the type has a character set.
func (c *Column) Encoded() bool {
	return c.Base == "char" || c.Base == "varchar" || c.Labels != nil || strings.HasSuffix(c.Base, "text")
}

// Doubtful reports whether a label or default that the server printed may not
// be the real one: it prints characters beyond U+FFFF as question marks.
func (c *Column) Doubtful(printed string) bool {
	return (CharacterBytes(c.Charset) == 4 || c.Charset == "binary") && strings.Contains(printed, "?")
}

// Kind is the canonical kind of the column's cells.
func (c *Column) Kind() change.Kind {
	bits := 8 * c.IntegerBytes()
	if c.Base == "bit" {
		bits = c.Size + 1
	} else if bits > 0 && c.Unsigned {
		bits++
	}
	switch {
	case bits > 64:
		return change.Decimal
	case bits > 32:
		return change.Int64
	case bits > 16:
		return change.Int32
	case bits > 0:
		return change.Int16
	case c.LengthBytes() > 0 && c.Encoded():
		return change.Text
	case c.LengthBytes() > 0 || c.Spatial():
		return change.Bytes
	default:
		return cmp.Or(simpleKinds[c.Base], change.Native)
	}
}

// Type is the column's canonical type.
func (c *Column) Type() change.Type {
	t := change.Type{Kind: c.Kind(), Engine: "mysql", Declared: c.declared()}
	switch c.Base {
	case "decimal":
		t.Precision, t.Scale = c.Size, c.Scale
	case "char", "varchar", "binary", "varbinary":
		t.Length = c.Size
	case "bigint", "bit":
		if t.Kind == change.Decimal {
			t.Precision = 20
		}
	}
	return t
}

// declared is the type in SQL that both MySQL and MariaDB take, or empty.
// Collations are left out because the two share few of them.
func (c *Column) declared() string {
	sql := c.Base
	switch c.Base {
	case "decimal":
		sql += fmt.Sprintf("(%d,%d)", c.Size, c.Scale)
	case "char", "varchar", "binary", "varbinary", "bit":
		sql += fmt.Sprintf("(%d)", c.Size)
	case "tinyint":
		if c.Size == 1 {
			sql += "(1)"
		}
	case "time", "datetime", "timestamp":
		if c.Scale > 0 {
			sql += fmt.Sprintf("(%d)", c.Scale)
		}
	case "enum", "set":
		quoted := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			if c.Doubtful(label) || strings.ContainsAny(label, "\\\x00") {
				return ""
			}
			quoted[i] = "'" + strings.ReplaceAll(label, "'", "''") + "'"
		}
		sql += "(" + strings.Join(quoted, ",") + ")"
	case "uuid", "inet4", "inet6", "vector":
		return ""
	}
	switch {
	case c.Charset == "gb18030" || c.Kind() == change.Native:
		return ""
	case c.Encoded():
		return sql + " CHARACTER SET " + c.Charset
	case c.Unsigned:
		return sql + " unsigned"
	default:
		return sql
	}
}

// capacity is the least and the most that the longest value of a string type
// can hold: characters for text, otherwise bytes.
func (c *Column) capacity() (least, most int) {
	if c.LengthBytes() == 0 {
		return c.Size, c.Size
	}
	most = 1<<(8*c.LengthBytes()) - 1
	return most / CharacterBytes(c.Charset), most
}

// holdsAllOf reports whether changing old's type to c's leaves every value as it is.
func (c *Column) holdsAllOf(old *Column) bool {
	switch {
	case c.IntegerBytes() > 0 && old.IntegerBytes() > 0:
		return c.Unsigned == old.Unsigned && c.IntegerBytes() >= old.IntegerBytes() || !c.Unsigned && c.IntegerBytes() > old.IntegerBytes()
	case c.Encoded() && c.Charset != old.Charset && (c.Charset != "utf8mb4" || old.Charset == "binary"):
		return false
	case c.Base == "varchar" || c.Base == "varbinary" || c.LengthBytes() > 0 || c.Base == "char" && old.Base == "char":
		if c.Kind() != old.Kind() || old.Size == 0 && old.LengthBytes() == 0 {
			return false
		}
		if c.Charset == old.Charset && c.LengthBytes() > 0 && old.LengthBytes() > 0 {
			return c.LengthBytes() >= old.LengthBytes()
		}
		least, _ := c.capacity()
		_, most := old.capacity()
		return least >= most
	case c.Base != old.Base || c.Unsigned && !old.Unsigned:
		return false
	case c.Labels != nil:
		return c.keepsLabels(old)
	case c.Base == "decimal":
		return c.Scale == old.Scale && c.Size >= old.Size
	case c.Base == "bit":
		return c.Size >= old.Size
	case c.Base == "float" || c.Base == "double":
		return c.Size == 0 || c.Size == old.Size && c.Scale == old.Scale
	default:
		return c.Size == old.Size && c.Scale >= old.Scale
	}
}

// keepsLabels reports whether old's labels all remain. A set prints its members in their order, so that must remain too.
func (c *Column) keepsLabels(old *Column) bool {
	previous := -1
	for _, label := range old.Labels {
		at := slices.Index(c.Labels, label)
		if at < 0 || c.Base == "set" && at < previous || c.Doubtful(label) {
			return false
		}
		previous = at
	}
	return true
}
