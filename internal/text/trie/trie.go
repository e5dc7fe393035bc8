// Package trie finds the pieces of a vocabulary that start a text.
package trie

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
)

const (
	// maxPieceBytes bounds the work done at each position of a text.
	maxPieceBytes = 2048
	// MaxNodes leaves room for a node and a byte in one uint32.
	MaxNodes = 1 << 22

	// Root is the node of the empty string.
	Root = 0
	// NoNode is where a step leads if no key goes on that way.
	NoNode = -1
	// NoID is the id of a node at which no key ends.
	NoID = -1
)

// A Trie maps strings to ids. Its edges lie in one open-addressed hash table,
// and a node is the number of the slot that leads to it, so a step is one probe.
type Trie struct {
	// slots has a power of two as its length, and is at most half full.
	slots []slot
	// shift turns a 32-bit hash into an index of slots.
	shift uint8
}

type slot struct {
	edge uint32 // 0 if the slot is free
	id   int32  // NoID where no key ends
}

// New builds the trie of the given keys.
func New(ids map[string]int32) (*Trie, error) {
	keys := slices.Sorted(maps.Keys(ids))
	// In sorted keys, each adds a node for every byte beyond what it shares with the one before.
	nodes, previous := 1, ""
	for _, key := range keys {
		if len(key) > maxPieceBytes {
			return nil, fmt.Errorf("piece %.20q... has %d bytes; the limit is %d", key, len(key), maxPieceBytes)
		}
		shared := 0
		for shared < len(previous) && key[shared] == previous[shared] {
			shared++
		}
		nodes, previous = nodes+len(key)-shared, key
	}
	if nodes > MaxNodes {
		return nil, fmt.Errorf("the pieces have %d distinct prefixes; the limit is %d", nodes, MaxNodes)
	}
	width := bits.Len(uint(2*nodes - 1))
	t := &Trie{slots: make([]slot, 1<<width), shift: uint8(32 - width)}
	t.slots[Root] = slot{edge: ^uint32(0), id: NoID}
	for _, key := range keys {
		node := int32(Root)
		for i := range len(key) {
			edge := edgeKey(node, key[i])
			node = t.probe(edge)
			if t.slots[node].edge == 0 {
				t.slots[node] = slot{edge: edge, id: NoID}
			}
		}
		t.slots[node].id = ids[key]
	}
	return t, nil
}

// edgeKey names the edge that leaves node by b. It is never 0.
func edgeKey(node int32, b byte) uint32 { return uint32(node+1)<<8 | uint32(b) }

// probe returns the slot that holds edge, or the free one where it belongs.
func (t *Trie) probe(edge uint32) int32 {
	i := edge * 0x9E3779B1 >> t.shift
	for t.slots[i].edge != edge && t.slots[i].edge != 0 {
		i = (i + 1) & uint32(len(t.slots)-1)
	}
	return int32(i)
}

// Step follows one byte, or returns NoNode.
func (t *Trie) Step(node int32, b byte) int32 {
	node = t.probe(edgeKey(node, b))
	if t.slots[node].edge == 0 {
		return NoNode
	}
	return node
}

// Walk follows all of s, or returns NoNode.
func (t *Trie) Walk(node int32, s []byte) int32 {
	for i := 0; i < len(s) && node != NoNode; i++ {
		node = t.Step(node, s[i])
	}
	return node
}

// ID returns the id of the key that ends at node, or NoID.
func (t *Trie) ID(node int32) int32 {
	if node == NoNode {
		return NoID
	}
	return t.slots[node].id
}

// LongestPrefix finds the longest key that starts s. Its size is 0 if none does.
func LongestPrefix[S string | []byte](t *Trie, s S) (id int32, size int) {
	node := int32(Root)
	for i := range len(s) {
		node = t.Step(node, s[i])
		if node == NoNode {
			break
		}
		if found := t.slots[node].id; found != NoID {
			id, size = found, i+1
		}
	}
	return id, size
}
