package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

const (
	omittedReason   = "empty, by batch.omit_empty"
	unbatchedReason = "past batch.max_batches, or in a short batch under batch.drop_short"
	droppedReason   = "in an incomplete last step, by batch.last: drop"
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

// LeftOut counts, for each reason, the utterances that no rank gets in this epoch.
func (e *Epoch) LeftOut() []LeftOut { return e.leftOut }

func (e *Epoch) countLeftOut() []LeftOut {
	var groups []LeftOut
	for _, group := range e.measured.leftOut {
		groups = append(groups, LeftOut{group.reason, group.count})
	}
	stats := e.schedule.Losses()
	return slices.DeleteFunc(append(groups,
		LeftOut{"unreadable", e.dataset.unreadableCount()},
		LeftOut{"masked by skip", e.skipped},
		LeftOut{omittedReason, stats.OmittedRows},
		LeftOut{unbatchedReason, stats.UnbatchedRows},
		LeftOut{droppedReason, stats.DroppedRows},
	), func(group LeftOut) bool { return group.Count == 0 })
}
