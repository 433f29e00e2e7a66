package formula

import (
	"fmt"
	"strings"
	"testing"

	"tailrace/change"
)

func scope(name string) (*Formula, error) {
	columns := map[string]struct {
		change.Type
		text string
	}{
		"price": {change.Type{Kind: change.Decimal, Precision: 10, Scale: 2}, "0.10"},
		"n":     {change.Type{Kind: change.Int16}, "7"},
		"day":   {change.Type{Kind: change.Date}, "2024-01-31"},
		"a.b c": {change.Type{Kind: change.Text}, "Émile"},
		"none":  {Type: change.Type{Kind: change.Int64}},
	}
	c, found := columns[name]
	if !found {
		return nil, fmt.Errorf("no %s", name)
	}
	cell, err := To(c.Type).Append(nil, Text(c.text))
	return Column(c.Type, (*change.Cell)(&cell)), err
}

func TestValuesAndTypes(t *testing.T) {
	for source, want := range map[string]string{
		"price * 3 + 0.2":                       "0.50 decimal/2",
		"price * 1.19":                          "0.1190 decimal/4",
		"1.000000000000000000001 - 1":           "0.000000000000000000001 decimal/21",
		"n / 2":                                 "3.5 float64/0",
		"round(-2.5)":                           "-3 decimal/0",
		"round(float(n) / 3, 2)":                "2.33 decimal/2",
		"floor(-price)":                         "-1 decimal/0",
		"-n % 4":                                "-3 int64/0",
		"abs(1 - n)":                            "6 int64/0",
		"none + 1":                              " int64/0",
		"none ?? price":                         "0.10 decimal/2",
		"(n > 0 ? 10 : price) / 3":              "3.3333333333333333 decimal/16",
		"-price * 999999999999999999":           "-99999999999999999.90 decimal/2",
		`format(day, "yyyy-MM")`:                "2024-01 text/0",
		"none > 1 || n == 7":                    "true bool/0",
		"!(none > 1 && n == 7)":                 " bool/0",
		"none == nil && n not in [1, nil]":      "true bool/0",
		`day >= "2024-01-31" ? "new" : nil`:     "new text/0",
		"add_months(day, 1)":                    "2024-02-29 date/0",
		`days_between(day, date("2023-01-31"))`: "-365 int64/0",
		`format(date("01/03/1969", "dd/MM/yyyy"), "yyyyMMdd")`: "19690301 text/0",
		`upper(substring(a["b c"], 1, 2)) + string(len("é"))`:  "ÉM1 text/0",
		`part("a-b", "-", 2) matches "^b$"`:                    "true bool/0",
	} {
		f, err := Compile(source, scope)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		if v, err := f.Eval(); err != nil || fmt.Sprintf("%s %s/%d", v, f.Type.Kind, f.Type.Scale) != want {
			t.Errorf("%s: got %s %v (%v), want %s", source, v, f.Type, err, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"n = 1":                              `compile: unexpected token Operator("="), at character 3 of "n = 1": compare with ==`,
		"n +":                                "compile: unexpected token",
		`n > "5"`:                            "compile: a comparison does not take int64 and text",
		`n == "5"`:                           "compile: a comparison",
		"n && true":                          "compile: a condition is needed",
		"upper(n)":                           "compile: argument 1 of upper must be text",
		`n > 1 ? n : "x"`:                    "compile: the alternatives are",
		`"a" matches "("`:                    "compile: the pattern",
		"9223372036854775807 + n":            "eval: the result is too large",
		"n / (n - 7)":                        "eval: division by zero",
		"add_days(day, 4294967296)":          "eval: the result is beyond the calendar",
		`format(now(), "yyyyMMddHHmmssSSS")`: "compile: the pattern",
		"int(price)":                         "eval: ",
	} {
		stage := "compile"
		f, err := Compile(source, scope)
		if err == nil {
			stage = "eval"
			_, err = f.Eval()
		}
		if err == nil || !strings.HasPrefix(stage+": "+err.Error(), want) {
			t.Errorf("%s: got %s: %v, want %s", source, stage, err, want)
		}
	}
}

func TestTemplate(t *testing.T) {
	f, err := Template(`$5 $${n} ${n + 1}${none}${"}"}`, scope)
	if err != nil {
		t.Fatal(err)
	}
	if v, err := f.Eval(); v.String() != "$5 ${n} 8}" {
		t.Errorf("got %s (%v)", v, err)
	}
}

func TestAnUnknownNameWithAHyphenIsADifference(t *testing.T) {
	f, err := Template("${n-1}${no-such}", func(name string) (*Formula, error) {
		if found, err := scope(name); err == nil {
			return found, nil
		}
		return Constant(Value{}), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if v, err := f.Eval(); v.String() != "6" {
		t.Errorf("got %s (%v)", v, err)
	}
}
