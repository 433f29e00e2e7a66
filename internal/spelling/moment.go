package spelling

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"tailrace/change"
)

var (
	patternPart = regexp.MustCompile(`'[^']*'|y+|M+|d+|H+|h+|m+|s+|S+|E+|X+|.`)
	layoutParts = map[string]string{
		"yyyy": "2006", "yy": "06", "MMMM": "January", "MMM": "Jan", "MM": "01", "M": "1", "dd": "02", "d": "2",
		"EEEE": "Monday", "EEE": "Mon", "HH": "15", "H": "15", "hh": "03", "h": "3", "mm": "04", "ss": "05", "a": "PM",
		"SSS": "000", "SSSSSS": "000000", "Z": "Z0700", "X": "Z07", "XX": "Z0700", "XXX": "Z07:00", "'T'": "T", "T": "T",
	}
	errNoZone = errors.New("the timestamp names no time zone: set time_zone")
)

// PartialLayout turns a pattern in the manner of Java, such as dd/MM/yyyy HH:mm, into one of package time.
func PartialLayout(pattern string) (string, error) {
	var layout string
	for _, part := range patternPart.FindAllString(pattern, -1) {
		if part[0] == 'S' && !strings.HasSuffix(layout, ".") && !strings.HasSuffix(layout, ",") { // Go would take it for three zeros.
			return "", fmt.Errorf("the pattern %q needs a point or comma before %s", pattern, part)
		} else if known, found := layoutParts[part]; found {
			part = known
		} else if strings.Trim(part, " /.,:-") != "" {
			return "", fmt.Errorf("the pattern %q has the unknown part %s; an example is dd/MM/yyyy HH:mm:ss", pattern, part)
		}
		layout += part
	}
	return layout, nil
}

// Layout is PartialLayout for [Parser.Layout], whose pattern must tell a whole value of the kind.
func Layout(pattern string, kind change.Kind) (string, error) {
	layout, err := PartialLayout(pattern)
	has := func(letter string) bool { return strings.Contains(pattern, letter) }
	switch {
	case pattern == "" || err != nil:
	case kind != change.Date && kind != change.Time && kind != change.Timestamp && kind != change.TimestampTZ:
		return "", errors.New("only dates, times and timestamps have a pattern")
	case kind != change.Time && (!has("y") || !has("M") || !has("d")):
		return "", fmt.Errorf("the pattern %q needs a year yyyy, a month MM and a day dd", pattern)
	case has("h") != has("a"):
		return "", fmt.Errorf("the pattern %q needs either HH, or hh with a for AM and PM", pattern)
	case kind != change.TimestampTZ && (has("X") || has("Z")):
		return "", fmt.Errorf("the pattern %q has a time zone, so the type must be timestamptz", pattern)
	}
	return layout, err
}

func (p *Parser) appendMoment(dst, text []byte) ([]byte, error) {
	kind := p.Type.Kind
	canonical := p.Exact && p.Layout == "" && (kind == change.Time || bytes.IndexByte(text, '-') >= len("2006"))
	if canonical || kind != change.Time && string(bytes.TrimPrefix(text, []byte("-"))) == "infinity" {
		return change.AppendParsed(dst, kind, text)
	}
	var zoned bool
	if p.Layout == "" {
		text, zoned = p.fromISO(text)
	} else {
		var err error
		if text, zoned, err = p.fromLayout(text); err != nil {
			return dst, err
		}
	}
	parsed, err := change.AppendParsed(dst, kind, text)
	if err != nil && zoned && kind == change.Timestamp {
		return dst, errors.New("the value is not a timestamp without a zone: declare timestamptz, or give the column a pattern")
	} else if err != nil {
		return dst, fmt.Errorf("the value is not an ISO 8601 %s; for another form give the column a pattern such as dd/MM/yyyy HH:mm", kind)
	}
	value := change.Cell(parsed[len(dst):]).Value()
	switch {
	case kind.OffCalendar(value):
		return dst, errors.New("there is no such day")
	case kind == change.Time && change.Int(value) > (24*time.Hour).Microseconds():
		return dst, errors.New("there is no such time of day")
	case kind == change.TimestampTZ && !zoned:
		return p.appendLocal(dst, change.Int(value))
	}
	return parsed, nil
}

// fromISO respells ISO 8601 as package change reads it.
func (p *Parser) fromISO(text []byte) (respelled []byte, zoned bool) {
	out, clock := p.scratch[:0], text
	text, era := bytes.CutSuffix(text, []byte(" BC"))
	if p.Type.Kind != change.Time {
		end := bytes.IndexAny(text, " T")
		if end < 0 {
			end = len(text)
		}
		// A short first number may be a day or a month.
		if bytes.IndexByte(text, '-') < len("2006") {
			return nil, false
		}
		out, clock = append(out, text[:end]...), text[min(end+1, len(text)):]
		if p.Type.Kind == change.Date && len(bytes.Trim(clock, "0:.")) == 0 {
			clock = nil
		} else if out = append(out, ' '); len(clock) == 0 {
			out = append(out, "00:00:00"...)
		}
	}
	zone := bytes.TrimLeft(clock, "0123456789:.")
	clock, zone = clock[:len(clock)-len(zone)], bytes.TrimLeft(zone, " ")
	if point := bytes.IndexByte(clock, '.'); point >= 0 {
		clock = bytes.TrimSuffix(bytes.TrimRight(clock, "0"), []byte("."))
	}
	if out = append(out, clock...); bytes.Count(clock, []byte(":")) == 1 {
		out = append(out, ":00"...)
	}
	switch {
	case string(zone) == "Z" || string(zone) == "UTC":
		out = append(out, "+00"...)
	case len(zone) == len("+0100") && allDigits(zone[1:]):
		out = append(append(append(out, zone[:3]...), ':'), zone[3:]...)
	default:
		out = append(out, zone...)
	}
	if era {
		out = append(out, " BC"...)
	}
	p.scratch = out
	return out, len(zone) > 0
}

func (p *Parser) fromLayout(text []byte) (respelled []byte, zoned bool, err error) {
	moment, err := time.Parse(p.Layout, string(text))
	if err != nil {
		return nil, false, errors.New("the value does not match the column's pattern, or there is no such day")
	}
	layout := "2006-01-02 15:04:05.999999999"
	switch zoned = strings.Contains(p.Layout, "Z07"); {
	case zoned:
		layout += "-07:00"
	case p.Type.Kind == change.Time:
		layout = "15:04:05.999999999"
	case p.Type.Kind == change.Date && !moment.Truncate(24*time.Hour).Equal(moment):
		return nil, false, errors.New("the date has a time of day: declare timestamp")
	case p.Type.Kind == change.Date:
		layout = time.DateOnly
	}
	p.scratch = moment.AppendFormat(p.scratch[:0], layout)
	return p.scratch, zoned, nil
}

// appendLocal finds the one instant at which the zone's clocks showed a time.
func (p *Parser) appendLocal(dst []byte, wall int64) ([]byte, error) {
	if p.Zone == nil {
		return dst, errNoZone
	}
	offsetAt := func(moment int64) int64 {
		_, seconds := time.UnixMicro(moment + change.EpochMicros).In(p.Zone).Zone()
		return int64(seconds) * time.Second.Microseconds()
	}
	day := (24 * time.Hour).Microseconds()
	before, after := offsetAt(wall-day), offsetAt(wall+day)
	fitsBefore, fitsAfter := offsetAt(wall-before) == before, offsetAt(wall-after) == after
	switch {
	case before != after && fitsBefore == fitsAfter:
		return dst, fmt.Errorf("the clocks of %s skip or repeat this time: write its offset", p.Zone)
	case fitsBefore:
		return change.AppendInt(dst, change.TimestampTZ, wall-before), nil
	default:
		return change.AppendInt(dst, change.TimestampTZ, wall-after), nil
	}
}
