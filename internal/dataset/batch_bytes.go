package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// checkBatchBytes refuses an epoch, before its first batch, if one of its largest is over the limit of a payload.
func checkBatchBytes(e *Epoch) error {
	measured := e.items.measured
	in, options := newCursor(measured.utterances), measured.packOptions()
	for _, worst := range findWorst(e.items, e.remaining()) {
		planned := e.schedule.Batch(worst.Rank, worst.Step)
		if err := checkBytesOf(&e.cutter, in, planned, len(planned.Items)); err != nil {
			return err
		}
	}
	// Under a size alone, this shuffle may have put the longest item in a short batch, and the next one need not.
	hasBudget := options.MaxPadded+options.MaxPaddedLabels+options.MaxPaddedBoth+options.MaxTotal+options.MaxElements > 0
	shrinks := options.ShrinkLength+options.ShrinkLabels > 0
	if !options.Shuffle || options.Size == 0 || hasBudget || shrinks {
		return nil
	}
	longest := slices.Index(measured.frames, slices.Max(measured.frames))
	in.Longest = true
	return checkBytesOf(&e.cutter, in, plan.Batch{Items: []uint32{uint32(longest)}}, min(options.Size, len(measured.frames)))
}

// checkBytesOf lays out a batch of so many rows that are padded as the planned ones are.
func checkBytesOf(cutter *orderCutter, in *cursor, planned plan.Batch, rows int) error {
	measured := cutter.items.measured
	outlines := make([][]featurize.Outline, len(planned.Items))
	for i, item := range ItemsOf(planned) {
		row := cutter.row(in, item)
		in.Set(cutter.items.epoch, &row)
		// Only a longest draw can fail here, by being left out. Its shapes still bound those of the other draws.
		_ = measured.Pipeline.Predict(in.Row)
		outlines[i] = in.Outlines()
	}
	tensors, _, err := measured.Collator.Layout(outlines, measured.packSizes(planned)...)
	if err != nil {
		return err
	}
	var size float64
	for _, t := range tensors {
		if t.SameAs == "" {
			size += tensorBytes(t) * float64(rows) / float64(len(planned.Items))
		}
	}
	if size <= batch.MaxBytes {
		return nil
	}
	if measured.Job.Batch.Pack != nil {
		return fmt.Errorf("a packed batch of %s takes %.0f MiB, over the limit of %d MiB: lower batch.pack's tokens, rows or max_seconds",
			plural.Count(rows, "example"), size/(1<<20), batch.MaxBytes>>20)
	}
	longest := slices.MaxFunc(planned.Items, func(a, b uint32) int { return cmp.Compare(measured.frames[a], measured.frames[b]) })
	return fmt.Errorf("%s: a batch of %s padded to it takes %.0f MiB, over the limit of %d MiB: %s",
		measured.catalog.Describe(measured.rows[longest]), plural.Count(rows, "row"), size/(1<<20), batch.MaxBytes>>20,
		cmp.Or(measured.Job.Mends().LargeBatch, "make batches smaller, as with batch.max_seconds, or set filter.max_seconds to leave it out"))
}

// tensorBytes returns what a tensor takes in a payload.
func tensorBytes(t featurize.Tensor) float64 {
	size := float64(batch.ElementSize(t.DType))
	if t.PCM16 {
		size = float64(batch.ElementSize(batch.Int16))
	}
	for _, extent := range t.Shape {
		size *= float64(extent)
	}
	return size
}
