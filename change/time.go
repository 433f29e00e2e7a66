package change

import (
	"bytes"
	"math"
	"strconv"
	"time"
)

// The distance from the Unix epoch to the epoch of dates and timestamps.
const (
	EpochDays   = 10957
	EpochMicros = EpochDays * microsPerDay
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86400
	microsPerDay    = secondsPerDay * microsPerSecond
)

// Infinity returns 1 or -1 if a date or timestamp is that infinity, and otherwise 0.
func Infinity(kind Kind, moment int64) int {
	switch highest := highestMoment(kind); moment {
	case highest:
		return 1
	case -highest - 1:
		return -1
	default:
		return 0
	}
}

func highestMoment(kind Kind) int64 {
	if kind == Date {
		return math.MaxInt32
	}
	return math.MaxInt64
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	for bound := uint64(10); width > 1; width, bound = width-1, bound*10 {
		if n < bound {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendUint(dst, n, 10)
}

func appendClock(dst []byte, micros uint64) []byte {
	seconds, fraction := micros/microsPerSecond, micros%microsPerSecond
	dst = append(appendPadded(dst, seconds/3600, 2), ':')
	dst = append(appendPadded(dst, seconds/60%60, 2), ':')
	dst = appendPadded(dst, seconds%60, 2)
	if fraction == 0 {
		return dst
	}
	return bytes.TrimRight(appendPadded(append(dst, '.'), fraction, 6), "0")
}

func appendMoment(dst []byte, kind Kind, moment int64) []byte {
	switch Infinity(kind, moment) {
	case 1:
		return append(dst, "infinity"...)
	case -1:
		return append(dst, "-infinity"...)
	}
	days, micros := moment, int64(0)
	if kind != Date {
		if days, micros = moment/microsPerDay, moment%microsPerDay; micros < 0 {
			days, micros = days-1, micros+microsPerDay
		}
	}
	year, month, day := time.Unix((days+EpochDays)*secondsPerDay, 0).UTC().Date()
	dst = append(appendPadded(dst, uint64(max(year, 1-year)), 4), '-')
	dst = append(appendPadded(dst, uint64(month), 2), '-')
	dst = appendPadded(dst, uint64(day), 2)
	if kind != Date {
		dst = appendClock(append(dst, ' '), uint64(micros))
	}
	if kind == TimestampTZ {
		dst = append(dst, "+00"...)
	}
	if year <= 0 {
		dst = append(dst, " BC"...)
	}
	return dst
}

// appendParsedMoment keeps the text of a date that names no day; see [Kind.OffCalendar].
func appendParsedMoment(dst []byte, kind Kind, text []byte) ([]byte, error) {
	switch string(text) {
	case "infinity":
		return appendInteger(dst, kind.Width(), highestMoment(kind)), nil
	case "-infinity":
		return appendInteger(dst, kind.Width(), -highestMoment(kind)-1), nil
	}
	s := scanner{rest: text}
	year := s.number()
	month := s.numberAfter("-")
	day := s.numberAfter("-")
	var micros int64
	if kind != Date {
		s.expect(" ")
		micros = s.clock(1)
		s.require(micros <= microsPerDay)
	}
	if kind == TimestampTZ {
		micros -= s.zone() * microsPerSecond
	}
	noYear := year == 0
	if s.skip(" BC") {
		year = 1 - year
	}
	if s.finish() != nil || len(text) < len(time.DateOnly) {
		return dst, errSyntax
	}
	midnight := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	if _, m, d := midnight.Date(); noYear || int64(m) != month || int64(d) != day {
		return append(dst, text...), nil
	}
	days := midnight.Unix()/secondsPerDay - EpochDays
	if kind == Date {
		s.require(max(days, -days) < math.MaxInt32)
		return appendInteger(dst, 4, days), s.finish()
	}
	// The margin leaves room for the time of day and the zone.
	const maxDays = math.MaxInt64/microsPerDay - 2
	moment := days*microsPerDay + micros
	s.require(max(days, -days) <= maxDays && max(moment, -moment) < maxDays*microsPerDay)
	return appendInteger(dst, 8, moment), s.finish()
}

// SplitInterval takes an Interval value apart.
func SplitInterval(value []byte) (months, days int32, micros int64) {
	return int32(Int(value[12:16])), int32(Int(value[8:12])), Int(value[:8])
}

// AppendInterval appends an Interval cell.
func AppendInterval(dst []byte, months, days int32, micros int64) []byte {
	dst, start := BeginCell(dst)
	return EndCell(appendIntervalValue(dst, int64(months), int64(days), micros), start)
}

func appendIntervalValue(dst []byte, months, days, micros int64) []byte {
	return appendInteger(appendInteger(appendInteger(dst, 8, micros), 4, days), 4, months)
}

func appendInterval(dst, value []byte) []byte {
	months, days, micros := SplitInterval(value)
	if sign := Infinity(Timestamp, micros); sign != 0 && sign == Infinity(Date, int64(days)) && months == days {
		return appendMoment(dst, Timestamp, micros)
	}
	start, afterNegative := len(dst), false
	separate := func(negative bool) {
		if len(dst) > start {
			dst = append(dst, ' ')
		}
		if negative {
			dst = append(dst, '-')
		} else if afterNegative {
			dst = append(dst, '+')
		}
		afterNegative = negative
	}
	for i, count := range [...]int64{int64(months / 12), int64(months % 12), int64(days)} {
		if count == 0 {
			continue
		}
		separate(count < 0)
		dst = append(strconv.AppendInt(dst, max(count, -count), 10), [...]string{" year", " mon", " day"}[i]...)
		if count != 1 {
			dst = append(dst, 's')
		}
	}
	if micros == 0 && len(dst) > start {
		return dst
	}
	separate(micros < 0)
	return appendClock(dst, uint64(max(micros, -micros)))
}

func appendParsedInterval(dst, text []byte) ([]byte, error) {
	switch string(text) {
	case "infinity":
		return appendIntervalValue(dst, math.MaxInt32, math.MaxInt32, math.MaxInt64), nil
	case "-infinity":
		return appendIntervalValue(dst, math.MinInt32, math.MinInt32, math.MinInt64), nil
	}
	var months, days, micros int64
	s := scanner{rest: text}
	for more := true; more && !s.failed; more = s.skip(" ") {
		sign := s.sign()
		beforeNumber := s
		switch count := sign * s.number(); {
		case s.skip(" year"):
			months += 12 * count
		case s.skip(" mon"):
			months += count
		case s.skip(" day"):
			days += count
		default:
			s = beforeNumber
			micros = s.clock(sign)
			s.require(len(s.rest) == 0)
		}
		s.skip("s")
	}
	s.require(months == int64(int32(months)) && days == int64(int32(days)))
	return appendIntervalValue(dst, months, days, micros), s.finish()
}
