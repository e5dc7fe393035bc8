package formula

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The operators of each precedence, and the functions.
var (
	sums      = map[string]operator{"+": add, "-": subtract}
	products  = map[string]operator{"*": multiply, "//": floorDivide, "%": modulo}
	functions = map[string]operator{"min": lesser, "max": greater}
)

// tokenPattern matches a number, a name or an operator. It takes "1.5" and "**"
// whole, so that a message can quote what the user meant.
var tokenPattern = regexp.MustCompile(`^(?s:[\w.]+|//|\*\*|.)`)

// A parser reads a formula by recursive descent. Its errors complete a sentence
// whose subject is the formula.
type parser struct {
	source  string
	at      int // the bytes that have been read
	nesting int
}

// peek returns the next token, or "" at the end.
func (p *parser) peek() string {
	rest := strings.TrimLeft(p.source[p.at:], " \t\r\n")
	p.at = len(p.source) - len(rest)
	return tokenPattern.FindString(rest)
}

// take reads the next token if it is the given one.
func (p *parser) take(token string) bool {
	if p.peek() != token {
		return false
	}
	p.at += len(token)
	return true
}

func (p *parser) unexpected(wanted string) error {
	switch token := p.peek(); token {
	case "":
		return fmt.Errorf("ends where %s must follow", wanted)
	case "/":
		return fmt.Errorf("has / at position %d, which would give a fraction: write //", p.at+1)
	default:
		return fmt.Errorf("has %q at position %d, where %s must stand", token, p.at+1, wanted)
	}
}

func (p *parser) whole() (term, error) {
	root, err := p.sum()
	if err == nil && p.peek() != "" {
		return nil, p.unexpected("one of + - * // %")
	}
	return root, err
}

func (p *parser) sum() (term, error)     { return p.chain(sums, p.product) }
func (p *parser) product() (term, error) { return p.chain(products, p.factor) }

// chain reads operands with operators between them, and joins them from the left.
func (p *parser) chain(operators map[string]operator, operand func() (term, error)) (term, error) {
	left, err := operand()
	if err != nil {
		return nil, err
	}
	for {
		token := p.peek()
		op, isOperator := operators[token]
		if !isOperator {
			return left, nil
		}
		p.take(token)
		right, err := operand()
		if err != nil {
			return nil, err
		}
		left = op.join(left, right)
	}
}

// factor reads a number, n, a call, a formula in parentheses, or one of those
// behind a sign.
func (p *parser) factor() (term, error) {
	if p.nesting > maxNesting {
		return nil, fmt.Errorf("is nested more than %d deep", maxNesting)
	}
	p.nesting++
	defer func() { p.nesting-- }()

	token := p.peek()
	switch {
	case p.take("n"):
		return variable, nil
	case p.take("("):
		inner, err := p.sum()
		if err == nil && !p.take(")") {
			return nil, p.unexpected(`")"`)
		}
		return inner, err
	case sums[token] != nil:
		p.take(token)
		operand, err := p.factor()
		return sums[token].join(constant(0), operand), err
	case functions[token] != nil:
		p.take(token)
		return p.call(functions[token])
	}
	number, err := strconv.ParseInt(strings.ReplaceAll(token, "_", ""), 10, 64)
	if err != nil {
		return nil, p.unexpected(`a whole number of 64 bits, n, min, max or "("`)
	}
	p.take(token)
	return constant(number), nil
}

// call reads the arguments of min or max, of which there are at least two.
func (p *parser) call(function operator) (term, error) {
	if !p.take("(") {
		return nil, p.unexpected(`"("`)
	}
	result, err := p.sum()
	if err != nil {
		return nil, err
	}
	if p.peek() != "," {
		return nil, p.unexpected(`","`)
	}
	for p.take(",") {
		next, err := p.sum()
		if err != nil {
			return nil, err
		}
		result = function.join(result, next)
	}
	if !p.take(")") {
		return nil, p.unexpected(`")"`)
	}
	return result, nil
}
