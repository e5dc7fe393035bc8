package tokenizerjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// unknownPenalty puts an unknown character this far below the rarest piece.
const unknownPenalty = 10

// A unigramModel finds the pieces with the highest sum of scores. Unlike SentencePiece,
// the library sums in float64, and lets a text spell any piece.
type unigramModel struct {
	vocabulary *vocabulary
	pieces     *trie.Trie
	// scores is indexed by id.
	scores       []float64
	unknownScore float64
	bytes        *byteTokens
}

// A path is the best way to cut a word up to some byte.
type path struct {
	score float64
	// id and size are those of its last piece. The size is 0 until a path is found.
	id, size int32
}

// A scoredPiece is written ["piece", score].
type scoredPiece struct {
	piece string
	score float64
}

func (p *scoredPiece) UnmarshalJSON(data []byte) (err error) {
	var score json.Number
	if json.Unmarshal(data, &[]any{&p.piece, &score}) != nil || score == "" {
		return fmt.Errorf("the vocab holds %.40s, which is not a piece and its score", data)
	}
	p.score, err = parseScore(string(score))
	return err
}

// parseScore rounds twice, as the library's JSON reader does: first the digits, and then their quotient by a power
// of ten. That changes the last bit of a quarter of XLM-R's scores, which decides between cuts such as "00 0" and "0 00".
func parseScore(number string) (float64, error) {
	digits, exponentText, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(number, "-")), "e")
	whole, fraction, _ := strings.Cut(digits, ".")
	exponent, _ := strconv.Atoi(exponentText)
	significand, err := strconv.ParseUint(whole+fraction, 10, 64)
	exponent -= len(fraction)
	if err != nil || exponent > 0 {
		// No writer of these files gives such a number.
		return strconv.ParseFloat(number, 64)
	}
	score := float64(significand) / math.Pow10(-exponent)
	if number[0] == '-' {
		score = -score
	}
	return score, nil
}

func newUnigram(section *modelSection) (model, *vocabulary, error) {
	var entries []scoredPiece
	if err := json.Unmarshal(section.Vocab, &entries); err != nil {
		return nil, nil, describeJSONError(err, "vocab", section.Vocab)
	}
	if section.UnknownID != nil && (*section.UnknownID < 0 || *section.UnknownID >= len(entries)) {
		return nil, nil, errors.New("the unk_id is not in the vocab")
	}
	m := &unigramModel{scores: make([]float64, len(entries))}
	v := &vocabulary{ids: make(map[string]int32, len(entries)), special: map[int32]bool{}, unknown: NoID}
	lowest := math.Inf(1)
	for id, entry := range entries {
		v.ids[entry.piece], v.symbols = int32(id), append(v.symbols, entry.piece)
		m.scores[id], lowest = entry.score, min(lowest, entry.score)
	}
	if section.UnknownID != nil {
		v.unknown = int32(*section.UnknownID)
	}
	pieces, err := trie.New(v.ids)
	m.vocabulary, m.pieces, m.unknownScore, m.bytes = v, pieces, lowest-unknownPenalty, newByteTokens(v, section.ByteFallback)
	return m, v, err
}

func (m *unigramModel) encode(w *workspace, word Range, plain bool) {
	best, first := m.search(w, word, plain), len(w.tokens)
	for end := word.size(); end > 0; {
		id, start := best[end].id, end-int(best[end].size)
		if id == m.vocabulary.unknown {
			// A run of unknown pieces is one.
			for start > 0 && best[start].id == id {
				start -= int(best[start].size)
			}
			m.emitUnknownBackwards(w, word.cut(start, end), plain)
		} else {
			w.emit(id, word.cut(start, end))
		}
		end = start
	}
	slices.Reverse(w.tokens[first:])
}

// search is Viterbi's: best[i] is the best path over the first i bytes, and each piece that starts there offers a longer one.
func (m *unigramModel) search(w *workspace, word Range, plain bool) []path {
	s := w.bytes(word)
	best := slices.Grow(w.paths[:0], len(s)+1)[:len(s)+1]
	clear(best)
	w.paths = best
	for start := 0; start < len(s); {
		_, characterSize := utf8.DecodeRune(s[start:])
		before, known := best[start].score, false
		for end, node := start+1, int32(trie.Root); end <= len(s); end++ {
			node = m.pieces.Step(node, s[end-1])
			if node == trie.NoNode {
				break
			}
			if id := m.pieces.ID(node); m.vocabulary.allows(id, plain) {
				best[end].keepBetter(before+m.scores[id], id, end-start)
				known = known || end-start == characterSize
			}
		}
		if !known {
			best[start+characterSize].keepBetter(before+m.unknownScore, m.vocabulary.unknown, characterSize)
		}
		start += characterSize
	}
	return best
}

// keepBetter replaces the path only by a strictly better one, so the first of equals stays.
func (p *path) keepBetter(score float64, id int32, size int) {
	if p.size == 0 || score > p.score {
		*p = path{score: score, id: id, size: int32(size)}
	}
}

// emitUnknownBackwards emits the piece that the run spells, or else its bytes from the last, or else NoID.
func (m *unigramModel) emitUnknownBackwards(w *workspace, run Range, plain bool) {
	s := w.bytes(run)
	switch id := m.pieces.ID(m.pieces.Walk(trie.Root, s)); {
	case m.vocabulary.allows(id, plain):
		w.emit(id, run)
	case m.bytes.cover(s):
		for i, b := range slices.Backward(s) {
			w.emit(m.bytes[b], run.cut(i, i+1))
		}
	default:
		w.emit(NoID, run)
	}
}
