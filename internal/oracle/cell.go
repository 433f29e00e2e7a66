package oracle

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"
)

// class says which spellings of a value mean the same. No class forgives a lost digit.
type class int

const (
	null     class = iota
	text           // compared letter by letter, as are decimals and types that only one engine has
	integer        // also booleans, as 0 and 1
	single         // a 32-bit float, widened
	double         // a 64-bit float
	binary         // bytes
	temporal       // the fraction of a second may end in zeros
	instant        // temporal, and in UTC whether it says so or not
	document       // MySQL's JSON, which keeps no white space
	loose          // SQLite's, where each value has its own class
)

// cell is a value in PostgreSQL's spelling, or the bytes themselves.
type cell struct {
	class class
	text  string
}

func newCell(declared class, value any) cell {
	var c cell
	switch v := value.(type) {
	case nil:
		return cell{}
	case string:
		c = cell{text, v}
	case []byte:
		c = cell{binary, string(v)}
	case float64:
		c = cell{double, formatFloat(v)}
	case duckdb.Interval:
		c = cell{temporal, formatInterval(v)}
	default:
		c = cell{integer, fmt.Sprint(v)}
	}
	if declared != loose {
		c.class = declared
	}
	return c
}

func formatFloat(f float64) string { return strconv.FormatFloat(f, 'g', -1, 64) }

// formatInterval prints as PostgreSQL does with IntervalStyle postgres.
func formatInterval(v duckdb.Interval) string {
	var parts []string
	plus := ""
	for i, n := range []int32{v.Months / 12, v.Months % 12, v.Days} {
		if n == 0 {
			continue
		}
		unit := []string{"year", "mon", "day"}[i]
		if n != 1 {
			unit += "s"
		}
		if n < 0 {
			parts, plus = append(parts, fmt.Sprintf("%d %s", n, unit)), "+"
		} else {
			parts, plus = append(parts, fmt.Sprintf("%s%d %s", plus, n, unit)), ""
		}
	}
	if v.Micros != 0 || len(parts) == 0 {
		sign, micros := plus, uint64(v.Micros)
		if v.Micros < 0 {
			sign, micros = "-", -micros
		}
		parts = append(parts, fmt.Sprintf("%s%02d:%02d:%02d.%06d", sign, micros/3600e6, micros/60e6%60, micros/1e6%60, micros%1e6))
	}
	return strings.Join(parts, " ")
}

// spelling turns a source's or a target's cell into the one form that equal values share.
type spelling func(cell) string

// spellingOf returns the spelling for a source column of the given class.
func spellingOf(source class) spelling {
	switch source {
	case single:
		return floatSpelling(32)
	case double:
		return floatSpelling(64)
	case binary:
		return withClass
	case temporal:
		return func(c cell) string { return trimFraction(c.text) }
	case instant:
		return func(c cell) string { return trimFraction(utcOffset.Replace(c.text)) }
	case document:
		return compactJSON
	default:
		return func(c cell) string { return c.text }
	}
}

func floatSpelling(bits int) spelling {
	return func(c cell) string {
		if c.class == text {
			if f, err := strconv.ParseFloat(c.text, bits); err == nil {
				return formatFloat(f)
			}
		}
		return c.text
	}
}

// withClass tells 1 from 1.0, '1' and x'31'.
func withClass(c cell) string {
	switch c.class {
	case binary:
		return hexText(c.text)
	case text:
		return strconv.Quote(c.text)
	case double:
		return "real " + c.text
	default:
		return c.text
	}
}

// mixedSpelling is for a SQLite column at a target whose columns have one type each.
func mixedSpelling(holdsReals bool) spelling {
	asFloat := floatSpelling(64)
	return func(c cell) string {
		switch {
		case c.class == binary:
			return hexText(c.text)
		case holdsReals && strings.ContainsAny(c.text, ".eI"):
			return asFloat(c)
		default:
			return c.text
		}
	}
}

func hexText(raw string) string { return `\x` + hex.EncodeToString([]byte(raw)) }

var utcOffset = strings.NewReplacer("+00:00", "", "+00", "")

var fraction = regexp.MustCompile(`\.\d+`)

func trimFraction(time string) string {
	if !strings.Contains(time, ".") {
		return time
	}
	return fraction.ReplaceAllStringFunc(time, func(digits string) string { return strings.TrimRight(digits, "0.") })
}

func compactJSON(c cell) string {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(c.text)) != nil {
		return c.text
	}
	return compact.String()
}
