// Package formula evaluates the integer expressions with which a job says how
// one length follows from another, such as "((n + 159) // 160 + 1) // 4".
//
// A formula is written as in Python and means the same, so it can be copied
// from a model's source: // rounds down and % takes the divisor's sign. It has
// whole numbers, the variable n, +, -, *, //, %, parentheses, min and max. A
// result is exact or an error, never a number that has wrapped around.
package formula

import (
	"errors"
	"fmt"
	"math"
)

// The limits of a formula's text.
const (
	maxBytes   = 1000
	maxNesting = 32
)

var (
	errDivisionByZero = errors.New("it divides by zero")
	errOverflow       = errors.New("a number in it outgrows 64 bits")
)

// A Formula is a parsed expression. It is safe for concurrent use.
type Formula struct {
	source string
	root   term
}

// A term computes a part of a formula from n.
type term func(n int64) (int64, error)

// An operator joins the values of two terms.
type operator func(a, b int64) (int64, error)

// Parse reads a formula. Its error quotes the text and names the place.
func Parse(source string) (*Formula, error) {
	if len(source) > maxBytes {
		return nil, fmt.Errorf("the formula has %d bytes, but may have at most %d", len(source), maxBytes)
	}
	p := parser{source: source}
	root, err := p.whole()
	if err != nil {
		return nil, fmt.Errorf("the formula %q %w", source, err)
	}
	return &Formula{source: source, root: root}, nil
}

// Of returns the formula's value for n, which may be negative.
func (f *Formula) Of(n int) (int, error) {
	value, err := f.root(int64(n))
	if err != nil {
		return 0, fmt.Errorf("the formula %q fails for n = %d: %w", f.source, n, err)
	}
	return int(value), nil
}

// String returns the text that the formula was parsed from.
func (f *Formula) String() string { return f.source }

func constant(value int64) term { return func(int64) (int64, error) { return value, nil } }

func variable(n int64) (int64, error) { return n, nil }

// join returns the term that applies the operator to two others.
func (op operator) join(left, right term) term {
	return func(n int64) (int64, error) {
		a, err := left(n)
		if err != nil {
			return 0, err
		}
		b, err := right(n)
		if err != nil {
			return 0, err
		}
		return op(a, b)
	}
}

func add(a, b int64) (int64, error) {
	sum := a + b
	if (sum > a) != (b > 0) {
		return 0, errOverflow
	}
	return sum, nil
}

func subtract(a, b int64) (int64, error) {
	difference := a - b
	if (difference < a) != (b > 0) {
		return 0, errOverflow
	}
	return difference, nil
}

func multiply(a, b int64) (int64, error) {
	product := a * b
	if a != 0 && (product/a != b || a == -1 && b == math.MinInt64) {
		return 0, errOverflow
	}
	return product, nil
}

func floorDivide(a, b int64) (int64, error) {
	switch {
	case b == 0:
		return 0, errDivisionByZero
	case b == -1:
		return subtract(0, a)
	case a%b != 0 && (a < 0) != (b < 0):
		return a/b - 1, nil
	}
	return a / b, nil
}

func modulo(a, b int64) (int64, error) {
	if b == 0 {
		return 0, errDivisionByZero
	}
	rest := a % b
	if rest != 0 && (rest < 0) != (b < 0) {
		rest += b
	}
	return rest, nil
}

func lesser(a, b int64) (int64, error)  { return min(a, b), nil }
func greater(a, b int64) (int64, error) { return max(a, b), nil }
