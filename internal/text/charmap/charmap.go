// Package charmap reads the precompiled normalisation rules of a SentencePiece model,
// which a tokenizer.json may hold too.
package charmap

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"
)

// A Map is a Darts double array
// whose values are offsets into a block of NUL-terminated replacements.
type Map struct {
	units        []dartsUnit
	replacements string
}

// maxRuleBytes bounds both sides of a rule, so that a damaged map, which may
// hold a cycle, cannot make encoding quadratic.
const maxRuleBytes = 256

// A dartsUnit is one node of the double array, packed as the Darts-clone library packs it.
type dartsUnit uint32

func (u dartsUnit) endsKey() bool  { return u&(1<<8) != 0 }
func (u dartsUnit) label() uint32  { return uint32(u) & (1<<31 | 0xFF) }
func (u dartsUnit) offset() uint32 { return uint32(u) >> 10 << (uint32(u) & (1 << 9) >> 6) }
func (u dartsUnit) value() int     { return int(u &^ (1 << 31)) }

// Parse reads a precompiled_charsmap, which may be empty. It keeps nothing of blob.
func Parse(blob []byte) (*Map, error) {
	if len(blob) == 0 {
		return &Map{units: []dartsUnit{1 << 31}}, nil // a root that leads nowhere
	}
	damaged := errors.New("the model's precompiled_charsmap is damaged")
	if len(blob) < 4 {
		return nil, damaged
	}
	size, blob := binary.LittleEndian.Uint32(blob), blob[4:]
	if size == 0 || size%4 != 0 || uint64(size) > uint64(len(blob)) {
		return nil, damaged
	}
	c := &Map{units: make([]dartsUnit, size/4), replacements: string(blob[size:])}
	for i := range c.units {
		c.units[i] = dartsUnit(binary.LittleEndian.Uint32(blob[4*i:]))
	}
	for replacement := range strings.SplitSeq(c.replacements, "\x00") {
		if len(replacement) > maxRuleBytes {
			return nil, errors.New("the model's precompiled_charsmap has a replacement of over 256 bytes, which is not supported")
		}
	}
	return c, nil
}

// step follows b from the node whose children lie around base.
func (c *Map) step(base uint32, b byte) (next uint32, endsKey, ok bool) {
	at := base ^ uint32(b)
	if uint64(at) >= uint64(len(c.units)) || c.units[at].label() != uint32(b) {
		return 0, false, false
	}
	return at ^ c.units[at].offset(), c.units[at].endsKey(), true
}

// LongestRule applies the longest rule that starts s, as SentencePiece does. The size is 0 if none does.
func (c *Map) LongestRule(s string) (replacement string, size int) { return findRule(c, s, true) }

// ShortestRule applies the shortest rule that starts s, as Hugging Face's library does. The size is 0 if none does.
func (c *Map) ShortestRule(s []byte) (replacement string, size int) { return findRule(c, s, false) }

func findRule[S string | []byte](c *Map, s S, longest bool) (replacement string, size int) {
	base, start := c.units[0].offset(), 0
	for i := 0; i < min(len(s), maxRuleBytes) && (longest || size == 0); i++ {
		next, endsKey, ok := c.step(base, s[i])
		if !ok {
			break
		}
		base = next
		if endsKey && uint64(base) < uint64(len(c.units)) && c.units[base].value() < len(c.replacements) {
			start, size = c.units[base].value(), i+1
		}
	}
	if size > 0 {
		replacement, _, _ = strings.Cut(c.replacements[start:], "\x00")
	}
	return replacement, size
}

// StartsASCIIRule reports whether b is a rule's whole key, or starts one that goes on in ASCII.
func (c *Map) StartsASCIIRule(b byte) bool {
	base, endsKey, ok := c.step(c.units[0].offset(), b)
	if !ok || endsKey {
		return endsKey
	}
	for second := range byte(utf8.RuneSelf) {
		if _, _, ok := c.step(base, second); ok {
			return true
		}
	}
	return false
}
