package subscribe

import (
	"errors"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/jobs/formula"
)

// Claims lists what the rules take for granted of the source, each in a form that can be stored.
func (r *Rules) Claims() (claims []string) {
	for _, rule := range r.Tables {
		for _, name := range rule.names() {
			claims = append(claims, rule.claim(name))
		}
		if rule.Where != "" {
			claims = append(claims, rule.claim("where "+rule.Where))
		}
	}
	return claims
}

func (r *Rule) claim(subject string) string { return r.Pattern + "\x00" + subject }

func (r *Rule) names() []string {
	names := slices.Concat(r.Include, r.Exclude, r.Hash)
	for _, column := range r.Columns {
		names = append(names, column.Name)
	}
	return names
}

// Check reports the rules that do not fit the tables. Claims that were checked
// before are taken as read, since what they name may have gone since.
func (r *Rules) Check(tables []*change.Table, checked []string) error {
	var problems []error
	for _, rule := range r.Tables {
		meant := slices.DeleteFunc(slices.Clone(tables), func(t *change.Table) bool { meant, _ := rule.covers(t); return !meant })
		isNew := rule.Where != "" && !slices.Contains(checked, rule.claim("where "+rule.Where))
		for _, name := range rule.names() {
			if slices.Contains(checked, rule.claim(name)) {
				continue
			}
			if isNew = true; !slices.ContainsFunc(meant, func(t *change.Table) bool {
				return slices.ContainsFunc(t.Columns, func(c change.Column) bool { return mayBeAmong(&c, []string{name}) })
			}) {
				problems = append(problems, fault.Usage("%s has no column %q: correct or remove that name", rule.Pattern, name))
			}
		}
		if isNew && len(meant) == 0 && len(problems) == 0 {
			problems = append(problems, fault.Usage("no table that is sent matches %q: correct or remove that entry", rule.Pattern))
		}
		for _, table := range meant {
			if _, err := r.Shape(table); err != nil && isNew {
				problems = append(problems, fault.Usage("table %s: %v", table, err))
			}
		}
	}
	return errors.Join(problems...)
}

// CheckWhere finds the mistakes in a filter that show without its table.
func CheckWhere(where string) error {
	if _, err := formula.Condition(where, func(string) (*formula.Formula, error) { return formula.Unknown(), nil }); err != nil {
		return err
	}
	if asksTheClock(where) {
		return errors.New("now() and today() are not allowed, since rows would leave the filter with no change to them")
	}
	return nil
}

func asksTheClock(where string) bool {
	tree, err := parser.Parse(where)
	return err == nil && ast.Find(tree.Node, func(node ast.Node) bool {
		switch call := node.(type) {
		case *ast.BuiltinNode:
			return call.Name == "now"
		case *ast.CallNode:
			return call.Callee.String() == "now" || call.Callee.String() == "today"
		default:
			return false
		}
	}) != nil
}
