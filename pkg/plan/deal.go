package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// Last says how to even out a last optimizer step that is short of batches. The empty value splits.
type Last string

const (
	// LastSplit divides its batches, though no group or pack, and adds filler if the pieces are too few.
	LastSplit Last = "split"
	// LastFill adds filler batches.
	LastFill Last = "fill"
	// LastDrop leaves the step out.
	LastDrop Last = "drop"
)

func (l Last) validate() error {
	if l != "" && l != LastSplit && l != LastFill && l != LastDrop {
		return fmt.Errorf("unknown way to end an epoch %q: use %s, %s or %s", l, LastSplit, LastFill, LastDrop)
	}
	return nil
}

// ErrNoSteps is wrapped by the error for an epoch that has not one step.
var ErrNoSteps = errors.New("the epoch has no steps")

// DealOptions say who takes the batches, and from where in the epoch.
type DealOptions struct {
	Layout Layout
	// From is a position in the packing's epoch, reached with the same Last.
	From Checkpoint
	Last Last
}

// Deal gives the batches that remain after o.From to the ranks. What an
// optimizer step holds depends on the layout only through WorldSize × Accumulate.
// A resumed epoch may have no step left; a fresh one without steps is an error.
func Deal(p *Packing, o DealOptions) (*Schedule, error) {
	if err := errors.Join(o.Layout.Validate(), o.Last.validate(), o.From.Validate()); err != nil {
		return nil, err
	}
	layout, from := o.Layout.withDefaults(), o.From
	if err := checkResume(p, layout, from); err != nil {
		return nil, err
	}
	// The layout carries on the last segment if their steps have one size.
	past, current := from.Segments, Segment{Batches: layout.stepBatches()}
	if n := len(past); n > 0 && past[n-1].Batches == current.Batches {
		past, current = past[:n-1], past[n-1]
	}
	d := dealer{Packing: p, drop: o.Last == LastDrop, left: slices.Clone(p.batches)}
	s := &Schedule{packing: p, layout: layout}
	for _, segment := range past {
		d.begin(segment.Batches)
		if segment.Steps > d.steps {
			return nil, ErrPastEnd
		}
		d.skip(segment.Steps)
		s.offset += segment.Steps * layout.Accumulate
	}
	d.begin(current.Batches)
	if d.steps == 0 && len(past) == 0 {
		return nil, explainNoSteps(p, layout)
	}
	s.first = s.offset + current.Steps*layout.Accumulate + from.MicroStep
	s.steps = s.offset + d.steps*layout.Accumulate
	if s.first > s.steps {
		return nil, ErrPastEnd
	}
	d.regroupFrom(current.Steps)
	s.endWith(d.left, o.Last)
	return s, nil
}

// ErrPastEnd means that a checkpoint has taken more steps than its epoch holds.
var ErrPastEnd = errors.New("the checkpoint lies past the end of its epoch: resume with the job and data that it was saved with")

func checkResume(p *Packing, layout Layout, from Checkpoint) error {
	if from.Epoch != p.epoch {
		return fmt.Errorf("the checkpoint is in epoch %d, but the batches are those of epoch %d", from.Epoch, p.epoch)
	}
	if saved := from.Layout.withDefaults(); from.MicroStep > 0 && saved != layout {
		return fmt.Errorf("the checkpoint was saved inside an optimizer step, after %d of %d batches with a world size of %d, "+
			"and cannot resume with a world size of %d and accumulation %d: keep the layout, or save right after an optimizer step",
			from.MicroStep, saved.Accumulate, saved.WorldSize, layout.WorldSize, layout.Accumulate)
	}
	return nil
}

func explainNoSteps(p *Packing, layout Layout) error {
	switch items := len(p.lengths); {
	case items == 0:
		return fmt.Errorf("%w: it has no utterances; check the data and the filter", ErrNoSteps)
	case p.Len() > 0:
		return fmt.Errorf("%w: its %d batches are fewer than the %d of one step (%d ranks, accumulation %d), and a short step is dropped; "+
			"use smaller batches or fewer ranks, or %s or %s the last step",
			ErrNoSteps, p.Len(), layout.stepBatches(), layout.WorldSize, layout.Accumulate, LastSplit, LastFill)
	case p.omitted > 0:
		return fmt.Errorf("%w: all %d utterances in its batches were removed after planning", ErrNoSteps, p.omitted)
	default:
		return fmt.Errorf("%w: its %d utterances do not fill a batch, and a short batch is dropped; lower the batch size", ErrNoSteps, items)
	}
}

// A dealer turns a packing's batches into optimizer steps.
//
// An epoch has one [Segment] for each step size that it has been trained with. Each segment is
// planned as if it lasted to the end of the epoch, over the batches that the earlier ones left.
// So a resume replays the past: begin and skip for each old segment, then begin and regroupFrom.
//
// A segment is divided into runs of steps, and batches move only inside their run, to meet others
// of similar cost. Each run has its own draws, so it can be regrouped without those before it.
// Nothing is regrouped in an ordered packing, which is one that was not shuffled. Under a window of
// shards, the runs are divided among streams: see shard_window.go.
type dealer struct {
	*Packing
	// drop says that a short last step is left out.
	drop bool
	// left holds the batches that no earlier segment took. regroupFrom puts them in the order of their steps.
	left []span
	// segments counts the calls of begin.
	segments uint64

	// size is the batches in one of the current segment's steps. steps and runs cover all of left.
	size, steps, runs int
	random            rng.Stream
	sorter            sorter
}

// begin starts a segment whose optimizer steps have size batches.
func (d *dealer) begin(size int) {
	d.size, d.steps = size, ceilDiv(len(d.left), size)
	if d.drop {
		d.steps = len(d.left) / size
	}
	d.runs = ceilDiv(d.steps, d.runSteps())
	d.random = rng.New(d.seed, uint64(d.epoch), rng.Hash("deal"), d.segments)
	d.segments++
}

// skip removes the batches of the segment's first steps. It regroups only the
// run in which they end, so a late resume costs no more than an early one.
func (d *dealer) skip(steps int) {
	taken := min(steps*d.size, len(d.left))
	switch {
	case d.ordered || taken == len(d.left):
	case d.window.streams > 0:
		d.skipStreams(d.runOf(min(steps, d.steps-1)))
	default:
		run := d.runOf(min(steps, d.steps-1))
		start, batches := d.run(run)
		gone := make([]bool, len(batches))
		for _, i := range d.regroup(run, batches)[:taken-start] {
			gone[i] = true
		}
		// What the run keeps moves to its end, in the packing's order.
		to := len(batches)
		for i, b := range slices.Backward(batches) {
			if !gone[i] {
				to--
				batches[to] = b
			}
		}
	}
	d.left = d.left[taken:]
}

// regroupFrom puts the batches left in the order of their steps, from the given one on.
// The runs before that step's stay as they are, which is why a [Schedule] cannot give their batches.
func (d *dealer) regroupFrom(step int) {
	if d.ordered || d.steps == 0 {
		return
	}
	var before []span
	for run := d.runOf(min(step, d.steps-1)); run < d.runs; run++ {
		_, batches := d.run(run)
		before = append(before[:0], batches...)
		for to, from := range d.regroup(run, before) {
			batches[to] = before[from]
		}
	}
}
