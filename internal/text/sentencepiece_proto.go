package text

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/speechfeed/speechfeed/internal/text/trie"
)

// Values of the enumerations in sentencepiece_model.proto.
const (
	pieceNormal      = 1
	pieceUnknown     = 2
	pieceControl     = 3
	pieceUserDefined = 4
	pieceUnused      = 5
	pieceByte        = 6

	modelUnigram = 1
	modelBPE     = 2
	modelWord    = 3
	modelChar    = 4
)

type piece struct {
	text  string
	score float32
	kind  uint64
}

// modelProto holds the fields of a SentencePiece model that affect encoding.
type modelProto struct {
	pieces       []piece
	kind         uint64
	byteFallback bool
	charMap      []byte
	spaces       spaceRules
	// hasNormalizer is false for a file that was cut short, since the normalizer_spec follows the pieces.
	hasNormalizer bool
}

// A protoField has a number or bytes for a value, as its wire type says.
type protoField struct {
	tag    protowire.Number
	number uint64
	bytes  []byte
}

// eachField visits the fields of a protobuf message. The tags in this file are those of sentencepiece_model.proto.
func eachField(message []byte, visit func(protoField) error) error {
	for len(message) > 0 {
		tag, wireType, n := protowire.ConsumeTag(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		message = message[n:]
		f := protoField{tag: tag}
		switch wireType {
		case protowire.VarintType:
			f.number, n = protowire.ConsumeVarint(message)
		case protowire.Fixed32Type:
			var bits uint32
			bits, n = protowire.ConsumeFixed32(message)
			f.number = uint64(bits)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(message)
		default:
			n = protowire.ConsumeFieldValue(tag, wireType, message)
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		if err := visit(f); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}

func parseModelProto(data []byte) (*modelProto, error) {
	m := &modelProto{kind: modelUnigram, spaces: spaceRules{addDummy: true, removeExtra: true, escape: true}}
	err := eachField(data, func(f protoField) error {
		switch f.tag {
		case 1:
			return m.readPiece(f.bytes)
		case 2:
			return eachField(f.bytes, m.readTrainerField)
		case 3:
			m.hasNormalizer = true
			return eachField(f.bytes, m.readNormalizerField)
		}
		return nil
	})
	if err == nil && !m.hasNormalizer {
		err = errors.New("it has no normalizer_spec")
	}
	if err != nil {
		return nil, fmt.Errorf("neither a whole SentencePiece model (the .model file) nor a tokenizer.json: %w", err)
	}
	return m, nil
}

func (m *modelProto) readPiece(message []byte) error {
	p := piece{kind: pieceNormal}
	err := eachField(message, func(f protoField) error {
		switch f.tag {
		case 1:
			p.text = string(f.bytes)
		case 2:
			p.score = math.Float32frombits(uint32(f.number))
		case 3:
			p.kind = f.number
		}
		return nil
	})
	if err != nil {
		return err
	}
	if p.text == "" {
		return fmt.Errorf("piece %d is empty", len(m.pieces))
	}
	if len(m.pieces) == trie.MaxNodes {
		return fmt.Errorf("it has more than %d pieces", trie.MaxNodes)
	}
	m.pieces = append(m.pieces, p)
	return nil
}

func (m *modelProto) readTrainerField(f protoField) error {
	switch f.tag {
	case 3:
		m.kind = f.number
	case 24:
		m.spaces.dummyLast = f.number != 0
	case 35:
		m.byteFallback = f.number != 0
	}
	return nil
}

func (m *modelProto) readNormalizerField(f protoField) error {
	switch f.tag {
	case 2:
		m.charMap = f.bytes
	case 3:
		m.spaces.addDummy = f.number != 0
	case 4:
		m.spaces.removeExtra = f.number != 0
	case 5:
		m.spaces.escape = f.number != 0
	}
	return nil
}
