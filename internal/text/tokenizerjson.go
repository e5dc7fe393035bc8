package text

import (
	"errors"
	"fmt"
	"unicode"

	"github.com/speechfeed/speechfeed/internal/text/tokenizerjson"
)

type (
	// A Range is the bytes of a text from Start up to End.
	Range = tokenizerjson.Range
	// A LocatedToken is an id, with the [Range] of the text that it was made from.
	LocatedToken = tokenizerjson.Token
)

func parseTokenizerJSON(data []byte) (*Model, error) {
	t, err := tokenizerjson.Parse(data)
	if err != nil {
		return nil, err
	}
	m := &Model{json: t, vocabulary: &Table{ids: t.Vocabulary(), size: t.Size()}, unknown: t.Unknown()}
	m.split = m.splitByJSON
	for side, ids := range t.Frame() {
		for _, id := range ids {
			m.specialTokens[side] = append(m.specialTokens[side], token{t.Symbol(id), id})
		}
	}
	return m, nil
}

func (m *Model) splitByJSON(w *workspace, s string) {
	if w.err != nil {
		return
	}
	w.located, w.err = m.json.Encode(w.located[:0], s, tokenizerjson.Options{PrefixSpace: w.prefixSpace})
	for _, t := range w.located {
		if t.ID == noID {
			w.emit(s[t.Start:t.End], noID)
		} else {
			w.emit(m.json.Symbol(t.ID), t.ID)
		}
	}
}

// isControlByte reports whether symbol is an invisible ASCII character that a byte-level model
// may lack because its corpus did, as SmolLM2's lacks six.
func (m *Model) isControlByte(symbol string) bool {
	return m.ByteLevel() && len(symbol) == 1 && unicode.IsControl(rune(symbol[0])) && !unicode.IsSpace(rune(symbol[0]))
}

// CanLocate reports whether the model is a tokenizer.json, which [Model.Locate] needs.
func (m *Model) CanLocate() bool { return m.json != nil }

// Locate appends the tokens of s to dst, without those of the post-processor. Each comes with the
// whole characters of s that it was made from, so the tokens of one character's bytes share a range.
//
// No special token is made from text that overlaps one of the plain ranges, which must be in order and apart.
// Such text is encoded together with its neighbours, and added tokens that are not special still match in it.
//
// What the vocabulary lacks becomes the unknown token. Without one it is an error, bar a control character.
func (m *Model) Locate(dst []LocatedToken, s string, plain []Range) ([]LocatedToken, error) {
	if !m.CanLocate() {
		return dst, errors.New("the tokenizer is a SentencePiece model: name the model's tokenizer.json")
	}
	if err := checkTextSize(s); err != nil {
		return dst, err
	}
	tokens, err := m.json.Encode(dst, s, tokenizerjson.Options{Plain: plain})
	if err != nil {
		return dst, err
	}
	kept := tokens[:len(dst)]
	for _, t := range tokens[len(dst):] {
		if t.ID == noID {
			t.ID = m.unknown
		}
		switch {
		case t.ID != noID:
			kept = append(kept, t)
		case !m.isControlByte(s[t.Start:t.End]):
			return dst, fmt.Errorf("the tokenizer has no token for %.40q, and no unknown token: mend the text", s[t.Start:t.End])
		}
	}
	return kept, nil
}

// IsSpecial reports whether id is that of an added token which a tokenizer.json marks as special.
func (m *Model) IsSpecial(id int32) bool { return m.json != nil && m.json.IsSpecial(id) }

// Guard keeps an added token of a tokenizer.json out of the plain ranges of [Model.Locate], even if
// it is not special, and returns its id. It must be called before the model is shared.
func (m *Model) Guard(token string) (id int64, isAdded bool) {
	id, known := m.ID(token)
	return id, known && m.json.Guard(int32(id))
}

// Guarded lists the tokens of a tokenizer.json that plain text never becomes.
func (m *Model) Guarded() []string { return m.json.Guarded() }

// Size is one more than the largest id of a tokenizer.json.
func (m *Model) Size() int { return m.json.Size() }

// Symbol returns the name of an id that [Model.Locate] gave.
func (m *Model) Symbol(id int32) string { return m.json.Symbol(id) }
