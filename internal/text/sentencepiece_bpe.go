package text

import (
	"bytes"
	"slices"
)

// A pieceBPE merges neighbours that spell a piece, the best score first.
// A symbol's state is its node in the trie of pieces.
type pieceBPE struct {
	pieces, userDefined *trie
	ranks               []uint32 // by id; equal scores share a rank
	// wordStart is where no piece reaches across, if there is such a mark.
	// Merging word by word gives the same result with a far shorter queue.
	wordStart []byte
}

func newPieceBPE(m *sentencePiece) *pieceBPE {
	b := &pieceBPE{pieces: m.matchable, userDefined: m.userDefined, ranks: make([]uint32, len(m.pieces))}
	costs := make([]float32, len(m.pieces))
	for id, p := range m.pieces {
		costs[id] = -p.score
	}
	slices.Sort(costs)
	for id, p := range m.pieces {
		rank, _ := slices.BinarySearch(costs, -p.score)
		b.ranks[id] = uint32(rank)
	}
	if m.spaceOnlyLeads() {
		b.wordStart = []byte(m.spaces.space())
	}
	return b
}

func (b *pieceBPE) segment(w *workspace) {
	s := w.normalized
	for start := 0; start < len(s); {
		// A user-defined piece never merges with its neighbours.
		if id, size := longestPrefix(b.userDefined, s[start:]); size > 0 {
			b.flush(w)
			start += size
			w.spans = append(w.spans, span{end: int32(start), id: id})
			continue
		}
		character := s[start : start+characterSize(s[start:])]
		if len(character) == len(b.wordStart) && bytes.Equal(character, b.wordStart) {
			b.flush(w)
		}
		w.merger.add(start, start+len(character), b.pieces.walk(trieRoot, character))
		start += len(character)
	}
	b.flush(w)
}

func (b *pieceBPE) flush(w *workspace) {
	merged := w.merger.merge(func(left, right *symbol) (uint32, int32) {
		node := b.pieces.walk(left.state, w.normalized[right.start:right.end])
		if id := b.pieces.id(node); id != noID {
			return b.ranks[id], node
		}
		return noRank, noNode
	})
	for _, s := range merged {
		w.spans = append(w.spans, span{end: s.end, id: b.pieces.id(s.state)})
	}
}
