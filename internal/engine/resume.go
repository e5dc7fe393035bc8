package engine

import (
	"errors"
	"fmt"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// ChangedWarning is for a user who let a checkpoint of another job or other data resume.
func ChangedWarning(saved, resumed plan.Checkpoint, step int) string {
	return fmt.Sprintf("the checkpoint was saved with another job or other data (digest %.40s, now %s): going on at step %d of epoch %d of the new plan, "+
		"so epoch %d may repeat or miss utterances", saved.Digest, resumed.Digest, step, resumed.Epoch, saved.Epoch)
}

// deal schedules the steps behind from. A checkpoint without a digest may be
// another plan's, and where it lies past this one's end no step is left.
func (e *Epoch) deal(packing *plan.Packing, from plan.Checkpoint) (err error) {
	options := plan.DealOptions{Layout: e.layout, From: e.start, Last: e.dataset.job.Batch.Last}
	e.start.Segments, e.start.MicroStep, e.start.Layout = from.Segments, from.MicroStep, from.Layout
	resumed := options
	resumed.From = e.start
	if e.schedule, err = plan.Deal(packing, resumed); from.Digest != "" || !errors.Is(err, plan.ErrPastEnd) {
		return err
	}
	whole, err := plan.Deal(packing, options)
	if err != nil {
		return err
	}
	options.From.Segments = []plan.Segment{{Batches: e.layout.WorldSize * e.layout.Accumulate, Steps: whole.Steps() / e.layout.Accumulate}}
	e.start = options.From
	e.schedule, err = plan.Deal(packing, options)
	return err
}
