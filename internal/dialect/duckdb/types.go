//go:build cgo

package duckdb

import (
	"context"
	"fmt"
	"math"
	"unicode/utf8"

	api "github.com/duckdb/duckdb-go-bindings"

	"tailrace/change"
	"tailrace/internal/int128"
)

const (
	maxPrecision = 38
	// firstMicros is DuckDB's earliest timestamp, since 1970.
	firstMicros = -9223372022400000000
)

// nativeTypes are the kinds that DuckDB has a type for. The others are VARCHAR.
var nativeTypes = map[change.Kind]struct {
	sql  string
	id   api.Type
	form form
}{
	change.Bool:        {"BOOLEAN", api.TypeBoolean, formFixed},
	change.Int16:       {"SMALLINT", api.TypeSmallInt, formFixed},
	change.Int32:       {"INTEGER", api.TypeInteger, formFixed},
	change.Int64:       {"BIGINT", api.TypeBigInt, formFixed},
	change.Float32:     {"FLOAT", api.TypeFloat, formFixed},
	change.Float64:     {"DOUBLE", api.TypeDouble, formFixed},
	change.Text:        {"VARCHAR", api.TypeVarchar, formBytes},
	change.Native:      {"VARCHAR", api.TypeVarchar, formBytes},
	change.JSON:        {"JSON", api.TypeVarchar, formBytes},
	change.Bytes:       {"BLOB", api.TypeBlob, formBytes},
	change.Date:        {"DATE", api.TypeDate, formMoment},
	change.Time:        {"TIME", api.TypeTime, formFixed},
	change.Timestamp:   {"TIMESTAMP", api.TypeTimestamp, formMoment},
	change.TimestampTZ: {"TIMESTAMP WITH TIME ZONE", api.TypeTimestampTZ, formMoment},
	change.Interval:    {"INTERVAL", api.TypeInterval, formInterval},
	change.UUID:        {"UUID", api.TypeUUID, formUUID},
}

func isBoundedDecimal(t change.Type) bool {
	return t.Kind == change.Decimal && t.Precision > 0 && t.Precision <= maxPrecision && t.Scale >= 0 && t.Scale <= t.Precision
}

func (*session) Declare(_ context.Context, t change.Type, indexed bool) (string, error) {
	native, found := nativeTypes[t.Kind]
	switch {
	case isBoundedDecimal(t):
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale), nil
	case !found, indexed && t.Kind == change.Interval: // To DuckDB a month equals 30 days.
		return "VARCHAR", nil
	default:
		return native.sql, nil
	}
}

func (*target) Fits(t change.Type) func([]byte) bool {
	switch t.Kind {
	case change.Text, change.JSON, change.Native:
		return utf8.Valid
	case change.Variant:
		return func(value []byte) bool { return value[0] != change.VariantText || utf8.Valid(value) }
	case change.Float32, change.Float64:
		// DuckDB stores a stretch of zeros as one value, whatever their signs.
		return func(value []byte) bool {
			f := change.Float(value)
			return f != 0 || !math.Signbit(f)
		}
	case change.Date, change.Timestamp, change.TimestampTZ:
		return func(value []byte) bool {
			_, fits := toUnix(t.Kind, value)
			return fits
		}
	}
	if !isBoundedDecimal(t) {
		return nil
	}
	return func(value []byte) bool {
		_, fits := int128.Unscaled(value, t.Precision, t.Scale)
		return fits
	}
}

// calendar returns DuckDB's earliest moment, its infinity, and the distance between the epochs.
func calendar(width int) (first, infinity, shift int64) {
	if width == 4 {
		return -math.MaxInt32 + 1, math.MaxInt32, change.EpochDays
	}
	return firstMicros, math.MaxInt64, change.EpochMicros
}

func toUnix(kind change.Kind, value []byte) (moment int64, fits bool) {
	if kind.OffCalendar(value) {
		return 0, false
	}
	first, infinity, shift := calendar(len(value))
	moment = change.Int(value)
	if sign := change.Infinity(kind, moment); sign != 0 {
		return int64(sign) * infinity, true
	}
	return moment + shift, moment < infinity-shift && moment+shift >= first
}

func appendFromUnix(dst []byte, kind change.Kind, moment int64) []byte {
	switch _, infinity, shift := calendar(kind.Width()); {
	case moment == infinity:
		return change.AppendInt(dst, kind, infinity)
	case moment == -infinity:
		return change.AppendInt(dst, kind, -infinity-1)
	case moment < -infinity+shift:
		return append(dst, change.Absent...)
	default:
		return change.AppendInt(dst, kind, moment-shift)
	}
}

// form is how a vector holds a column's cells.
type form int

const (
	formForeign form = iota // a type that Declare would not have given
	formFixed
	formMoment
	formDecimal
	formInterval
	formUUID
	formBytes
	formPrinted
)

type layout struct {
	form form
	kind change.Kind
	// width is the size of a number in the vector.
	width            int
	precision, scale int
}

func layoutOf(t change.Type, logical api.LogicalType) layout {
	l := layout{kind: t.Kind, width: t.Kind.Width()}
	native, found := nativeTypes[t.Kind]
	switch id := api.GetTypeId(logical); {
	case found && id == native.id:
		l.form = native.form
	case id == api.TypeVarchar:
		l.form = formPrinted
	case id == api.TypeDecimal && t.Kind == change.Decimal:
		l.form, l.precision, l.scale = formDecimal, int(api.DecimalWidth(logical)), int(api.DecimalScale(logical))
		l.width = map[api.Type]int{api.TypeSmallInt: 2, api.TypeInteger: 4, api.TypeBigInt: 8, api.TypeHugeInt: 16}[api.DecimalInternalType(logical)]
	}
	return l
}
