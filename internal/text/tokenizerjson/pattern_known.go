package tokenizerjson

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// The patterns of the common tokenizers are written out here, since that is many times faster than a search.
const (
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	qwenPattern   = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	spacesPattern = ` {2,}`
)

var knownPatterns = map[string]pattern{
	gpt2Pattern:   everyWord(gpt2WordSize),
	qwenPattern:   everyWord(func(s []byte) int { return gpt4WordSize(s, 1) }),
	llama3Pattern: everyWord(func(s []byte) int { return gpt4WordSize(s, 3) }),
	spacesPattern: findRunsOfSpaces,
}

// everyWord is a pattern whose matches cover the text. wordSize measures the first.
func everyWord(wordSize func(s []byte) int) pattern {
	return func(w *workspace, dst []Range, text Range) []Range {
		for text.size() > 0 {
			word := text.cut(0, wordSize(w.bytes(text)))
			dst, text.Start = append(dst, word), word.End
		}
		return dst
	}
}

// gpt2WordSize measures a contraction, or a run of one kind of characters, which takes along one space before it.
func gpt2WordSize(s []byte) int {
	if size := contractionSize(s, false); size > 0 {
		return size
	}
	start := 0
	if s[0] == ' ' && len(s) > 1 {
		start = 1
	}
	first, _ := kindAt(s, start)
	if first == spaceKind {
		return spacesSize(s, runEnd(s, 0, spaceKind))
	}
	return runEnd(s, start, first)
}

// gpt4WordSize measures the first of these that fits: a contraction in any case; letters, with any one character
// before them but a digit or a line break; a few digits; signs, with a space before and line breaks after them;
// white space up to its last line break; other white space.
func gpt4WordSize(s []byte, mostDigits int) int {
	if size := contractionSize(s, true); size > 0 {
		return size
	}
	first, size := kindAt(s, 0)
	second, _ := kindAt(s, size)
	switch {
	case first == numberKind:
		for ; mostDigits > 1 && second == numberKind; mostDigits-- {
			_, digit := kindAt(s, size)
			size += digit
			second, _ = kindAt(s, size)
		}
		return size
	case first == letterKind, second == letterKind && s[0] != '\r' && s[0] != '\n':
		return runEnd(s, size, letterKind)
	case first == signKind, second == signKind && s[0] == ' ':
		return len(s) - len(bytes.TrimLeft(s[runEnd(s, size, signKind):], "\r\n"))
	}
	end := runEnd(s, size, spaceKind)
	if lastBreak := bytes.LastIndexAny(s[:end], "\r\n"); lastBreak >= 0 {
		return lastBreak + 1
	}
	return spacesSize(s, end)
}

// spacesSize measures the word in the white space s[:end]. The last of several characters goes with what follows.
func spacesSize(s []byte, end int) int {
	if _, last := utf8.DecodeLastRune(s[:end]); end < len(s) && last < end {
		return end - last
	}
	return end
}

var contractions = [][]byte{[]byte("'s"), []byte("'t"), []byte("'re"), []byte("'ve"), []byte("'m"), []byte("'ll"), []byte("'d")}

// contractionSize is 0 unless s starts with one.
func contractionSize(s []byte, anyCase bool) int {
	if s[0] != '\'' {
		return 0
	}
	if anyCase && bytes.HasPrefix(s, []byte("'ſ")) { // The long s is a case of s.
		return len("'ſ")
	}
	for _, c := range contractions {
		if start := s[:min(len(c), len(s))]; bytes.Equal(start, c) || anyCase && bytes.EqualFold(start, c) {
			return len(c)
		}
	}
	return 0
}

func findRunsOfSpaces(w *workspace, dst []Range, text Range) []Range {
	for {
		s := w.bytes(text)
		at := bytes.Index(s, []byte("  "))
		if at < 0 {
			return dst
		}
		run := text.cut(at, len(s)-len(bytes.TrimLeft(s[at:], " ")))
		dst, text.Start = append(dst, run), run.End
	}
}

// findWordsAndSigns is the pre-tokenizer Whitespace: runs of word characters, and runs of other signs.
func findWordsAndSigns(w *workspace, dst []Range, text Range) []Range {
	s, start, inWord := w.bytes(text), 0, false
	for at := 0; at < len(s); {
		r, size := utf8.DecodeRune(s[at:])
		isSpace, isWord := unicode.IsSpace(r), isWordCharacter(r)
		if start < at && (isSpace || isWord != inWord) {
			dst, start = append(dst, text.cut(start, at)), at
		}
		at, inWord = at+size, isWord
		if isSpace {
			start = at
		}
	}
	if start < len(s) {
		dst = append(dst, text.cut(start, len(s)))
	}
	return dst
}

// A kind is one of the classes of characters that those patterns tell apart.
type kind uint8

const (
	signKind kind = iota
	letterKind
	numberKind
	spaceKind
	// endKind is what lies behind the text.
	endKind
)

func kindOf(r rune) kind {
	switch {
	case unicode.IsLetter(r):
		return letterKind
	case unicode.IsSpace(r):
		return spaceKind
	case unicode.IsNumber(r):
		return numberKind
	}
	return signKind
}

var asciiKinds = func() (kinds [utf8.RuneSelf]kind) {
	for r := range kinds {
		kinds[r] = kindOf(rune(r))
	}
	return kinds
}()

func kindAt(s []byte, at int) (k kind, size int) {
	switch {
	case at == len(s):
		return endKind, 0
	case s[at] < utf8.RuneSelf:
		return asciiKinds[s[at]], 1
	}
	r, size := utf8.DecodeRune(s[at:])
	return kindOf(r), size
}

// runEnd skips the characters of one kind.
func runEnd(s []byte, at int, wanted kind) int {
	for {
		for at < len(s) && s[at] < utf8.RuneSelf && asciiKinds[s[at]] == wanted {
			at++
		}
		k, size := kindAt(s, at)
		if k != wanted {
			return at
		}
		at += size
	}
}
