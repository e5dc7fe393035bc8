package text

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// replaceTimeout ends a search that backtracks without end.
const replaceTimeout = 10 * time.Second

// A Replacement is a [Rule] that does what Python's re.sub does, since that is where users' patterns come from.
type Replacement struct {
	source  string
	pattern *regexp2.Regexp
	parts   []templatePart
}

// A templatePart is some text, and then what a group matched unless that is noGroup.
type templatePart struct {
	text  string
	group int
}

const noGroup = -1

// NewReplacement compiles a pattern, and the template of what takes the place of each match.
func NewReplacement(pattern, template string) (*Replacement, error) {
	compiled, err := regexp2.Compile(fromPython(pattern), regexp2.OptionMaintainCaptureOrder())
	if err != nil {
		// The library's message ends with the pattern as it was translated.
		reason, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error parsing regexp: "), " in `")
		return nil, fmt.Errorf("%q is not a regular expression: %s", pattern, reason)
	}
	compiled.MatchTimeout = replaceTimeout
	r := &Replacement{source: pattern, pattern: compiled}
	return r, r.readTemplate(template)
}

// The classes are written so that they can stand between brackets. Python's word characters are
// letters, numbers and the underscore; regexp2's would add some marks and lack some numbers.
// Its white space includes ASCII's four separators.
const (
	wordClass     = `\p{L}\p{N}_`
	nonWordClass  = `\p{M}\p{S}\p{Z}\p{C}\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}‿⁀⁔︳︴﹍﹎﹏＿`
	spaceClass    = `\s\x1c-\x1f`
	nonSpaceClass = `\x00-\x08\x0e-\x1b\x21-\x84\x86-\x9f\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}\p{Cn}`
	afterWord     = `(?<=[` + wordClass + `])`
	beforeWord    = `(?=[` + wordClass + `])`
	notAfterWord  = `(?<![` + wordClass + `])`
	notBeforeWord = `(?![` + wordClass + `])`
)

var (
	// patternPiece finds the parts of a pattern that Python and regexp2 may read differently, and classPiece those of a class.
	patternPiece = regexp.MustCompile(`(?s)\\U[[:xdigit:]]{8}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?P<|\(\?P=\w+\)|\{,\d+\}`)
	classPiece   = regexp.MustCompile(`(?s)\\U[[:xdigit:]]{8}|\\.|\[`)

	inPattern = map[string]string{
		`\w`: "[" + wordClass + "]", `\W`: "[^" + wordClass + "]", `\Z`: `\z`, "(?P<": "(?<",
		`\s`: "[" + spaceClass + "]", `\S`: "[^" + spaceClass + "]",
		`\b`: "(?:" + afterWord + notBeforeWord + "|" + notAfterWord + beforeWord + ")",
		`\B`: "(?:" + afterWord + beforeWord + "|" + notAfterWord + notBeforeWord + ")",
	}
	inClass = map[string]string{`\w`: wordClass, `\W`: nonWordClass, `\s`: spaceClass, `\S`: nonSpaceClass, "[": `\[`, `\_`: "_"}
)

// fromPython rewrites a pattern of Python's so that it means the same to regexp2.
func fromPython(pattern string) string {
	translate := func(piece string, table map[string]string) string {
		if digits, isLong := strings.CutPrefix(piece, `\U`); isLong && digits != "" {
			return `\x{` + digits + "}"
		}
		return cmp.Or(table[piece], piece)
	}
	return patternPiece.ReplaceAllStringFunc(pattern, func(piece string) string {
		switch {
		case piece[0] == '[':
			return "[" + classPiece.ReplaceAllStringFunc(piece[1:], func(inner string) string { return translate(inner, inClass) })
		case piece[0] == '{':
			return "{0" + piece[1:]
		case strings.HasPrefix(piece, "(?P="):
			return `\k<` + piece[len("(?P="):len(piece)-1] + ">"
		}
		return translate(piece, inPattern)
	})
}

var (
	templateEscape = regexp.MustCompile(`(?s)\\(?:([1-9]\d?)|g<(\w+)>|.?)`)
	escapedText    = map[string]string{`\\`: `\`, `\n`: "\n", `\t`: "\t"}
)

func (r *Replacement) readTemplate(template string) error {
	done := 0
	for _, match := range templateEscape.FindAllStringSubmatchIndex(template, -1) {
		part, escape := templatePart{text: template[done:match[0]], group: noGroup}, template[match[0]:match[1]]
		name := string(templateEscape.ExpandString(nil, "${1}${2}", template, match))
		if number, err := strconv.Atoi(name); err == nil && number < len(r.pattern.GetGroupNumbers()) {
			part.group = number
		} else if name != "" {
			part.group = r.pattern.GroupNumberFromName(name)
		}
		if part.group == noGroup && escapedText[escape] == "" {
			return fmt.Errorf(`%s in %q is no group of the pattern %q: for a backslash, write \\`, escape, template, r.source)
		}
		part.text += escapedText[escape]
		r.parts, done = append(r.parts, part), match[1]
	}
	r.parts = append(r.parts, templatePart{text: template[done:], group: noGroup})
	return nil
}

func (r *Replacement) apply(s string, _ bool) (string, error) {
	var out strings.Builder
	runes, done := []rune(s), 0
	err := r.pattern.FindRunesMatches(runes, 0, func(match regexp2.MatchView) bool {
		start, length, _ := match.GroupRange(0)
		out.WriteString(string(runes[done:start]))
		done = start + length
		for _, part := range r.parts {
			out.WriteString(part.text)
			if start, length, matched := match.GroupRange(part.group); matched && out.Len() <= maxTextBytes {
				out.WriteString(string(runes[start : start+length]))
			}
		}
		return out.Len() <= maxTextBytes
	})
	if err != nil {
		return "", fmt.Errorf("the pattern %q backtracks too much on the text: rewrite it without one repetition inside another", r.source)
	}
	out.WriteString(string(runes[done:]))
	if out.Len() > maxTextBytes {
		return "", fmt.Errorf("replacing %q makes the text longer than the limit of %d bytes", r.source, maxTextBytes)
	}
	return out.String(), nil
}
