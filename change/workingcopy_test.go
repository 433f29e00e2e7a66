package change

import (
	"strings"
	"testing"
)

func TestWorkingCopiesAreToldByName(t *testing.T) {
	long := strings.Repeat("long", 15) + "er"
	for name, original := range map[string]string{
		"_a_b_gho": "a_b", "_a_del": "a", "_a_20270104101500_del": "a", "___a_new": "a", "__a_old": "_a",
		"_" + long[:59] + "_gho": long, "_" + long + "_": long, "__" + long: long,
	} {
		if stems := StemsOf(name); !stems.Fit(original) || stems.Fit("other") {
			t.Errorf("%s is taken for a copy of %q, want %s", name, stems.Names, original)
		}
	}
	for _, name := range []string{"a_new", "_a_ghc", "_a", "_ab_new", "_new"} {
		if StemsOf(name).Fit("a") || StemsOf(name).Fit("abc") {
			t.Errorf("%s is taken for a copy", name)
		}
	}
}
