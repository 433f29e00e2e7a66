package config

import (
	"slices"
	"testing"
)

func TestPatterns(t *testing.T) {
	names := []TableName{{"public", "orders"}, {"public", "in/out"}, {"audit", "orders"}, {"", "Orders"}, {"", "v1.2"}}
	for _, c := range []struct {
		patterns  Patterns
		selected  []int
		unmatched []string
	}{
		{nil, []int{0, 1, 2, 3, 4}, nil},
		{Patterns{"orders"}, []int{0, 2}, nil},
		{Patterns{"public.*"}, []int{0, 1}, nil},
		{Patterns{"!audit.*", "*ders"}, []int{0, 3}, nil},
		{Patterns{"!orders", "!tmp_*"}, []int{1, 3, 4}, nil},
		{Patterns{"v1.2", "pub*", "!sesions"}, []int{4}, []string{"pub*", "!sesions"}},
	} {
		for i, name := range names {
			if got := c.patterns.Match(name.Schema, name.Table); got != slices.Contains(c.selected, i) {
				t.Errorf("%q selects %v: %t", c.patterns, name, got)
			}
		}
		if got := c.patterns.Unmatched(names); !slices.Equal(got, c.unmatched) {
			t.Errorf("of %q, %q are unmatched", c.patterns, got)
		}
	}
}
