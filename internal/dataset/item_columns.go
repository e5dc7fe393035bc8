package dataset

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// The counts that an item may have beside its length, as indices into [itemColumns.counts] and [valueRoles.counted].
const (
	countLabels = iota
	countWidths
	countLabelWidths
	countFrames
	countTokens
	itemCounts
)

// itemColumns hold what is known of each item of an epoch, indexed by [Item]. An epoch may have
// a hundred million, so each column takes four bytes an item at most, and is nil unless the job needs it.
type itemColumns struct {
	// items is what package plan packs.
	items plan.Items
	// counts are filled row by row. nameCounts then points frames, tokens and the matching columns of items at them.
	counts [itemCounts][]uint32
	// frames and tokens are what a step's totals count. tokens is nil if the job has none.
	frames, tokens []uint32
}

// reserveItems returns empty columns with room for n items.
func reserveItems(roles *valueRoles, n int) (c itemColumns) {
	for i, value := range roles.counted {
		c.counts[i] = reserveIf[uint32](value != order.Absent, n)
	}
	c.items.Lengths = make([]uint32, 0, n)
	c.items.SortKeys = reserveIf[uint32](roles.Values[roles.length].Kind.Spelled(), n)
	c.items.Audio = reserveIf[uint32](roles.packedAudio != nil, n)
	c.items.Omit = reserveIf[bool](roles.omitEmpty != order.Absent, n)
	return c
}

// partOf applies the function [partOf] to each column.
func (c *itemColumns) partOf(from, to int) (part itemColumns) {
	part.items = plan.Items{Lengths: partOf(c.items.Lengths, from, to), SortKeys: partOf(c.items.SortKeys, from, to), Omit: partOf(c.items.Omit, from, to)}
	part.items.Audio = partOf(c.items.Audio, from, to)
	for i, column := range c.counts {
		part.counts[i] = partOf(column, from, to)
	}
	return part
}

func (c *itemColumns) join(part *itemColumns) {
	c.items.Lengths = append(c.items.Lengths, part.items.Lengths...)
	c.items.SortKeys = append(c.items.SortKeys, part.items.SortKeys...)
	c.items.Audio = append(c.items.Audio, part.items.Audio...)
	c.items.Omit = append(c.items.Omit, part.items.Omit...)
	for i, column := range part.counts {
		c.counts[i] = append(c.counts[i], column...)
	}
}

// appendItem adds the sizes of a row that has been predicted.
func (c *itemColumns) appendItem(roles *valueRoles, r *featurize.Row) error {
	items := &c.items
	length, err := roles.quantity(r, roles.length)
	if err != nil {
		return err
	}
	if roles.Values[roles.length].Kind.Spelled() {
		// The bits of positive floats sort as the floats do, so the fraction still orders rows.
		items.SortKeys = append(items.SortKeys, math.Float32bits(float32(length)))
		if scale := roles.Job.Batch.LengthScale; scale > 0 {
			length = math.Round(length * scale)
		}
	}
	items.Lengths = append(items.Lengths, uint32(min(length, math.MaxUint32)))
	for i, index := range &roles.counted {
		if index != order.Absent {
			quantity, err := roles.quantity(r, index)
			if err != nil {
				return err
			}
			c.counts[i] = append(c.counts[i], uint32(quantity))
		}
	}
	if roles.packedAudio != nil {
		items.Audio = append(items.Audio, roles.packedAudioOf(r))
	}
	if roles.omitEmpty != order.Absent {
		quantity, err := roles.quantity(r, roles.omitEmpty)
		if err != nil {
			return err
		}
		items.Omit = append(items.Omit, quantity == 0)
	}
	return nil
}

// nameCounts is called once all items are there.
func (c *itemColumns) nameCounts(roles *valueRoles) {
	c.items.Labels, c.items.Widths, c.items.LabelWidths = c.counts[countLabels], c.counts[countWidths], c.counts[countLabelWidths]
	c.frames, c.tokens = c.counts[countFrames], c.counts[countTokens]
	if roles.totalled.Frames == roles.length {
		c.frames = c.items.Lengths
	}
	if roles.totalled.Tokens == roles.labels {
		c.tokens = c.items.Labels
	}
}

// sizeOf returns an item's frames, or samples if the job has no features, and its tokens.
func (c *itemColumns) sizeOf(item Item) (frames, tokens uint32) {
	if c.tokens != nil {
		tokens = c.tokens[item]
	}
	return c.frames[item], tokens
}

// omits reports whether batch.omit_empty takes an item out of its batch.
func (c *itemColumns) omits(item Item) bool { return len(c.items.Omit) > 0 && c.items.Omit[item] }
