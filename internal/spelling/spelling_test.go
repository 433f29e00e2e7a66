package spelling

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tailrace/change"
)

func TestParser(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	german := Parser{DecimalMark: ",", Thousands: ".", Zone: berlin}
	// Each case is a text and its canonical form, or ! and a part of the error.
	for _, group := range []struct {
		parser            Parser
		typeName, pattern string
		cases             []string
	}{
		{Parser{}, "int", "", []string{" +007 ", "7", "-9223372036854775808", "-9223372036854775808", "9223372036854775808", "!fits",
			"12.0", "12", "1e3", "1000", "1.5", "!decimals", "1.000", "!thousands", "1,000", "!not a number", "0x10", "!not a number", "1_0", "!not a number", "-", "!not a number", " ", "NULL"}},
		{Parser{}, "decimal", "", []string{"1.50", "1.50", "-.5", "-0.5", "1.5E-3", "0.0015", "12.345e2", "1234.5", "1e9999", "!not a number", "NaN", "NaN", "1.234", "1.234", "5%", "!not a number", "(5)", "!not a number"}},
		{Parser{}, "decimal(5,2)", "", []string{"1.5", "1.50", "0999.990", "999.99", "1.005", "!2 decimals", "1000", "!3 digits"}},
		{Parser{DoubtPoint: true}, "decimal", "", []string{"1.234", "!thousands", "0.234", "0.234", "1.23", "1.23"}},
		{german, "decimal", "", []string{"-1.234.567,8", "-1234567.8", "1.234", "1234", "1.5", "!not a number", "0.234", "!not a number", "1,234.5", "!not a number"}},
		{Parser{}, "float", "", []string{"-0", "-0", "1e308", "1e+308", "5e-324", "5e-324", "1e400", "!fits", "1e-400", "!fits", "-inf", "-Infinity", "0x1p2", "!not a number"}},
		{Parser{}, "float", "", []string{"0.10000000000000001", "0.1", "9007199254740993", "!more digits", "0.30000000000000004", "0.30000000000000004"}},
		{Parser{}, "float32", "", []string{"0.1", "0.1", "0.10000000149011612", "0.1", "16777217", "!more digits", "0.123456789", "!more digits"}},
		{Parser{Nearest: true}, "float", "", []string{"3.3333333333333333", "3.3333333333333335"}},
		{Parser{}, "bool", "", []string{"TRUE", "true", "n", "false", "2", "!not true"}},
		{Parser{}, "text(2)", "", []string{"éé", "éé", "abc", "!longer", "\xe9", "!encoding", " ", " "}},
		{Parser{}, "bytes(1)", "", []string{`\x0a`, `\x0a`, `\x0a0b`, "!longer"}},
		{Parser{}, "json", "", []string{`{"a": 1}`, `{"a": 1}`, "{", "!JSON", "", "NULL"}},
		{Parser{}, "date", "", []string{"2024-02-29", "2024-02-29", "2024-02-29T00:00:00", "2024-02-29", "2024-02-29 00:00:01", "!ISO", "2023-02-29", "!no such day",
			"01/02/2024", "!pattern", "01-02-2024", "!pattern", "45000", "!pattern", "0044-03-15 BC", "0044-03-15 BC"}},
		{Parser{}, "date", "d.M.yyyy", []string{"01.2.2024", "2024-02-01", "31.2.2024", "!no such day"}},
		{Parser{}, "time", "", []string{"9:05", "09:05:00", "10:20:30.500000000", "10:20:30.5", "25:00", "!no such time", "9:05 PM", "!ISO"}},
		{Parser{}, "timestamp", "", []string{"2024-01-02", "2024-01-02 00:00:00", "2024-01-02T03:04:00.000", "2024-01-02 03:04:00", "2024-01-02T03:04:05Z", "!timestamptz",
			"10-11-12 00:00:00", "!timestamp", "2024-01-02 03:04:05.0000001", "!ISO"}},
		{Parser{}, "timestamp", "MM/dd/yyyy h:mm a", []string{"01/02/2024 3:04 PM", "2024-01-02 15:04:00"}},
		{Parser{}, "timestamptz", "", []string{"2024-01-02T03:04:05+0130", "2024-01-02 01:34:05+00", "2024-01-02 03:04Z", "2024-01-02 03:04:00+00", "2024-01-02 03:04:05", "!time_zone"}},
		{german, "timestamptz", "", []string{"2024-03-31 03:00", "2024-03-31 01:00:00+00", "2024-03-31 01:59", "2024-03-31 00:59:00+00", "2024-03-31 02:30", "!skip", "2024-10-27 02:30", "!repeat"}},
	} {
		parser := group.parser
		if parser.Type, err = ParseType(group.typeName); err == nil {
			parser.Layout, err = Layout(group.pattern, parser.Type.Kind)
		}
		if err != nil {
			t.Fatal(err)
		}
		for i := 0; i < len(group.cases); i += 2 {
			got := "NULL"
			cell, err := parser.Append(nil, []byte(group.cases[i]))
			if err != nil {
				got = "!" + err.Error()
			} else if change.Cell(cell).HasValue() {
				got = string(change.AppendText(nil, parser.Type.Kind, change.Cell(cell).Value()))
			}
			if part, fails := strings.CutPrefix(group.cases[i+1], "!"); fails != (err != nil) || !strings.Contains(got, part) || !fails && got != part {
				t.Errorf("%s %q: got %q, want %q", group.typeName, group.cases[i], got, group.cases[i+1])
			}
		}
	}
}

func TestVariantKeepsItsKind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(-|'|\\x|NaN|Infinity|e\+|\.|[015a]){0,4}`).Draw(t, "text")
		number := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{1, math.Inf(-1), math.Copysign(0, -1)})).Draw(t, "number")
		parser := Parser{Type: change.Type{Kind: change.Variant}}
		for _, value := range []string{"t" + text, "b" + text, "f" + string(change.AppendFloat(nil, change.Float64, number)[4:]),
			"i" + string(change.AppendInt(nil, change.Int64, int64(number))[4:])} {
			written := AppendText(nil, change.Variant, []byte(value))
			if cell, err := parser.Append(nil, written); err != nil || !bytes.Equal(cell, change.AppendCell(nil, value)) {
				t.Fatalf("%q is written %q and read %q: %v", value, written, cell, err)
			}
		}
	})
}
