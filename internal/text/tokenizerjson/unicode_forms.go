package tokenizerjson

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A character is one code point of a text on its way to a normal form.
type character struct {
	r rune
	// class is the canonical combining class, which is 0 for all but marks.
	class  uint8
	origin Range
}

// toForm follows Unicode's algorithm a character at a time. Package norm cannot be given the whole text: it keeps
// no origins, knows characters that the library does not, and puts a joiner into a run of over 30 marks.
func toForm(form norm.Form) normalizer {
	decomposed := map[norm.Form]norm.Form{norm.NFC: norm.NFD, norm.NFD: norm.NFD, norm.NFKC: norm.NFKD, norm.NFKD: norm.NFKD}[form]
	return func(w *workspace, text Range) Range {
		start := len(w.text)
		for rest := text; rest.size() > 0; {
			s := w.bytes(rest)
			normal := form.QuickSpan(s)
			if normal == text.size() {
				return text
			}
			end := min(normal+1, len(s))
			for end < len(s) && s[end] >= utf8.RuneSelf { // No ASCII character combines with what is before it.
				end++
			}
			w.keep(rest.cut(0, normal))
			characters := decompose(w, rest.cut(normal, end), decomposed)
			sortMarks(characters)
			if form != decomposed {
				characters = compose(characters)
			}
			for _, c := range characters {
				w.writeRune(c.r, c.origin)
			}
			rest.Start += int32(end)
		}
		return w.since(start)
	}
}

func decompose(w *workspace, text Range, form norm.Form) []character {
	w.characters = w.characters[:0]
	for s, at := w.bytes(text), 0; at < len(s); {
		r, size := utf8.DecodeRune(s[at:])
		origin := w.origin(text.cut(at, at+size))
		at += size
		if !unicode.Is(knownToNormalization, r) || r == utf8.RuneError {
			w.characters = append(w.characters, character{r: r, origin: origin})
			continue
		}
		w.symbol = form.Append(w.symbol[:0], s[at-size:at]...)
		for i, part := range string(w.symbol) {
			w.characters = append(w.characters, character{part, form.Properties(w.symbol[i:]).CCC(), origin})
		}
	}
	return w.characters
}

// sortMarks puts each run of marks in the order of their classes.
func sortMarks(characters []character) {
	for start := 0; start < len(characters); start++ {
		end := start
		for end < len(characters) && characters[end].class != 0 {
			end++
		}
		slices.SortStableFunc(characters[start:end], func(a, b character) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
}

// compose joins each character to the last one of class 0 before it, if the two have a
// composed form and nothing of the same class or above lies between them.
func compose(characters []character) []character {
	kept, base := characters[:0], -1
	for _, c := range characters {
		if base >= 0 && (base == len(kept)-1 || kept[len(kept)-1].class < c.class) {
			if joined, ok := composePair(kept[base].r, c.r); ok {
				kept[base].r, kept[base].origin.End = joined, max(kept[base].origin.End, c.origin.End)
				continue
			}
		}
		if c.class == 0 {
			base = len(kept)
		}
		kept = append(kept, c)
	}
	return kept
}

func composePair(base, next rune) (rune, bool) {
	var buffer [2 * utf8.UTFMax]byte
	pair := utf8.AppendRune(utf8.AppendRune(buffer[:0], base), next)
	if norm.NFC.QuickSpan(pair) == len(pair) {
		return 0, false
	}
	composed := norm.NFC.Bytes(pair)
	r, size := utf8.DecodeRune(composed)
	return r, size == len(composed) && unicode.Is(knownToNormalization, r)
}
