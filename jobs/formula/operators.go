package formula

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"tailrace/change"
)

// mismatch is an error that follows from the types of the operands alone.
type mismatch string

func (m mismatch) Error() string { return string(m) }

func unsuited(operator string, a, b Value) error {
	return mismatch(fmt.Sprintf("%s does not take %s and %s: give the column a type, or convert with int(), decimal(), date() or string()", operator, a.Kind, b.Kind))
}

var (
	errOverflow = errors.New("the result is too large for an integer: convert an operand with decimal()")
	errZero     = errors.New("division by zero")
)

// quotientScale is the number of digits after the point to which decimals are divided.
const quotientScale = 16

// binaries take values that are not NULL.
var binaries = map[string]func(a, b Value) (Value, error){
	"+": add, "-": arithmetic('-'), "*": arithmetic('*'), "/": arithmetic('/'), "%": arithmetic('%'),
	"<": ordered(func(order int) bool { return order < 0 }), "<=": ordered(func(order int) bool { return order <= 0 }),
	">": ordered(func(order int) bool { return order > 0 }), ">=": ordered(func(order int) bool { return order >= 0 }),
	"contains": textual(bytes.Contains), "startsWith": textual(bytes.HasPrefix), "endsWith": textual(bytes.HasSuffix),
}

var addNumbers = arithmetic('+')

func add(a, b Value) (Value, error) {
	if a.isText() && b.isText() {
		return Value{Kind: change.Text, content: slices.Concat(a.content, b.content)}, nil
	}
	return addNumbers(a, b)
}

func arithmetic(operator byte) func(a, b Value) (Value, error) {
	return func(a, b Value) (Value, error) {
		switch {
		case a.Kind == change.Int64 && b.Kind == change.Int64 && operator != '/':
			return onIntegers(operator, a.number, b.number)
		case !a.isNumber() || !b.isNumber():
			return Value{}, unsuited(string(operator), a, b)
		case a.isFloat() || b.isFloat() || a.Kind == change.Int64 && b.Kind == change.Int64:
			return onFloats(operator, a.float(), b.float())
		default:
			return onDecimals(operator, a, b)
		}
	}
}

func onIntegers(operator byte, a, b int64) (Value, error) {
	var result int64
	var fits bool
	switch operator {
	case '+':
		result = a + b
		fits = (result > a) == (b > 0)
	case '-':
		result = a - b
		fits = (result < a) == (b > 0)
	case '*':
		result = a * b
		fits = a == 0 || result/a == b && (a != -1 || b != math.MinInt64)
	default:
		if b == 0 {
			return Value{}, errZero
		}
		result, fits = a%b, true
	}
	if !fits {
		return Value{}, errOverflow
	}
	return Int(result), nil
}

func onFloats(operator byte, a, b float64) (Value, error) {
	switch {
	case operator == '+':
		return float(a + b), nil
	case operator == '-':
		return float(a - b), nil
	case operator == '*':
		return float(a * b), nil
	case b == 0:
		return Value{}, errZero
	case operator == '/':
		return float(a / b), nil
	default:
		return float(math.Mod(a, b)), nil
	}
}

func onDecimals(operator byte, left, right Value) (Value, error) {
	a, errA := left.decimal()
	b, errB := right.decimal()
	switch {
	case errA != nil || errB != nil:
		return Value{}, cmp.Or(errA, errB)
	case operator == '+':
		return exact(a.Add(b))
	case operator == '-':
		return exact(a.Sub(b))
	case operator == '*':
		return exact(a.Mul(b))
	case b.IsZero():
		return Value{}, errZero
	case operator == '/':
		return exact(a.DivRound(b, quotientScale))
	default:
		return exact(a.Mod(b))
	}
}

func ordered(holds func(order int) bool) func(a, b Value) (Value, error) {
	return func(a, b Value) (Value, error) {
		order, err := compare(a, b)
		return Bool(holds(order)), err
	}
}

// compare reads text as the other value's kind where that has no literal of its own, as dates have not.
func compare(a, b Value) (_ int, err error) {
	switch {
	case a.Kind == b.Kind && a.content == nil && b.content == nil && !a.isFloat():
		return cmp.Compare(a.number, b.number), nil
	case a.isText() && b.isText(), a.Kind == b.Kind && (a.Kind == change.Bytes || a.Kind == change.UUID):
		return bytes.Compare(a.content, b.content), nil
	case a.isNumber() && b.isNumber() && (a.isFloat() || b.isFloat()):
		return cmp.Compare(a.float(), b.float()), nil
	case a.isNumber() && b.isNumber():
		x, errA := a.decimal()
		y, errB := b.decimal()
		return x.Cmp(y), cmp.Or(errA, errB)
	case a.isMoment() && b.isMoment():
		var x, y time.Time
		if x, err = a.time(); err == nil {
			y, err = b.time()
		}
		return x.Compare(y), err
	case a.isText() && !b.isNumber() && b.Kind != change.Bool:
		order, err := compare(b, a)
		return -order, err
	case b.isText() && !a.isNumber() && a.Kind != change.Bool:
		if b, err = b.as(a.Kind); err != nil || b.IsNull() {
			return 0, cmp.Or(err, fmt.Errorf("empty text is no %s", a.Kind))
		}
		return compare(a, b)
	default:
		return 0, unsuited("a comparison", a, b)
	}
}

// equal takes NULL for a value like any other.
func equal(a, b Value) (bool, error) {
	if a.IsNull() || b.IsNull() {
		return a.IsNull() == b.IsNull(), nil
	}
	order, err := compare(a, b)
	return order == 0, err
}

func textual(holds func(a, b []byte) bool) func(a, b Value) (Value, error) {
	return func(a, b Value) (Value, error) {
		if !a.isText() || !b.isText() {
			return Value{}, unsuited("a test of text", a, b)
		}
		return Bool(holds(a.content, b.content)), nil
	}
}

// matcher keeps the last pattern compiled.
func matcher() func(a, b Value) (Value, error) {
	var compiled *regexp.Regexp
	return func(a, b Value) (_ Value, err error) {
		if compiled == nil || compiled.String() != string(b.content) {
			if compiled, err = regexp.Compile(string(b.content)); err != nil {
				return Value{}, mismatch("the pattern is no valid regular expression")
			}
		}
		return textual(func(text, _ []byte) bool { return compiled.Match(text) })(a, b)
	}
}

// truth is false for NULL.
func truth(v Value) (bool, error) {
	if v.Kind != change.Bool && !v.IsNull() {
		return false, mismatch("a condition is needed, not " + string(v.Kind))
	}
	return v.number != 0, nil
}
