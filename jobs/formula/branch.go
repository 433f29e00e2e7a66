package formula

import (
	"errors"
	"fmt"

	"github.com/expr-lang/expr/ast"

	"tailrace/change"
)

func (c compiler) binary(n *ast.BinaryNode) (*Formula, error) {
	operate := binaries[n.Operator]
	switch n.Operator {
	case "matches":
		operate = matcher()
	case "&&", "and", "||", "or":
		return c.logical(n.Operator == "||" || n.Operator == "or", n.Left, n.Right)
	case "??":
		return c.coalesce(n)
	case "==", "!=":
		return c.among(n.Operator == "==", n.Left, n.Right)
	case "in":
		if list, isList := n.Right.(*ast.ArrayNode); isList {
			return c.among(true, append([]ast.Node{n.Left}, list.Nodes...)...)
		}
		return nil, errors.New(`in takes a list, such as ["DE", "FR"]`)
	}
	if operate == nil {
		return nil, fmt.Errorf("the operator %s is not supported", n.Operator)
	}
	var gives change.Kind
	if len(n.Operator) > 1 || n.Operator == "<" || n.Operator == ">" {
		gives = change.Bool
	}
	return c.strict(gives, func(a []Value) (Value, error) { return operate(a[0], a[1]) }, n.Left, n.Right)
}

// among tests whether the first operand equals any other.
func (c compiler) among(wanted bool, nodes ...ast.Node) (*Formula, error) {
	operands, err := c.all(nodes...)
	if err != nil {
		return nil, err
	}
	for _, other := range operands[1:] {
		if _, err := resultType([]*Formula{operands[0], other}, change.Bool, func(a []Value) (Value, error) { return binaries["<"](a[0], a[1]) }); err != nil {
			return nil, err
		}
	}
	return &Formula{Type: change.Type{Kind: change.Bool}, Eval: func() (Value, error) {
		sought, err := operands[0].Eval()
		for found, i := false, 1; err == nil && i < len(operands); i++ {
			var other Value
			if other, err = operands[i].Eval(); err == nil {
				found, err = equal(sought, other)
			}
			if found {
				return Bool(wanted), err
			}
		}
		return Bool(!wanted), err
	}}, nil
}

// logical is "or" if true decides, and otherwise "and".
func (c compiler) logical(decides bool, nodes ...ast.Node) (*Formula, error) {
	operands, err := c.all(nodes...)
	for i := 0; i < len(operands) && err == nil; i++ {
		_, err = truth(operands[i].sample())
	}
	return &Formula{Type: change.Type{Kind: change.Bool}, Eval: func() (Value, error) {
		result := Bool(!decides)
		for _, operand := range operands {
			v, err := operand.Eval()
			if err != nil {
				return v, err
			}
			if holds, err := truth(v); v.IsNull() {
				result = v
			} else if err != nil || holds == decides {
				return v, err
			}
		}
		return result, nil
	}}, err
}

func (c compiler) coalesce(n *ast.BinaryNode) (*Formula, error) {
	operands, err := c.all(n.Left, n.Right)
	if err != nil {
		return nil, err
	}
	return either(operands[0], operands[1], func() (Value, error) {
		if v, err := operands[0].Eval(); err != nil || !v.IsNull() {
			return v, err
		}
		return operands[1].Eval()
	})
}

func (c compiler) conditional(n *ast.ConditionalNode) (*Formula, error) {
	operands, err := c.all(n.Cond, n.Exp1, n.Exp2)
	if err != nil {
		return nil, err
	}
	if _, err := truth(operands[0].sample()); err != nil {
		return nil, err
	}
	return either(operands[1], operands[2], func() (Value, error) {
		if holds, err := operands[0].Holds(); err != nil {
			return Value{}, err
		} else if holds {
			return operands[1].Eval()
		}
		return operands[2].Eval()
	})
}

// either has the type that holds the values of both branches.
func either(a, b *Formula, eval func() (Value, error)) (_ *Formula, err error) {
	f := &Formula{Eval: eval}
	switch x, y := a.sample(), b.sample(); {
	case a.Type.Kind == change.Variant || b.Type.Kind == change.Variant:
		f.Type.Kind = change.Variant
	case x.IsNull():
		f.Type = b.Type
	case y.IsNull() || a.Type == b.Type:
		f.Type = a.Type
	case x.isNumber() && y.isNumber():
		f.Type, err = resultType([]*Formula{a, b}, "", func(v []Value) (Value, error) { return add(v[0], v[1]) })
		// Operations go by a value's kind, and an integer divides otherwise than a decimal.
		f.Eval = func() (Value, error) {
			v, err := eval()
			if err != nil || v.IsNull() || v.Kind == f.Type.Kind {
				return v, err
			}
			return v.as(f.Type.Kind)
		}
	case x.Kind == y.Kind:
		f.Type.Kind = y.Kind
	case x.isText() && y.isText():
		f.Type.Kind = change.Text
	default:
		err = fmt.Errorf("the alternatives are %s and %s: convert one of them", x.Kind, y.Kind)
	}
	return f, err
}
