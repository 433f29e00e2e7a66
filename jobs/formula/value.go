// Package formula evaluates the expressions of jobs. They have the syntax of
// expr-lang and the meaning of SQL: decimals are exact, integers never wrap,
// and an operation on nil gives nil. No error quotes a value.
package formula

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/shopspring/decimal"

	"tailrace/change"
	"tailrace/internal/int128"
	"tailrace/internal/spelling"
)

// Value is the result of an expression. The zero value is NULL.
type Value struct {
	// Kind is never Int16, Int32 or Variant.
	Kind change.Kind
	// number is a value that [change.AppendInt] writes, or the bits of a float64.
	number int64
	// content is any other value. It may point into a row.
	content []byte
}

// Text makes a text value.
func Text(text string) Value { return Value{Kind: change.Text, content: []byte(text)} }

// Int makes an integer.
func Int(n int64) Value { return Value{Kind: change.Int64, number: n} }

// Bool makes a truth value.
func Bool(truth bool) Value {
	if truth {
		return Value{Kind: change.Bool, number: 1}
	}
	return Value{Kind: change.Bool}
}

func float(f float64) Value { return Value{Kind: change.Float64, number: int64(math.Float64bits(f))} }

// smallDigits is how many an int64 holds. Such decimals need not go through text.
const smallDigits = 18

func exact(d decimal.Decimal) (Value, error) {
	if scale := int(-d.Exponent()); 0 <= scale && scale <= smallDigits && d.NumDigits() <= smallDigits {
		n := d.CoefficientInt64()
		return Of(change.Decimal, int128.AppendScaled(make([]byte, 0, 32), int128.Int{Low: uint64(n), High: uint64(n >> 63)}, scale)), nil
	}
	cell, err := change.AppendParsed(nil, change.Decimal, []byte(d.StringFixed(max(-d.Exponent(), 0))))
	if err != nil {
		return Value{}, err
	}
	return Of(change.Decimal, cell), nil
}

// Of is the value of a cell, and is valid as long as the cell.
func Of(kind change.Kind, cell change.Cell) Value {
	if !cell.HasValue() {
		return Value{}
	}
	content := cell.Value()
	if kind == change.Variant {
		kind, content = change.Unwrap(content)
	}
	switch kind {
	case change.Int16, change.Int32, change.Int64:
		return Int(change.Int(content))
	case change.Float32, change.Float64:
		return Value{Kind: kind, number: float(change.Float(content)).number}
	case change.Bool, change.Date, change.Time, change.Timestamp, change.TimestampTZ:
		if !kind.OffCalendar(content) {
			return Value{Kind: kind, number: change.Int(content)}
		}
	}
	return Value{Kind: kind, content: content}
}

// IsNull reports whether the value is NULL.
func (v Value) IsNull() bool { return v.Kind == "" }

// Cell returns a copy of the value as a cell of its own kind.
func (v Value) Cell() change.Cell { return v.append(nil) }

func (v Value) append(dst []byte) []byte {
	switch {
	case v.IsNull():
		return append(dst, change.Null...)
	case v.isFloat():
		return change.AppendFloat(dst, v.Kind, v.float())
	case v.content == nil && v.Kind.Width() > 0:
		return change.AppendInt(dst, v.Kind, v.number)
	default:
		return change.AppendCell(dst, v.content)
	}
}

// String is the text form, which is empty for NULL.
func (v Value) String() string { return string(v.text()) }

func (v Value) text() []byte {
	if v.IsNull() || v.isText() {
		return v.content
	}
	return change.AppendText(nil, v.Kind, v.Cell().Value())
}

func (v Value) isText() bool {
	return v.Kind == change.Text || v.Kind == change.Native || v.Kind == change.JSON
}
func (v Value) isFloat() bool { return v.Kind == change.Float64 || v.Kind == change.Float32 }
func (v Value) isNumber() bool {
	return v.Kind == change.Int64 || v.Kind == change.Decimal || v.isFloat()
}
func (v Value) isMoment() bool {
	return v.Kind == change.Date || v.Kind == change.Timestamp || v.Kind == change.TimestampTZ
}

func (v Value) float() float64 {
	switch v.Kind {
	case change.Int64:
		return float64(v.number)
	case change.Decimal:
		f, _ := strconv.ParseFloat(v.String(), 64) // One that is too large becomes an infinity.
		return f
	default:
		return math.Float64frombits(uint64(v.number))
	}
}

func (v Value) decimal() (decimal.Decimal, error) {
	if v.Kind == change.Int64 {
		return decimal.NewFromInt(v.number), nil
	}
	if v.Kind == change.Decimal {
		if scale := change.SplitDecimal(v.content).Scale; scale <= smallDigits {
			if n, fits := int128.Unscaled(v.content, smallDigits, scale); fits {
				return decimal.New(int64(n.Low), int32(-scale)), nil
			}
		}
	}
	d, err := decimal.NewFromString(v.String())
	if err != nil {
		return d, fmt.Errorf("a %s value is not a finite number", v.Kind)
	}
	return d, nil
}

func (v Value) time() (time.Time, error) {
	switch {
	case !v.isMoment():
		return time.Time{}, mismatch("a date or timestamp is needed, not " + string(v.Kind))
	case v.content != nil || change.Infinity(v.Kind, v.number) != 0:
		return time.Time{}, fmt.Errorf("a %s value names no day", v.Kind)
	case v.Kind == change.Date:
		return time.Date(2000, 1, 1+int(v.number), 0, 0, 0, 0, time.UTC), nil
	default:
		return time.UnixMicro(v.number + change.EpochMicros).UTC(), nil
	}
}

// moment drops the time of day if kind is Date.
func moment(kind change.Kind, at time.Time) Value {
	if kind == change.Date {
		return Value{Kind: kind, number: at.Truncate(24*time.Hour).Unix()/86400 - change.EpochDays}
	}
	return Value{Kind: kind, number: at.UnixMicro() - change.EpochMicros}
}

// Converter makes cells of one type, and never rounds or cuts. One goroutine uses it at a time.
type Converter struct {
	parser spelling.Parser
	text   []byte
}

// To returns the converter for a type.
func To(t change.Type) *Converter {
	return &Converter{parser: spelling.Parser{Type: t, Zone: time.UTC}}
}

// Holds reports whether every cell of one type is a cell of the other.
func Holds(to, from change.Type) bool {
	return to.Kind == from.Kind && (to.Length == 0 || 0 < from.Length && from.Length <= to.Length) &&
		(to.Precision == 0 || from.Precision > 0 && from.Scale == to.Scale && from.Precision <= to.Precision)
}

// Append appends the value's cell.
func (c *Converter) Append(dst []byte, v Value) ([]byte, error) {
	to := &c.parser.Type
	switch kind := to.Kind; {
	case v.IsNull(), v.Kind == kind && to.Length == 0 && (to.Precision == 0 || v.isDecimalOf(to)):
		return v.append(dst), nil
	case kind == change.Variant:
		return appendVariant(dst, v), nil
	case v.isText() && kind == change.Bytes && to.Length == 0 && (len(v.content) < 2 || string(v.content[:2]) != `\x`):
		return change.AppendCell(dst, v.content), nil
	case v.isText():
		return c.parser.Append(dst, v.content)
	case v.isMoment() && Value{Kind: kind}.isMoment() && v.content == nil:
		at, err := v.time()
		if err == nil && kind == change.Date && !at.Equal(at.Truncate(24*time.Hour)) {
			err = fmt.Errorf("a %s value has a time of day, which a date cannot hold", v.Kind)
		}
		return moment(kind, at).append(dst), err
	case v.Kind == change.Bool && kind != change.Text && kind != change.JSON, v.Kind == change.Int64:
		c.text = strconv.AppendInt(c.text[:0], v.number, 10)
	case v.isNumber() && (kind == change.Int16 || kind == change.Int32 || kind == change.Int64 || v.isFloat() && kind == change.Decimal):
		d, err := v.decimal()
		if err != nil {
			return dst, err
		}
		c.text = append(c.text[:0], d.String()...)
	case v.content != nil:
		c.text = change.AppendText(c.text[:0], v.Kind, v.content)
	default:
		c.text = v.text()
	}
	return c.parser.Append(dst, c.text)
}

func (v Value) isDecimalOf(t *change.Type) bool {
	if v.Kind != change.Decimal || t.Precision > int128.MaxDigits || t.Scale > t.Precision {
		return false
	}
	_, fits := int128.Unscaled(v.content, t.Precision, t.Scale)
	return fits && change.SplitDecimal(v.content).Scale == t.Scale
}

func appendVariant(dst []byte, v Value) []byte {
	dst, start := change.BeginCell(dst)
	switch {
	case v.Kind == change.Int64 || v.Kind == change.Bool:
		dst = append(append(dst, change.VariantInt64), Int(v.number).Cell().Value()...)
	case v.isFloat():
		dst = append(append(dst, change.VariantFloat64), Int(v.number).Cell().Value()...)
	case v.Kind == change.Bytes:
		dst = append(append(dst, change.VariantBytes), v.content...)
	default:
		dst = append(append(dst, change.VariantText), v.text()...)
	}
	return change.EndCell(dst, start)
}

func (v Value) as(kind change.Kind) (Value, error) {
	if kind == change.Text && v.Kind == change.Int64 {
		return Value{Kind: kind, content: strconv.AppendInt(nil, v.number, 10)}, nil
	}
	to := To(change.Type{Kind: kind})
	to.parser.Nearest = true
	cell, err := to.Append(nil, v)
	if err != nil {
		return Value{}, err
	}
	return Of(kind, cell), nil
}

// AppendKey appends bytes that are equal for equal values of one kind. Decimals may differ in scale.
func AppendKey(dst []byte, kind change.Kind, cell change.Cell) []byte {
	const scaleAt = 10
	start := len(dst)
	if dst = append(dst, cell...); kind == change.Decimal && cell.HasValue() {
		dst[start+scaleAt], dst[start+scaleAt+1] = 0, 0
	}
	return dst
}
