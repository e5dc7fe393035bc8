package engine

import (
	"math"

	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// itemColumns hold what is known of each item of an epoch. Those that a job does not need are nil.
type itemColumns struct {
	items plan.Items
	// frames and tokens are nil too where they are the items' lengths and labels.
	frames, tokens []uint32
}

// numbers lists the columns of numbers, and the value that each measures.
func (c *itemColumns) numbers(m *measures) (columns [7]*[]uint32, values [7]int) {
	frames, tokens := m.signal, m.tokens
	if frames == m.length {
		frames = absent
	}
	if tokens == m.labels {
		tokens = absent
	}
	return [...]*[]uint32{&c.items.Lengths, &c.items.SortKeys, &c.items.Labels, &c.items.Widths, &c.items.LabelWidths, &c.frames, &c.tokens},
		[...]int{absent, absent, m.labels, m.widths, m.labelWidths, frames, tokens}
}

func (d *Dataset) reserveItems(n int) (c itemColumns) {
	m := &d.measures
	columns, values := c.numbers(m)
	for i, column := range columns {
		*column = reserve[uint32](values[i] != absent, n)
	}
	c.items.Lengths, c.items.SortKeys = make([]uint32, 0, n), reserve[uint32](d.values[m.length].Kind == featurize.Text, n)
	c.items.Omit = reserve[bool](m.omitEmpty != absent, n)
	return c
}

func (d *Dataset) roomIn(whole *itemColumns, from, to int) (part itemColumns) {
	columns, _ := whole.numbers(&d.measures)
	shares, _ := part.numbers(&d.measures)
	for i, column := range columns {
		*shares[i] = room(*column, from, to)
	}
	part.items.Omit = room(whole.items.Omit, from, to)
	return part
}

func (d *Dataset) joinItems(whole, part *itemColumns) {
	columns, _ := whole.numbers(&d.measures)
	shares, _ := part.numbers(&d.measures)
	for i, column := range columns {
		*column = append(*column, *shares[i]...)
	}
	whole.items.Omit = append(whole.items.Omit, part.items.Omit...)
}

func (d *Dataset) appendItem(c *itemColumns, r *featurize.Row) error {
	m, items := &d.measures, &c.items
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
	columns, values := c.numbers(m)
	for i, index := range values {
		if index != absent {
			quantity, err := d.quantity(r, index)
			if err != nil {
				return err
			}
			*columns[i] = append(*columns[i], uint32(quantity))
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

// shareColumns fills in frames and tokens where the planner's own columns hold them.
func (d *Dataset) shareColumns(c *itemColumns) {
	if c.frames == nil {
		c.frames = c.items.Lengths
	}
	if d.measures.tokens == d.measures.labels {
		c.tokens = c.items.Labels
	}
}

// sizeOf returns an item's frames, or samples if the job has no features, and its tokens.
func (c *itemColumns) sizeOf(item uint32) (frames, tokens uint32) {
	if c.tokens != nil {
		tokens = c.tokens[item]
	}
	return c.frames[item], tokens
}
