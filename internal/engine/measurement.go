package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A measurement is one epoch's utterances, with the lengths that the stages will give them.
type measurement struct {
	epoch int
	items plan.Items
	// rows holds each item's catalog row.
	rows    []uint32
	leftOut leftOut
	seconds float64
	// shapes are those of the first item, whose rates and widths all others share.
	shapes []featurize.Shape
	// oversize is a warning, or empty.
	oversize string
}

func (d *Dataset) measurementOf(epoch int) (*measurement, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest != nil && (d.latest.epoch == epoch || !d.pipeline.DrawsLengths() || !d.job.Training()) {
		return d.latest, nil
	}
	m, err := d.measure(epoch)
	if err == nil {
		d.latest = m
	}
	return m, err
}

func (d *Dataset) measure(epoch int) (*measurement, error) {
	passes := max(d.job.Cycle, 1)
	if total := passes * len(d.survey.rows); total > plan.MaxItems {
		return nil, fmt.Errorf("cycle: %d passes make %d utterances, over the limit of %d in an epoch", passes, total, plan.MaxItems)
	}
	whole := &measurement{epoch: epoch, leftOut: slices.Clone(d.survey.leftOut)}
	for pass := range passes {
		parts, err := inParts(len(d.survey.rows), func(from, to int) (*measurement, error) {
			return d.measurePart(epoch, pass, from, to)
		})
		if err != nil {
			return nil, err
		}
		whole.items.PassStarts = append(whole.items.PassStarts, len(whole.rows))
		for _, part := range parts {
			if err := d.join(whole, part); err != nil {
				return nil, err
			}
		}
	}
	if len(whole.rows) == 0 {
		return nil, errors.New("no utterance is left: " + whole.leftOut.String())
	}
	whole.items.Groups = d.groupsOf(whole.rows)
	whole.oversize = d.oversizeWarning(whole)
	return whole, nil
}

func (l leftOut) String() string {
	var reasons []string
	for _, group := range l {
		reasons = append(reasons, fmt.Sprintf("%d %s", group.count, group.reason))
	}
	return strings.Join(reasons, "; ")
}

func (d *Dataset) measurePart(epoch, pass, from, to int) (*measurement, error) {
	m, r, s := new(measurement), d.pipeline.NewRow(), d.survey
	m.rows, m.items.Lengths = make([]uint32, 0, to-from), make([]uint32, 0, to-from)
	for i := from; i < to; i++ {
		row := int(s.rows[i])
		d.setShapes(r, row, epoch, pass)
		for k, index := range s.fromText {
			r.Values[index].Length = int(s.textLengths[i*len(s.fromText)+k])
		}
		if err := d.measureRow(m, r, row); err != nil {
			return nil, fmt.Errorf("%s: %w", d.catalog.Describe(row), err)
		}
	}
	return m, nil
}

func (d *Dataset) measureRow(m *measurement, r *featurize.Row, row int) error {
	var reason string
	err := d.pipeline.PredictSignals(r)
	if d.measures.frames != absent && err == nil {
		reason = d.measures.limits.Frames.Refuses(float64(r.Values[d.measures.frames].Length))
	}
	if admitted, err := m.leftOut.admits(row, reason, err); !admitted {
		return err
	}
	if m.shapes == nil {
		m.shapes = shapesOf(r)
	}
	m.rows = append(m.rows, uint32(row))
	for i := range r.Values {
		if shape := &r.Values[i].Shape; shape.Rate != m.shapes[i].Rate || shape.Width != m.shapes[i].Width {
			if err := d.mismatch(m, row, i, *shape); err != nil {
				return err
			}
		}
	}
	seconds, _ := d.storedSeconds(r, row) // The survey has checked it.
	m.seconds += seconds
	return d.appendItem(&m.items, r)
}

func shapesOf(r *featurize.Row) []featurize.Shape {
	shapes := make([]featurize.Shape, len(r.Values))
	for i := range r.Values {
		shapes[i] = r.Values[i].Shape
	}
	return shapes
}

// mismatch refuses a value whose rate or width is not the first item's, as the two could not share a batch.
func (d *Dataset) mismatch(m *measurement, row, index int, shape featurize.Shape) error {
	first, firstRow, name := m.shapes[index], int(m.rows[0]), d.values[index].Name
	switch {
	case !d.collator.Uses(index):
		return nil
	case shape.Rate != first.Rate:
		return fmt.Errorf("%s is at %d Hz, but %s (utterance %q) is at %d Hz: add the stage resample: {rate: %d}",
			d.fileOf(row), shape.Rate, d.fileOf(firstRow), d.catalog.Key(firstRow), first.Rate, first.Rate)
	case shape.Width != first.Width:
		return fmt.Errorf("its %s from %s is %d wide, but that of %s is %d wide",
			name, d.fileOf(row), shape.Width, d.catalog.Describe(firstRow), first.Width)
	default:
		return nil
	}
}

// fileOf returns the path of a row's first source.
func (d *Dataset) fileOf(row int) string {
	for _, i := range d.loaded {
		if d.columns[i].Kind != catalog.Text {
			return d.catalog.Source(i, row).Path
		}
	}
	return d.catalog.Key(row)
}

func (d *Dataset) appendItem(items *plan.Items, r *featurize.Row) error {
	m := &d.measures
	length, err := d.quantity(r, m.length)
	if err != nil {
		return err
	}
	if d.values[m.length].Kind == featurize.Text {
		// The bits of positive floats sort as the floats do, so the fraction still orders rows.
		items.SortKeys = append(items.SortKeys, math.Float32bits(float32(length)))
		if scale := d.job.Batch.LengthScale; scale > 0 {
			length = math.Round(length * scale)
		}
	}
	items.Lengths = append(items.Lengths, uint32(min(length, math.MaxUint32)))
	for i, column := range [...]*[]uint32{&items.Labels, &items.Widths, &items.LabelWidths} {
		if index := [...]int{m.labels, m.widths, m.labelWidths}[i]; index != absent {
			quantity, err := d.quantity(r, index)
			if err != nil {
				return err
			}
			*column = append(*column, uint32(quantity))
		}
	}
	if m.omitEmpty != absent {
		quantity, err := d.quantity(r, m.omitEmpty)
		if err != nil {
			return err
		}
		items.Omit = append(items.Omit, quantity == 0)
	}
	return nil
}

func (d *Dataset) join(whole, part *measurement) error {
	for _, group := range part.leftOut {
		whole.leftOut.add(group)
	}
	if whole.shapes == nil {
		whole.shapes = part.shapes
	}
	whole.rows = append(whole.rows, part.rows...)
	for i, shape := range part.shapes {
		if err := d.mismatch(whole, int(part.rows[0]), i, shape); err != nil {
			return fmt.Errorf("%s: %w", d.catalog.Describe(int(part.rows[0])), err)
		}
	}
	whole.seconds += part.seconds
	to, from := &whole.items, &part.items
	to.Lengths, to.SortKeys = append(to.Lengths, from.Lengths...), append(to.SortKeys, from.SortKeys...)
	to.Labels, to.Omit = append(to.Labels, from.Labels...), append(to.Omit, from.Omit...)
	to.Widths, to.LabelWidths = append(to.Widths, from.Widths...), append(to.LabelWidths, from.LabelWidths...)
	return nil
}

func (d *Dataset) groupsOf(rows []uint32) []uint32 {
	if d.measures.groupBy == absent {
		return nil
	}
	groups, numbers := make([]uint32, len(rows)), map[string]uint32{}
	for i, row := range rows {
		name, _ := d.catalog.Text(d.measures.groupBy, int(row))
		if _, known := numbers[name]; !known {
			numbers[name] = uint32(len(numbers))
		}
		groups[i] = numbers[name]
	}
	return groups
}

// pass returns which of the epoch's passes over the data an item belongs to.
func (m *measurement) pass(item uint32) int {
	after, _ := slices.BinarySearch(m.items.PassStarts, int(item)+1)
	return after - 1
}
