package change

import (
	"bytes"
	"strings"
	"testing"
)

func TestTextThatWouldBeMisreadIsRefused(t *testing.T) {
	for kind, texts := range map[Kind][]string{
		Bool:        {"", "maybe"},
		Int16:       {"32768", "1.0"},
		Int64:       {"9223372036854775808"},
		Float32:     {"1e39"},
		Decimal:     {"", "-", ".", "1e5", "1.2.3", "1,5", " 1", strings.Repeat("1", maxWholeDigits+1)},
		Bytes:       {"00", `\x0`, `\xzz`},
		UUID:        {"", "0011", "00112233-4455-6677-8899-aabbccddeeff00"},
		Date:        {"2024-01", "2024-01-01 00:00:00", "9999999-01-01"},
		Time:        {"10:00", "10:60:00", "10:00:60", "-01:00:00", "10:00:00.1234567", "9999999999:00:00"},
		Timestamp:   {"2024-01-01", "2024-01-01 25:00:00", "2024-01-01 00:00:00+02", "300000-01-01 00:00:00", "300000-01-01 00:00:00 BC"},
		TimestampTZ: {"2024-01-01 00:00:00+", "2024-01-01 00:00:00+0530", "2024-01-01 00:00:00+05:99"},
		Interval:    {"", "P1D", "1 week", "2147483648 days", "178956971 years", "2562047788:00:54.775808", "01:00:00 02:00:00"},
		Variant:     {"1"},
	} {
		for _, text := range texts {
			if dst, err := AppendParsed([]byte("kept"), kind, []byte(text)); err == nil || string(dst) != "kept" {
				t.Errorf("%s %.40q gives %.40x and the error %v", kind, text, dst, err)
			}
		}
	}
}

func TestDatesOffTheCalendarKeepTheirText(t *testing.T) {
	for text, kind := range map[string]Kind{
		"0000-00-00": Date, "2024-02-30": Date, "2024-00-15": Date, "0000-01-01": Date,
		"0000-00-00 00:00:00": Timestamp, "2023-02-29 10:00:00.5": TimestampTZ,
	} {
		cell, err := AppendParsed(nil, kind, []byte(text))
		if err != nil {
			t.Fatal(text, err)
		}
		if value := Cell(cell).Value(); !kind.OffCalendar(value) || string(AppendText(nil, kind, value)) != text {
			t.Errorf("%s became %q", text, value)
		}
	}
}

var parsedSamples = []struct {
	kind Kind
	text string
}{
	{Bool, "true"}, {Int32, "-17"}, {Float32, "1.5e+20"}, {Float64, "0.25"}, {Decimal, "-12345.67890"}, {Bytes, `\x00ff`},
	{Date, "0044-03-15 BC"}, {Time, "23:59:59.5"}, {Timestamp, "2024-02-29 10:00:00"}, {TimestampTZ, "2024-02-29 10:00:00.25-03:30"},
	{Interval, "1 year 2 mons -3 days +04:05:06.7"}, {UUID, "00112233-4455-6677-8899-aabbccddeeff"},
}

func TestTextAllocatesNothing(t *testing.T) {
	cell, printed := make([]byte, 0, 64), make([]byte, 0, 64)
	for _, sample := range parsedSamples {
		text := []byte(sample.text)
		if allocations := testing.AllocsPerRun(10, func() {
			cell, _ = AppendParsed(cell[:0], sample.kind, text)
			printed = AppendText(printed[:0], sample.kind, Cell(cell).Value())
		}); allocations != 0 {
			t.Errorf("a %s takes %v allocations", sample.kind, allocations)
		}
	}
}

// FuzzText demands that whatever is read prints as text that gives the same cell.
func FuzzText(f *testing.F) {
	for i, sample := range parsedSamples {
		f.Add(uint8(i), []byte(sample.text))
	}
	f.Fuzz(func(t *testing.T, choice uint8, text []byte) {
		kind := parsedSamples[int(choice)%len(parsedSamples)].kind
		cell, err := AppendParsed(nil, kind, text)
		if err != nil {
			return
		}
		printed := AppendText(nil, kind, Cell(cell).Value())
		if again, err := AppendParsed(nil, kind, printed); err != nil || !bytes.Equal(again, cell) {
			t.Fatalf("%s %q is %x and prints as %q, which is %x (%v)", kind, text, cell, printed, again, err)
		}
	})
}
