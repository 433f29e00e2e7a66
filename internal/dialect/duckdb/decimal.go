//go:build cgo

package duckdb

import (
	"math/bits"

	"tailrace/change"
)

// int128 is laid out as DuckDB's HUGEINT.
type int128 struct{ low, high uint64 }

var powersOfTen = [...]uint64{1, 10, 100, 1000, 10000}

func (n int128) negated() int128 {
	low, borrow := bits.Sub64(0, n.low, 0)
	return int128{low, -n.high - borrow}
}

func (n int128) timesPlus(factor, addend uint64) int128 {
	high, low := bits.Mul64(n.low, factor)
	low, carry := bits.Add64(low, addend, 0)
	return int128{low, n.high*factor + high + carry}
}

// unscaled returns a decimal times ten to the scale, and whether DECIMAL(precision,scale) holds it.
func unscaled(value []byte, precision, scale int) (n int128, fits bool) {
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

// appendScaled undoes unscaled.
func appendScaled(dst []byte, n int128, scale int) []byte {
	negative := int64(n.high) < 0
	if negative {
		n = n.negated()
	}
	var text [maxPrecision + 4]byte
	at := len(text)
	for digits := 0; n != (int128{}) || digits <= scale; digits++ {
		if digits == scale && scale > 0 {
			at--
			text[at] = '.'
		}
		var digit uint64
		if n.high == 0 {
			n.low, digit = n.low/10, n.low%10
		} else {
			n.low, digit = bits.Div64(n.high%10, n.low, 10)
			n.high /= 10
		}
		at--
		text[at] = '0' + byte(digit)
	}
	if negative {
		at--
		text[at] = '-'
	}
	parsed, err := change.AppendParsed(dst, change.Decimal, text[at:])
	if err != nil {
		return append(dst, change.Absent...)
	}
	return parsed
}
