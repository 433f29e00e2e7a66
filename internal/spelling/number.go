package spelling

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"tailrace/change"
)

const maxExponent = 1000

var (
	errNumber    = errors.New("the value is not a number; for forms such as 1.234,5 set decimal_mark and thousands")
	errAmbiguous = errors.New("the point may mark decimals or thousands: set decimal_mark, and thousands if there is such a mark")
)

func allDigits(text []byte) bool {
	for _, b := range text {
		if b-'0' > 9 {
			return false
		}
	}
	return true
}

func (p *Parser) appendNumber(dst, text []byte) ([]byte, error) {
	kind := p.Type.Kind
	isFloat := kind == change.Float32 || kind == change.Float64
	isInteger := !isFloat && kind != change.Decimal
	if isInteger && allDigits(text) || !isInteger && text[len(text)-1] > '9' && !bytes.ContainsAny(text, "0123456789") {
		return p.appendPlain(dst, text)
	}
	whole, fraction, exponent, err := p.splitNumber(text)
	if err != nil {
		return dst, err
	}
	if (p.DoubtPoint || isInteger) && p.DecimalMark == "" && p.Thousands == "" && exponent == 0 &&
		len(fraction) == 3 && len(whole) > 0 && len(whole) <= 3 && whole[0] != '0' {
		return dst, errAmbiguous
	}
	whole, fraction = shift(whole, fraction, exponent)
	scale := len(fraction)
	if isInteger || p.Type.Precision > 0 && !p.Exact {
		scale, fraction = max(p.Type.Scale, 0), bytes.TrimRight(fraction, "0")
		if len(fraction) > scale {
			return dst, fmt.Errorf("the number has more than %d decimals", scale)
		}
		if room := max(p.Type.Precision-p.Type.Scale, 0); !isInteger && len(bytes.TrimLeft(whole, "0")) > room {
			return dst, fmt.Errorf("the number has more than %d digits before the point", room)
		}
	}
	start := len(p.scratch)
	if text[0] == '-' {
		p.scratch = append(p.scratch, '-')
	}
	if p.scratch = append(append(p.scratch, '0'), whole...); scale > 0 {
		p.scratch = appendZeros(append(append(p.scratch, '.'), fraction...), scale-len(fraction))
	}
	return p.appendPlain(dst, p.scratch[start:])
}

func (p *Parser) appendPlain(dst, text []byte) ([]byte, error) {
	kind := p.Type.Kind
	parsed, err := change.AppendParsed(dst, kind, text)
	underflows := err == nil && (kind == change.Float32 || kind == change.Float64) &&
		change.Float(change.Cell(parsed[len(dst):]).Value()) == 0 && bytes.ContainsAny(text, "123456789")
	if err != nil || underflows {
		return dst, fmt.Errorf("the value is not a number that fits %s", kind)
	}
	if (kind == change.Float32 || kind == change.Float64) && !p.Nearest && Rounds(text, 8*kind.Width()) {
		return dst, fmt.Errorf("the number has more digits than %s holds: round it, or take the nearest with float()", kind)
	}
	return parsed, nil
}

// Rounds reports whether the nearest float of so many bits differs from a number in one of the digits that are written.
// So 0.1 is kept, and 16777217 is not in 32 bits. What is no finite number does not round.
func Rounds(number []byte, bits int) bool {
	var buffers [3][40]byte
	digits := appendSignificant(buffers[0][:0], number)
	if len(digits) <= 6 || bits == 64 && len(digits) <= 15 {
		return false
	}
	nearest, err := strconv.ParseFloat(string(number), bits)
	for _, places := range [...]int{-1, len(digits) - 1} {
		if err != nil || bytes.Equal(digits, appendSignificant(buffers[1][:0], strconv.AppendFloat(buffers[2][:0], nearest, 'e', places, bits))) {
			return false
		}
	}
	return true
}

func appendSignificant(dst, number []byte) []byte {
	for _, b := range number {
		if b == 'e' || b == 'E' {
			break
		} else if b-'0' <= 9 && (b != '0' || len(dst) > 0) {
			dst = append(dst, b)
		}
	}
	for len(dst) > 0 && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// splitNumber returns the digits before and after the decimal mark. They lie one after the other in the scratch.
func (p *Parser) splitNumber(text []byte) (whole, fraction []byte, exponent int, err error) {
	if text[0] == '-' || text[0] == '+' {
		text = text[1:]
	}
	if at := max(bytes.IndexByte(text, 'e'), bytes.IndexByte(text, 'E')); at >= 0 {
		if exponent, err = strconv.Atoi(string(text[at+1:])); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return nil, nil, 0, errNumber
		}
		text = text[:at]
	}
	whole, fraction, _ = bytes.Cut(text, []byte(cmp.Or(p.DecimalMark, ".")))
	p.scratch = p.scratch[:0]
	for first := true; p.Thousands != ""; first = false {
		group, rest, more := bytes.Cut(whole, []byte(p.Thousands))
		// Groups of two are Indian. The last one always has three digits.
		if more && (len(group) == 0 || len(group) > 3 || first && group[0] == '0' || !first && len(group) < 2) || !more && !first && len(group) != 3 {
			return nil, nil, 0, errNumber
		}
		if !more {
			break
		}
		p.scratch, whole = append(p.scratch, group...), rest
	}
	p.scratch = append(append(p.scratch, whole...), fraction...)
	if len(p.scratch) == 0 || !allDigits(p.scratch) {
		return nil, nil, 0, errNumber
	}
	point := len(p.scratch) - len(fraction)
	if exponent == 0 {
		return p.scratch[:point], p.scratch[point:], 0, nil
	}
	// Zeros on the side that the point moves to give it room.
	digits := len(p.scratch)
	lead := max(-exponent-point, 0)
	p.scratch = appendZeros(append(appendZeros(p.scratch, lead), p.scratch[:digits]...), exponent-len(fraction))
	return p.scratch[digits : digits+lead+point], p.scratch[digits+lead+point:], exponent, nil
}

// shift moves the point within digits that splitNumber returned.
func shift(whole, fraction []byte, exponent int) (shiftedWhole, shiftedFraction []byte) {
	digits := whole[:len(whole)+len(fraction)]
	return digits[:len(whole)+exponent], digits[len(whole)+exponent:]
}

func appendZeros(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, '0')
	}
	return dst
}
