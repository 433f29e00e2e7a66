package sqlserver

import (
	"cmp"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"tailrace/change"
)

// Column is a column as sys.columns has it.
type Column struct {
	ID   int32
	Name string
	// Base is the system type's name in lower case, or empty for a user's CLR type.
	Base string
	// MaxLength counts bytes, and is [Unbounded] for the max types.
	MaxLength, Precision, Scale                     int
	Collation                                       string
	Nullable, Identity, Computed, Masked, Encrypted bool
}

// Unbounded is the MaxLength of varchar(max) and its like.
const Unbounded = -1

const (
	// longestInRow is the most bytes that a type other than the max types holds.
	longestInRow = 8000
	// microScale is the most decimals of a second that the canonical kinds hold.
	microScale = 6
)

var kinds = map[string]change.Kind{
	"bit": change.Bool, "tinyint": change.Int16, "smallint": change.Int16, "int": change.Int32, "bigint": change.Int64,
	"real": change.Float32, "float": change.Float64,
	"decimal": change.Decimal, "numeric": change.Decimal, "money": change.Decimal, "smallmoney": change.Decimal,
	"char": change.Text, "varchar": change.Text, "text": change.Text, "nchar": change.Text, "nvarchar": change.Text, "ntext": change.Text,
	"binary": change.Bytes, "varbinary": change.Bytes, "image": change.Bytes, "timestamp": change.Bytes, "": change.Bytes,
	"date": change.Date, "time": change.Time, "smalldatetime": change.Timestamp, "datetime": change.Timestamp, "datetime2": change.Timestamp,
	"uniqueidentifier": change.UUID, "json": change.JSON,
}

// Kind is the canonical kind. Times with a seventh decimal or an offset fit
// none, and are Native. An Always Encrypted column holds its ciphertext.
func (c *Column) Kind() change.Kind {
	switch {
	case c.Encrypted:
		return change.Bytes
	case (c.Base == "time" || c.Base == "datetime2") && c.Scale > microScale:
		return change.Native
	default:
		return cmp.Or(kinds[c.Base], change.Native)
	}
}

// length is the declared length in characters or bytes, or 0 if there is none.
func (c *Column) length() int {
	switch c.Base {
	case "nchar", "nvarchar":
		return max(c.MaxLength, 0) / 2
	case "char", "varchar", "binary", "varbinary", "timestamp":
		return max(c.MaxLength, 0)
	default:
		return 0
	}
}

// SQL is the type as DDL spells it, without a collation.
func (c *Column) SQL() string {
	switch c.Base {
	case "char", "varchar", "nchar", "nvarchar", "binary", "varbinary":
		return c.Base + "(" + size(c.length(), longestInRow) + ")"
	case "decimal", "numeric":
		return fmt.Sprintf("%s(%d,%d)", c.Base, c.Precision, c.Scale)
	case "time", "datetime2", "datetimeoffset":
		return fmt.Sprintf("%s(%d)", c.Base, c.Scale)
	default:
		return c.Base
	}
}

func size(length, limit int) string {
	if length <= 0 || length > limit {
		return "max"
	}
	return strconv.Itoa(length)
}

// Type is the canonical type. Declared is empty where the cells are not what a column of the type takes.
func (c *Column) Type() change.Type {
	t := change.Type{Kind: c.Kind(), Engine: Engine}
	if c.Encrypted {
		return t
	}
	t.Length = c.length()
	switch c.Base {
	case "timestamp":
		t.Declared = "binary(8)"
	case "sql_variant", "geography", "geometry", "vector":
	default:
		t.Declared = c.SQL()
	}
	if t.Kind == change.Decimal {
		t.Precision, t.Scale = c.Precision, c.Scale
	}
	return t
}

// variantText spells a sql_variant in full. The default styles drop digits and seconds.
const variantText = `CASE WHEN %[2]s IN (N'binary', N'varbinary') THEN CONVERT(nvarchar(max), CONVERT(varbinary(8000), %[1]s), 1)` +
	` WHEN %[2]s IN (N'float', N'real') THEN CONVERT(nvarchar(max), CONVERT(float, %[1]s), 3)` +
	` WHEN %[2]s IN (N'money', N'smallmoney') THEN CONVERT(nvarchar(max), CONVERT(money, %[1]s), 2)` +
	` WHEN %[2]s IN (N'datetime', N'smalldatetime') THEN CONVERT(nvarchar(max), CONVERT(datetime, %[1]s), 121)` +
	` WHEN %[2]s IN (N'date', N'time', N'datetime2', N'datetimeoffset') THEN CONVERT(nvarchar(max), %[1]s, 121)` +
	` ELSE CONVERT(nvarchar(max), %[1]s) END`

// Select is the expression that reads the column, given as SQL, for [Column.AppendCell].
// Text comes as the bytes of its UTF-16, because the driver guesses at code pages
// and replaces half a surrogate pair.
func (c *Column) Select(column string) string {
	if c.Encrypted {
		return column
	}
	bytes := "CONVERT(varbinary(" + size(2*c.length(), longestInRow) + "), "
	switch c.Base {
	case "nchar", "nvarchar":
		return bytes + column + ")"
	case "char", "varchar", "text", "ntext", "xml", "json", "vector":
		return bytes + "CONVERT(nvarchar(" + size(c.length(), longestInRow/2) + "), " + column + "))"
	case "image", "":
		return bytes + column + ")"
	case "hierarchyid":
		return "CONVERT(nvarchar(4000), " + column + ")"
	case "geography", "geometry":
		return "N'SRID=' + CONVERT(nvarchar(11), " + column + ".STSrid) + N';' + " + column + ".AsTextZM()"
	case "sql_variant":
		return fmt.Sprintf(variantText, column, "CONVERT(nvarchar(128), SQL_VARIANT_PROPERTY("+column+", 'BaseType'))")
	default:
		return column
	}
}

// SelectList reads the columns of the table with this alias.
func SelectList(alias string, columns []Column) string {
	list := make([]string, len(columns))
	for i := range columns {
		list[i] = columns[i].Select(alias + "." + Quote(columns[i].Name))
	}
	return strings.Join(list, ", ")
}

// ResultColumn describes a column of a user's own query, which [Column.Select] had no part in.
// A CLR value stays bytes. A sql_variant comes without its type, so AppendCell refuses all but text.
func ResultColumn(result *sql.ColumnType) Column {
	c := Column{Name: result.Name(), Base: strings.ToLower(result.DatabaseTypeName()), MaxLength: Unbounded}
	precision, scale, _ := result.DecimalSize()
	c.Precision, c.Scale = int(precision), int(scale)
	length, _ := result.Length()
	switch c.Base {
	case "money":
		c.Precision, c.Scale = 19, 4
	case "smallmoney":
		c.Precision, c.Scale = 10, 4
	case "nchar", "nvarchar":
		length *= 2
	case "xml", "sql_variant", "datetimeoffset":
	default:
		if kinds[c.Base] == "" {
			c.Base = ""
		}
	}
	if length > 0 && length <= longestInRow {
		c.MaxLength = int(length)
	}
	return c
}
