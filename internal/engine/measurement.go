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
	// exemplar is the first item, whose rates all others share.
	exemplar
	// firstOf has the first item of each batch.group_by, whose widths the group shares.
	firstOf map[string]exemplar
	// dropped lists, in a part, the places among the surveyed rows of all passes that were left out.
	dropped []uint32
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
	n := len(d.survey.rows)
	whole := &measurement{epoch: epoch, leftOut: slices.Clone(d.survey.leftOut), items: d.reserveItems(passes * n)}
	var dropped []uint32
	for pass := range passes {
		filled := len(whole.items.Lengths)
		parts, err := inParts(d, n, func(c *cursor, from, to int) (*measurement, error) {
			part := &measurement{epoch: epoch, items: roomIn(&whole.items, filled+from, filled+to)}
			return part, d.measurePart(part, c, pass, from, to)
		})
		if err != nil {
			return nil, err
		}
		whole.items.PassStarts = append(whole.items.PassStarts, filled)
		for _, part := range parts {
			if err := d.join(whole, part); err != nil {
				return nil, err
			}
			dropped = append(dropped, part.dropped...)
		}
	}
	if len(whole.items.Lengths) == 0 {
		return nil, errors.New("no utterance is left: " + whole.leftOut.String())
	}
	whole.rows = repeatWithout(d.survey.rows, passes, dropped)
	whole.items.Groups, whole.items.Shards = d.groupsOf(whole.rows), d.shardsOf(whole.rows)
	whole.oversize = d.oversizeWarning(whole)
	return whole, nil
}

// repeatWithout lists rows once for each pass, without those at the ascending positions.
func repeatWithout(rows []uint32, passes int, dropped []uint32) []uint32 {
	if passes == 1 && len(dropped) == 0 {
		return rows
	}
	kept := make([]uint32, 0, passes*len(rows)-len(dropped))
	for pass := range passes {
		for i, row := range rows {
			if len(dropped) > 0 && int(dropped[0]) == pass*len(rows)+i {
				dropped = dropped[1:]
			} else {
				kept = append(kept, row)
			}
		}
	}
	return kept
}

func (d *Dataset) reserveItems(n int) plan.Items {
	m := &d.measures
	return plan.Items{
		Lengths: make([]uint32, 0, n), SortKeys: reserve[uint32](d.values[m.length].Kind == featurize.Text, n),
		Labels: reserve[uint32](m.labels != absent, n), Omit: reserve[bool](m.omitEmpty != absent, n),
		Widths: reserve[uint32](m.widths != absent, n), LabelWidths: reserve[uint32](m.labelWidths != absent, n),
	}
}

func roomIn(items *plan.Items, from, to int) plan.Items {
	return plan.Items{
		Lengths: room(items.Lengths, from, to), SortKeys: room(items.SortKeys, from, to),
		Labels: room(items.Labels, from, to), Omit: room(items.Omit, from, to),
		Widths: room(items.Widths, from, to), LabelWidths: room(items.LabelWidths, from, to),
	}
}

func (l leftOut) String() string {
	var reasons []string
	for _, group := range l {
		reasons = append(reasons, fmt.Sprintf("%d %s", group.count, group.reason))
	}
	return strings.Join(reasons, "; ")
}

func (d *Dataset) measurePart(m *measurement, c *cursor, pass, from, to int) error {
	s := d.survey
	for i := from; i < to; i++ {
		row, before := int(s.rows[i]), len(m.items.Lengths)
		c.setSources(row)
		c.setTexts(row, m.epoch, pass)
		for k, index := range s.fromText {
			c.Values[index].Length = int(s.textLengths[i*len(s.fromText)+k])
		}
		if err := d.measureRow(m, c.Row, row); err != nil {
			return fmt.Errorf("%s: %w", d.catalog.Describe(row), err)
		}
		if len(m.items.Lengths) == before {
			m.dropped = append(m.dropped, uint32(pass*len(s.rows)+i))
		}
	}
	return nil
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
	if err := d.admitShapes(m, r, row); err != nil {
		return err
	}
	seconds, _ := d.storedSeconds(r, row) // The survey has checked it.
	m.seconds += seconds
	return d.appendItem(&m.items, r)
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
	if err := d.joinShapes(whole, part); err != nil {
		return err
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
		name := d.groupOf(int(row))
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
