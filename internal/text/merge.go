package text

import "math"

const noRank = math.MaxUint32

// A symbol is a stretch of a word during byte-pair encoding.
type symbol struct {
	start, end int32 // in bytes
	state      int32 // what the model knows it by

	previous, next int32  // -1 at the ends
	rank           uint32 // of joining it with next, or noRank
	joined         int32  // its state after that
}

// A joinRule says how early two neighbours merge (noRank: never) and into what.
type joinRule func(left, right *symbol) (rank uint32, state int32)

// A merger does byte-pair encoding for any model, and keeps its memory between words.
type merger struct {
	symbols []symbol
	queue   []uint64 // a min-heap of rank<<32 | index of the left symbol
}

func (m *merger) add(start, end int, state int32) {
	m.symbols = append(m.symbols, symbol{start: int32(start), end: int32(end), state: state})
}

// merge joins the added symbols, lowest rank first and then leftmost first,
// and returns what is left. The result lasts until the next add.
func (m *merger) merge(rule joinRule) []symbol {
	s := m.symbols
	m.symbols = s[:0]
	if len(s) < 2 {
		return s
	}
	for i := range s {
		s[i].previous, s[i].next = int32(i-1), int32(i+1)
	}
	s[len(s)-1].next = -1
	for i := range s {
		m.offer(s, int32(i), rule)
	}
	for len(m.queue) > 0 {
		rank, i := m.pop()
		left := &s[i]
		if left.rank != rank {
			continue // One of the two has merged with another since.
		}
		right := &s[left.next]
		left.end, left.state, left.next = right.end, left.joined, right.next
		right.rank = noRank
		if left.next >= 0 {
			s[left.next].previous = i
		}
		m.offer(s, i, rule)
		if left.previous >= 0 {
			m.offer(s, left.previous, rule)
		}
	}
	kept := s[:0]
	for i := int32(0); i >= 0; i = s[i].next {
		kept = append(kept, s[i])
	}
	return kept
}

// offer queues the merge of symbol i with the next, if there is one.
func (m *merger) offer(s []symbol, i int32, rule joinRule) {
	left := &s[i]
	left.rank = noRank
	if left.next >= 0 {
		left.rank, left.joined = rule(left, &s[left.next])
	}
	if left.rank != noRank {
		m.push(left.rank, i)
	}
}

// push and pop are written out because container/heap allocates for each entry.
func (m *merger) push(rank uint32, index int32) {
	q := append(m.queue, uint64(rank)<<32|uint64(index))
	for i := len(q) - 1; i > 0 && q[i] < q[(i-1)/2]; i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
	m.queue = q
}

func (m *merger) pop() (rank uint32, index int32) {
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
