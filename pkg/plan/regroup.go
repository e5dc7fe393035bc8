package plan

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

const (
	// maxRunSteps bounds how far a batch moves from its place in the packing.
	maxRunSteps = 2048

	// bandDivisor lets a mix's steps hold batches whose costs differ by 2.5%.
	bandDivisor = 40

	costKeyBits = 14
	// costJitter, under 0.8% of a cost, lets batches that are the same in every
	// epoch meet different ones.
	costJitter = 1 << (costKeyBits - 7)
)

// run returns the batches of a run and the position of the first. Runs are of
// equal length, since a short last one would have few batches to choose from.
func (d *dealer) run(run int) (start int, batches []span) {
	start = run * d.steps / d.runs * d.size
	if run == d.runs-1 {
		return start, d.left[start:]
	}
	return start, d.left[start : (run+1)*d.steps/d.runs*d.size]
}

// runOf returns the run that holds a step. It is the inverse of the division in run.
func (d *dealer) runOf(step int) int {
	return ((step+1)*d.runs - 1) / d.steps
}

// regroup returns the positions of a run's batches in the order in which they are dealt.
func (d *dealer) regroup(run int, batches []span) []uint32 {
	if d.window.streams > 0 {
		return d.regroupStreams(run, batches)
	}
	full := sort.Search(len(batches), func(i int) bool { return d.short > 0 && batches[i].start >= d.shortFrom })
	if full == len(batches) {
		return d.regroupByCost(run, batches)
	}
	// The batches that lack classes stay last, and so do the others of their first step.
	order := make([]uint32, len(batches))
	countFrom(order, 0)
	if movable := full - full%d.size; movable > 0 {
		copy(order, d.regroupByCost(run, batches[:movable]))
	}
	return order
}

// regroupByCost makes steps of similar cost, and shuffles them. The epoch's last step gets the
// cheapest batches, which match no others; batches to drop are drawn, and come last.
func (d *dealer) regroupByCost(run int, batches []span) []uint32 {
	random := d.random.Fork(uint64(run))
	keys := make([]uint32, len(batches))
	for i, b := range batches {
		keys[i] = costKey(b.cost) + uint32(random.Below(costJitter))
	}
	order := make([]uint32, len(batches))
	countFrom(order, 0)
	rng.Shuffle(&random, order)
	dealt := order
	if d.drop {
		dealt = order[:len(order)-len(order)%d.size]
	}
	d.sorter.sort(dealt, keys, true)

	// These steps may move. The last of the epoch stays last.
	steps := ceilDiv(len(dealt), d.size)
	if run == d.runs-1 && d.size > 1 {
		steps--
	}
	if len(d.sources) > 0 {
		d.steadySteps(&random, dealt, steps, batches)
	} else {
		d.shuffleSteps(&random, dealt[:steps*d.size])
	}
	// Otherwise rank 0 would always have the dearest batch of its step.
	for step := range slices.Chunk(dealt, d.size) {
		rng.Shuffle(&random, step)
	}
	return order
}

// shuffleSteps permutes whole steps uniformly.
func (d *dealer) shuffleSteps(random *rng.Stream, dealt []uint32) {
	for i := len(dealt)/d.size - 1; i > 0; i-- {
		a, b := dealt[i*d.size:], dealt[random.Below(i+1)*d.size:]
		for slot := range d.size {
			a[slot], b[slot] = b[slot], a[slot]
		}
	}
}

// steadySteps is shuffleSteps for a mix. dealt is in descending cost, and its first movable steps may move.
// Steps of nearly one cost first trade batches, so that each has the mix as far as their lengths allow.
// Then the steps are ordered so that the mix is steady.
func (d *dealer) steadySteps(random *rng.Stream, dealt []uint32, movable int, batches []span) {
	for rest := dealt[:movable*d.size]; len(rest) > 0 && d.size > 1; {
		dearest, size := batches[rest[0]].cost, d.size
		for size < len(rest) && batches[rest[size+d.size-1]].cost >= dearest-dearest/bandDivisor {
			size += d.size
		}
		band := rest[:size]
		permute(band, d.steadyOrder(random, size, size, func(i int) []span { return batches[band[i]:][:1] }), 1)
		rest = rest[size:]
	}
	var step []span
	permute(dealt, d.steadyOrder(random, ceilDiv(len(dealt), d.size), movable, func(number int) []span {
		step = step[:0]
		for _, i := range dealt[number*d.size : min((number+1)*d.size, len(dealt))] {
			step = append(step, batches[i])
		}
		return step
	}), d.size)
}

// costKey grows with the logarithm of cost: an exponent, then the leading bits.
func costKey(cost uint64) uint32 {
	exponent := bits.Len64(cost)
	fraction := cost << (65 - exponent) >> (64 - costKeyBits)
	return uint32(exponent)<<costKeyBits | uint32(fraction)
}
