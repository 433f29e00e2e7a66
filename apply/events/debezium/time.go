package debezium

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"tailrace/change"
)

const (
	microDigits, milliDigits = 6, 3
	microsPerDay             = 24 * 3600 * 1e6
	// A month is a twelfth of 365.25 days.
	microsPerMonth = microsPerDay * 36525 / 1200
	// These stand for a timestamp's infinities.
	infinity, negativeInfinity = 9223372036825200000, -9223372036832400000
)

// timeField takes the declared digits after the point, or -1.
func timeField(t change.Type, digits int) field {
	if digits < 0 && t.Engine == mysql {
		digits = 0
	} else if digits < 0 || digits > microDigits {
		digits = microDigits
	}
	unit, micro := int64(1), "Micro"
	if digits <= milliDigits {
		unit, micro = 1000, ""
	}
	switch t.Kind {
	case change.Date:
		return logical("int32", "time.Date", writeDate)
	case change.Time:
		return logical(map[int64]string{1: "int64", 1000: "int32"}[unit], "time."+micro+"Time", func(_ *Encoder, dst, value []byte) ([]byte, bool) {
			return strconv.AppendInt(dst, change.Int(value)/unit, 10), change.Int(value)%unit == 0
		})
	case change.Timestamp:
		return logical("int64", "time."+micro+"Timestamp", timestampWriter(unit))
	case change.TimestampTZ:
		return logical("string", "time.ZonedTimestamp", zonedWriter(digits))
	default:
		if t.Engine == mysql {
			return logical("int64", "time.MicroTime", writeDuration)
		}
		return logical("int64", "time.MicroDuration", writeDuration)
	}
}

func writeDate(_ *Encoder, dst, value []byte) ([]byte, bool) {
	if change.Date.OffCalendar(value) {
		return dst, false
	}
	days := change.Int(value)
	return strconv.AppendInt(dst, days+change.EpochDays, 10), change.Infinity(change.Date, days) == 0 && days+change.EpochDays <= math.MaxInt32
}

func timestampWriter(unit int64) writer {
	return func(_ *Encoder, dst, value []byte) ([]byte, bool) {
		if change.Timestamp.OffCalendar(value) {
			return dst, false
		}
		switch micros := change.Int(value); change.Infinity(change.Timestamp, micros) {
		case 1:
			return strconv.AppendInt(dst, infinity, 10), true
		case -1:
			return strconv.AppendInt(dst, negativeInfinity, 10), true
		default:
			return strconv.AppendInt(dst, (micros+change.EpochMicros)/unit, 10), micros < infinity-change.EpochMicros && micros%unit == 0
		}
	}
}

func zonedWriter(digits int) writer {
	// Go has a fast path for RFC 3339, but it drops the zeros at the end.
	zeros := "." + strings.Repeat("0", digits)
	return func(_ *Encoder, dst, value []byte) ([]byte, bool) {
		if change.TimestampTZ.OffCalendar(value) {
			return dst, false
		}
		micros := change.Int(value)
		if change.Infinity(change.TimestampTZ, micros) != 0 {
			return append(change.AppendText(append(dst, '"'), change.TimestampTZ, value), '"'), true
		}
		moment := time.Unix(micros/1e6+change.EpochMicros/1e6, micros%1e6*1000).UTC()
		if dst = append(dst, '"'); moment.Year() > 9999 {
			dst = append(dst, '+')
		}
		dst = moment.AppendFormat(dst, time.RFC3339Nano)
		dst = dst[:len(dst)-len("Z")]
		if written := len(dst) - bytes.LastIndexByte(dst, ':') - len(":00"); digits > 0 && written < len(zeros) {
			dst = append(dst, zeros[written:]...)
		}
		return append(dst, `Z"`...), true
	}
}

func writeDuration(_ *Encoder, dst, value []byte) ([]byte, bool) {
	months, days, micros := change.SplitInterval(value)
	rough := float64(months)*microsPerMonth + float64(days)*microsPerDay + float64(micros)
	return strconv.AppendInt(dst, int64(months)*microsPerMonth+int64(days)*microsPerDay+micros, 10), math.Abs(rough) < infinity
}
