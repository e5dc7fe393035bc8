package engine

import (
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/batch"
)

// totalsCache has a place for each optimizer step, whose totals all its batches carry.
type totalsCache []atomic.Pointer[batch.Totals]

// totals sums the optimizer step that a step belongs to, over all ranks.
func (e *Epoch) totals(step int) batch.Totals {
	number := step / e.layout.Accumulate
	if known := e.summed[number].Load(); known != nil {
		return *known
	}
	var sum batch.Totals
	for _, planned := range e.batches(number*e.layout.Accumulate, (number+1)*e.layout.Accumulate) {
		for _, item := range planned.Items {
			if !planned.Filler && !e.skips(item) {
				frames, tokens := e.measured.sizeOf(item)
				sum.Rows, sum.Frames, sum.Tokens = sum.Rows+1, sum.Frames+int64(frames), sum.Tokens+int64(tokens)
			}
		}
	}
	e.summed[number].Store(&sum)
	return sum
}
