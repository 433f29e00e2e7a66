package change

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

// clock reads H:MM:SS[.FFFFFF] as microseconds.
func (s *scanner) clock() int64 {
	hours := s.number()
	minutes := s.numberAfter(":")
	micros := (3600*hours + 60*minutes + s.numberAfter(":")) * microsPerSecond
	if !s.skip(".") {
		return micros
	}
	before := len(s.rest)
	fraction := s.number()
	digits := before - len(s.rest)
	s.failed = s.failed || digits > 6
	for ; digits < 6; digits++ {
		fraction *= 10
	}
	return micros + fraction
}

// zone reads an optional ±HH[:MM[:SS]] as seconds east of UTC.
func (s *scanner) zone() (seconds int64) {
	if len(s.rest) == 0 || s.rest[0] == ' ' {
		return 0
	}
	sign := s.sign()
	seconds = 3600 * s.number()
	for unit := int64(60); unit > 0 && s.skip(":"); unit /= 60 {
		seconds += unit * s.number()
	}
	return sign * seconds
}
