package dataset

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Epoch is the steps of one epoch from some position on, for all ranks. It is safe for concurrent use.
type Epoch struct {
	dataset  *Dataset
	items    *ItemList
	cutter   orderCutter
	schedule *plan.Schedule
	// start has the dataset's digest and selection, whatever the checkpoint had that the epoch was planned from.
	start plan.Checkpoint
	// layout has no zero.
	layout plan.Layout
	// skipped counts the rows that the skip list masks in the steps that remain.
	skipped int
	// stepTotals has an entry for each optimizer step, which is nil until an order needs it.
	// Goroutines that race to fill one store equal sums.
	stepTotals []atomic.Pointer[batch.Totals]
}

// newEpoch packs the items into batches, and deals those behind from to the ranks.
func newEpoch(d *Dataset, items *ItemList, from plan.Checkpoint, layout plan.Layout) (*Epoch, error) {
	packing, err := items.measured.pack(items.epoch)
	if err != nil {
		return nil, err
	}
	e := &Epoch{
		dataset: d,
		items:   items,
		cutter:  orderCutter{items: items, corpora: d.corpora, index: d.catalogs.orderIndex()},
		layout:  plan.Layout{WorldSize: max(1, layout.WorldSize), Accumulate: max(1, layout.Accumulate)},
	}
	if err := e.deal(packing, from); err != nil {
		return nil, err
	}
	e.skipped = e.countSkipped()
	e.stepTotals = make([]atomic.Pointer[batch.Totals], e.Steps()/e.layout.Accumulate)
	if err := checkBatchBytes(e); err != nil {
		return nil, err
	}
	return e, nil
}

// deal sets start and schedule.
func (e *Epoch) deal(packing *plan.Packing, from plan.Checkpoint) (err error) {
	dealFrom := func(position plan.Checkpoint) (*plan.Schedule, error) {
		return plan.Deal(packing, plan.DealOptions{Layout: e.layout, From: position, Last: e.items.measured.Job.Batch.Last})
	}
	beginning := e.dataset.startOf(from.Epoch)
	e.start = beginning
	e.start.Segments, e.start.MicroStep, e.start.Layout = from.Segments, from.MicroStep, from.Layout
	e.schedule, err = dealFrom(e.start)
	if from.Digest != "" || !errors.Is(err, plan.ErrPastEnd) {
		return err
	}
	// A checkpoint without a digest may be that of a longer plan. The epoch then starts at its end, with no step left.
	whole, err := dealFrom(beginning)
	if err != nil {
		return err
	}
	e.start = beginning
	e.start.Segments = []plan.Segment{{Batches: e.layout.WorldSize * e.layout.Accumulate, Steps: whole.Steps() / e.layout.Accumulate}}
	e.schedule, err = dealFrom(e.start)
	return err
}

// Resume is [Dataset.Epoch] for a checkpoint whose [plan.Checkpoint.SegmentStart] this epoch was planned from. The two share their plan.
func (e *Epoch) Resume(from plan.Checkpoint) (*Epoch, error) {
	schedule, ok := e.schedule.Seek(from)
	if !ok || from.Validate() != nil || !from.Fits(e.start) {
		return e.dataset.Epoch(from, e.layout) // It knows what to make of a checkpoint that does not fit.
	}
	resumed := *e
	resumed.schedule = schedule
	resumed.start.Segments, resumed.start.MicroStep, resumed.start.Layout = from.Segments, from.MicroStep, from.Layout
	resumed.skipped = resumed.countSkipped()
	return &resumed, nil
}

func (e *Epoch) countSkipped() (count int) {
	if len(e.items.skipped.rows) == 0 {
		return 0
	}
	for _, planned := range e.remaining() {
		for _, item := range ItemsOf(planned) {
			if !planned.Filler && e.items.Skips(item) {
				count++
			}
		}
	}
	return count
}

// Dataset returns the one that the epoch was planned from.
func (e *Epoch) Dataset() *Dataset { return e.dataset }

// Items returns what the epoch takes of the data.
func (e *Epoch) Items() *ItemList { return e.items }

// Schedule returns the plan, whose batches list [Item] numbers.
func (e *Epoch) Schedule() *plan.Schedule { return e.schedule }

// Layout returns the ranks and the accumulation that the epoch was planned for. Neither is 0.
func (e *Epoch) Layout() plan.Layout { return e.layout }

// Start returns the position that the epoch was planned from, ready to be saved.
func (e *Epoch) Start() plan.Checkpoint { return e.start }

// First returns the first step to take: 0 unless the epoch is resumed.
func (e *Epoch) First() int { return e.schedule.First() }

// Steps returns the step at which the epoch ends, which is the same on all ranks.
func (e *Epoch) Steps() int { return e.schedule.Steps() }

// Streams returns how many streams of shards take turns in the epoch, or 0 if the job has no window.
func (e *Epoch) Streams() int { return e.schedule.Streams() }

// Batches goes through the steps from first up to end, rank by rank.
func (e *Epoch) Batches(first, end int) iter.Seq2[overview.Place, plan.Batch] {
	return func(yield func(overview.Place, plan.Batch) bool) {
		for step := first; step < end; step++ {
			for rank := range e.layout.WorldSize {
				if !yield(overview.Place{Rank: rank, Step: step}, e.schedule.Batch(rank, step)) {
					return
				}
			}
		}
	}
}

func (e *Epoch) remaining() iter.Seq2[overview.Place, plan.Batch] {
	return e.Batches(e.First(), e.Steps())
}

// Order describes a rank's batch at a step from First to Steps-1.
func (e *Epoch) Order(rank, step int) order.Order {
	o := e.cutter.cut(e.schedule.Batch(rank, step))
	o.Rank, o.Step, o.Totals.Step = rank, step, e.totalsOf(step)
	return o
}

// Orders goes through the steps that remain to a rank.
func (e *Epoch) Orders(rank int) iter.Seq[order.Order] {
	return func(yield func(order.Order) bool) {
		for step := e.First(); step < e.Steps(); step++ {
			if !yield(e.Order(rank, step)) {
				return
			}
		}
	}
}

// OrderOf describes a batch of one item, which has the same draws there as in its own batch.
func (e *Epoch) OrderOf(item Item) order.Order {
	o := e.cutter.cut(plan.Batch{Items: []uint32{uint32(item)}})
	o.Totals.Step = o.Totals.Share
	return o
}

// totalsOf sums the optimizer step that a step belongs to, over all ranks.
func (e *Epoch) totalsOf(step int) batch.Totals {
	number := step / e.layout.Accumulate
	if known := e.stepTotals[number].Load(); known != nil {
		return *known
	}
	var sum batch.Totals
	for _, planned := range e.Batches(number*e.layout.Accumulate, (number+1)*e.layout.Accumulate) {
		sum = sum.Plus(e.cutter.share(planned))
	}
	e.stepTotals[number].Store(&sum)
	return sum
}

// Worst returns the largest batches of the steps that remain, on all ranks. A measure that is 0 in all of them has no entry.
func (e *Epoch) Worst() []overview.Worst {
	worst := findWorst(e.items, e.remaining())
	for i := range worst {
		worst[i].From = e.start
		for range worst[i].Step - e.First() {
			worst[i].From = worst[i].From.Advance(e.layout)
		}
	}
	return worst
}

// Skipped counts the rows that the skip list masks in the steps that remain.
func (e *Epoch) Skipped() int { return e.skipped }

// LeftOut counts, for each reason, the utterances that no rank gets in this epoch.
func (e *Epoch) LeftOut() []overview.LeftOut {
	var groups []overview.LeftOut
	for _, group := range e.items.measured.leftOut {
		groups = append(groups, overview.LeftOut{Reason: group.Reason, Count: group.Count})
	}
	passedOver := e.dataset.Catalog().PassedOver
	for _, reason := range slices.Sorted(maps.Keys(passedOver)) {
		groups = append(groups, overview.LeftOut{Reason: reason, Count: passedOver[reason]})
	}
	leftOut := e.schedule.LeftOut()
	return slices.DeleteFunc(append(groups,
		overview.LeftOut{Reason: "unreadable", Count: e.dataset.unreadable.count()},
		overview.LeftOut{Reason: "masked by skip", Count: e.skipped},
		overview.LeftOut{Reason: omittedReason, Count: leftOut.OmittedRows},
		overview.LeftOut{Reason: unbatchedReason, Count: leftOut.UnbatchedRows},
		overview.LeftOut{Reason: droppedReason, Count: leftOut.DroppedRows},
	), func(group overview.LeftOut) bool { return group.Count == 0 })
}

// WhyUndelivered says why no step that remains holds an item.
func (e *Epoch) WhyUndelivered(item Item) string {
	if e.items.measured.omits(item) {
		return omittedReason
	}
	if slices.Contains(e.schedule.Dropped(), uint32(item)) {
		return droppedReason
	}
	// The schedule lists neither of these kinds, so it cannot tell them apart.
	var reasons []string
	if e.First() > 0 {
		reasons = append(reasons, fmt.Sprintf("taken before step %d, where the state resumes", e.First()))
	}
	if e.schedule.LeftOut().UnbatchedRows > 0 {
		reasons = append(reasons, unbatchedReason)
	}
	return strings.Join(reasons, ", or ")
}
