package sqlserver

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	// exactCollation compares by code unit.
	exactCollation = "Latin1_General_100_BIN2"
	// The most bytes in the key of a clustered index, and of any other.
	longestClusteredKey, longestKey = 900, 1700
	mostDigits                      = 38
)

var targetTypes = map[change.Kind]string{
	change.Bool: "bit", change.Int16: "smallint", change.Int32: "int", change.Int64: "bigint",
	change.Float32: "real", change.Float64: "float", change.UUID: "uniqueidentifier",
	change.Date: "date", change.Time: "time(6)", change.Timestamp: "datetime2(6)", change.TimestampTZ: "datetimeoffset(6)",
}

// storedColumn is a column at the target and the cells that go into it.
type storedColumn struct {
	Column
	cells change.Type
	// buffer holds the value that the driver is about to send.
	buffer []byte
}

// parseStored undoes [Column.SQL], which a collation may follow.
func parseStored(column dialect.Column) storedColumn {
	c := storedColumn{Column: Column{Name: column.Name, MaxLength: Unbounded}, cells: column.Type}
	declared, collation, _ := strings.Cut(column.SQL, " COLLATE ")
	c.Base, _, _ = strings.Cut(declared, "(")
	c.Collation = collation
	switch sizes := dialect.Sizes(declared); {
	case len(sizes) == 0:
	case len(sizes) == 2:
		c.Precision, c.Scale = sizes[0], sizes[1]
	case c.Base == "nchar" || c.Base == "nvarchar":
		c.MaxLength = 2 * sizes[0]
	case c.isText() || c.isBytes():
		c.MaxLength = sizes[0]
	default:
		c.Scale = sizes[0]
	}
	switch c.Base {
	case "money":
		c.Precision, c.Scale = 19, 4
	case "smallmoney":
		c.Precision, c.Scale = 10, 4
	}
	return c
}

func storedColumns(columns []dialect.Column) []storedColumn {
	stored := make([]storedColumn, len(columns))
	for i, column := range columns {
		stored[i] = parseStored(column)
	}
	return stored
}

func (c *storedColumn) isText() bool  { return kinds[c.Base] == change.Text }
func (c *storedColumn) isBytes() bool { return kinds[c.Base] == change.Bytes }

// isScalar is true of numbers, times and GUIDs.
func (c *storedColumn) isScalar() bool {
	return c.Base == "datetimeoffset" || !slices.Contains([]change.Kind{"", change.Text, change.Bytes, change.JSON}, kinds[c.Base])
}

// hasCodePage is true of the types to which the server converts any other character as "?".
func (c *storedColumn) hasCodePage() bool { return c.isText() && c.Base[0] != 'n' }

// staged is the type, without a collation, in which the driver can send the column's values unchanged.
// It would send UTF-8 as if it were in the code page, and let money wrap around.
func (c *storedColumn) staged() string {
	switch {
	case c.Precision > 0:
		return fmt.Sprintf("decimal(%d,%d)", c.Precision, c.Scale)
	case c.isScalar():
		return c.SQL()
	case c.isBytes():
		return "varbinary(" + size(c.length(), longestInRow) + ")"
	default:
		return "nvarchar(" + size(c.length(), longestInRow/2) + ")"
	}
}

// keyBytes is no less than what the column can take in an index.
func (c *storedColumn) keyBytes() int {
	const longestScalar = 17
	if c.isScalar() {
		return longestScalar
	}
	return c.MaxLength
}

func (*targetSession) Declare(_ context.Context, t change.Type, indexed bool) (string, error) {
	return declare(t, indexed), nil
}

// declare gives all text as nvarchar, since the target's code page may not be the source's.
func declare(t change.Type, indexed bool) string {
	if own := parseStored(dialect.Column{SQL: t.Declared}); t.Engine == Engine && own.isScalar() {
		return t.Declared
	} else if declared := targetTypes[t.Kind]; declared != "" {
		return declared
	} else if t.Kind == change.Decimal && t.Precision > 0 && t.Precision <= mostDigits && t.Scale >= 0 && t.Scale <= t.Precision {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	name, unit, length, collation := "nvarchar", 2, t.Length, " COLLATE "+exactCollation
	if t.Kind == change.Bytes {
		name, unit, collation = "varbinary", 1, ""
	} else if t.Engine != Engine {
		length *= 2 // A character may take two units.
	}
	if !indexed {
		return name + "(" + size(length, longestInRow/unit) + ")"
	} else if length == 0 || length > longestKey/unit {
		length = longestKey / unit
	}
	return fmt.Sprintf("%s(%d)%s", name, length, collation)
}

func (*target) Fits(t change.Type) func([]byte) bool {
	stored := parseStored(dialect.Column{Type: t, SQL: declare(t, false)})
	switch t.Kind {
	case change.Text, change.JSON, change.Native:
		if t.Engine != Engine {
			return utf8.Valid
		}
	case change.Variant:
		return func(value []byte) bool { return value[0] != change.VariantText || utf8.Valid(value) }
	case change.Float32, change.Float64, change.Decimal, change.Date, change.Time, change.Timestamp, change.TimestampTZ:
		if t.Engine != Engine && stored.isScalar() {
			return stored.holds
		}
	}
	return nil
}
