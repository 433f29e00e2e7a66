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
	// takes has a letter for each argument: text, integer, number, moment or any. Those after | may be left out.
	takes string
	// gives is empty if the kind follows from the arguments.
	gives change.Kind
	call  func(args []Value) (Value, error)
}

var argumentKinds = map[byte]struct {
	name   string
	admits func(Value) bool
}{
	't': {"text", Value.isText}, 'n': {"a number", Value.isNumber}, 'm': {"a date or timestamp", Value.isMoment},
	'i': {"an integer", func(v Value) bool { return v.Kind == change.Int64 }}, 'a': {"", func(Value) bool { return true }},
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
	"year":       onMoment("m", change.Int64, func(at time.Time, _ []Value) Value { return Int(int64(at.Year())) }),
	"month":      onMoment("m", change.Int64, func(at time.Time, _ []Value) Value { return Int(int64(at.Month())) }),
	"day":        onMoment("m", change.Int64, func(at time.Time, _ []Value) Value { return Int(int64(at.Day())) }),
	"add_days":   onMoment("mi", "", func(at time.Time, a []Value) Value { return moment(a[0].Kind, at.AddDate(0, 0, int(a[1].number))) }),
	"add_months": onMoment("mi", "", addMonths),
	"days_between": {"mm", change.Int64, func(a []Value) (Value, error) {
		from, errFrom := a[0].time()
		to, errTo := a[1].time()
		return Int(moment(change.Date, to).number - moment(change.Date, from).number), errors.Join(errFrom, errTo)
	}},
	"format": {"mt", change.Text, func(a []Value) (Value, error) {
		at, err := a[0].time()
		layout, layoutErr := spelling.Layout(a[1].String(), change.TimestampTZ)
		return Text(at.Format(layout)), errors.Join(err, layoutErr)
	}},
}

// Identifier is the kind of what identifier() returns.
const Identifier change.Kind = "identifier"

func conversion(kind change.Kind) function {
	return function{"a", kind, func(a []Value) (Value, error) { return a[0].as(kind) }}
}

// reading takes a moment, or text and perhaps its pattern.
func reading(kind change.Kind) function {
	return function{"a|t", kind, func(a []Value) (_ Value, err error) {
		if a[0].isMoment() {
			at, err := a[0].time()
			return moment(kind, at), err
		}
		to := To(change.Type{Kind: kind})
		if len(a) > 1 {
			if to.parser.Layout, err = spelling.Layout(a[1].String(), kind); err != nil {
				return Value{}, err
			}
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

func onMoment(takes string, gives change.Kind, call func(time.Time, []Value) Value) function {
	return function{takes, gives, func(a []Value) (Value, error) {
		at, err := a[0].time()
		return call(at, a), err
	}}
}

// addMonths ends on the month's last day if it has no later one.
func addMonths(at time.Time, a []Value) Value {
	moved := at.AddDate(0, int(a[1].number), 0)
	if moved.Day() != at.Day() {
		moved = moved.AddDate(0, 0, -moved.Day())
	}
	return moment(a[0].Kind, moved)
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
