package binlog

// A DECIMAL is stored in groups of nine digits, with a shorter group at either end.
const groupDigits = 9

var (
	groupSizes  = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}
	powersOfTen = [groupDigits + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
)

func decimalSize(digits int) int { return digits/groupDigits*4 + groupSizes[digits%groupDigits] }

// appendDigits prints exactly so many digits.
func appendDigits(dst []byte, n uint64, digits int) []byte {
	dst = append(dst, "000000000"[:digits]...)
	for at := len(dst) - 1; digits > 0; at, digits, n = at-1, digits-1, n/10 {
		dst[at] += byte(n % 10)
	}
	return dst
}

// appendDecimal prints a DECIMAL, whose first bit is set unless all its bits are inverted for a minus.
func appendDecimal(dst []byte, c *cursor, precision, scale int) []byte {
	negative, first := len(c.rest) > 0 && c.rest[0]&0x80 == 0, true
	if negative {
		dst = append(dst, '-')
	}
	appendGroup := func(digits int) {
		if digits == 0 {
			return
		}
		n, width := c.big(groupSizes[digits]), 8*groupSizes[digits]
		if first {
			n, first = n^1<<(width-1), false
		}
		if negative {
			n ^= 1<<width - 1
		}
		dst = appendDigits(dst, n, digits)
	}
	start, whole := len(dst), precision-scale
	dst = append(dst, '0')
	appendGroup(whole % groupDigits)
	for range whole / groupDigits {
		appendGroup(groupDigits)
	}
	significant := dst[start:]
	for len(significant) > 1 && significant[0] == '0' {
		significant = significant[1:]
	}
	if dst = append(dst[:start], significant...); scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		appendGroup(min(left, groupDigits))
	}
	return dst
}

// packed is the server's form of a time. Its absolute value holds, from the low
// end: 24 bits of microseconds, 6 of seconds, 6 of minutes, and then either the
// hours, or 5 bits of hours, 5 of days and year*13+month.
type packed int64

// readPacked reads a stored time: one number, offset by half its range, whose bytes after wholeSize are the fraction.
func readPacked(c *cursor, wholeSize int) packed {
	size := len(c.rest)
	n := int64(c.big(size) - 1<<(8*size-1))
	magnitude, fractionBits := uint64(max(n, -n)), 8*(size-wholeSize)
	p := packed(magnitude>>fractionBits<<24 | fractionMicros(magnitude&(1<<fractionBits-1), size-wholeSize))
	if n < 0 {
		return -p
	}
	return p
}

// fractionMicros scales a fraction of a second that is stored with two digits a byte.
func fractionMicros(fraction uint64, size int) uint64 { return fraction * powersOfTen[6-2*size] }

func (p packed) clock() (hours, minutes, seconds, micros uint64) {
	n := uint64(max(p, -p))
	return n >> 36, n >> 30 & 63, n >> 24 & 63, n & (1<<24 - 1)
}

func (p packed) duration() int64 {
	hours, minutes, seconds, micros := p.clock()
	total := int64(((hours*60+minutes)*60+seconds)*1e6 + micros)
	if p < 0 {
		return -total
	}
	return total
}

func (p packed) date() (year, month, day uint64) {
	months := uint64(p) >> 46
	return months / 13, months % 13, uint64(p) >> 41 & 31
}

func appendDate(dst []byte, year, month, day uint64) []byte {
	dst = append(appendDigits(dst, year, 4), '-')
	dst = append(appendDigits(dst, month, 2), '-')
	return appendDigits(dst, day, 2)
}

func appendDateTime(dst []byte, p packed, scale int) []byte {
	year, month, day := p.date()
	return appendTime(append(appendDate(dst, year, month, day), ' '), p&(1<<41-1), scale)
}

func appendTime(dst []byte, p packed, scale int) []byte {
	if p < 0 {
		dst = append(dst, '-')
	}
	hours, minutes, seconds, micros := p.clock()
	if hours >= 100 {
		dst = appendDigits(dst, hours/100, 1)
	}
	dst = append(appendDigits(dst, hours, 2), ':')
	dst = append(appendDigits(dst, minutes, 2), ':')
	if dst = appendDigits(dst, seconds, 2); scale == 0 {
		return dst
	}
	return appendDigits(append(dst, '.'), micros/powersOfTen[6-scale], scale)
}
