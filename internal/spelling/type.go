// Package spelling reads types and values as people and other programs write
// them. What could mean two things is an error.
package spelling

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
)

var kinds = []change.Kind{
	change.Text, change.Bool, change.Int16, change.Int32, change.Int64, change.Float32, change.Float64,
	change.Decimal, change.Bytes, change.Date, change.Time, change.Timestamp, change.TimestampTZ,
	change.Interval, change.UUID, change.JSON, change.Native, change.Variant,
}

var aliases = map[string]change.Kind{
	"": change.Text, "string": change.Text, "varchar": change.Text, "boolean": change.Bool,
	"int": change.Int64, "integer": change.Int64, "bigint": change.Int64, "long": change.Int64, "smallint": change.Int16,
	"float": change.Float64, "double": change.Float64, "numeric": change.Decimal, "datetime": change.Timestamp,
}

var typeSyntax = regexp.MustCompile(`^(\w*)(?:\(([1-9]\d{0,8})(?:,(\d{1,4}))?\))?$`)

// ParseType reads a type such as int, text(20) or decimal(10,2). No type is text.
func ParseType(text string) (change.Type, error) {
	if parts := typeSyntax.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(text, " ", ""))); parts != nil {
		kind, aliased := aliases[parts[1]]
		if !aliased {
			kind = change.Kind(parts[1])
		}
		size, _ := strconv.Atoi(parts[2])
		scale, _ := strconv.Atoi(parts[3])
		switch {
		case kind == change.Decimal && scale <= size:
			return change.Type{Kind: kind, Precision: size, Scale: scale}, nil
		case (kind == change.Text || kind == change.Bytes) && parts[3] == "":
			return change.Type{Kind: kind, Length: size}, nil
		case slices.Contains(kinds, kind) && size == 0:
			return change.Type{Kind: kind}, nil
		}
	}
	return change.Type{}, fmt.Errorf("%q is not a type; use text, int, float, decimal(P,S), bool, date, time, timestamp, timestamptz, interval, uuid, bytes or json", text)
}

// Known reports whether a kind that was read from a file exists.
func Known(kind change.Kind) bool { return slices.Contains(kinds, kind) }
