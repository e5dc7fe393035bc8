package tokenizerjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/bpe"
)

// wordMark stands for a space in the vocabularies that come from SentencePiece.
const wordMark = '▁'

// A bpeModel merges the characters of a word in the order of its merges. A part's state is its id.
type bpeModel struct {
	vocabulary *vocabulary
	ids        map[string]int32
	// prefix goes before every character of a word but the first, and suffix after the last.
	prefix, suffix string
	// shortCharacters holds the ids of the characters of one or two bytes, if there is no prefix or suffix.
	shortCharacters []int32
	bytes           *byteTokens
	fuseUnknown     bool
	// merges is keyed by the pairOf the two ids.
	merges map[uint64]merge
	// wholeWords marks, by id, the tokens that a word which spells them is sure to become. The merges need not
	// lead to every token, so unless the file says to ignore them, one is marked only after they have led there.
	wholeWords []atomic.Bool
	// beforeMark holds the tokens that no merge can join to a wordMark behind them. Models such as Gemma's get a
	// whole text as one word, and merging it in parts gives the same tokens with a far shorter queue.
	beforeMark []bool
}

type merge struct {
	rank uint32
	id   int32
}

func pairOf(left, right int32) uint64 { return uint64(left)<<32 | uint64(right) }

// A mergeEntry is written "a b" or ["a", "b"].
type mergeEntry []string

func (m *mergeEntry) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]string)(m))
	}
	var joined string
	err := json.Unmarshal(data, &joined)
	*m = strings.Split(joined, " ")
	return err
}

func newBPE(section *modelSection, v *vocabulary) (model, error) {
	switch {
	case section.Dropout != 0:
		return nil, unsupported("dropout")
	case section.Merges == nil:
		return nil, errors.New(`the tokenizer's model lacks "merges"`)
	}
	m := &bpeModel{
		vocabulary: v, ids: v.modelIDs(), prefix: section.Prefix, suffix: section.Suffix, fuseUnknown: section.FuseUnknown,
		bytes: newByteTokens(v, section.ByteFallback), wholeWords: make([]atomic.Bool, len(v.symbols)),
	}
	for id := 0; section.IgnoreMerges && id < len(m.wholeWords); id++ {
		m.wholeWords[id].Store(true)
	}
	if m.prefix == "" && m.suffix == "" {
		const firstOfThreeBytes = 0x800
		for r := range rune(firstOfThreeBytes) {
			m.shortCharacters = append(m.shortCharacters, v.id(string(r)))
		}
		m.findCuts(section.Merges)
	}
	return m, m.readMerges(section.Merges)
}

func (m *bpeModel) readMerges(entries []mergeEntry) error {
	m.merges = make(map[uint64]merge, len(entries))
	for rank, pair := range entries {
		if len(pair) != 2 {
			return fmt.Errorf("merge %d is %q, not a pair of tokens", rank+1, []string(pair))
		}
		var ids [3]int32
		for i, name := range [...]string{pair[0], pair[1], pair[0] + strings.TrimPrefix(pair[1], m.prefix)} {
			ids[i] = m.vocabulary.id(name)
			if ids[i] == NoID {
				return fmt.Errorf("merge %d needs the token %q, which is not in the vocab", rank+1, name)
			}
		}
		m.merges[pairOf(ids[0], ids[1])] = merge{rank: uint32(rank), id: ids[2]}
	}
	return nil
}

// findCuts fills beforeMark: a token is there unless a merge joins its last character to a wordMark.
func (m *bpeModel) findCuts(entries []mergeEntry) {
	joined := map[rune]bool{}
	for _, pair := range entries {
		if len(pair) == 2 && strings.HasPrefix(pair[1], string(wordMark)) {
			last, _ := utf8.DecodeLastRuneInString(pair[0])
			joined[last] = true
		}
	}
	m.beforeMark = make([]bool, len(m.vocabulary.symbols))
	for id, symbol := range m.vocabulary.symbols {
		last, _ := utf8.DecodeLastRuneInString(symbol)
		m.beforeMark[id] = !joined[last]
	}
}

func (m *bpeModel) encode(w *workspace, word Range, plain bool) {
	whole, isToken := m.ids[string(w.bytes(word))]
	if isToken && m.wholeWords[whole].Load() && m.vocabulary.allows(whole, plain) {
		w.emit(whole, word)
		return
	}
	before := len(w.tokens)
	m.mergeCharacters(w, word, plain)
	if isToken && !plain && len(w.tokens) == before+1 && w.tokens[before].ID == whole {
		m.wholeWords[whole].Store(true)
	}
}

func (m *bpeModel) mergeCharacters(w *workspace, word Range, plain bool) {
	// unknown is added only before the next known character. As in the library, bytes may overtake it.
	var unknown Range
	addUnknown := func() {
		if unknown.size() > 0 {
			w.merger.Add(int(unknown.Start), int(unknown.End), m.vocabulary.unknown)
			unknown = Range{}
		}
	}
	for at, previous := int(word.Start), int32(NoID); at < int(word.End); {
		r, size := utf8.DecodeRune(w.text[at:word.End])
		character := Range{int32(at), int32(at + size)}
		id := m.characterID(w, r, word, character)
		switch {
		case m.vocabulary.allows(id, plain):
			addUnknown()
			if r == wordMark && previous != NoID && m.beforeMark != nil && m.beforeMark[previous] {
				m.emitMerged(w, plain)
			}
			w.merger.Add(at, at+size, id)
		case m.bytes.cover(m.spell(w, word, character)):
			for i, b := range w.symbol {
				place := at + min(i, size-1)
				w.merger.Add(place, place+1, m.bytes[b])
			}
			id = NoID
		case m.vocabulary.unknown == NoID:
			// Without an unk_token the library lets the neighbours merge across it.
			w.emit(NoID, character)
			id = NoID
		case m.fuseUnknown && unknown.size() > 0:
			unknown.End, id = character.End, NoID
		default:
			addUnknown()
			unknown, id = character, NoID
		}
		at, previous = at+size, id
	}
	addUnknown()
	m.emitMerged(w, plain)
}

func (m *bpeModel) characterID(w *workspace, r rune, word, character Range) int32 {
	if int(r) < len(m.shortCharacters) {
		return m.shortCharacters[r]
	}
	if id, known := m.ids[string(m.spell(w, word, character))]; known {
		return id
	}
	return NoID
}

// spell puts a character of a word into w.symbol, as the vocab would have it.
func (m *bpeModel) spell(w *workspace, word, character Range) []byte {
	w.symbol = w.symbol[:0]
	if character.Start > word.Start {
		w.symbol = append(w.symbol, m.prefix...)
	}
	w.symbol = append(w.symbol, w.bytes(character)...)
	if character.End == word.End {
		w.symbol = append(w.symbol, m.suffix...)
	}
	return w.symbol
}

// emitMerged merges the parts that were added, and emits the tokens that result.
func (m *bpeModel) emitMerged(w *workspace, plain bool) {
	parts := w.merger.Merge(func(left, right *bpe.Part) (uint32, int32) {
		if merged, ok := m.merges[pairOf(left.State, right.State)]; ok && m.vocabulary.allows(merged.id, plain) {
			return merged.rank, merged.id
		}
		return bpe.NoRank, NoID
	})
	for _, part := range parts {
		id := part.State
		if id == m.vocabulary.unknown {
			id = NoID
		}
		w.emit(id, Range{part.Start, part.End})
	}
}
