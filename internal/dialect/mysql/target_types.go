package mysql

import (
	"bytes"
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	// maxIndexBytes is InnoDB's limit on all the columns of an index together.
	maxIndexBytes = 3072
	// The years 1 to 9999, in days since 2000.
	firstStorableDay, lastStorableDay = -730119, 2921939
	storedMicrosPerDay                = 86400_000_000
)

var targetTypes = map[change.Kind]string{
	change.Bool: "tinyint(1)", change.Int16: "smallint", change.Int32: "int", change.Int64: "bigint",
	change.Float32: "float", change.Float64: "double", change.Date: "date", change.Time: "time(6)",
	change.Timestamp: "datetime(6)", change.TimestampTZ: "datetime(6)", change.UUID: "char(36) CHARACTER SET ascii",
}

func isStorableDecimal(t change.Type) bool {
	return t.Kind == change.Decimal && t.Precision > 0 && t.Precision <= 65 && t.Scale >= 0 && t.Scale <= min(30, t.Precision)
}

func (s *targetSession) Declare(_ context.Context, t change.Type, indexed bool) (string, error) {
	// The json type would read the decimals in a document as floats.
	if t.Engine == Engine && t.Declared != "" && t.Kind != change.JSON && (t.Kind != change.Decimal || t.Scale <= 30 || s.conn.mariaDB) {
		if base := parseSQLType(t.Declared).base; base == "enum" || base == "set" {
			return declareLabels(t.Declared), nil
		}
		if t.Kind != change.Text || !indexed {
			return t.Declared, nil
		}
	}
	length := t.Length
	if t.Kind == change.Interval {
		length = len("-178956970 years -11 mons +2147483647 days -2562047788:00:54.775808")
	}
	bounded := indexed && length > 0 && length <= maxIndexBytes/4
	switch {
	case targetTypes[t.Kind] != "":
		return targetTypes[t.Kind], nil
	case isStorableDecimal(t):
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale), nil
	case t.Kind == change.Bytes && bounded:
		return fmt.Sprintf("varbinary(%d)", length), nil
	case t.Kind != change.Bytes && !indexed:
		// A row's varchar columns together can take only 64 KB.
		return "longtext CHARACTER SET utf8mb4", nil
	case s.conn.exactCollation == "" && bounded:
		return fmt.Sprintf("varbinary(%d)", 4*length), nil
	case s.conn.exactCollation == "" || t.Kind == change.Bytes:
		return "longblob", nil
	case bounded:
		return fmt.Sprintf("varchar(%d) CHARACTER SET utf8mb4 COLLATE %s", length, s.conn.exactCollation), nil
	default:
		return "longtext CHARACTER SET utf8mb4 COLLATE " + s.conn.exactCollation, nil
	}
}

var quotedLabel = regexp.MustCompile(`'(?:[^']|'')*'`)

// declareLabels keeps labels apart that differ only in case. An enum gains the
// empty label, which is what a source that is not strict makes of a wrong one.
func declareLabels(declared string) string {
	labels, isEnum := strings.CutPrefix(declared, "enum(")
	for _, label := range quotedLabel.FindAllString(labels, -1) {
		isEnum = isEnum && label != "''"
	}
	if isEnum {
		declared = "enum(''," + labels
	}
	if charset := declared[strings.LastIndex(declared, " ")+1:]; charset != "binary" {
		declared += " COLLATE " + charset + "_bin"
	}
	return declared
}

func (db *target) Fits(t change.Type) func([]byte) bool {
	switch t.Kind {
	case change.Text, change.JSON, change.Native:
		return utf8.Valid
	case change.Variant:
		return func(value []byte) bool { return value[0] != change.VariantText || utf8.Valid(value) }
	case change.Float32, change.Float64:
		return func(value []byte) bool {
			f := change.Float(value)
			return math.Abs(f) <= math.MaxFloat64 && (f != 0 || !math.Signbit(f) || db.signedZero.Load())
		}
	case change.Date, change.Timestamp, change.TimestampTZ:
		if t.Engine == Engine {
			return nil
		}
		unit := int64(storedMicrosPerDay)
		if t.Kind == change.Date {
			unit = 1
		}
		return func(value []byte) bool {
			return !t.Kind.OffCalendar(value) && change.Int(value) >= firstStorableDay*unit && change.Int(value) < (lastStorableDay+1)*unit
		}
	}
	if !isStorableDecimal(t) {
		return nil
	}
	return func(value []byte) bool { return change.SplitDecimal(value).Finite }
}

// sqlType is the start of a column's type.
type sqlType struct {
	base string
	size int
}

func parseSQLType(sql string) (t sqlType) {
	word, _, _ := strings.Cut(sql, " ")
	base, size, _ := strings.Cut(word, "(")
	t.base = base
	t.size, _ = strconv.Atoi(strings.TrimSuffix(size, ")"))
	return t
}

// large reports whether values are kept apart from their row, as those of text, blobs and geometry are.
func (t sqlType) large() bool {
	return largeTypeName.MatchString(t.base)
}

var (
	largeTypeName  = regexp.MustCompile(`text|blob|json|geom|point|linestring|polygon`)
	plainLargeType = regexp.MustCompile(`text|blob`)
)

// numbered reports whether the server would misread a number that comes as a string.
func (t sqlType) numbered() bool { return t.base == "bit" || t.base == "year" }

// unit is the most bytes that a character takes, or 0 if the type is no string.
func (t sqlType) unit() int {
	switch {
	case strings.HasSuffix(t.base, "char") || strings.HasSuffix(t.base, "text"):
		return 4
	case strings.HasSuffix(t.base, "binary") || t.large():
		return 1
	default:
		return 0
	}
}

// width is the most bytes that a value takes, unless the type is large.
func (t sqlType) width() int {
	switch {
	case t.unit() > 0:
		return t.size * t.unit()
	case t.base == "decimal":
		return 32
	default:
		return 8
	}
}

// appendTargetText appends a value of any kind but Bytes as the server reads it.
func appendTargetText(dst []byte, kind change.Kind, value []byte) []byte {
	switch kind {
	case change.Bool:
		return append(dst, '0'+value[0])
	case change.Float32, change.Float64:
		// The server reads a float as a double first.
		return strconv.AppendFloat(dst, change.Float(value), 'e', -1, 64)
	case change.TimestampTZ:
		return bytes.TrimSuffix(change.AppendText(dst, kind, value), []byte("+00"))
	default:
		return change.AppendText(dst, kind, value)
	}
}

// exactly wraps a column so that the server sends all of its value: as a double or as a string.
func exactly(column dialect.Column, expression string) string {
	switch t := parseSQLType(column.SQL); {
	case t.numbered():
		return "CONCAT(CAST(" + expression + " AS unsigned))"
	case t.base == "float" || t.base == "double": // A float would be printed to six digits.
		return expression + " * 1e0"
	case t.unit() > 0:
		return expression
	default:
		return "CONCAT(" + expression + ")"
	}
}

// appendTargetField appends the cell for a field that was read through [exactly].
func appendTargetField(dst []byte, kind change.Kind, field driver.Value) []byte {
	text, isText := field.([]byte)
	f, isFloat := field.(float64)
	switch {
	case isFloat && (kind == change.Float64 || kind == change.Float32 && f == float64(float32(f))):
		return change.AppendFloat(dst, kind, f)
	case field == nil:
		return append(dst, change.Null...)
	case !isText:
		return append(dst, change.Absent...)
	}
	switch kind {
	case change.Bytes:
		return change.AppendCell(dst, text)
	case change.Text, change.JSON, change.Native, change.Variant, change.Decimal, change.UUID:
		return dialect.AppendStored(dst, kind, text)
	}
	parsed, err := change.AppendParsed(dst, kind, text)
	if err != nil {
		return append(dst, change.Absent...)
	}
	return parsed
}
