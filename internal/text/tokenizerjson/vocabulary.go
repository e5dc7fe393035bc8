package tokenizerjson

import (
	"fmt"
	"maps"
	"slices"
)

// maxID bounds the tables that are indexed by id.
const maxID = 1<<24 - 1

// A vocabulary holds the model's tokens and then, once the model is built, the added ones too.
type vocabulary struct {
	ids map[string]int32
	// symbols is indexed by id. Of several symbols with one id it has the greatest.
	symbols []string
	special map[int32]bool
	// unknown is the id of the model's unknown token, or NoID.
	unknown int32
}

// newVocabulary keeps ids. The unknown token may be nil.
func newVocabulary(ids map[string]int32, unknown *string) (*vocabulary, error) {
	v := &vocabulary{ids: ids, special: map[int32]bool{}, unknown: NoID}
	for symbol, id := range ids {
		if id < 0 || id > maxID {
			return nil, fmt.Errorf("token %q has the id %d, outside 0 to %d", symbol, id, maxID)
		}
		v.name(id, symbol)
	}
	if unknown != nil {
		v.unknown = v.id(*unknown)
		if v.unknown == NoID {
			return nil, fmt.Errorf("the unk_token %q is not in the vocab", *unknown)
		}
	}
	return v, nil
}

func (v *vocabulary) name(id int32, symbol string) {
	if lacking := int(id) + 1 - len(v.symbols); lacking > 0 {
		v.symbols = slices.Grow(v.symbols, lacking)[:id+1]
	}
	v.symbols[id] = max(v.symbols[id], symbol)
}

func (v *vocabulary) id(symbol string) int32 {
	if id, known := v.ids[symbol]; known {
		return id
	}
	return NoID
}

// modelIDs returns the tokens as they are now, for a model that must not see the added ones.
func (v *vocabulary) modelIDs() map[string]int32 { return maps.Clone(v.ids) }

// allows reports whether a model may emit id in a word that is plain or not.
func (v *vocabulary) allows(id int32, plain bool) bool {
	return id != NoID && (!plain || !v.special[id])
}

// byteTokens holds the ids of <0x00> to <0xFF>, or NoID for those that a model lacks or does not use.
type byteTokens [256]int32

func newByteTokens(v *vocabulary, fallback bool) *byteTokens {
	var ids byteTokens
	for b := range ids {
		ids[b] = NoID
		if fallback {
			ids[b] = v.id(fmt.Sprintf("<0x%02X>", b))
		}
	}
	return &ids
}

// cover reports whether each byte of s has a token.
func (ids *byteTokens) cover(s []byte) bool {
	return !slices.ContainsFunc(s, func(b byte) bool { return ids[b] == NoID })
}
