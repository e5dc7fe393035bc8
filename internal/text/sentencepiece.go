package text

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/speechfeed/speechfeed/internal/text/charmap"
	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// wordMark stands for a space in SentencePiece's pieces.
const wordMark = "▁"

// A sentencePiece encodes as SentencePiece does without sampling.
type sentencePiece struct {
	*modelProto
	vocabulary *Table
	charMap    *charmap.Map
	// plainBytes marks the bytes that normalisation leaves alone. See findPlainBytes.
	plainBytes [256]bool
	// matchable holds the pieces that a text can spell: the normal and the user-defined ones.
	matchable   *trie.Trie
	userDefined *trie.Trie
	// byteIDs holds the ids of the pieces <0x00> to <0xFF>, if the model has byte fallback.
	byteIDs [256]int32
	// segment appends the pieces of w.normalized to w.spans.
	segment func(w *workspace)
}

// A span is a piece of the normalised text that starts where the last one ended.
type span struct{ end, id int32 }

func parseSentencePiece(data []byte) (*Model, error) {
	proto, err := parseModelProto(data)
	if err != nil {
		return nil, err
	}
	m := &sentencePiece{modelProto: proto, vocabulary: &Table{ids: map[string]int32{}}}
	model := &Model{split: m.split, vocabulary: m.vocabulary, unknown: noID}
	if err := m.index(model); err != nil {
		return nil, err
	}
	m.charMap, err = charmap.Parse(proto.charMap)
	if err != nil {
		return nil, err
	}
	proto.charMap = nil // It points into the caller's bytes.
	m.findPlainBytes()
	switch m.kind {
	case modelUnigram:
		m.segment = newUnigram(m).segment
	case modelBPE:
		m.segment = newPieceBPE(m).segment
	case modelChar:
		m.segment = m.segmentCharacters
	case modelWord:
		m.segment = m.segmentWords
	default:
		return nil, fmt.Errorf("SentencePiece model_type %d is not supported, only unigram, bpe, char and word", m.kind)
	}
	return model, nil
}

// index checks the pieces and builds the ways to look them up.
func (m *sentencePiece) index(model *Model) (err error) {
	matchable, userDefined := map[string]int32{}, map[string]int32{}
	for i, p := range m.pieces {
		id := int32(i)
		if math.IsNaN(float64(p.score)) || math.IsInf(float64(p.score), 0) {
			return fmt.Errorf("piece %q has the score %v", p.text, p.score)
		}
		repeated := model.vocabulary.set(p.text, id)
		if repeated {
			return fmt.Errorf("piece %q is defined twice", p.text)
		}
		switch p.kind {
		case pieceNormal:
			matchable[p.text] = id
		case pieceUserDefined:
			matchable[p.text], userDefined[p.text] = id, id
		case pieceUnknown:
			model.unknown = id
		case pieceUnused:
			if m.kind == modelBPE {
				return fmt.Errorf("piece %q has the type UNUSED, which is not supported in a bpe model", p.text)
			}
		case pieceControl, pieceByte:
		default:
			return fmt.Errorf("piece %q has the type %d, which is not supported", p.text, p.kind)
		}
	}
	if model.unknown == noID {
		return errors.New("the SentencePiece model has no piece of the type UNKNOWN")
	}
	for b := 0; m.byteFallback && b < len(m.byteIDs); b++ {
		name := fmt.Sprintf("<0x%02X>", b)
		m.byteIDs[b] = model.vocabulary.id(name)
		if m.byteIDs[b] == noID {
			return fmt.Errorf("the model has byte_fallback but lacks the piece %s", name)
		}
	}
	m.matchable, err = trie.New(matchable)
	if err != nil {
		return err
	}
	m.userDefined, err = trie.New(userDefined)
	return err
}

// split is the model's splitter: it normalises, segments, and then deals with what no piece covers.
func (m *sentencePiece) split(w *workspace, s string) {
	w.normalized, w.spans = m.normalize(w.normalized[:0], s), w.spans[:0]
	m.segment(w)
	start := int32(0)
	for i, sp := range w.spans {
		switch {
		case sp.id != noID:
			w.emit(m.pieces[sp.id].text, sp.id)
		case m.byteFallback:
			for _, b := range w.normalized[start:sp.end] {
				w.emit(m.pieces[m.byteIDs[b]].text, m.byteIDs[b])
			}
		case i+1 < len(w.spans) && w.spans[i+1].id == noID:
			continue // A run of unknown characters is one piece.
		default:
			w.emit(string(w.normalized[start:sp.end]), noID)
		}
		start = sp.end
	}
}

// spaceOnlyLeads reports whether no piece has a space anywhere but at its start.
func (m *sentencePiece) spaceOnlyLeads() bool {
	for _, p := range m.pieces {
		if strings.Contains(p.text[1:], m.spaces.space()) {
			return false
		}
	}
	return true
}

// characterSize is the size of the first character of s, judged by its first byte.
func characterSize(s []byte) int {
	const sizes = "\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x02\x02\x03\x04"
	return min(int(sizes[s[0]>>4]), len(s))
}
