package dialect

import (
	"bytes"
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tailrace/change"
	"tailrace/internal/spelling"
)

// Keeper tests for the values that a column stores without rounding or cutting. Nil stands for all.
type Keeper = func(value []byte) bool

// NativeKeeper is a further ability of a [JobSession] whose catalog has to tell what a type is made of.
type NativeKeeper interface {
	// KeepsNative is [JobSyntax.Keeps] for a column whose kind is Native.
	KeepsNative(ctx context.Context, table Name, column string) (Keeper, error)
}

var typeSizes = regexp.MustCompile(`\((\d+)(?:,(-?\d+))?\)`)

// Sizes returns the numbers between the parentheses of a SQL type.
func Sizes(sql string) (sizes []int) {
	if found := typeSizes.FindStringSubmatch(sql); found != nil {
		for _, text := range found[1:] {
			if size, err := strconv.Atoi(text); err == nil {
				sizes = append(sizes, size)
			}
		}
	}
	return sizes
}

// KeepsSeconds tests for a column that has so many decimals of a second.
func KeepsSeconds(kind change.Kind, places int) Keeper {
	const microPlaces = 6
	if places >= microPlaces || kind != change.Time && kind != change.Timestamp && kind != change.TimestampTZ && kind != change.Interval {
		return nil
	}
	unit := int64(math.Pow10(microPlaces - places))
	return func(value []byte) bool {
		if kind.OffCalendar(value) {
			return true
		}
		micros := change.Int(value[:8])
		return micros%unit == 0 || change.Infinity(kind, micros) != 0
	}
}

// KeepsText tests the text of one part of a value, such as an array's element. Then is a further test for its cell.
func KeepsText(t change.Type, then Keeper) Keeper {
	switch t.Kind {
	case change.Bool, change.Bytes, change.UUID, change.JSON, change.Native:
		return nil
	case change.Text:
		if t.Length == 0 && then == nil {
			return nil
		}
	default:
	}
	return func(text []byte) bool {
		parser := spelling.Parser{Type: t, Zone: time.UTC, DecimalMark: "."}
		cell, err := parser.Append(nil, text)
		return err == nil && (then == nil || !change.Cell(cell).HasValue() || then(change.Cell(cell).Value()))
	}
}

// KeepsPlaces tests for a text whose number has no more than so many decimals.
func KeepsPlaces(places int) Keeper {
	return func(text []byte) bool {
		_, fraction, _ := bytes.Cut(text, []byte("."))
		digits := fraction[:len(fraction)-len(bytes.TrimLeft(fraction, "0123456789"))]
		return len(bytes.TrimRight(digits, "0")) <= places
	}
}

var calendarDay = regexp.MustCompile(`\d{4}-\d\d-\d\d`)

// KeepsTimeOfDay tests the text of a time with a zone, from which servers drop a date.
func KeepsTimeOfDay(places int) Keeper {
	keeps := KeepsPlaces(places)
	return func(text []byte) bool { return keeps(text) && !calendarDay.Match(text) }
}

// Nesting is how an engine writes values that have parts.
type Nesting struct {
	// Opening and Closing are the brackets, and Quotes the characters that quote a part.
	Opening, Closing, Quotes string
}

// Split cuts a text at each separator that stands outside brackets and quotes.
func (n Nesting) Split(text []byte, separator byte) (parts [][]byte) {
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case quote != 0:
			if b == quote {
				quote = 0
			}
		case strings.IndexByte(n.Quotes, b) >= 0:
			quote = b
		case strings.IndexByte(n.Opening, b) >= 0:
			depth++
		case strings.IndexByte(n.Closing, b) >= 0:
			depth--
		case b == separator && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

// Parts returns what stands between the commas within a text's outer brackets.
func (n Nesting) Parts(text []byte) [][]byte {
	if text = bytes.TrimSpace(text); len(text) < 2 {
		return nil
	}
	return n.Split(text[1:len(text)-1], ',')
}

// Keeps puts a part to a test, without its quotes. Any column holds NULL.
func (n Nesting) Keeps(keeps Keeper, part []byte) bool {
	if part = bytes.TrimSpace(part); keeps == nil || len(part) == 0 || bytes.EqualFold(part, []byte("NULL")) {
		return true
	}
	quote := part[0]
	if len(part) < 2 || strings.IndexByte(n.Quotes, quote) < 0 {
		return keeps(part)
	}
	var plain []byte
	for i := 1; i < len(part)-1; i++ {
		if part[i] == '\\' || part[i] == quote {
			i++
		}
		plain = append(plain, part[i])
	}
	return keeps(plain)
}

// KeepsEach tests all parts of a value in one way.
func (n Nesting) KeepsEach(keeps Keeper) Keeper {
	if keeps == nil {
		return nil
	}
	return func(text []byte) bool {
		return !slices.ContainsFunc(n.Parts(text), func(part []byte) bool { return !n.Keeps(keeps, part) })
	}
}
