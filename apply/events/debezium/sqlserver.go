package debezium

import (
	"bytes"
	"strconv"
	"time"

	"tailrace/change"
	"tailrace/internal/spelling"
)

// sqlServerField has the types that Debezium treats in a way of their own. Times finer than a microsecond come as text.
func sqlServerField(t change.Type, base string) (_ field, found bool) {
	switch {
	case t.Engine != sqlServer:
	case base == "datetime" || base == "smalldatetime":
		// A datetime counts thirds of a hundredth of a second, which the server prints as the nearest millisecond.
		return logical("int64", "time.Timestamp", func(_ *Encoder, dst, value []byte) ([]byte, bool) {
			return strconv.AppendInt(dst, time.UnixMicro(change.Int(value)+change.EpochMicros).Round(time.Millisecond).UnixMilli(), 10), true
		}), true
	case t.Kind == change.UUID:
		return plain("string", func(e *Encoder, dst, value []byte) ([]byte, bool) {
			e.text = spelling.AppendText(e.text[:0], change.UUID, value)
			return writeString(e, dst, bytes.ToUpper(e.text))
		}), true
	case t.Kind != change.Native:
	case base == "time":
		return logical("int64", "time.NanoTime", nanosSince(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC), time.TimeOnly)), true
	case base == "datetime2":
		return logical("int64", "time.NanoTimestamp", nanosSince(time.Unix(0, 0), time.DateTime)), true
	case base == "datetimeoffset":
		return logical("string", "time.ZonedTimestamp", inUTC("2006-01-02T15:04:05.9999999", time.DateTime+"Z07:00")), true
	}
	return field{}, false
}

func nanosSince(epoch time.Time, layout string) writer {
	return func(_ *Encoder, dst, value []byte) ([]byte, bool) {
		moment, err := time.Parse(layout, string(value))
		since := moment.Sub(epoch)
		return strconv.AppendInt(dst, since.Nanoseconds(), 10), err == nil && epoch.Add(since).Equal(moment)
	}
}
