package change

import "math"

// scanner reads the parts of dates and times. It remembers a failure until finish.
type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) finish() error {
	if s.failed || len(s.rest) > 0 {
		return errSyntax
	}
	return nil
}

func (s *scanner) skip(literal string) bool {
	if len(s.rest) < len(literal) || string(s.rest[:len(literal)]) != literal {
		return false
	}
	s.rest = s.rest[len(literal):]
	return true
}

func (s *scanner) expect(literal string) {
	if !s.skip(literal) {
		s.failed = true
	}
}

func (s *scanner) sign() int64 {
	if s.skip("-") {
		return -1
	}
	s.skip("+")
	return 1
}

func (s *scanner) number() (n int64) {
	const maxDigits = 10
	digits := 0
	for ; digits < len(s.rest) && s.rest[digits]-'0' <= 9; digits++ {
		n = 10*n + int64(s.rest[digits]-'0')
	}
	s.rest, s.failed = s.rest[digits:], s.failed || digits == 0 || digits > maxDigits
	return n
}

func (s *scanner) numberAfter(separator string) int64 {
	s.expect(separator)
	return s.number()
}

// require fails the scan unless ok.
func (s *scanner) require(ok bool) { s.failed = s.failed || !ok }

// sixtieths reads minutes or seconds.
func (s *scanner) sixtieths() int64 {
	n := s.number()
	s.require(n < 60)
	return n
}

// clock reads H:MM:SS[.FFFFFF] as microseconds, which it gives the sign.
func (s *scanner) clock(sign int64) int64 {
	const maxHours = math.MaxInt64 / (3600 * microsPerSecond)
	hours := s.number()
	s.expect(":")
	minutes := s.sixtieths()
	s.expect(":")
	micros := sign * ((3600*hours+60*minutes+s.sixtieths())*microsPerSecond + s.fraction())
	// Within maxHours an overflow can only turn the sign.
	s.require(hours <= maxHours && (micros == 0 || micros < 0 == (sign < 0)))
	return micros
}

// fraction reads an optional .FFFFFF as microseconds.
func (s *scanner) fraction() int64 {
	if !s.skip(".") {
		return 0
	}
	before := len(s.rest)
	micros := s.number()
	digits := before - len(s.rest)
	s.require(digits <= 6)
	for ; digits < 6; digits++ {
		micros *= 10
	}
	return micros
}

// zone reads an optional ±HH[:MM[:SS]] as seconds east of UTC.
func (s *scanner) zone() (seconds int64) {
	if len(s.rest) == 0 || s.rest[0] == ' ' {
		return 0
	}
	sign, hours := s.sign(), s.number()
	s.require(hours < 24)
	seconds = 3600 * hours
	for unit := int64(60); unit > 0 && s.skip(":"); unit /= 60 {
		seconds += unit * s.sixtieths()
	}
	return sign * seconds
}
