package plan

import (
	"fmt"
	"iter"
)

// Schedule says which batch each rank takes at each step of one epoch. A step
// is one batch on each rank; [Layout.Accumulate] steps make an optimizer step.
type Schedule struct {
	packing *Packing
	layout  Layout
	// offset is the step at which the current segment begins. offset <= first <= steps.
	offset, first, steps int
	// batches start at offset, and go step by step, then rank by rank. Every later place gets filler.
	batches []span
	filler  span
	// dropped are the batches of a short last step that is left out.
	dropped []span
	// split counts the batches that were gained by splitting the last step.
	split int
}

// Batch is what one rank takes at one step.
type Batch struct {
	// Items index the [Items] that were packed. There is at least one.
	Items []uint32
	// Filler marks a repeat of one item that only keeps the rank in step, and
	// must not count in a loss or a metric.
	Filler bool

	// joined is the batch's part of [Packing.joined].
	joined []bool
}

// Bundles divides Items, in their order, into the stretches that no plan parts. Under [Packs] those are the
// packs, and under [PackOptions.PerClass] the rows of each class. Otherwise each item is one.
func (b Batch) Bundles() iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		for start, end := 0, 1; start < len(b.Items); start, end = end, end+1 {
			for end < len(b.joined) && b.joined[end] {
				end++
			}
			if !yield(b.Items[start:end:end]) {
				return
			}
		}
	}
}

// First returns the first step to take: 0, or after a resume the optimizer
// steps already taken × Accumulate + the micro-step.
func (s *Schedule) First() int { return s.first }

// Seek returns the schedule from a later position on, which shares this one's batches. It reports
// false unless the position lies ahead, and differs only by steps that were taken with this layout.
func (s *Schedule) Seek(to Checkpoint) (*Schedule, bool) {
	stepsOf := func(segments []Segment) (steps int) {
		for _, segment := range segments {
			steps += segment.Steps * s.layout.Accumulate
		}
		return steps
	}
	later := *s
	later.first = stepsOf(to.Segments) + to.MicroStep
	isLater := stepsOf(to.SegmentStart(s.layout).Segments) == s.offset && s.first <= later.first && later.first <= s.steps
	return &later, isLater && checkResume(s.packing, s.layout, to) == nil
}

// Steps returns the step at which the epoch ends, a multiple of Accumulate.
func (s *Schedule) Steps() int { return s.steps }

// Batch returns a rank's batch at a step from First to Steps-1, or at an earlier one of
// First's optimizer step, in constant time. It panics outside those steps and the layout's ranks.
func (s *Schedule) Batch(rank, step int) Batch {
	if rank < 0 || rank >= s.layout.WorldSize || step < s.first-s.first%s.layout.Accumulate || step >= s.steps {
		panic(fmt.Sprintf("plan: rank %d, step %d is outside %d ranks and steps [%d, %d)",
			rank, step, s.layout.WorldSize, s.first, s.steps))
	}
	b, filler := s.at(rank, step)
	batch := s.packing.batchOf(b)
	batch.Filler = filler
	return batch
}

func (s *Schedule) at(rank, step int) (b span, filler bool) {
	if i := (step-s.offset)*s.layout.WorldSize + rank; i < len(s.batches) {
		return s.batches[i], false
	}
	return s.filler, true
}

// Dropped lists the items of the batches that [LastDrop] left out.
func (s *Schedule) Dropped() []uint32 {
	var items []uint32
	for _, b := range s.dropped {
		items = append(items, s.packing.members(b)...)
	}
	return items
}
