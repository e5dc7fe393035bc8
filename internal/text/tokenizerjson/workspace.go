package tokenizerjson

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/bpe"
)

// maxWorkBytes bounds all the versions of one text together, since a chain of replacements can grow it exponentially.
const maxWorkBytes = 32 << 20

// A workspace holds one text while it is encoded.
//
// A step that rewrites a part of the text appends the new version to text and leaves the old one, so a
// Range stays good throughout. No step is given an empty Range.
type workspace struct {
	text []byte
	// origins tells, for each byte of text, which bytes of the caller's text it came from.
	origins []Range
	plain   []Range
	// tokens is the result so far. Its ranges lie in text.
	tokens []Token
	// err is the first failure. After it, the steps' results mean nothing.
	err error

	// The rest is scratch memory of single steps.
	words      [2][]Range
	matches    []Range
	characters []character
	symbol     []byte
	paths      []path
	merger     bpe.Merger
}

// reset starts on a new text, and returns its place.
func (w *workspace) reset(s string, plain []Range) Range {
	w.text, w.origins = append(w.text[:0], s...), slices.Grow(w.origins[:0], len(s))[:len(s)]
	for i := range w.origins {
		w.origins[i] = Range{int32(i), int32(i + 1)}
	}
	w.plain, w.tokens, w.err = plain, w.tokens[:0], nil
	return w.since(0)
}

func (w *workspace) bytes(r Range) []byte { return w.text[r.Start:r.End] }

// origin returns the bytes of the caller's text that r came from.
func (w *workspace) origin(r Range) Range {
	first, last := w.origins[r.Start], w.origins[r.End-1]
	return Range{min(first.Start, last.Start), max(first.End, last.End)}
}

// isPlain reports whether any of r came from text that may make no special token.
func (w *workspace) isPlain(r Range) bool {
	if len(w.plain) == 0 {
		return false
	}
	origin := w.origin(r)
	i := sort.Search(len(w.plain), func(i int) bool { return w.plain[i].End > origin.Start })
	for ; i < len(w.plain) && w.plain[i].Start < origin.End; i++ {
		if w.plain[i].size() > 0 {
			return true
		}
	}
	return false
}

func (w *workspace) emit(id int32, r Range) { w.tokens = append(w.tokens, Token{id, r}) }

// since returns all that was written after text had that length.
func (w *workspace) since(length int) Range { return Range{int32(length), int32(len(w.text))} }

func (w *workspace) hasRoom(size int) bool {
	if w.err == nil && len(w.text)+size > maxWorkBytes {
		w.err = fmt.Errorf("the tokenizer's rules make over %d MiB of the text", maxWorkBytes>>20)
	}
	return w.err == nil
}

// keep writes r as it is.
func (w *workspace) keep(r Range) {
	if w.hasRoom(r.size()) {
		w.text, w.origins = append(w.text, w.bytes(r)...), append(w.origins, w.origins[r.Start:r.End]...)
	}
}

// write writes s, which came from those bytes of the caller's text.
func (w *workspace) write(s string, origin Range) {
	if !w.hasRoom(len(s)) {
		return
	}
	w.text = append(w.text, s...)
	for range len(s) {
		w.origins = append(w.origins, origin)
	}
}

func (w *workspace) writeRune(r rune, origin Range) {
	var encoded [utf8.UTFMax]byte
	w.write(string(utf8.AppendRune(encoded[:0], r)), origin)
}

// prepend returns r with a prefix, which counts as a part of its first character.
func (w *workspace) prepend(r Range, prefix string) Range {
	start := len(w.text)
	w.write(prefix, w.origins[r.Start])
	w.keep(r)
	return w.since(start)
}

func (w *workspace) ensurePrefix(r Range, prefix string) Range {
	if bytes.HasPrefix(w.bytes(r), []byte(prefix)) {
		return r
	}
	return w.prepend(r, prefix)
}

// A rewriter replaces some parts of a range, from left to right. It copies nothing unless it replaces something.
type rewriter struct {
	w *workspace
	// rest is what lies behind the last replacement.
	rest Range
	// start is where the new version begins.
	start   int
	changed bool
}

func (w *workspace) rewrite(r Range) rewriter { return rewriter{w: w, rest: r, start: len(w.text)} }

// replace writes s for old. If old is empty, s counts as a part of the character before it, or else of the first.
func (r *rewriter) replace(old Range, s string) {
	source := old
	switch {
	case old.size() > 0:
	case old.Start > r.rest.Start || r.changed && old.Start > 0:
		source.Start--
	default:
		source.End++
	}
	r.w.keep(Range{r.rest.Start, old.Start})
	r.w.write(s, r.w.origin(source))
	r.rest.Start, r.changed = old.End, true
}

// result ends the rewriting.
func (r *rewriter) result() Range {
	if !r.changed {
		return r.rest
	}
	r.w.keep(r.rest)
	return r.w.since(r.start)
}
