package change

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
)

var errSyntax = errors.New("invalid syntax")

// AppendText appends the text form of a value: the one that PostgreSQL reads
// and prints, with times in UTC, but with true and false spelt out.
func AppendText(dst []byte, kind Kind, value []byte) []byte {
	if kind.OffCalendar(value) {
		return append(dst, value...)
	}
	switch kind {
	case Bool:
		return strconv.AppendBool(dst, value[0] != 0)
	case Int16, Int32, Int64:
		return strconv.AppendInt(dst, Int(value), 10)
	case Float32, Float64:
		return appendFloat(dst, Float(value), 8*len(value))
	case Decimal:
		return appendDecimalText(dst, value)
	case Bytes:
		return hex.AppendEncode(append(dst, `\x`...), value)
	case Date, Timestamp, TimestampTZ:
		return appendMoment(dst, kind, Int(value))
	case Time:
		return appendClock(dst, uint64(Int(value)))
	case Interval:
		return appendInterval(dst, value)
	case UUID:
		for i, end := range [...]int{4, 6, 8, 10} {
			dst = append(hex.AppendEncode(dst, value[[...]int{0, 4, 6, 8}[i]:end]), '-')
		}
		return hex.AppendEncode(dst, value[10:])
	case Variant:
		kind, value = Unwrap(value)
		return AppendText(dst, kind, value)
	default:
		return append(dst, value...)
	}
}

// Float reads a Float32 or Float64 value.
func Float(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(uint32(Int(value))))
	}
	return math.Float64frombits(uint64(Int(value)))
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	// Between these sizes there is no exponent.
	least, limit := 1e-4, 1e15
	if bits == 32 {
		least, limit = float64(float32(least)), 1e6
	}
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || size >= least && size < limit:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
}

// AppendFloat appends a Float32 or Float64 cell.
func AppendFloat(dst []byte, kind Kind, f float64) []byte {
	return AppendInt(dst, kind, floatBits(kind, f))
}

func floatBits(kind Kind, f float64) int64 {
	const quietNaN32, quietNaN64 = 0x7fc00000, 0x7ff8000000000000
	switch {
	case math.IsNaN(f) && kind == Float32:
		return quietNaN32
	case math.IsNaN(f):
		return quietNaN64
	case kind == Float32:
		return int64(math.Float32bits(float32(f)))
	default:
		return int64(math.Float64bits(f))
	}
}

// AppendParsed appends the cell whose text form is given. It undoes
// [AppendText] for every kind but Variant. Its error never quotes the text.
func AppendParsed(dst []byte, kind Kind, text []byte) ([]byte, error) {
	extended, start := BeginCell(dst)
	extended, err := appendParsedValue(extended, kind, text)
	if err != nil {
		return dst, fmt.Errorf("a value is not a valid %s", kind)
	}
	return EndCell(extended, start), nil
}

func appendParsedValue(dst []byte, kind Kind, text []byte) ([]byte, error) {
	switch kind {
	case Bool:
		truth, err := strconv.ParseBool(string(text))
		if truth {
			return append(dst, 1), err
		}
		return append(dst, 0), err
	case Int16, Int32, Int64:
		n, err := strconv.ParseInt(string(text), 10, 8*kind.Width())
		return appendInteger(dst, kind.Width(), n), err
	case Float32, Float64:
		f, err := strconv.ParseFloat(string(text), 8*kind.Width())
		return appendInteger(dst, kind.Width(), floatBits(kind, f)), err
	case Decimal:
		return appendParsedDecimal(dst, text)
	case Bytes:
		digits, prefixed := bytes.CutPrefix(text, []byte(`\x`))
		if !prefixed {
			return dst, errSyntax
		}
		return hex.AppendDecode(dst, digits)
	case Date, Timestamp, TimestampTZ:
		return appendParsedMoment(dst, kind, text)
	case Time:
		s := scanner{rest: text}
		micros := s.clock(1)
		return appendInteger(dst, 8, micros), s.finish()
	case Interval:
		return appendParsedInterval(dst, text)
	case UUID:
		start := len(dst)
		for group := range bytes.SplitSeq(text, []byte("-")) {
			var err error
			if dst, err = hex.AppendDecode(dst, group); err != nil {
				return dst, err
			}
		}
		if len(dst)-start != UUID.Width() {
			return dst, errSyntax
		}
		return dst, nil
	case Variant:
		return dst, errSyntax
	default:
		return append(dst, text...), nil
	}
}
