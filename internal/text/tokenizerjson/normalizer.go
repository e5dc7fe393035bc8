package tokenizerjson

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
	"golang.org/x/text/unicode/norm"

	"github.com/speechfeed/speechfeed/internal/text/charmap"
)

// A normalizer returns the place of text as it has rewritten it. The result may be empty.
type normalizer func(w *workspace, text Range) Range

// normalizerSection holds the keys of every type of normalizer.
type normalizerSection struct {
	Type     string              `json:"type"`
	Sequence []normalizerSection `json:"normalizers"`
	// Replace
	Pattern patternSection `json:"pattern"`
	Content string         `json:"content"`
	// Prepend
	Prefix string `json:"prepend"`
	// Strip
	StripLeft  bool `json:"strip_left"`
	StripRight bool `json:"strip_right"`
	// Precompiled
	CharMap []byte `json:"precompiled_charsmap"`
	// BertNormalizer
	Clean           bool  `json:"clean_text"`
	IdeographsApart bool  `json:"handle_chinese_chars"`
	StripAccents    *bool `json:"strip_accents"`
	Lowercase       bool  `json:"lowercase"`
}

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

// build appends the section's normalizers to dst.
func (s *normalizerSection) build(dst []normalizer) (_ []normalizer, err error) {
	switch s.Type {
	case "Sequence":
		for i := 0; i < len(s.Sequence) && err == nil; i++ {
			dst, err = s.Sequence[i].build(dst)
		}
		return dst, err
	case "NFC", "NFD", "NFKC", "NFKD":
		return append(dst, toForm(unicodeForms[s.Type])), nil
	case "Lowercase":
		return append(dst, toLowerCase), nil
	case "StripAccents":
		return append(dst, remove(isMark)), nil
	case "Strip":
		return append(dst, strip(s.StripLeft, s.StripRight)), nil
	case "Prepend":
		return append(dst, func(w *workspace, text Range) Range { return w.prepend(text, s.Prefix) }), nil
	case "Replace":
		find, err := s.Pattern.build()
		return append(dst, replace(find, s.Content)), err
	case "Precompiled":
		rules, err := charmap.Parse(s.CharMap)
		if err != nil {
			return nil, err
		}
		return append(dst, precompiled(rules)), nil
	case "BertNormalizer":
		return append(dst, s.bert()...), nil
	}
	return nil, unsupported("normalizer " + s.Type)
}

func (s *normalizerSection) bert() (steps []normalizer) {
	if s.Clean {
		isOtherSpace := func(r rune) bool { return r != ' ' && unicode.IsSpace(r) }
		steps = append(steps, remove(isControl), mapCharacters(isOtherSpace, func(rune) string { return " " }))
	}
	if s.IdeographsApart {
		isIdeograph := func(r rune) bool { return unicode.Is(ideographs, r) }
		steps = append(steps, mapCharacters(isIdeograph, func(r rune) string { return fmt.Sprintf(" %c ", r) }))
	}
	if s.StripAccents == nil && s.Lowercase || s.StripAccents != nil && *s.StripAccents {
		steps = append(steps, toForm(norm.NFD), remove(isAccent))
	}
	if s.Lowercase {
		steps = append(steps, toLowerCase)
	}
	return steps
}

var toLowerCase = mapCharacters(func(r rune) bool { return unicode.ToLower(r) != r }, lowerCase)

func remove(unwanted func(rune) bool) normalizer {
	return mapCharacters(unwanted, func(rune) string { return "" })
}

// mapCharacters replaces each character for which changes is true.
func mapCharacters(changes func(rune) bool, replacement func(rune) string) normalizer {
	class := newCharacterClass(changes)
	return func(w *workspace, text Range) Range {
		s, out := w.bytes(text), w.rewrite(text)
		for at, size := class.next(s, 0); at < len(s); at, size = class.next(s, at+size) {
			r, _ := utf8.DecodeRune(s[at:])
			out.replace(text.cut(at, at+size), replacement(r))
		}
		return out.result()
	}
}

func strip(left, right bool) normalizer {
	return func(w *workspace, text Range) Range {
		if left {
			text.Start = text.End - int32(len(bytes.TrimLeftFunc(w.bytes(text), unicode.IsSpace)))
		}
		if right {
			text.End = text.Start + int32(len(bytes.TrimRightFunc(w.bytes(text), unicode.IsSpace)))
		}
		return text
	}
}

func replace(find pattern, content string) normalizer {
	return func(w *workspace, text Range) Range {
		out := w.rewrite(text)
		w.matches = find(w, w.matches[:0], text)
		for _, match := range w.matches {
			out.replace(match, content)
		}
		return out.result()
	}
}

// precompiled applies SentencePiece's rules as the library does, which is not as SentencePiece does: a rule that
// starts a short grapheme cluster replaces all of the cluster, and in any other each character is looked up alone.
func precompiled(rules *charmap.Map) normalizer {
	const longestWholeCluster = 5
	var hasRule [utf8.RuneSelf]bool
	for b := range hasRule {
		hasRule[b] = rules.StartsASCIIRule(byte(b))
	}
	return func(w *workspace, text Range) Range {
		s, out := w.bytes(text), w.rewrite(text)
		apply := func(start, end int) bool {
			replacement, size := rules.ShortestRule(s[start:end])
			if size > 0 {
				out.replace(text.cut(start, end), replacement)
			}
			return size > 0
		}
		for at := 0; at < len(s); {
			if isPrintableASCII(s[at]) && !hasRule[s[at]] && (at+1 == len(s) || s[at+1] < utf8.RuneSelf) {
				at++
				continue
			}
			end := at + len(graphemes.FromBytes(s[at:]).First())
			if end-at <= longestWholeCluster && apply(at, end) {
				at = end
			}
			for at < end {
				_, size := utf8.DecodeRune(s[at:end])
				apply(at, at+size)
				at += size
			}
		}
		return out.result()
	}
}

func isPrintableASCII(b byte) bool { return ' ' <= b && b <= '~' }
