package tokenizerjson

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout ends a search that backtracks without end. No published tokenizer's pattern comes near it.
const matchTimeout = 30 * time.Second

// A pattern appends its matches in text to dst, in order.
type pattern func(w *workspace, dst []Range, text Range) []Range

type patternSection struct {
	String *string `json:"String"`
	Regex  *string `json:"Regex"`
}

func (s patternSection) build() (pattern, error) {
	switch {
	case s.String != nil && *s.String != "":
		return literal(*s.String), nil
	case s.Regex == nil:
		return nil, errors.New(`a pattern needs a "Regex", or a "String" that is not empty`)
	case knownPatterns[*s.Regex] != nil:
		return knownPatterns[*s.Regex], nil
	}
	return regularExpression(*s.Regex)
}

func literal(s string) pattern {
	wanted := []byte(s)
	return func(w *workspace, dst []Range, text Range) []Range {
		for {
			at := bytes.Index(w.bytes(text), wanted)
			if at < 0 {
				return dst
			}
			match := text.cut(at, at+len(wanted))
			dst, text.Start = append(dst, match), match.End
		}
	}
}

// eachCharacter matches every character of a class, one by one.
func eachCharacter(contains func(rune) bool) pattern {
	class := newCharacterClass(contains)
	return func(w *workspace, dst []Range, text Range) []Range {
		s := w.bytes(text)
		for at, size := class.next(s, 0); at < len(s); at, size = class.next(s, at+size) {
			dst = append(dst, text.cut(at, at+size))
		}
		return dst
	}
}

// A characterClass is a set of characters that is quick to ask about ASCII.
type characterClass struct {
	ascii    [utf8.RuneSelf]bool
	contains func(rune) bool
}

func newCharacterClass(contains func(rune) bool) *characterClass {
	c := &characterClass{contains: contains}
	for r := range c.ascii {
		c.ascii[r] = contains(rune(r))
	}
	return c
}

// next finds the first character of the class in s[from:]. If there is none, at is len(s).
func (c *characterClass) next(s []byte, from int) (at, size int) {
	for at = from; at < len(s); at += size {
		if s[at] < utf8.RuneSelf {
			size = 1
			if c.ascii[s[at]] {
				break
			}
			continue
		}
		var r rune
		r, size = utf8.DecodeRune(s[at:])
		if c.contains(r) {
			break
		}
	}
	return at, size
}

// The library's patterns are Oniguruma's, and regexp2 reads .NET's. otherMeaning finds what both accept and
// understand differently, in a pattern whose harmless escapes are hidden: word characters, hexadecimal digits,
// the flag m, and nested or intersected classes.
var (
	harmlessEscape = regexp.MustCompile(`\\[^wWbBhH]`)
	otherMeaning   = regexp.MustCompile(`\\[wWbBhH]|\(\?[a-z]*m|\[[^\]]*(\[|&&)`)
)

func regularExpression(source string) (pattern, error) {
	if construct := otherMeaning.FindString(harmlessEscape.ReplaceAllString(source, "_")); construct != "" {
		return nil, unsupported(fmt.Sprintf(`the pattern %q, which has \w, \b, \h, the flag m, or a class within a class`, source))
	}
	re, err := regexp2.Compile(source, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(maxWorkBytes))
	if err != nil {
		return nil, unsupported(fmt.Sprintf("the pattern %q (%v)", source, err))
	}
	re.MatchTimeout = matchTimeout
	return func(w *workspace, dst []Range, text Range) []Range {
		matches, err := re.FindAllStringIndex(string(w.bytes(text)), -1)
		if err != nil && w.err == nil {
			w.err = fmt.Errorf("the tokenizer's pattern %q takes too long on the text", source)
		}
		for _, match := range matches {
			dst = append(dst, text.cut(match[0], match[1]))
		}
		return dst
	}, nil
}
