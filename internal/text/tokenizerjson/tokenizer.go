// Package tokenizerjson encodes texts as Hugging Face's tokenizers does with a tokenizer.json, id for id.
//
// A text goes through five steps:
//
//  1. Added tokens that are not marked "normalized" are cut out.
//  2. The normalizer rewrites each stretch between them.
//  3. The other added tokens are cut out.
//  4. The pre-tokenizer cuts each stretch that is left into words.
//  5. The model turns each word into tokens.
//
// Every byte that a step writes remembers which bytes of the text it came from, so each token has a place in the text.
// [Parse] refuses by name whatever it cannot do exactly. A [Tokenizer] is safe for concurrent use.
package tokenizerjson

import (
	"sync"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// NoID is the id of a token that the vocabulary lacks.
const NoID = trie.NoID

// A Range is the bytes from Start up to End.
type Range struct{ Start, End int32 }

func (r Range) size() int { return int(r.End - r.Start) }

// cut returns the part of r from one offset within it up to another.
func (r Range) cut(from, to int) Range { return Range{r.Start + int32(from), r.Start + int32(to)} }

// A Token is an id, with the whole characters of the text that it was made from.
type Token struct {
	ID int32
	Range
}

// Options vary one call of [Tokenizer.Encode].
type Options struct {
	// Plain lists, in order and apart, the parts of the text from which no special token may be made.
	Plain []Range
	// PrefixSpace puts a space before each stretch between added tokens that starts without one.
	PrefixSpace bool
}

// A Tokenizer is a parsed tokenizer.json.
type Tokenizer struct {
	vocabulary *vocabulary
	// rawTokens and normalizedTokens are the added tokens of steps 1 and 3.
	rawTokens, normalizedTokens *addedTokens
	normalizers                 []normalizer
	preTokenizers               []preTokenizer
	model                       model
	frame                       [2][]int32
	byteLevel                   bool
}

// A model emits the tokens of one word. If plain is set, it must emit no special one.
type model interface {
	encode(w *workspace, word Range, plain bool)
}

// Vocabulary returns the id of every token, the added ones included. The caller must not change it.
func (t *Tokenizer) Vocabulary() map[string]int32 { return t.vocabulary.ids }

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.vocabulary.symbols) }

// Symbol returns the name of an id that the tokenizer gave.
func (t *Tokenizer) Symbol(id int32) string { return t.vocabulary.symbols[id] }

// Unknown returns the id that the library gives where Encode gives NoID. It is NoID if the library drops such tokens.
func (t *Tokenizer) Unknown() int32 { return t.vocabulary.unknown }

// IsSpecial reports whether id is that of an added token that is marked special.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.vocabulary.special[id] }

// Frame returns the ids that the post-processor puts before a text, and those that it puts after it.
func (t *Tokenizer) Frame() [2][]int32 { return t.frame }

// ByteLevel reports whether the model's tokens are made of bytes, as GPT-2's are.
func (t *Tokenizer) ByteLevel() bool { return t.byteLevel }

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Encode appends the tokens of s to dst, without those of the post-processor.
// It fails only if a pattern takes too long, or the normalizer makes the text too large.
func (t *Tokenizer) Encode(dst []Token, s string, options Options) ([]Token, error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	text := w.reset(s, options.Plain)
	t.rawTokens.split(w, text, func(stretch Range) {
		t.normalizedTokens.split(w, t.normalize(w, stretch), func(stretch Range) {
			if options.PrefixSpace {
				stretch = w.ensurePrefix(stretch, " ")
			}
			t.encodeWords(w, stretch)
		})
	})
	if w.err != nil {
		return dst, w.err
	}
	for _, token := range w.tokens {
		dst = append(dst, Token{token.ID, wholeCharacters(s, w.origin(token.Range))})
	}
	return dst, nil
}

func (t *Tokenizer) normalize(w *workspace, stretch Range) Range {
	for _, normalize := range t.normalizers {
		if stretch.size() > 0 && w.err == nil {
			stretch = normalize(w, stretch)
		}
	}
	return stretch
}

func (t *Tokenizer) encodeWords(w *workspace, stretch Range) {
	words, next := append(w.words[0][:0], stretch), w.words[1]
	for _, preTokenize := range t.preTokenizers {
		next = next[:0]
		for _, word := range words {
			if w.err == nil {
				next = preTokenize(w, next, word)
			}
		}
		words, next = next, words
	}
	w.words = [2][]Range{words, next}
	for _, word := range words {
		if w.err == nil {
			t.model.encode(w, word, w.isPlain(word))
		}
	}
}

func wholeCharacters(s string, r Range) Range {
	for n := 1; n < utf8.UTFMax && r.Start > 0 && !utf8.RuneStart(s[r.Start]); n++ {
		r.Start--
	}
	for n := 1; n < utf8.UTFMax && int(r.End) < len(s) && !utf8.RuneStart(s[r.End]); n++ {
		r.End++
	}
	return r
}
