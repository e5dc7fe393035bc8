package text

import (
	"bytes"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/text/bpe"
	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// This file has one way to cut a normalised text into pieces for each type of SentencePiece
// model: unigram, bpe, char and word. Each reads w.normalized and fills w.spans.

// unknownPenalty puts an unknown character this far below the rarest piece.
const unknownPenalty = 10

// A unigram finds the segmentation with the highest sum of scores.
type unigram struct {
	pieces *trie.Trie
	// scores and userDefined are indexed by id.
	scores       []float32
	userDefined  []bool
	unknownScore float32
}

// A path is the best segmentation of the text up to some byte.
type path struct {
	score float32
	id    int32 // of its last piece
	size  int32 // of its last piece; 0 until a path is found
}

func newUnigram(m *sentencePiece) *unigram {
	u := &unigram{pieces: m.matchable, scores: make([]float32, len(m.pieces)), userDefined: make([]bool, len(m.pieces))}
	lowest := float32(math.MaxFloat32)
	for id, p := range m.pieces {
		switch p.kind {
		case pieceNormal:
			u.scores[id], lowest = p.score, min(lowest, p.score)
		case pieceUserDefined:
			u.scores[id], u.userDefined[id] = float32(0.1*float64(len(p.text)-1)), true
		}
	}
	u.unknownScore = lowest - unknownPenalty
	return u
}

// segment is the Viterbi search: best[i] is the best path over the first i bytes, and each piece
// that starts there offers a longer one. The result is then read backwards from the end.
func (u *unigram) segment(w *workspace) {
	s := w.normalized
	best := slices.Grow(w.paths[:0], len(s)+1)[:len(s)+1]
	clear(best)
	w.paths = best
	for start := 0; start < len(s); {
		before, characterBytes := best[start].score, characterSize(s[start:])
		known := false // The character alone is a piece.
		for end, node := start+1, int32(trie.Root); end <= len(s); end++ {
			node = u.pieces.Step(node, s[end-1])
			if node == trie.NoNode {
				break
			}
			if id := u.pieces.ID(node); id != noID {
				best[end].keepBetter(u.extend(before, id, w.legacyTies), id, end-start)
				known = known || end-start == characterBytes
			}
		}
		if !known {
			best[start+characterBytes].keepBetter(float64(u.unknownScore+before), noID, characterBytes)
		}
		start += characterBytes
	}
	for end := int32(len(s)); end > 0; end -= best[end].size {
		w.spans = append(w.spans, span{end: end, id: best[end].id})
	}
	slices.Reverse(w.spans)
}

// extend adds a piece to a path's score. The rounding decides between
// segmentations that tie, such as "00 0" and "0 00", so it has to be SentencePiece's.
func (u *unigram) extend(score float32, id int32, legacy bool) float64 {
	switch {
	case !legacy:
		return float64(score + u.scores[id])
	case u.userDefined[id]:
		return float64(score) - 0.1
	}
	return float64(score) + float64(u.scores[id])
}

// keepBetter replaces the path only by a strictly better one, so the first of equals stays.
func (p *path) keepBetter(score float64, id int32, size int) {
	if p.size == 0 || score > float64(p.score) {
		*p = path{score: float32(score), id: id, size: int32(size)}
	}
}

// A pieceBPE merges neighbours that spell a piece, the best score first.
// A part's state is its node in the trie of pieces.
type pieceBPE struct {
	pieces, userDefined *trie.Trie
	ranks               []uint32 // by id; equal scores share a rank
	// wordStart is the character that only ever starts a piece, or nil if there is none.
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
		if id, size := trie.LongestPrefix(b.userDefined, s[start:]); size > 0 {
			b.endWord(w)
			start += size
			w.spans = append(w.spans, span{end: int32(start), id: id})
			continue
		}
		character := s[start : start+characterSize(s[start:])]
		if len(character) == len(b.wordStart) && bytes.Equal(character, b.wordStart) {
			b.endWord(w)
		}
		w.merger.Add(start, start+len(character), b.pieces.Walk(trie.Root, character))
		start += len(character)
	}
	b.endWord(w)
}

// endWord merges the characters that were added, and appends the pieces that result.
func (b *pieceBPE) endWord(w *workspace) {
	merged := w.merger.Merge(func(left, right *bpe.Part) (uint32, int32) {
		node := b.pieces.Walk(left.State, w.normalized[right.Start:right.End])
		if id := b.pieces.ID(node); id != noID {
			return b.ranks[id], node
		}
		return bpe.NoRank, trie.NoNode
	})
	for _, s := range merged {
		w.spans = append(w.spans, span{end: s.End, id: b.pieces.ID(s.State)})
	}
}

// segmentCharacters is the model type char: each user-defined symbol is a piece, and so is each other character.
func (m *sentencePiece) segmentCharacters(w *workspace) {
	for start := 0; start < len(w.normalized); {
		rest := w.normalized[start:]
		_, size := trie.LongestPrefix(m.userDefined, rest)
		if size == 0 {
			size = characterSize(rest)
		}
		m.addSpan(w, start, start+size)
		start += size
	}
}

// segmentWords is the model type word: a piece starts at each ▁, whatever the model's rules for spaces are.
func (m *sentencePiece) segmentWords(w *workspace) {
	for start := 0; start < len(w.normalized); {
		end := len(w.normalized)
		if next := bytes.Index(w.normalized[start+1:], []byte(wordMark)); next >= 0 {
			end = start + 1 + next
		}
		m.addSpan(w, start, end)
		start = end
	}
}

// addSpan looks a stretch of the normalised text up as one piece.
func (m *sentencePiece) addSpan(w *workspace, start, end int) {
	id := m.vocabulary.id(string(w.normalized[start:end]))
	if id != noID && m.pieces[id].kind == pieceUnknown {
		id = noID
	}
	w.spans = append(w.spans, span{end: int32(end), id: id})
}
