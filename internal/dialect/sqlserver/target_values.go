package sqlserver

import (
	"database/sql/driver"
	"encoding/binary"
	"math"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	// The years 1 to 9999, in days since 2000.
	firstStorableDay, lastStorableDay = -730119, 2921939
	// The documented range of floats leaves out the subnormal ones.
	leastReal, leastFloat = 0x1p-126, 0x1p-1022
)

// holds reports whether the column stores a value unchanged. It may be called concurrently.
func (c storedColumn) holds(value []byte) bool {
	c.buffer = nil
	_, exact := c.driverValue(value)
	return exact
}

// driverValue converts a value for a bulk copy into the column's staged type.
// The driver would wrap, clamp or cut one that is not exact.
func (c *storedColumn) driverValue(value []byte) (_ driver.Value, exact bool) {
	switch kind := c.cells.Kind; {
	case c.isBytes():
		return value, (c.MaxLength == Unbounded || len(value) <= c.MaxLength) && (c.Base != "binary" || len(value) == c.MaxLength)
	case !c.isScalar():
		if kind != change.Text && kind != change.JSON && kind != change.Native {
			value = change.AppendText(nil, kind, value)
		}
		if c.buffer == nil {
			c.buffer = make([]byte, 0, 2*len(value)) // The driver takes nil for NULL.
		}
		c.buffer, exact = appendCodeUnits(c.buffer[:0], value)
		return c.buffer, exact && (c.length() == 0 || len(c.buffer) <= 2*c.length())
	case kind == change.Bool:
		return value[0] != 0, true
	case kind == change.Int16, kind == change.Int32, kind == change.Int64:
		n := change.Int(value)
		return n, c.Base != "tinyint" || n == int64(uint8(n))
	case kind == change.Float32, kind == change.Float64:
		f, least := change.Float(value), leastFloat
		if c.Base == "real" {
			least = leastReal
		}
		return f, math.Abs(f) >= least && !math.IsInf(f, 0) || math.Float64bits(f) == 0 || c.cells.Engine == Engine
	case kind == change.Decimal:
		return c.digits(value)
	case kind == change.UUID:
		c.buffer = AppendSwappedGUID(c.buffer[:0], value)
		return c.buffer, true
	case kind == change.Text: // A context's table may have any types.
		return nil, false
	default:
		at, exact := c.moment(value)
		return at, exact && c.holdsMoment(at)
	}
}

// appendCodeUnits undoes appendUTF16. It reports whether the text has UTF-16 at all.
func appendCodeUnits(dst, text []byte) (_ []byte, valid bool) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			if len(text) < 3 || text[0] != 0xed || text[1]&0xe0 != 0xa0 || text[2]&0xc0 != 0x80 {
				return dst, false
			}
			r, size = 0xd000|rune(text[1]&0x3f)<<6|rune(text[2]&0x3f), 3
		} else if r > math.MaxUint16 {
			var high rune
			high, r = utf16.EncodeRune(r)
			dst = binary.LittleEndian.AppendUint16(dst, uint16(high))
		}
		dst, text = binary.LittleEndian.AppendUint16(dst, uint16(r)), text[size:]
	}
	return dst, true
}

func (c *storedColumn) digits(value []byte) (text string, exact bool) {
	c.buffer = change.AppendText(c.buffer[:0], change.Decimal, value)
	if text = string(c.buffer); strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "-0"), ".")
	return text, change.SplitDecimal(value).Finite && len(whole) <= c.Precision-c.Scale && len(fraction) <= c.Scale
}

// momentLayouts take any decimals after the seconds.
var momentLayouts = []string{time.DateTime, time.DateTime + "Z07:00", time.DateTime + "Z07", time.RFC3339, "2006-01-02T15:04:05", time.DateOnly}

func (c *storedColumn) moment(value []byte) (time.Time, bool) {
	kind := c.cells.Kind
	if kind == change.Native {
		layouts := momentLayouts
		if c.Base == "time" {
			layouts = []string{time.TimeOnly}
		}
		for _, layout := range layouts {
			if at, err := time.Parse(layout, string(value)); err == nil {
				return at, true
			}
		}
		return time.Time{}, false
	} else if kind.OffCalendar(value) {
		return time.Time{}, false
	}
	n, perDay := change.Int(value), int64(microsPerDay)
	if kind == change.Date {
		perDay = 1
	}
	exact := n >= firstStorableDay*perDay && n < (lastStorableDay+1)*perDay && (kind != change.Time || n < perDay)
	return time.UnixMicro(n*(microsPerDay/perDay) + change.EpochMicros).UTC(), exact
}

func (c *storedColumn) holdsMoment(at time.Time) bool {
	const lastOffset = 14 * 60 * 60
	_, offset := at.Zone()
	switch nanos := at.Nanosecond(); {
	case offset != 0 && (c.Base != "datetimeoffset" || max(offset, -offset) > lastOffset):
		return false
	case c.Base == "datetime": // It counts in 300ths of a second, which show as .000, .003 and .007.
		last := nanos % 1e7
		return at.Year() >= 1753 && (last == 0 || last == 3e6 || last == 7e6)
	case c.Base == "smalldatetime":
		return at.Year() >= 1900 && at.Before(time.Date(2079, 6, 7, 0, 0, 0, 0, time.UTC)) && at.Second() == 0 && nanos == 0
	default:
		year := at.UTC().Year()
		return nanos%int(math.Pow10(9-c.Scale)) == 0 && (c.Base == "time" || year >= 1 && year <= 9999)
	}
}

// appendRead appends the cell that a value from [Column.Select] was made of, or an absent one.
func (c *storedColumn) appendRead(dst []byte, value driver.Value) []byte {
	kind := c.cells.Kind
	if c.isText() && value != nil {
		text, err := c.appendCell(c.buffer[:0], change.Text, value)
		if c.buffer = text; err != nil {
			return append(dst, change.Absent...)
		}
		return dialect.AppendStored(dst, kind, change.Cell(text).Value())
	}
	if kind == change.TimestampTZ {
		kind = change.Timestamp // Both count from the same instant.
	}
	extended, err := c.appendCell(dst, kind, value)
	if err != nil {
		return append(dst, change.Absent...)
	}
	return extended
}
