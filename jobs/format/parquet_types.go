package format

import (
	"encoding/binary"
	"math"
	"math/big"
	"time"

	"github.com/parquet-go/parquet-go"
	thrift "github.com/parquet-go/parquet-go/format"

	"tailrace/change"
	"tailrace/internal/int128"
)

// converter makes a field of a value that is not NULL. A cell is appended to dst.
type converter func(dst []byte, value parquet.Value) field

func cellField(cell []byte) field { return field{cell, isCell} }

func textField(_ []byte, value parquet.Value) field { return field{value.ByteArray(), isText} }

func bytesField(dst []byte, value parquet.Value) field {
	return cellField(change.AppendCell(dst, value.ByteArray()))
}

var (
	tooFine  = field{[]byte("the value has nanoseconds, and times hold microseconds"), isBad}
	tooLarge = field{[]byte("the value is out of range"), isBad}
)

func integerOf(value parquet.Value) int64 {
	if value.Kind() == parquet.Int32 {
		return int64(value.Int32())
	}
	return value.Int64()
}

// converterOf returns no converter for a type that it does not know.
func converterOf(t parquet.Type) (change.Type, converter) {
	if isInterval(t) {
		return change.Type{Kind: change.Interval}, intervalField
	}
	var logical thrift.LogicalTypeValue
	if annotation := t.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case nil:
		return physicalConverter(t.Kind())
	case *thrift.StringType, *thrift.EnumType, *thrift.NullType:
		return change.Type{Kind: change.Text}, textField
	case *thrift.JsonType:
		return change.Type{Kind: change.JSON}, textField
	case *thrift.UUIDType:
		return change.Type{Kind: change.UUID}, bytesField
	case *thrift.BsonType, *thrift.GeometryType, *thrift.GeographyType:
		return change.Type{Kind: change.Bytes}, bytesField
	case *thrift.IntType:
		return integerConverter(int(logical.BitWidth), logical.IsSigned)
	case *thrift.DecimalType:
		return change.Type{Kind: change.Decimal, Precision: int(logical.Precision), Scale: int(logical.Scale)}, decimalConverter(int(logical.Scale))
	case *thrift.DateType:
		return momentConverter(change.Date, time.Microsecond)
	case *thrift.TimeType:
		return momentConverter(change.Time, logical.Unit.Value.Duration())
	case *thrift.TimestampType:
		if logical.IsAdjustedToUTC {
			return momentConverter(change.TimestampTZ, logical.Unit.Value.Duration())
		}
		return momentConverter(change.Timestamp, logical.Unit.Value.Duration())
	default:
		return change.Type{}, nil
	}
}

func isInterval(t parquet.Type) bool { return t.String() == parquet.IntervalNode().Type().String() }

func intervalField(dst []byte, value parquet.Value) field {
	part := func(at int) int32 { return int32(binary.LittleEndian.Uint32(value.ByteArray()[4*at:])) }
	return cellField(change.AppendInterval(dst, part(0), part(1), 1000*int64(uint32(part(2)))))
}

func physicalConverter(physical parquet.Kind) (change.Type, converter) {
	switch physical {
	case parquet.Boolean:
		return change.Type{Kind: change.Bool}, func(dst []byte, value parquet.Value) field {
			return cellField(change.AppendInt(dst, change.Bool, int64(value.Byte())))
		}
	case parquet.Int32:
		return integerConverter(32, true)
	case parquet.Int64:
		return integerConverter(64, true)
	case parquet.Int96:
		return change.Type{Kind: change.Timestamp}, int96Field
	case parquet.Float:
		return change.Type{Kind: change.Float32}, func(dst []byte, value parquet.Value) field {
			return cellField(change.AppendFloat(dst, change.Float32, float64(value.Float())))
		}
	case parquet.Double:
		return change.Type{Kind: change.Float64}, func(dst []byte, value parquet.Value) field {
			return cellField(change.AppendFloat(dst, change.Float64, value.Double()))
		}
	default:
		return change.Type{Kind: change.Bytes}, bytesField
	}
}

// int96Field reads the timestamps of Spark and Impala: nanoseconds of the day, then the Julian day.
func int96Field(dst []byte, value parquet.Value) field {
	const julianEpoch = 2451545
	raw := value.ByteArray()
	nanos, days := int64(binary.LittleEndian.Uint64(raw)), int64(binary.LittleEndian.Uint32(raw[8:]))-julianEpoch
	switch {
	case nanos%1000 != 0:
		return tooFine
	case days >= math.MaxInt64/microsPerDay:
		return tooLarge
	}
	return cellField(change.AppendInt(dst, change.Timestamp, days*microsPerDay+nanos/1000))
}

func integerConverter(bits int, signed bool) (change.Type, converter) {
	kind := change.Int64
	switch {
	case !signed && bits == 64:
		return change.Type{Kind: change.Decimal, Precision: len("18446744073709551615")}, func(dst []byte, value parquet.Value) field {
			return cellField(int128.AppendScaled(dst, int128.Int{Low: value.Uint64()}, 0))
		}
	case !signed && bits == 32:
		return change.Type{Kind: kind}, func(dst []byte, value parquet.Value) field {
			return cellField(change.AppendInt(dst, kind, int64(value.Uint32())))
		}
	case bits < 16 || signed && bits == 16:
		kind = change.Int16
	case bits <= 32:
		kind = change.Int32
	}
	return change.Type{Kind: kind}, func(dst []byte, value parquet.Value) field {
		return cellField(change.AppendInt(dst, kind, integerOf(value)))
	}
}

func decimalConverter(scale int) converter {
	return func(dst []byte, value parquet.Value) field {
		var n int128.Int
		var digits []byte
		if kind := value.Kind(); kind == parquet.Int32 || kind == parquet.Int64 {
			n = int128.Int{Low: uint64(integerOf(value)), High: uint64(integerOf(value) >> 63)}
		} else if digits = value.ByteArray(); len(digits) > 0 && digits[0] >= 0x80 {
			n = int128.Int{Low: math.MaxUint64, High: math.MaxUint64}
		}
		if len(digits) > int128Bytes || scale > int128.MaxDigits {
			return wideDecimal(dst, digits, scale)
		}
		for _, b := range digits {
			n = int128.Int{Low: n.Low<<8 | uint64(b), High: n.High<<8 | n.Low>>56}
		}
		return cellField(int128.AppendScaled(dst, n, scale))
	}
}

func wideDecimal(dst, digits []byte, scale int) field {
	n := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	text := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
	cell, err := change.AppendParsed(dst, change.Decimal, []byte(text))
	if err != nil {
		return tooLarge
	}
	return cellField(cell)
}

func momentConverter(kind change.Kind, unit time.Duration) (change.Type, converter) {
	epoch, infinity := unixRange(kind)
	if kind == change.Time {
		epoch = 0
	}
	return change.Type{Kind: kind}, func(dst []byte, value parquet.Value) field {
		moment := integerOf(value)
		switch {
		case moment == infinity:
			return cellField(change.AppendInt(dst, kind, infinity))
		case moment <= -infinity:
			return cellField(change.AppendInt(dst, kind, -infinity-1))
		case unit == time.Nanosecond && moment%1000 != 0:
			return tooFine
		case unit == time.Nanosecond:
			moment /= 1000
		case unit == time.Millisecond && max(moment, -moment) > infinity/1000:
			return tooLarge
		case unit == time.Millisecond:
			moment *= 1000
		}
		if moment < epoch-infinity {
			return tooLarge
		}
		return cellField(change.AppendInt(dst, kind, moment-epoch))
	}
}
