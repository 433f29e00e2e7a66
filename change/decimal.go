package change

import (
	"bytes"
	"encoding/binary"
)

// A Decimal is four 16-bit fields (the number of groups, the power of 10,000 of
// the first, the sign, the digits after the point) and then its groups of four
// digits, with none that is zero at either end.
const (
	decimalHeader = 8

	signNegative    = 0x4000
	signNaN         = 0xc000
	signInfinity    = 0xd000
	signNegInfinity = 0xf000

	// infinityScale is what PostgreSQL sends as the scale of an infinity.
	infinityScale = 32

	maxWholeDigits    = 131072
	maxFractionDigits = 16383
)

var decimalSpecials = map[uint16]string{signNaN: "NaN", signInfinity: "Infinity", signNegInfinity: "-Infinity"}

// DecimalParts is a Decimal value taken apart.
type DecimalParts struct {
	groups []byte
	// Weight is the power of 10,000 of the most significant group.
	Weight int
	// Scale is the number of digits after the point.
	Scale    int
	Negative bool
	// Finite is false for NaN and the infinities.
	Finite bool
}

// SplitDecimal takes a Decimal value apart.
func SplitDecimal(value []byte) DecimalParts {
	sign := binary.BigEndian.Uint16(value[4:])
	return DecimalParts{
		groups:   value[decimalHeader:],
		Weight:   int(Int(value[2:4])),
		Scale:    int(Int(value[6:8])),
		Negative: sign == signNegative,
		Finite:   sign <= signNegative,
	}
}

// Group returns the four digits that count the given power of 10,000.
func (d DecimalParts) Group(power int) int {
	at := 2 * (d.Weight - power)
	if at < 0 || at >= len(d.groups) {
		return 0
	}
	return int(binary.BigEndian.Uint16(d.groups[at:]))
}

func appendDecimalText(dst, value []byte) []byte {
	d := SplitDecimal(value)
	if !d.Finite {
		return append(dst, decimalSpecials[binary.BigEndian.Uint16(value[4:])]...)
	}
	if d.Negative {
		dst = append(dst, '-')
	}
	top := max(d.Weight, 0)
	dst = appendPadded(dst, uint64(d.Group(top)), 1)
	for power := top - 1; power >= 0; power-- {
		dst = appendPadded(dst, uint64(d.Group(power)), 4)
	}
	if d.Scale == 0 {
		return dst
	}
	dst = append(dst, '.')
	end := len(dst) + d.Scale
	for power := -1; len(dst) < end; power-- {
		dst = appendPadded(dst, uint64(d.Group(power)), 4)
	}
	return dst[:end]
}

func appendParsedDecimal(dst, text []byte) ([]byte, error) {
	if len(text) > 0 && text[len(text)-1] > '9' {
		return appendSpecialDecimal(dst, text)
	}
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(digits, []byte("."))
	if len(whole)+len(fraction) == 0 || len(whole) > maxWholeDigits || len(fraction) > maxFractionDigits {
		return dst, errSyntax
	}
	header := len(dst)
	dst = append(dst, make([]byte, decimalHeader)...)
	first, end := len(dst), len(dst)
	wholeGroups := (len(whole) + 3) / 4
	weight := wholeGroups - 1
	for at := len(whole) - 4*wholeGroups; at < len(whole)+len(fraction); at += 4 {
		group := 0
		for i := at; i < at+4; i++ {
			digit := byte('0')
			if i >= 0 && i < len(whole) {
				digit = whole[i]
			} else if i >= len(whole) && i < len(whole)+len(fraction) {
				digit = fraction[i-len(whole)]
			}
			if digit < '0' || digit > '9' {
				return dst, errSyntax
			}
			group = 10*group + int(digit-'0')
		}
		if group == 0 && len(dst) == first {
			weight--
			continue
		}
		if dst = binary.BigEndian.AppendUint16(dst, uint16(group)); group != 0 {
			end = len(dst)
		}
	}
	if end > first {
		binary.BigEndian.PutUint16(dst[header:], uint16((end-first)/2))
		binary.BigEndian.PutUint16(dst[header+2:], uint16(weight))
		if negative {
			binary.BigEndian.PutUint16(dst[header+4:], signNegative)
		}
	}
	binary.BigEndian.PutUint16(dst[header+6:], uint16(len(fraction)))
	return dst[:end], nil
}

func appendSpecialDecimal(dst, text []byte) ([]byte, error) {
	for sign, name := range decimalSpecials {
		if name != string(text) {
			continue
		}
		dst = binary.BigEndian.AppendUint16(append(dst, 0, 0, 0, 0), sign)
		if sign == signNaN {
			return append(dst, 0, 0), nil
		}
		return append(dst, 0, infinityScale), nil
	}
	return dst, errSyntax
}
