package tokenizerjson

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A preTokenizer appends the words of text to dst. It may rewrite them, and none is empty.
// A [pattern] without empty matches serves as one that keeps only its matches.
type preTokenizer = pattern

// preTokenizerSection holds the keys of every type of pre-tokenizer.
type preTokenizerSection struct {
	Type     string                `json:"type"`
	Sequence []preTokenizerSection `json:"pretokenizers"`
	// Split, and for the behavior Punctuation
	Pattern  patternSection `json:"pattern"`
	Behavior behavior       `json:"behavior"`
	Invert   bool           `json:"invert"`
	// Digits
	Individual bool `json:"individual_digits"`
	// ByteLevel, and for the prefix older files' Metaspace
	PrefixSpace *bool `json:"add_prefix_space"`
	UseRegex    *bool `json:"use_regex"`
	// Metaspace
	Replacement string `json:"replacement"`
	Prepend     string `json:"prepend_scheme"`
	Split       *bool  `json:"split"`
}

func isUnsetOrTrue(option *bool) bool { return option == nil || *option }

// build appends the section's pre-tokenizers to dst.
func (s *preTokenizerSection) build(dst []preTokenizer) (_ []preTokenizer, err error) {
	if !slices.Contains([]behavior{"", isolated, removed, contiguous, mergedWithPrevious, mergedWithNext}, s.Behavior) {
		return nil, unsupported("the behavior " + string(s.Behavior))
	}
	switch s.Type {
	case "Sequence":
		for i := 0; i < len(s.Sequence) && err == nil; i++ {
			dst, err = s.Sequence[i].build(dst)
		}
		return dst, err
	case "Whitespace":
		return append(dst, findWordsAndSigns), nil
	case "WhitespaceSplit":
		return append(dst, splitAtSpaces), nil
	case "BertPreTokenizer":
		return append(dst, splitAtSpaces, split(eachCharacter(isPunctuation), isolated, false)), nil
	case "Punctuation":
		return append(dst, split(eachCharacter(isPunctuation), cmp.Or(s.Behavior, isolated), false)), nil
	case "Digits":
		if s.Individual {
			return append(dst, split(eachCharacter(unicode.IsNumber), isolated, false)), nil
		}
		return append(dst, split(eachCharacter(unicode.IsNumber), contiguous, false)), nil
	case "Split":
		find, err := s.Pattern.build()
		return append(dst, split(find, cmp.Or(s.Behavior, isolated), s.Invert)), err
	case "ByteLevel":
		return append(dst, s.byteLevel()...), nil
	case "Metaspace":
		steps, err := s.metaspace()
		return append(dst, steps...), err
	}
	return nil, unsupported("pre_tokenizer " + s.Type)
}

func (s *preTokenizerSection) isByteLevel() bool {
	return s.Type == "ByteLevel" || slices.ContainsFunc(s.Sequence, func(part preTokenizerSection) bool { return part.isByteLevel() })
}

var splitAtSpaces = split(eachCharacter(unicode.IsSpace), removed, false)

func (s *preTokenizerSection) byteLevel() (steps []preTokenizer) {
	if s.PrefixSpace != nil && *s.PrefixSpace {
		steps = append(steps, func(w *workspace, dst []Range, text Range) []Range { return append(dst, w.ensurePrefix(text, " ")) })
	}
	if isUnsetOrTrue(s.UseRegex) {
		steps = append(steps, knownPatterns[gpt2Pattern])
	}
	return append(steps, spellBytes)
}

// byteAlphabet gives the character that stands for each byte in a vocab: the
// byte's own if that is visible in Latin-1, else the next free one from U+0100.
var byteAlphabet = func() (alphabet [256]rune) {
	spare := rune(0x100)
	for b := range rune(len(alphabet)) {
		alphabet[b] = b
		if b == ' ' || !unicode.IsPrint(b) {
			alphabet[b] = spare
			spare++
		}
	}
	return alphabet
}()

// spellBytes writes each byte of a word as its character in the byteAlphabet.
func spellBytes(w *workspace, dst []Range, word Range) []Range {
	if !w.hasRoom(2 * word.size()) {
		return dst
	}
	start, text, origins := len(w.text), w.text, w.origins
	for i := word.Start; i < word.End; i++ {
		text, origins = utf8.AppendRune(text, byteAlphabet[text[i]]), append(origins, origins[i])
		if len(origins) < len(text) {
			origins = append(origins, origins[i])
		}
	}
	w.text, w.origins = text, origins
	return append(dst, w.since(start))
}

// metaspace writes a mark for each space and, by its scheme, before the text. A word starts at each mark.
func (s *preTokenizerSection) metaspace() ([]preTokenizer, error) {
	mark, scheme := s.Replacement, cmp.Or(s.Prepend, "always")
	if !isUnsetOrTrue(s.PrefixSpace) {
		scheme = "never"
	}
	switch {
	case utf8.RuneCountInString(mark) != 1:
		return nil, errors.New("the replacement of Metaspace must be one character")
	case !slices.Contains([]string{"always", "first", "never"}, scheme):
		return nil, unsupported("the prepend_scheme " + scheme)
	}
	markSpaces := replace(literal(" "), mark)
	steps := []preTokenizer{func(w *workspace, dst []Range, text Range) []Range {
		if bytes.IndexByte(w.bytes(text), ' ') >= 0 {
			text = markSpaces(w, text)
		}
		if w.err == nil && (scheme == "always" || scheme == "first" && w.origins[text.Start].Start == 0) {
			text = w.ensurePrefix(text, mark)
		}
		return append(dst, text)
	}}
	if isUnsetOrTrue(s.Split) {
		steps = append(steps, split(literal(mark), mergedWithNext, false))
	}
	return steps, nil
}

// A behavior says what becomes of the delimiters at which a text is split.
type behavior string

const (
	isolated           behavior = "Isolated"
	removed            behavior = "Removed"
	contiguous         behavior = "Contiguous"
	mergedWithPrevious behavior = "MergedWithPrevious"
	mergedWithNext     behavior = "MergedWithNext"
)

// joins reports whether two neighbouring parts are one word, given which of them are delimiters.
func (b behavior) joins(first, second bool) bool {
	return first == second && b == contiguous || !first && second && b == mergedWithPrevious || first && !second && b == mergedWithNext
}

// split cuts a text into the matches and the parts between them. The delimiters are the matches, or with invert the others.
func split(find pattern, b behavior, invert bool) preTokenizer {
	keepsDelimiters, alwaysCuts := b != removed, b == isolated || b == removed
	return func(w *workspace, dst []Range, text Range) []Range {
		// word is still open, and ends where the next part starts.
		word, afterDelimiter := text.cut(0, 0), false
		add := func(end int32, isDelimiter bool) {
			if alwaysCuts || !b.joins(afterDelimiter, isDelimiter) {
				if word.size() > 0 {
					dst = append(dst, word)
				}
				word.Start = word.End
			}
			word.End, afterDelimiter = end, isDelimiter
			if isDelimiter && !keepsDelimiters {
				word.Start = end
			}
		}
		w.matches = find(w, w.matches[:0], text)
		for _, match := range w.matches {
			if word.End < match.Start {
				add(match.Start, invert)
			}
			add(match.End, !invert)
		}
		if word.End < text.End {
			add(text.End, invert)
		}
		if word.size() > 0 {
			dst = append(dst, word)
		}
		return dst
	}
}
