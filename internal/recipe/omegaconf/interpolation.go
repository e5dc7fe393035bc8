package omegaconf

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// These bound what interpolations can make of a small file.
const (
	maxSteps     = 500_000
	maxTextBytes = 64 << 10
)

const (
	opening = "${"
	// escapedOpening is how a text holds those two signs themselves.
	escapedOpening = `\${`
)

var listIndex = regexp.MustCompile(`\[([^\]]*)\]`)

func (n *Node) written() string {
	if n.scalar == nil {
		return ""
	}
	return fmt.Sprint(n.scalar)
}

func (n *Node) isMissing() bool { return n.written() == missingMark }

func (n *Node) isInterpolated() bool { return strings.Contains(n.written(), opening) }

func (n *Node) unset() *Node {
	return &Node{config: n.config, parent: n.parent, document: n.document, path: n.path}
}

// count reports whether the config may be read further.
func (n *Node) count() bool {
	n.config.steps++
	if n.config.steps > maxSteps {
		n.Failf("its interpolations make the config larger than the limit of %d values", maxSteps)
	}
	return n.Err() == nil
}

// resolve returns the value that the node stands for. An interpolation alone gives the very node that it names.
func (n *Node) resolve() *Node {
	switch {
	case !n.count():
	case n.isMissing():
		n.Failf("it is %s, so it must be filled in: give it a value, here or in a further item of the job's config", missingMark)
	case !n.isInterpolated():
		return n
	case n.resolving || n.config.depth > maxDepth:
		n.Failf("%.80s leads back to itself, or through over %d other interpolations", n.written(), maxDepth)
	default:
		n.resolving, n.config.depth = true, n.config.depth+1
		defer func() { n.resolving, n.config.depth = false, n.config.depth-1 }()
		return n.interpolate(n.written(), 0)
	}
	return n.unset()
}

// interpolate resolves a text that the node holds, or the part of it inside so many pairs of braces.
func (n *Node) interpolate(text string, nesting int) *Node {
	var made strings.Builder
	for rest := text; rest != "" && n.Err() == nil; {
		switch end := closingOf(rest); {
		case made.Len() > maxTextBytes || nesting > maxDepth:
			n.Failf("its interpolations pass the limit of %d bytes or %d levels", maxTextBytes, maxDepth)
		case strings.HasPrefix(rest, escapedOpening):
			made.WriteString(opening)
			rest = rest[len(escapedOpening):]
		case !strings.HasPrefix(rest, opening):
			made.WriteByte(rest[0])
			rest = rest[1:]
		case end < 0:
			n.Failf("%.80s lacks its closing brace", rest)
		case end == len(text)-1:
			return n.lookUp(rest[len(opening):end], nesting)
		default:
			made.WriteString(n.textOf(n.lookUp(rest[len(opening):end], nesting), rest[:end+1]))
			rest = rest[end+1:]
		}
	}
	resolved := n.unset()
	if n.Err() == nil {
		resolved.scalar = made.String()
	}
	return resolved
}

// closingOf returns the index of the brace that ends the interpolation with which text starts, or -1.
func closingOf(text string) int {
	for i, open := 0, 0; strings.HasPrefix(text, opening) && i < len(text); i++ {
		switch text[i] {
		case '{':
			open++
		case '}':
			open--
			if open == 0 {
				return i
			}
		}
	}
	return -1
}

func (n *Node) textOf(target *Node, written string) string {
	if target.scalar == nil {
		n.Failf("%.80s is part of a text, so it must name a single value that is not null", written)
	}
	return target.written()
}

// lookUp follows what stands between the braces of one of the node's interpolations.
func (n *Node) lookUp(reference string, nesting int) *Node {
	if name, _, isCall := strings.Cut(reference, ":"); isCall {
		n.Failf("the resolver %.40q in ${%.80s} is not supported: write the value itself", name, reference)
	}
	path := strings.TrimSpace(n.textOf(n.interpolate(reference, nesting+1), opening+reference+"}"))
	below := strings.TrimLeft(path, ".")
	at := n.config.top
	if below != path {
		at = n
		for dots := len(path) - len(below); dots > 0 && at != nil; dots-- {
			at = at.parent
		}
	}
	for step := range strings.FieldsFuncSeq(listIndex.ReplaceAllString(below, ".$1"), func(r rune) bool { return r == '.' }) {
		at = at.follow(step)
	}
	if at == nil {
		n.Failf("${%.80s} names no key of the config", reference)
		return n.unset()
	}
	return at
}

// follow returns the resolved value under a key or a position, or nil if there is none. The node may be nil.
func (n *Node) follow(step string) *Node {
	if n == nil {
		return nil
	}
	if entry := n.entries[step]; entry != nil {
		return entry.resolve()
	}
	if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(n.items) {
		return n.items[i].resolve()
	}
	return nil
}
