package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// An excess is how much more length than its share each source has in some batches; less is negative.
// Sources past the eighth share a place with another; the spread of lengths still steadies them.
type excess [8]float64

func (e *excess) add(other *excess, times float64) {
	for i := range e {
		e[i] += float64(other[i] * times) // Converted so that no CPU fuses it.
	}
}

func (e *excess) dot(other *excess) (sum float64) {
	for i := range e {
		sum += float64(e[i] * other[i])
	}
	return sum
}

// steadyOrder orders groups of batches so that every stretch of them has the sources in the same
// shares. A shuffle would not: a batch is of one length, and so mostly of one source. A group is one
// batch or one step. The result is a permutation of the numbers below movable. The other groups,
// such as an epoch's last step, stay behind those, but count when the shares are worked out.
//
// It finds each group's excess, and then keeps the running sum of the excesses near zero:
// halve does so at every scale, and smooth among neighbours.
func (p *Packing) steadyOrder(random *rng.Stream, groups, movable int, batchesOf func(group int) []span) []uint32 {
	s := mixBalancer{random: random, excesses: make([]excess, groups)}
	// For each group, longest sums the longest item of each batch, and totals the lengths of all items.
	longest, totals := make([]uint64, groups), make([]float64, groups)
	// The excesses start as plain lengths by source, and whole is their sum.
	var whole excess
	var total float64
	var counter lengthCounter
	for group := range groups {
		for _, b := range batchesOf(group) {
			longest[group] += b.costPerRow()
			totals[group] += counter.add(&s.excesses[group], p, b)
		}
		whole.add(&s.excesses[group], 1)
		total += totals[group]
	}
	for group := range groups {
		s.excesses[group].add(&whole, -totals[group]/max(total, 1))
	}
	order := make([]uint32, movable)
	countFrom(order, 0)
	rng.Shuffle(random, order)
	slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(longest[a], longest[b]) })
	s.halve(order)
	s.smooth(order)
	return order
}

// A lengthCounter sums lengths by source.
type lengthCounter struct{ lengths, sources blockBuffer }

// add adds the lengths in a batch to their sources, and returns their sum.
func (c *lengthCounter) add(to *excess, p *Packing, b span) (total float64) {
	for block := range slices.Chunk(p.members(b), blockSize) {
		sources := c.sources.gather(p.sources, block)
		for i, length := range c.lengths.gather(p.lengths, block) {
			to[int(sources[i])%len(to)] += float64(length)
			total += float64(length)
		}
	}
	return total
}

// A mixBalancer orders groups, known by their indices, so that their excesses cancel.
type mixBalancer struct {
	random *rng.Stream
	// excesses has an entry for each group.
	excesses []excess
	// placed sums the groups that have their final place.
	placed excess
	// later is scratch memory for halve.
	later []uint32
}

// halve takes groups in order of length. It sends one of each two neighbours in length to the front half and one to the back,
// whichever way leaves the epoch closer to its shares between the halves, and goes on with each half.
// So long and short batches are as likely in any place.
func (s *mixBalancer) halve(groups []uint32) {
	if len(groups) <= 1 {
		for _, group := range groups {
			s.placed.add(&s.excesses[group], 1)
		}
		return
	}
	// imbalance is twice the excess of all that comes before the middle, with undecided groups counted by half.
	var imbalance excess
	imbalance.add(&s.placed, 2)
	for _, group := range groups {
		imbalance.add(&s.excesses[group], 1)
	}
	front, back, odd := groups[:0], s.later[:0], len(groups)%2
	if odd == 1 {
		first := s.chooseSide(&imbalance, s.excesses[groups[0]])
		if first {
			front = groups[:1]
		} else {
			back = append(back, groups[0])
		}
	}
	for pair := range slices.Chunk(groups[odd:], 2) {
		a, b := pair[0], pair[1]
		difference := s.excesses[a]
		difference.add(&s.excesses[b], -1)
		aFirst := s.chooseSide(&imbalance, difference)
		if !aFirst {
			a, b = b, a
		}
		front, back = append(front, a), append(back, b)
	}
	s.later = back
	copy(groups[len(front):], back)
	s.halve(front)
	s.halve(groups[len(front):])
}

// smooth fills each place with the one of the next few groups that leaves the epoch closest to its shares.
// By itself it could not keep up with a shuffle's drift.
func (s *mixBalancer) smooth(groups []uint32) {
	const choices = 8
	s.placed = excess{}
	for ; len(groups) > 0; groups = groups[1:] {
		best, least := 0, math.Inf(1)
		for i, group := range groups[:min(choices, len(groups))] {
			after := s.placed
			after.add(&s.excesses[group], 1)
			if after.dot(&after) < least {
				best, least = i, after.dot(&after)
			}
		}
		chosen := groups[best]
		copy(groups[1:], groups[:best])
		groups[0] = chosen
		s.placed.add(&s.excesses[chosen], 1)
	}
}

// chooseSide adds change to imbalance or takes it away, whichever leaves imbalance closer to zero, and reports whether it added.
func (s *mixBalancer) chooseSide(imbalance *excess, change excess) bool {
	if dot := imbalance.dot(&change); dot < 0 || dot == 0 && s.random.Below(2) == 0 {
		imbalance.add(&change, 1)
		return true
	}
	imbalance.add(&change, -1)
	return false
}

// permute puts runs of size items in the given order.
func permute[T any](items []T, order []uint32, size int) {
	before := slices.Clone(items)
	for to, from := range order {
		copy(items[to*size:], before[int(from)*size:][:size])
	}
}
