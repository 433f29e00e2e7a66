// Package int128 converts decimals to and from the scaled integers that DuckDB and Parquet store.
package int128

import (
	"math/bits"

	"tailrace/change"
)

// MaxDigits is the highest precision that an Int holds.
const MaxDigits = 38

// Int is laid out as DuckDB's HUGEINT.
type Int struct{ Low, High uint64 }

var powersOfTen = [...]uint64{1, 10, 100, 1000, 10000}

func (n Int) negated() Int {
	low, borrow := bits.Sub64(0, n.Low, 0)
	return Int{low, -n.High - borrow}
}

func (n Int) timesPlus(factor, addend uint64) Int {
	high, low := bits.Mul64(n.Low, factor)
	low, carry := bits.Add64(low, addend, 0)
	return Int{low, n.High*factor + high + carry}
}

// Unscaled returns a decimal times ten to the scale, and whether DECIMAL(precision,scale) holds it.
func Unscaled(value []byte, precision, scale int) (n Int, fits bool) {
	d := change.SplitDecimal(value)
	if !d.Finite || d.Scale > scale {
		return n, false
	}
	if top := d.Group(d.Weight); top > 0 {
		digits := 4 * d.Weight
		for ; top > 0; top /= 10 {
			digits++
		}
		if digits > precision-scale {
			return n, false
		}
	}
	for power, left := max(d.Weight, -1), scale; power >= 0 || left > 0; power-- {
		digits := 4
		if power < 0 {
			digits = min(left, 4)
			left -= digits
		}
		n = n.timesPlus(powersOfTen[digits], uint64(d.Group(power))/powersOfTen[4-digits])
	}
	if d.Negative {
		n = n.negated()
	}
	return n, true
}

// AppendScaled undoes Unscaled.
func AppendScaled(dst []byte, n Int, scale int) []byte {
	negative := int64(n.High) < 0
	if negative {
		n = n.negated()
	}
	var text [MaxDigits + 4]byte
	at := len(text)
	for digits := 0; n != (Int{}) || digits <= scale; digits++ {
		if digits == scale && scale > 0 {
			at--
			text[at] = '.'
		}
		var digit uint64
		if n.High == 0 {
			n.Low, digit = n.Low/10, n.Low%10
		} else {
			n.Low, digit = bits.Div64(n.High%10, n.Low, 10)
			n.High /= 10
		}
		at--
		text[at] = '0' + byte(digit)
	}
	if negative {
		at--
		text[at] = '-'
	}
	// The text is parsed from the end of dst, since the array would otherwise move to the heap.
	start := len(dst)
	dst = append(dst, text[at:]...)
	parsed, err := change.AppendParsed(dst, change.Decimal, dst[start:])
	if err != nil {
		return append(dst[:start], change.Absent...)
	}
	return append(parsed[:start], parsed[len(dst):]...)
}
