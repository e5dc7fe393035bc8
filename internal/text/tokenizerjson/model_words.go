package tokenizerjson

import (
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// A wordPieceModel takes the longest piece, again and again. A word that it cannot finish is one unknown token.
type wordPieceModel struct {
	vocabulary *vocabulary
	pieces     *trie.Trie
	// continuation is the node of the prefix that marks a piece within a word.
	continuation   int32
	mostCharacters int
}

func newWordPiece(section *modelSection, v *vocabulary) (model, error) {
	pieces, err := trie.New(v.ids)
	if err != nil {
		return nil, err
	}
	m := &wordPieceModel{vocabulary: v, pieces: pieces, continuation: pieces.Walk(trie.Root, []byte(section.Prefix)), mostCharacters: 100}
	if section.MostCharacters != nil {
		m.mostCharacters = *section.MostCharacters
	}
	return m, nil
}

func (m *wordPieceModel) encode(w *workspace, word Range, plain bool) {
	s, first := w.bytes(word), len(w.tokens)
	if len(s) > m.mostCharacters && utf8.RuneCount(s) > m.mostCharacters {
		w.emit(NoID, word)
		return
	}
	for start, node := 0, int32(trie.Root); start < len(s); node = m.continuation {
		id, end := int32(NoID), start
		for at := start; at < len(s) && node != trie.NoNode; at++ {
			node = m.pieces.Step(node, s[at])
			if found := m.pieces.ID(node); m.vocabulary.allows(found, plain) {
				id, end = found, at+1
			}
		}
		if id == NoID {
			w.tokens = append(w.tokens[:first], Token{NoID, word})
			return
		}
		w.emit(id, word.cut(start, end))
		start = end
	}
}

// A wordLevelModel has a token for each word.
type wordLevelModel struct {
	vocabulary *vocabulary
	ids        map[string]int32
}

func (m *wordLevelModel) encode(w *workspace, word Range, plain bool) {
	id, known := m.ids[string(w.bytes(word))]
	if !known || !m.vocabulary.allows(id, plain) {
		id = NoID
	}
	w.emit(id, word)
}
