//go:build cgo

package duckdb

import (
	"bytes"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

var nesting = dialect.Nesting{Opening: "[{(", Closing: "]})", Quotes: `'"`}

var coarsePlaces = map[string]int{"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3}

func keeps(column dialect.Column) dialect.Keeper {
	if places, coarse := coarsePlaces[column.SQL]; coarse {
		return dialect.KeepsSeconds(column.Type.Kind, places)
	} else if column.Type.Kind == change.Text { // That is so for each type that no kind matches.
		return keeperOf(column.SQL)
	}
	return nil
}

// keeperOf tests the text that is cast to a type.
func keeperOf(sql string) dialect.Keeper {
	base, _, _ := strings.Cut(sql, "(")
	switch {
	case strings.HasSuffix(sql, "]"):
		return nesting.KeepsEach(keeperOf(sql[:strings.LastIndexByte(sql, '[')]))
	case base == "STRUCT":
		return structKeeper(nesting.Parts([]byte(sql[len(base):])))
	case base == "MAP":
		types := nesting.Parts([]byte(sql[len(base):]))
		key, value := keeperOf(string(types[0])), keeperOf(string(bytes.TrimSpace(types[1])))
		return nesting.KeepsEach(func(entry []byte) bool {
			pair := nesting.Split(entry, '=')
			return len(pair) < 2 || nesting.Keeps(key, pair[0]) && nesting.Keeps(value, entry[len(pair[0])+1:])
		})
	case base == "DECIMAL":
		sizes := dialect.Sizes(sql)
		return dialect.KeepsText(change.Type{Kind: change.Decimal, Precision: sizes[0], Scale: sizes[1]}, nil)
	case strings.HasSuffix(base, "INT"), strings.HasSuffix(base, "INTEGER"), base == "BIGNUM":
		const anyDigits = 1000
		return dialect.KeepsText(change.Type{Kind: change.Decimal, Precision: anyDigits}, nil)
	case base == "TIME WITH TIME ZONE":
		return dialect.KeepsTimeOfDay(6)
	case base == "TIMESTAMP_NS", base == "TIME_NS":
		return dialect.KeepsPlaces(9)
	}
	if places, coarse := coarsePlaces[base]; coarse {
		return dialect.KeepsText(change.Type{Kind: change.Timestamp}, dialect.KeepsSeconds(change.Timestamp, places))
	}
	for kind, native := range nativeTypes {
		if native.sql == strings.Replace(base, " WITH TIME ZONE", "TZ", 1) {
			return dialect.KeepsText(change.Type{Kind: kind}, nil)
		}
	}
	return nil
}

// structKeeper is given each field's name and type. A value names its fields, or has them in order between parentheses.
func structKeeper(fields [][]byte) dialect.Keeper {
	plain := func(name []byte) string { return strings.ToLower(string(bytes.Trim(name, ` "'`))) }
	inOrder, byName := make([]dialect.Keeper, len(fields)), map[string]dialect.Keeper{}
	for i, field := range fields {
		field = bytes.TrimSpace(field)
		name := nesting.Split(field, ' ')[0]
		inOrder[i] = keeperOf(string(bytes.TrimSpace(field[len(name):])))
		byName[plain(name)] = inOrder[i]
	}
	return func(text []byte) bool {
		for i, part := range nesting.Parts(text) {
			keeps := inOrder[min(i, len(inOrder)-1)]
			if name := nesting.Split(part, ':')[0]; bytes.TrimSpace(text)[0] == '{' && len(name) < len(part) {
				keeps, part = byName[plain(name)], part[len(name)+1:]
			}
			if !nesting.Keeps(keeps, part) {
				return false
			}
		}
		return true
	}
}
