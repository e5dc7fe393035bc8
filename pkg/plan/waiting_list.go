package plan

import (
	"math"
	"slices"
)

const (
	// waitingItems is how many items a pack can end with. It also bounds how far ahead of its turn an item can come.
	waitingItems = 1024
	// maxAudioMisses bounds a search among items that are short enough, but have too much audio.
	maxAudioMisses = 64
)

// A candidate is an item that waits for a pack.
type candidate struct {
	packedItem
	lean lean
	// key is its entry in [waitingList.byLength].
	key uint64
}

// A waitingList holds the next items of a line, in the order of their arrival and in that of their lengths.
// Each that is removed makes way for the next of the line.
type waitingList struct {
	// line has the items that are still to come.
	line   []packedItem
	leanOf func(packedItem) lean
	// slots never move. queue points to those in use, the oldest first.
	slots []candidate
	queue []*candidate
	// byLength is sorted. An entry has a candidate's length in its upper half, and its slot in the lower.
	byLength []uint64
}

func newWaitingList(line []packedItem, leanOf func(packedItem) lean) waitingList {
	w := waitingList{line: line, leanOf: leanOf, slots: make([]candidate, min(len(line), waitingItems))}
	for slot := range w.slots {
		w.admit(uint32(slot))
	}
	return w
}

// admit puts the next of the line into a free slot.
func (w *waitingList) admit(slot uint32) {
	c := &w.slots[slot]
	entry := w.line[0]
	*c = candidate{entry, w.leanOf(entry), uint64(entry.places)<<32 | uint64(slot)}
	w.line = w.line[1:]
	w.byLength, w.queue = slices.Insert(w.byLength, w.keysBelow(c.key), c.key), append(w.queue, c)
}

// remove takes a candidate out, after which the pointer means another.
func (w *waitingList) remove(c *candidate) {
	at := w.keysBelow(c.key)
	w.byLength = slices.Delete(w.byLength, at, at+1)
	// Most leave from the front, so the older ones close the gap.
	copy(w.queue[1:], w.queue[:slices.Index(w.queue, c)])
	w.queue = w.queue[1:]
	if len(w.line) > 0 {
		w.admit(uint32(c.key))
	}
}

// first returns up to n of the candidates that have waited longest.
func (w *waitingList) first(n int) []*candidate { return w.queue[:min(n, len(w.queue))] }

// shortest returns the least length, or more than any room if the list is empty.
func (w *waitingList) shortest() int64 {
	if len(w.byLength) == 0 {
		return math.MaxInt64
	}
	return int64(w.byLength[0] >> 32)
}

// longest returns the greatest length. The list must not be empty.
func (w *waitingList) longest() int64 { return int64(w.byLength[len(w.byLength)-1] >> 32) }

// longestWithin returns the longest candidate within a length and an amount of audio, other than except. It is nil if none is found.
func (w *waitingList) longestWithin(length, audio int64, except *candidate) *candidate {
	end := w.keysBelow(uint64(length+1) << 32)
	for _, key := range slices.Backward(w.byLength[max(0, end-maxAudioMisses):end]) {
		if c := &w.slots[uint32(key)]; c != except && int64(c.audio) <= audio {
			return c
		}
	}
	return nil
}

// keysBelow is a binary search without branches, which a CPU could not predict. Keys are under 2⁶³.
func (w *waitingList) keysBelow(key uint64) (count int) {
	for size := len(w.byLength); size > 0; size /= 2 {
		below := int(int64(w.byLength[count+size/2]-key) >> 63) // It has all bits set, or none.
		count += (size + 1) / 2 & below
	}
	return count
}
