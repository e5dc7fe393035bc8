// Package bpe does the merging of byte-pair encoding, for any model.
package bpe

import "math"

// NoRank is the rank of two neighbours that never merge.
const NoRank = math.MaxUint32

// A Part is a stretch of a word during byte-pair encoding. The parts that are left form a linked list.
type Part struct {
	// Start and End are offsets in bytes.
	Start, End int32
	// State is what the model knows the part by. The merger only passes it on.
	State int32

	// previous and next are indexes into the merger's parts, or -1 at the word's ends.
	previous, next int32
	// rank is that of joining this part with next, and joined is the state that would result.
	// A part that has been joined to the one before it has NoRank.
	rank   uint32
	joined int32
}

// A Rule says how early two neighbours merge (NoRank: never) and into what.
type Rule func(left, right *Part) (rank uint32, state int32)

// A Merger keeps its memory between words. Call Add for each character of a word, and then Merge.
type Merger struct {
	parts []Part
	// queue is a min-heap of rank<<32 | index of the left part. An entry is stale if that part's rank has changed.
	queue []uint64
}

// Add puts a part at the end of the word.
func (m *Merger) Add(start, end int, state int32) {
	m.parts = append(m.parts, Part{Start: int32(start), End: int32(end), State: state})
}

// Merge joins the added parts, lowest rank first and then leftmost first,
// and returns what is left. The result lasts until the next Add.
func (m *Merger) Merge(rule Rule) []Part {
	s := m.parts
	m.parts = s[:0]
	if len(s) < 2 {
		return s
	}
	for i := range s {
		s[i].previous, s[i].next = int32(i-1), int32(i+1)
	}
	s[len(s)-1].next = -1
	for i := range s {
		m.enqueue(s, int32(i), rule)
	}
	for len(m.queue) > 0 {
		rank, i := m.pop()
		left := &s[i]
		if left.rank != rank {
			continue // One of the two has merged with another since.
		}
		right := &s[left.next]
		left.End, left.State, left.next = right.End, left.joined, right.next
		right.rank = NoRank
		if left.next >= 0 {
			s[left.next].previous = i
		}
		m.enqueue(s, i, rule)
		if left.previous >= 0 {
			m.enqueue(s, left.previous, rule)
		}
	}
	kept := s[:0]
	for i := int32(0); i >= 0; i = s[i].next {
		kept = append(kept, s[i])
	}
	return kept
}

// enqueue queues the merge of part i with the next, if there is one.
func (m *Merger) enqueue(s []Part, i int32, rule Rule) {
	left := &s[i]
	left.rank = NoRank
	if left.next >= 0 {
		left.rank, left.joined = rule(left, &s[left.next])
	}
	if left.rank != NoRank {
		m.push(left.rank, i)
	}
}

// push and pop are written out because container/heap allocates for each entry.
func (m *Merger) push(rank uint32, index int32) {
	q := append(m.queue, uint64(rank)<<32|uint64(index))
	for i := len(q) - 1; i > 0 && q[i] < q[(i-1)/2]; i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
	m.queue = q
}

func (m *Merger) pop() (rank uint32, index int32) {
	top, last := m.queue[0], len(m.queue)-1
	m.queue[0] = m.queue[last]
	q := m.queue[:last]
	for i, child := 0, 1; child < len(q); i, child = child, 2*child+1 {
		if child+1 < len(q) && q[child+1] < q[child] {
			child++
		}
		if q[i] <= q[child] {
			break
		}
		q[i], q[child] = q[child], q[i]
	}
	m.queue = q
	return uint32(top >> 32), int32(uint32(top))
}
