package triggers

import (
	"slices"
	"strings"
)

// DescribeTriggers returns the line, if any, for triggers on the given tables.
func DescribeTriggers(prefix string, tables []string) []string {
	if len(tables) == 0 {
		return nil
	}
	slices.Sort(tables)
	return []string{"triggers " + prefix + "* on " + strings.Join(slices.Compact(tables), ", ")}
}
