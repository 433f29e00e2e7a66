package change

import (
	"regexp"
	"slices"
	"strings"
)

// Stems are the names of the tables that one may be a working copy of, as an online schema change makes it.
// gh-ost calls its copies _T_gho and _T_del, perhaps with a time, and pt-online-schema-change _T_new and _T_old,
// with more underscores in front if those are taken.
type Stems struct {
	Names []string
	// cut says that the tool may have shortened the names to fit MySQL's limit.
	cut bool
}

const longestMySQLName = 64

var (
	wholeCopyName = regexp.MustCompile(`(?s)^_(.+?)(?:_gho|(?:_\d{14})?_del|_new|_old)$`)
	cutCopyName   = regexp.MustCompile(`(?s)^_(.+?)(?:_|_ne?|_ol?)?$`)
)

// StemsOf has no names for a table that is not called like a working copy.
func StemsOf(table string) (stems Stems) {
	if !strings.HasPrefix(table, "_") {
		return stems
	}
	found := wholeCopyName.FindStringSubmatch(table)
	if stems.cut = len(table) >= longestMySQLName; found == nil && stems.cut {
		found = cutCopyName.FindStringSubmatch(table)
	}
	if found == nil {
		return stems
	}
	for name, more := found[1], true; more && name != ""; name, more = strings.CutPrefix(name, "_") {
		stems.Names = append(stems.Names, name)
	}
	return stems
}

// Fit reports whether the copy may be of the table with that name.
func (s Stems) Fit(original string) bool {
	return slices.ContainsFunc(s.Names, func(name string) bool { return name == original || s.cut && strings.HasPrefix(original, name) })
}
