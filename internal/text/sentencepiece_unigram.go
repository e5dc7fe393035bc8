package text

import (
	"math"
	"slices"
)

// unknownPenalty puts an unknown character this far below the rarest piece.
const unknownPenalty = 10

// A unigram finds the segmentation with the highest sum of scores.
type unigram struct {
	pieces       *trie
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

func (u *unigram) segment(w *workspace) {
	s := w.normalized
	best := slices.Grow(w.paths[:0], len(s)+1)[:len(s)+1]
	clear(best)
	w.paths = best
	for start := 0; start < len(s); {
		before, first := best[start].score, characterSize(s[start:])
		known := false
		for end, node := start+1, int32(trieRoot); end <= len(s); end++ {
			if node = u.pieces.step(node, s[end-1]); node == noNode {
				break
			}
			if id := u.pieces.id(node); id != noID {
				best[end].offer(u.extend(before, id, w.legacyTies), id, end-start)
				known = known || end-start == first
			}
		}
		if !known {
			best[start+first].offer(float64(u.unknownScore+before), noID, first)
		}
		start += first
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

func (p *path) offer(score float64, id int32, size int) {
	if p.size == 0 || score > float64(p.score) {
		*p = path{score: float32(score), id: id, size: int32(size)}
	}
}
