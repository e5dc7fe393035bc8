package text

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// spaceRules are a SentencePiece model's options for white space.
type spaceRules struct {
	addDummy    bool // add_dummy_prefix
	dummyLast   bool // treat_whitespace_as_suffix
	removeExtra bool // remove_extra_whitespaces
	escape      bool // escape_whitespaces
}

// space is how the model's pieces spell a space.
func (r spaceRules) space() string {
	if r.escape {
		return "▁"
	}
	return " "
}

// normalize appends s as the model's pieces spell it.
func (m *sentencePiece) normalize(dst []byte, s string) []byte {
	rules, space := m.spaces, m.spaces.space()
	for rules.removeExtra && s != "" {
		replacement, size := m.normalizePrefix(s)
		if replacement != " " {
			break
		}
		s = s[size:]
	}
	if s == "" {
		return dst
	}
	if rules.addDummy && !rules.dummyLast {
		dst = append(dst, space...)
	}
	for skipSpaces := rules.removeExtra; s != ""; {
		if m.startsPlain(s) {
			dst, s, skipSpaces = append(dst, s[0]), s[1:], false
			continue
		}
		replacement, size := m.normalizePrefix(s)
		s = s[size:]
		if skipSpaces {
			replacement = strings.TrimLeft(replacement, " ")
		}
		if replacement != "" {
			dst = appendSpaced(dst, replacement, space)
			skipSpaces = rules.removeExtra && replacement[len(replacement)-1] == ' '
		}
	}
	for rules.removeExtra && bytes.HasSuffix(dst, []byte(space)) {
		dst = dst[:len(dst)-len(space)]
	}
	if rules.addDummy && rules.dummyLast {
		dst = append(dst, space...)
	}
	return dst
}

// appendSpaced appends s with each of its spaces spelt as space.
func appendSpaced(dst []byte, s, space string) []byte {
	for i := range len(s) {
		if s[i] == ' ' {
			dst = append(dst, space...)
		} else {
			dst = append(dst, s[i])
		}
	}
	return dst
}

// startsPlain is a quick proof that the first byte of s stands for itself.
func (m *sentencePiece) startsPlain(s string) bool {
	return m.plainBytes[s[0]] && (len(s) == 1 || s[1] < utf8.RuneSelf)
}

// findPlainBytes lists the ASCII characters that no rule touches unless a
// character outside ASCII, such as a combining accent, follows.
func (m *sentencePiece) findPlainBytes() {
	for b := range byte(utf8.RuneSelf) {
		m.plainBytes[b] = b != ' ' && m.userDefined.Step(trie.Root, b) == trie.NoNode && !m.charMap.StartsASCIIRule(b)
	}
}

// normalizePrefix returns what the first size bytes of s become.
func (m *sentencePiece) normalizePrefix(s string) (replacement string, size int) {
	_, size = trie.LongestPrefix(m.userDefined, s)
	if size > 0 {
		return s[:size], size
	}
	replacement, size = m.charMap.LongestRule(s)
	if size > 0 {
		return replacement, size
	}
	r, size := utf8.DecodeRuneInString(s)
	if r == utf8.RuneError {
		return string(utf8.RuneError), size
	}
	return s[:size], size
}
