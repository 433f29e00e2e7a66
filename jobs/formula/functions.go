package formula

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"tailrace/change"
	"tailrace/internal/spelling"
)

// function takes arguments that are not NULL.
type function struct {
	// takes has a letter for each argument: text, pattern, integer, number, moment or any. Those after | may be left out.
	takes string
	// gives is empty if the kind follows from the arguments.
	gives change.Kind
	call  func(args []Value) (Value, error)
}

var argumentKinds = [...]struct {
	name   string
	admits func(Value) bool
}{
	't': {"text", Value.isText}, 'n': {"a number", Value.isNumber}, 'm': {"a date or timestamp", Value.isMoment},
	'p': {"text", Value.isText}, 'i': {"an integer", func(v Value) bool { return v.Kind == change.Int64 }}, 'a': {"", func(Value) bool { return true }},
}

var functions = map[string]function{
	"string": conversion(change.Text), "int": conversion(change.Int64), "float": conversion(change.Float64),
	"decimal": conversion(change.Decimal), "bool": conversion(change.Bool),
	"date": reading(change.Date), "timestamp": reading(change.Timestamp),

	"upper": onText(bytes.ToUpper), "lower": onText(bytes.ToLower), "trim": onText(bytes.TrimSpace),
	"basename": onText(func(path []byte) []byte { return []byte(filepath.Base(string(path))) }),
	"sha256": onText(func(text []byte) []byte {
		sum := sha256.Sum256(text)
		return hex.AppendEncode(nil, sum[:])
	}),
	"len": {"t", change.Int64, func(a []Value) (Value, error) { return Int(int64(utf8.RuneCount(a[0].content))), nil }},
	"replace": {"ttt", change.Text, func(a []Value) (Value, error) {
		return Value{Kind: change.Text, content: bytes.ReplaceAll(a[0].content, a[1].content, a[2].content)}, nil
	}},
	"substring": {"ti|i", change.Text, substring},
	"part": {"tti", change.Text, func(a []Value) (Value, error) {
		if parts := strings.Split(a[0].String(), a[1].String()); 0 < a[2].number && a[2].number <= int64(len(parts)) {
			return Text(parts[a[2].number-1]), nil
		}
		return Value{}, nil
	}},
	// An identifier has the one kind that SQL takes as a name.
	"identifier": {"t", Identifier, func(a []Value) (Value, error) { return Value{Kind: Identifier, content: a[0].content}, nil }},

	"round": rounding("n|i", decimal.Decimal.Round), "floor": rounding("n", decimal.Decimal.RoundFloor), "ceil": rounding("n", decimal.Decimal.RoundCeil),
	"abs": {"n", "", func(a []Value) (Value, error) {
		if a[0].float() < 0 {
			return binaries["-"](Int(0), a[0])
		}
		return a[0], nil
	}},

	"now":        {"", change.TimestampTZ, func([]Value) (Value, error) { return moment(change.TimestampTZ, time.Now()), nil }},
	"today":      {"", change.Date, func([]Value) (Value, error) { return moment(change.Date, time.Now()), nil }},
	"year":       partOfDate(time.Time.Year),
	"month":      partOfDate(time.Time.Month),
	"day":        partOfDate(time.Time.Day),
	"add_days":   shifting(func(at time.Time, days int) time.Time { return at.AddDate(0, 0, days) }),
	"add_months": shifting(addMonths),
	"days_between": {"mm", change.Int64, func(a []Value) (Value, error) {
		from, errFrom := a[0].time()
		to, errTo := a[1].time()
		return Int(moment(change.Date, to).number - moment(change.Date, from).number), errors.Join(errFrom, errTo)
	}},
	"format": {"mp", change.Text, func(a []Value) (Value, error) {
		at, err := a[0].time()
		return Value{Kind: change.Text, content: at.AppendFormat([]byte{}, a[1].String())}, err
	}},
}

// Identifier is the kind of what identifier() returns.
const Identifier change.Kind = "identifier"

func conversion(kind change.Kind) function {
	return function{"a", kind, func(a []Value) (Value, error) { return a[0].as(kind) }}
}

// reading takes a moment, or text and perhaps its pattern.
func reading(kind change.Kind) function {
	return function{"a|p", kind, func(a []Value) (Value, error) {
		if a[0].isMoment() {
			at, err := a[0].time()
			return moment(kind, at), err
		}
		to := To(change.Type{Kind: kind})
		if len(a) > 1 {
			to.parser.Layout = a[1].String()
		}
		cell, err := to.Append(nil, a[0])
		if err != nil {
			return Value{}, err
		}
		return Of(kind, cell), nil
	}}
}

func onText(transform func([]byte) []byte) function {
	return function{"t", change.Text, func(a []Value) (Value, error) { return Value{Kind: change.Text, content: transform(a[0].content)}, nil }}
}

func partOfDate[Part ~int](part func(time.Time) Part) function {
	return function{"m", change.Int64, func(a []Value) (Value, error) {
		at, err := a[0].time()
		return Int(int64(part(at))), err
	}}
}

func shifting(shift func(at time.Time, by int) time.Time) function {
	// Timestamps hold these years, and so many days lead out of them from anywhere.
	const firstYear, lastYear, tooFar = -4712, 294_000, 1 << 27
	return function{"mi", "", func(a []Value) (Value, error) {
		at, err := a[0].time()
		if at = shift(at, int(min(max(a[1].number, -tooFar), tooFar))); err == nil && (at.Year() < firstYear || at.Year() > lastYear) {
			err = errors.New("the result is beyond the calendar")
		}
		return moment(a[0].Kind, at), err
	}}
}

// addMonths ends on the month's last day if it has no later one.
func addMonths(at time.Time, months int) time.Time {
	moved := at.AddDate(0, months, 0)
	if moved.Day() != at.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// layouts turns a function's patterns into Go's layouts, and keeps the last one.
type layouts struct {
	kind            change.Kind
	pattern, layout []byte
}

func (l *layouts) of(pattern Value) (Value, error) {
	if !bytes.Equal(pattern.content, l.pattern) {
		layout, err := spelling.Layout(pattern.String(), l.kind)
		if l.kind == change.Text {
			layout, err = spelling.PartialLayout(pattern.String())
		}
		if err != nil {
			return Value{}, mismatch(err.Error())
		}
		l.pattern, l.layout = bytes.Clone(pattern.content), []byte(layout)
	}
	return Value{Kind: change.Text, content: l.layout}, nil
}

// substring counts characters from 1.
func substring(a []Value) (Value, error) {
	characters := bytes.Runes(a[0].content)
	if slices.ContainsFunc(a[1:], func(v Value) bool { return v.number < 0 }) || a[1].number == 0 {
		return Value{}, errors.New("substring counts from 1, and takes no negative length")
	}
	characters = characters[min(a[1].number-1, int64(len(characters))):]
	if len(a) > 2 {
		characters = characters[:min(a[2].number, int64(len(characters)))]
	}
	return Text(string(characters)), nil
}

// rounding gives a decimal with exactly so many places.
func rounding(takes string, round func(decimal.Decimal, int32) decimal.Decimal) function {
	return function{takes, change.Decimal, func(a []Value) (Value, error) {
		var places int32
		if len(a) > 1 {
			places = int32(min(max(a[1].number, math.MinInt8), math.MaxInt8))
		}
		d, err := a[0].decimal()
		if err != nil {
			return Value{}, err
		}
		return exact(round(d, places).Round(places))
	}}
}
