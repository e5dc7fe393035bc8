package tokenizerjson

import (
	"bytes"
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// An addedToken is matched as a whole before the model sees the text.
type addedToken struct {
	Content string `json:"content"`
	// SingleWord has it match only where no word character touches it.
	SingleWord bool `json:"single_word"`
	// LeftStrip and RightStrip have it take the white space on that side.
	LeftStrip  bool `json:"lstrip"`
	RightStrip bool `json:"rstrip"`
	Normalized bool `json:"normalized"`
	Special    bool `json:"special"`
}

// addedTokens finds some added tokens in a text, the leftmost and then the longest first.
type addedTokens struct {
	contents *trie.Trie
	// starts marks the bytes with which a token starts.
	starts [256]bool
	byID   map[int32]addedToken
}

// addTokens numbers the tokens as the library does: by the vocab, or else next after the
// model's size. That is also what it writes for their "id".
func (t *Tokenizer) addTokens(tokens []addedToken, modelSize int) (err error) {
	byID, raw, normalized := map[int32]addedToken{}, map[string]int32{}, map[string]int32{}
	next, w := int32(modelSize), new(workspace)
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		id := t.vocabulary.id(token.Content)
		if id == NoID {
			id, next = next, next+1
			t.vocabulary.ids[token.Content] = id
			t.vocabulary.name(id, token.Content)
		}
		byID[id], t.vocabulary.special[id] = token, token.Special
		if !token.Normalized {
			raw[token.Content] = id
			continue
		}
		content := t.normalize(w, w.reset(token.Content, nil))
		if w.err != nil {
			return fmt.Errorf("the added token %.40q: %w", token.Content, w.err)
		}
		normalized[string(w.bytes(content))] = id
	}
	if t.rawTokens, err = newAddedTokens(raw, byID); err != nil {
		return err
	}
	t.normalizedTokens, err = newAddedTokens(normalized, byID)
	return err
}

func newAddedTokens(ids map[string]int32, byID map[int32]addedToken) (*addedTokens, error) {
	contents, err := trie.New(ids)
	if err != nil {
		return nil, err
	}
	a := &addedTokens{contents: contents, byID: byID}
	for b := range a.starts {
		a.starts[b] = contents.Step(trie.Root, byte(b)) != trie.NoNode
	}
	return a, nil
}

// split emits the added tokens of text, and calls between for each stretch around them, all in order.
func (a *addedTokens) split(w *workspace, text Range, between func(stretch Range)) {
	s, done := w.bytes(text), 0
	for at := 0; at < len(s); {
		if !a.starts[s[at]] {
			at++
			continue
		}
		id, size := a.longestAt(w, text.cut(at, len(s)))
		start, end, token := at, at+size, a.byID[id]
		at += max(size, 1)
		if size == 0 || token.SingleWord && touchesWord(s, start, end) {
			continue
		}
		if token.LeftStrip && done < start {
			start = done + len(bytes.TrimRightFunc(s[done:start], unicode.IsSpace))
		}
		if token.RightStrip {
			end = len(s) - len(bytes.TrimLeftFunc(s[max(end, done):], unicode.IsSpace))
		}
		if done < start {
			between(text.cut(done, start))
		}
		w.emit(id, text.cut(start, end))
		done = end
	}
	if done < len(s) {
		between(text.cut(done, len(s)))
	}
}

// longestAt finds the longest token that starts text and is allowed there. The size is 0 if there is none.
func (a *addedTokens) longestAt(w *workspace, text Range) (id int32, size int) {
	for {
		id, size = trie.LongestPrefix(a.contents, w.bytes(text))
		if size == 0 || !w.isPlain(text.cut(0, size)) || !a.byID[id].Special {
			return id, size
		}
		text = text.cut(0, size-1)
	}
}

func touchesWord(s []byte, start, end int) bool {
	before, _ := utf8.DecodeLastRune(s[:start])
	after, _ := utf8.DecodeRune(s[end:])
	return isWordCharacter(before) || isWordCharacter(after)
}

// Guard keeps an added token from being found in plain text, as a special one is. It reports false for any other id.
// It must be called before the tokenizer is shared.
func (t *Tokenizer) Guard(id int32) bool {
	token, isAdded := t.rawTokens.byID[id] // Both kinds of added token share the map.
	if isAdded {
		token.Special = true
		t.rawTokens.byID[id] = token
	}
	return isAdded
}

// Guarded lists, sorted, the tokens that are not found in plain text.
func (t *Tokenizer) Guarded() []string {
	guarded := []string{}
	for _, token := range t.rawTokens.byID {
		if token.Special {
			guarded = append(guarded, token.Content)
		}
	}
	slices.Sort(guarded)
	return guarded
}
