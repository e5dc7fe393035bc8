package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Epoch is the steps of one epoch from some position on, for all ranks. It is safe for concurrent use.
type Epoch struct {
	dataset  *Dataset
	measured *measurement
	schedule *plan.Schedule
	start    plan.Checkpoint
	layout   plan.Layout
	leftOut  []LeftOut
}

// Epoch plans the rest of the epoch that from points into. A checkpoint without a digest fits any job.
func (d *Dataset) Epoch(from plan.Checkpoint, layout plan.Layout) (*Epoch, error) {
	if err := errors.Join(from.Validate(), layout.Validate()); err != nil {
		return nil, err
	}
	if from.Digest != "" && from.Digest != d.summary.Digest {
		return nil, fmt.Errorf("the checkpoint was saved with another job or other data (digest %.40s, now %s): "+
			"restore them, or accept that epoch %d may repeat or miss utterances with allow_changed=True (--allow-changed)",
			from.Digest, d.summary.Digest, from.Epoch)
	}
	measured, err := d.measurementOf(from.Epoch)
	if err != nil {
		return nil, err
	}
	options := d.packOptions(measured)
	options.Seed, options.Epoch = uint64(d.job.Seed), from.Epoch
	packing, err := plan.Pack(measured.items, options)
	if oversize, ok := errors.AsType[*plan.OversizeError](err); ok {
		return nil, fmt.Errorf("%s: %s", d.catalog.Describe(int(measured.rows[oversize.Item])), d.explainOversize(measured, oversize))
	}
	if err != nil {
		return nil, err
	}
	e := &Epoch{dataset: d, measured: measured, layout: layout, start: plan.Start(d.summary.Digest, from.Epoch)}
	if err := e.deal(packing, from); err != nil {
		return nil, err
	}
	e.leftOut = e.countLeftOut()
	return e, nil
}

func (d *Dataset) packOptions(m *measurement) plan.PackOptions {
	return d.job.Batch.PackOptions(d.job.Training(), m.shapes[d.measures.length].Rate)
}

func (d *Dataset) explainOversize(m *measurement, e *plan.OversizeError) string {
	switch batch := &d.job.Batch; {
	case e.Budget == plan.BudgetPadded && batch.MaxSeconds > 0:
		return fmt.Sprintf("it is %.6g s long after the stages, but a batch holds %g s: raise batch.max_seconds, or set filter.max_seconds to leave it out",
			float64(e.Needs)/float64(m.shapes[d.measures.length].Rate), batch.MaxSeconds)
	case e.Budget == plan.BudgetPadded && batch.MaxFrames > 0:
		return fmt.Sprintf("it has %d frames, but a batch holds %d: raise batch.max_frames, or set filter.max_frames to leave it out", e.Needs, e.Limit)
	default:
		return fmt.Sprintf("its %s alone is %d, but a batch holds %d: raise that limit, or leave the utterance out", e.Budget, e.Needs, e.Limit)
	}
}

func (d *Dataset) oversizeWarning(m *measurement) string {
	options := d.packOptions(m)
	if !options.AllowOversize || options.MaxPadded == 0 {
		return ""
	}
	count, first := 0, 0
	for item, length := range m.items.Lengths {
		if uint64(length) > options.MaxPadded {
			if count++; count == 1 {
				first = int(m.rows[item])
			}
		}
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("%d utterances are longer than a batch's budget of %d, and each goes alone; the first is %s",
		count, options.MaxPadded, d.catalog.Describe(first))
}

// Start returns the position that the epoch was planned from, ready to be saved.
func (e *Epoch) Start() plan.Checkpoint { return e.start }

// First returns the first step to take: 0 unless the epoch is resumed.
func (e *Epoch) First() int { return e.schedule.First() }

// Steps returns the step at which the epoch ends, which is the same on all ranks.
func (e *Epoch) Steps() int { return e.schedule.Steps() }

// Order describes a rank's batch at a step from First to Steps-1.
func (e *Epoch) Order(rank, step int) Order {
	d, planned := e.dataset, e.schedule.Batch(rank, step)
	order := Order{
		Epoch: e.start.Epoch, Step: step, Rank: rank, Filler: planned.Filler,
		Columns: d.columns, Rows: make([]OrderRow, len(planned.Items)),
	}
	for i, item := range planned.Items {
		row := int(e.measured.rows[item])
		// Strings are cloned because an order may outlive the catalog's mapping.
		cells := make([]OrderCell, len(d.loaded))
		for k, column := range d.loaded {
			text, _ := d.catalog.Text(column, row)
			if d.columns[column].Kind == catalog.Text {
				cells[k].Text = strings.Clone(text)
			} else {
				cells[k].Source = d.catalog.Source(column, row)
				cells[k].Source.Path = strings.Clone(text)
			}
		}
		order.Rows[i] = OrderRow{Key: strings.Clone(d.catalog.Key(row)), Occurrence: d.occurrence(row, e.measured.pass(item)), Cells: cells}
	}
	return order
}
