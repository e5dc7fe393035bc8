package text

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/bpe"
	"github.com/speechfeed/speechfeed/internal/text/tokenizerjson"
)

// unnumbered is the id of a token that is still to be looked up in a table.
const unnumbered = -2

// A token is one unit of a text. Its id is a model's own, noID if the model lacks it, or unnumbered.
type token struct {
	symbol string
	id     int32
}

// A workspace holds one text's tokens and the memory needed to find them.
type workspace struct {
	// These options of the encoder travel here, because a model is shared among encoders.
	legacyTies, prefixSpace bool
	// tokens is the result so far. Splitters only append to it.
	tokens []token
	// err is set by a splitter that has failed.
	err error
	// The rest is a model's scratch memory, and means nothing between two calls of its splitter.
	normalized []byte
	spans      []span
	paths      []path
	merger     bpe.Merger
	located    []tokenizerjson.Token
}

func (w *workspace) emit(symbol string, id int32) {
	w.tokens = append(w.tokens, token{symbol, id})
}

// A splitter emits the tokens of s.
type splitter func(w *workspace, s string)

// isSpace is Python's idea of white space, with which the corpora's tables were made.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1C <= r && r <= 0x1F }

func trim(s string) string { return strings.TrimFunc(s, isSpace) }

// IsHan reports whether r is in the main block of CJK ideographs.
func IsHan(r rune) bool { return 0x4E00 <= r && r <= 0x9FFF }

func splitCharacters(space string) splitter {
	return func(w *workspace, s string) {
		for s != "" {
			r, size := utf8.DecodeRuneInString(s)
			if r == ' ' {
				w.emit(space, unnumbered)
			} else {
				w.emit(s[:size], unnumbered)
			}
			s = s[size:]
		}
	}
}

func splitWords(lexicon Lexicon) splitter {
	return func(w *workspace, s string) {
		for word := range strings.FieldsFuncSeq(s, isSpace) {
			pieces, listed := lexicon[word]
			if !listed {
				w.emit(word, unnumbered)
			}
			for _, piece := range pieces {
				w.emit(piece, unnumbered)
			}
		}
	}
}

func splitFields(separator string) splitter {
	return func(w *workspace, s string) {
		for field := range strings.SplitSeq(s, separator) {
			w.emit(field, unnumbered)
		}
	}
}

func keepWhole(w *workspace, s string) { w.emit(s, unnumbered) }

// aroundHan makes a token of each ideograph and hands rest each stretch between them that is not blank.
func aroundHan(rest splitter) splitter {
	return func(w *workspace, s string) {
		const hanBytes = 3
		for {
			at := strings.IndexFunc(s, IsHan)
			if at < 0 {
				at = len(s)
			}
			if trim(s[:at]) != "" {
				rest(w, s[:at])
			}
			if at == len(s) {
				return
			}
			w.emit(s[at:at+hanBytes], unnumbered)
			s = s[at+hanBytes:]
		}
	}
}

// aroundBrackets cuts a text before and after each [..], <..> and {..}, and
// drops blank parts. A part that is special is one token; rest gets the others.
func aroundBrackets(special map[string]bool, trimParts bool, rest splitter) splitter {
	part := func(w *workspace, s string) {
		trimmed := trim(s)
		if trimParts {
			s = trimmed
		}
		switch {
		case trimmed == "":
		case special[s]:
			w.emit(s, unnumbered)
		default:
			rest(w, s)
		}
	}
	return func(w *workspace, s string) {
		for s != "" {
			start, end := findBracketed(s)
			part(w, s[:start])
			part(w, s[start:end])
			s = s[end:]
		}
	}
}

var bracketPairs = [256]string{'[': "[]", '<': "<>", '{': "{}"}

// findBracketed finds the first pair of brackets that holds something, but no
// bracket of its own kind. Without one, both results are len(s).
func findBracketed(s string) (start, end int) {
	for i := range len(s) {
		pair := bracketPairs[s[i]]
		if pair == "" {
			continue
		}
		if inside := strings.IndexAny(s[i+1:], pair); inside > 0 && s[i+1+inside] == pair[1] {
			return i, i + inside + 2
		}
	}
	return len(s), len(s)
}
