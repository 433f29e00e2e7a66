package formula

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/shopspring/decimal"

	"tailrace/change"
)

// Formula is a compiled expression. One goroutine uses it at a time.
type Formula struct {
	// Type is Variant if only the values can tell, and has no kind if all are NULL.
	Type change.Type
	Eval func() (Value, error)
	// Cell is set if the expression is just a column.
	Cell *change.Cell
	// constant says that the value is always the same.
	constant bool
}

// Scope finds a name, such as total or customer.name.
type Scope func(name string) (*Formula, error)

// Column reads whatever cell is at a place when it is evaluated.
func Column(t change.Type, cell *change.Cell) *Formula {
	return &Formula{Type: t, Cell: cell, Eval: func() (Value, error) { return Of(t.Kind, *cell), nil }}
}

// Constant always gives a value.
func Constant(v Value) *Formula {
	return &Formula{Type: typeOf(v), constant: true, Eval: func() (Value, error) { return v, nil }}
}

// Unknown stands for a name whose type and value are not known yet.
func Unknown() *Formula { return Column(change.Type{Kind: change.Variant}, &change.Null) }

// widestDecimal is the precision of computed decimals, which every engine has.
const widestDecimal = 38

func typeOf(v Value) change.Type {
	if v.Kind == change.Decimal {
		if scale := change.SplitDecimal(v.content).Scale; scale < widestDecimal {
			return change.Type{Kind: v.Kind, Precision: widestDecimal, Scale: scale}
		}
	}
	return change.Type{Kind: v.Kind}
}

// Holds evaluates a condition. NULL does not hold.
func (f *Formula) Holds() (bool, error) {
	v, err := f.Eval()
	if err != nil {
		return false, err
	}
	return truth(v)
}

// sample is a value of the formula's type, on which operations show their result's type.
func (f *Formula) sample() Value {
	switch kind := f.Type.Kind; {
	case f.constant:
		v, _ := f.Eval()
		return v
	case kind == change.Decimal:
		v, _ := exact(decimal.New(1, 0).Round(int32(f.Type.Scale)))
		return v
	case kind == change.Variant || kind == "":
		return Value{}
	default:
		content := make([]byte, kind.Width())
		if len(content) > 0 {
			content[len(content)-1] = 1
		}
		return Of(kind, change.AppendCell(nil, content))
	}
}

// Compile checks an expression's names and types.
func Compile(source string, scope Scope) (*Formula, error) {
	tree, err := parser.Parse(source)
	if located, found := errors.AsType[*file.Error](err); found {
		hint := ""
		if located.Message == `unexpected token Operator("=")` {
			hint = ": compare with == or !="
		}
		return nil, fmt.Errorf("%s, at character %d of %q%s", located.Message, located.From+1, source, hint)
	} else if err != nil {
		return nil, err
	}
	return compiler{[]rune(source), scope}.compile(tree.Node)
}

// Condition is Compile for an expression that must be true or false.
func Condition(source string, scope Scope) (*Formula, error) {
	f, err := Compile(source, scope)
	if err == nil {
		_, err = truth(f.sample())
	}
	return f, err
}

type compiler struct {
	source []rune
	scope  Scope
}

func (c compiler) compile(node ast.Node) (*Formula, error) {
	if name := dottedName(node); name != "" {
		return c.scope(name)
	}
	switch n := node.(type) {
	case *ast.NilNode:
		return Constant(Value{}), nil
	case *ast.BoolNode:
		return Constant(Bool(n.Value)), nil
	case *ast.IntegerNode:
		return Constant(Int(int64(n.Value))), nil
	case *ast.StringNode:
		return Constant(Text(n.Value)), nil
	case *ast.FloatNode:
		v, err := Text(strings.ReplaceAll(string(c.source[n.Location().From:n.Location().To]), "_", "")).as(change.Decimal)
		return Constant(v), err
	case *ast.UnaryNode:
		if n.Operator == "-" || n.Operator == "+" {
			return c.binary(&ast.BinaryNode{Operator: n.Operator, Left: &ast.IntegerNode{}, Right: n.Node})
		}
		return c.strict(change.Bool, func(a []Value) (Value, error) {
			holds, err := truth(a[0])
			return Bool(!holds), err
		}, n.Node)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		return c.call(n.Callee.String(), n.Arguments)
	default:
		return nil, fmt.Errorf("%s is not supported in an expression", node)
	}
}

func dottedName(node ast.Node) string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value
	case *ast.MemberNode:
		if property, named := n.Property.(*ast.StringNode); named && dottedName(n.Node) != "" {
			return dottedName(n.Node) + "." + property.Value
		}
	}
	return ""
}

func (c compiler) all(nodes ...ast.Node) (formulas []*Formula, _ error) {
	for _, node := range nodes {
		f, err := c.compile(node)
		if err != nil {
			return nil, err
		}
		formulas = append(formulas, f)
	}
	return formulas, nil
}

func (c compiler) call(name string, arguments []ast.Node) (*Formula, error) {
	f, known := functions[name]
	if !known {
		return nil, fmt.Errorf("there is no function %s", name)
	}
	required, optional, _ := strings.Cut(f.takes, "|")
	takes := required + optional
	if len(arguments) < len(required) || len(arguments) > len(takes) {
		return nil, fmt.Errorf("%s does not take %d arguments", name, len(arguments))
	}
	patterns := layouts{kind: f.gives}
	compiled, err := c.strict(f.gives, func(args []Value) (_ Value, err error) {
		for i, arg := range args {
			if wanted := argumentKinds[takes[i]]; !wanted.admits(arg) {
				return Value{}, mismatch(fmt.Sprintf("argument %d of %s must be %s, not %s", i+1, name, wanted.name, arg.Kind))
			} else if takes[i] != 'p' {
				continue
			} else if args[i], err = patterns.of(arg); err != nil {
				return Value{}, err
			}
		}
		return f.call(args)
	}, arguments...)
	if err != nil || f.gives != change.Decimal {
		return compiled, err
	}
	// Only rounding to a fixed number of places bounds the scale.
	compiled.Type = change.Type{Kind: change.Decimal}
	if places, fixed := append(arguments, &ast.IntegerNode{})[1].(*ast.IntegerNode); fixed && name != "decimal" && places.Value < widestDecimal {
		compiled.Type.Precision, compiled.Type.Scale = widestDecimal, places.Value
	}
	return compiled, nil
}

// strict makes an operation that gives NULL if any operand is NULL.
func (c compiler) strict(gives change.Kind, operate func([]Value) (Value, error), nodes ...ast.Node) (*Formula, error) {
	operands, err := c.all(nodes...)
	if err != nil {
		return nil, err
	}
	args := make([]Value, len(operands))
	eval := func() (_ Value, err error) {
		for i, operand := range operands {
			if args[i], err = operand.Eval(); err != nil || args[i].IsNull() {
				return Value{}, err
			}
		}
		return operate(args)
	}
	t, err := resultType(operands, gives, operate)
	return &Formula{Type: t, Eval: eval}, err
}

func resultType(operands []*Formula, gives change.Kind, operate func([]Value) (Value, error)) (change.Type, error) {
	unsure := change.Type{Kind: cmp.Or(gives, change.Variant)}
	var samples []Value
	for _, operand := range operands {
		if samples = append(samples, operand.sample()); operand.sample().IsNull() {
			return unsure, nil
		}
	}
	result, err := operate(samples)
	if _, always := errors.AsType[mismatch](err); always {
		return unsure, err
	} else if err != nil || gives != "" {
		return unsure, nil //nolint:nilerr // Other values than the samples may do.
	} else if slices.ContainsFunc(operands, func(f *Formula) bool { return f.Type.Kind == change.Decimal && f.Type.Precision == 0 }) {
		return change.Type{Kind: result.Kind}, nil
	}
	return typeOf(result), nil
}
