package plan

import (
	"errors"
	"fmt"
	"slices"
)

const (
	// checkpointFormat is the version of a [Checkpoint]'s JSON form.
	checkpointFormat = 1
	// maxStepBatches is the most batches in an optimizer step: ranks × accumulation.
	maxStepBatches = 1 << 20
	// maxSegments is the most layouts that one epoch may go through.
	maxSegments = 4096

	maxDigestBytes = 256
)

// Layout is the shape of an optimizer step. A zero field counts as 1.
type Layout struct {
	// WorldSize is the number of ranks that take different data.
	WorldSize int `json:"world_size"`
	// Accumulate is the number of batches that each rank takes for one optimizer step.
	Accumulate int `json:"accumulate"`
}

// Validate reports a layout that is negative or past 2²⁰ batches.
func (l Layout) Validate() error {
	l = l.withDefaults()
	if l.WorldSize < 1 || l.Accumulate < 1 || l.WorldSize > maxStepBatches/l.Accumulate {
		return fmt.Errorf("the world size is %d and the accumulation %d, but both must be positive and their product at most %d",
			l.WorldSize, l.Accumulate, maxStepBatches)
	}
	return nil
}

func (l Layout) withDefaults() Layout {
	if l.WorldSize == 0 {
		l.WorldSize = 1
	}
	if l.Accumulate == 0 {
		l.Accumulate = 1
	}
	return l
}

func (l Layout) stepBatches() int {
	return l.WorldSize * l.Accumulate
}

// Segment is a stretch of an epoch whose optimizer steps had one size.
type Segment struct {
	// Batches is the size of each optimizer step: ranks × accumulation.
	Batches int `json:"batches"`
	// Steps counts the optimizer steps that were completed.
	Steps int `json:"steps"`
}

// Checkpoint is a position in training, the same on every rank. The zero value
// with Epoch set is the start of that epoch.
type Checkpoint struct {
	Format      int `json:"format"`
	PlanVersion int `json:"plan_version"`
	// Digest identifies the job and its data. The caller sets it, and compares it with [Checkpoint.Fits].
	Digest string `json:"digest"`
	// Selection identifies the utterances that the job takes of its data, which can differ under one Digest.
	// The caller sets it too. It is optional in format 1.
	Selection string `json:"selection,omitempty"`
	Epoch     int    `json:"epoch"`
	// Segments are the optimizer steps taken in this epoch.
	Segments []Segment `json:"segments,omitempty"`
	// MicroStep counts the batches that each rank has taken since the last
	// optimizer step. While it is not 0, Layout holds the layout, which cannot change.
	MicroStep int    `json:"micro_step"`
	Layout    Layout `json:"layout,omitzero"`
}

// Start returns the start of an epoch, with the versions filled in for saving.
func Start(digest string, epoch int) Checkpoint {
	return Checkpoint{Format: checkpointFormat, PlanVersion: Version, Digest: digest, Epoch: epoch}
}

// startOf returns the start of an epoch of the same job, data and selection.
func (c Checkpoint) startOf(epoch int) Checkpoint {
	start := Start(c.Digest, epoch)
	start.Selection = c.Selection
	return start
}

// Fits reports whether c points to the place where it was saved in the plans that current belongs to.
// What c leaves empty is not compared, and without a digest it fits any plan. The start
// of an epoch is the same place whatever is selected, so there only the digests count.
func (c Checkpoint) Fits(current Checkpoint) bool {
	if c.Digest == "" {
		return true
	}
	return c.Digest == current.Digest && (c.Selection == "" || c.Selection == current.Selection || c.atStart())
}

func (c Checkpoint) atStart() bool { return len(c.Segments) == 0 && c.MicroStep == 0 }

// Advance returns the position after one more batch on each rank. It does not
// know where the epoch ends: see [Checkpoint.NextEpoch].
func (c Checkpoint) Advance(l Layout) Checkpoint {
	l = l.withDefaults()
	next := c.startOf(c.Epoch)
	next.Segments = slices.Clone(c.Segments)
	if c.MicroStep+1 < l.Accumulate {
		next.MicroStep, next.Layout = c.MicroStep+1, l
		return next
	}
	if n := len(next.Segments); n == 0 || next.Segments[n-1].Batches != l.stepBatches() {
		next.Segments = append(next.Segments, Segment{Batches: l.stepBatches()})
	}
	next.Segments[len(next.Segments)-1].Steps++
	return next
}

// SegmentStart returns the position at which the epoch took on a layout's step size, or would if it did now.
// All checkpoints of one epoch of an unbroken run have the same. See [Schedule.Seek].
func (c Checkpoint) SegmentStart(l Layout) Checkpoint {
	start := c.startOf(c.Epoch)
	start.Segments = c.Segments
	if n := len(c.Segments); n > 0 && c.Segments[n-1].Batches == l.withDefaults().stepBatches() {
		start.Segments = c.Segments[:n-1]
	}
	return start
}

// NextEpoch returns the start of the following epoch.
func (c Checkpoint) NextEpoch() Checkpoint {
	return c.startOf(c.Epoch + 1)
}

// Validate reports a checkpoint that this version cannot have written. Whether
// it lies inside its epoch is for [Deal] to say.
func (c Checkpoint) Validate() error {
	unversioned := c.Format == 0 && c.PlanVersion == 0 && c.atStart()
	if !unversioned && (c.Format != checkpointFormat || c.PlanVersion != Version) {
		return fmt.Errorf("the checkpoint has format %d and plan version %d, but this release reads format %d and plan version %d: "+
			"resume with the release that wrote it", c.Format, c.PlanVersion, checkpointFormat, Version)
	}
	if err := c.validatePosition(); err != nil {
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	}
	return nil
}

func (c Checkpoint) validatePosition() error {
	switch {
	case len(c.Digest) > maxDigestBytes:
		return fmt.Errorf("its digest has %d bytes, more than %d", len(c.Digest), maxDigestBytes)
	case len(c.Selection) > maxDigestBytes:
		return fmt.Errorf("its selection has %d bytes, more than %d", len(c.Selection), maxDigestBytes)
	case c.Epoch < 0 || c.Epoch > MaxItems:
		return fmt.Errorf("its epoch is %d", c.Epoch)
	case len(c.Segments) > maxSegments:
		return fmt.Errorf("it has %d segments, more than %d", len(c.Segments), maxSegments)
	case c.MicroStep < 0 || c.MicroStep > 0 && c.MicroStep >= c.Layout.Accumulate:
		return fmt.Errorf("its micro-step is %d with an accumulation of %d", c.MicroStep, c.Layout.Accumulate)
	}
	for i, s := range c.Segments {
		if s.Batches < 1 || s.Batches > maxStepBatches || s.Steps < 1 || s.Steps > MaxItems {
			return fmt.Errorf("segment %d has %d steps of %d batches", i, s.Steps, s.Batches)
		}
		if i > 0 && s.Batches == c.Segments[i-1].Batches {
			return errors.New("two neighbouring segments have steps of one size")
		}
	}
	return c.Layout.Validate()
}
