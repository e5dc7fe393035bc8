package featurize

import (
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// Packing lays the tokens of a batch's examples end to end, in Rows packs of exactly Tokens places.
// The zero one gives each example a padded row of its own.
type Packing struct{ Rows, Tokens int }

// The takes of the fields that tell the examples of packs apart. No job names them.
// They are variables because the reference lists each constant of the type as a choice.
var (
	positions Take = "positions"
	edges     Take = "edges"
	starts    Take = "starts"
)

// PackFields are those that every packed batch has, whatever its job lists.
var PackFields = []Field{
	{Name: "position_ids", Take: positions, Type: "int64"},
	{Name: "cu_seqlens", Take: edges, Type: "int32"},
	{Name: "token_starts", Take: starts, Type: "int64"},
}

// IsPackField reports whether that is the name of one of [PackFields].
func IsPackField(name string) bool {
	return slices.ContainsFunc(PackFields, func(f Field) bool { return f.Name == name })
}

// bindPacks marks the fields that are packed, and adds [PackFields].
func (c *Collator) bindPacks() error {
	p := c.pipeline
	index, err := p.Index(tokensValue)
	if err != nil || p.values[index].Kind != Integers || p.values[index].List {
		return errors.New("batch.pack lays tokens end to end, but the job makes none: add the stage chat, or text: {tokenizer: ...}")
	}
	c.packed = Slot(index)
	for i := range c.tensors {
		f := &c.tensors[i]
		chat := p.labelledBy(f.value)
		f.packed = f.Take == Padded && (f.value == c.packed || chat != nil && chat.tokens == c.packed)
		f.labelsTokens = f.packed && f.value == c.packed && f.Pad == ignoredLabel
	}
	for _, config := range PackFields {
		c.tensors = append(c.tensors, field{Field: config, value: c.packed, column: p.values[index].Column, packed: config.Take == positions})
	}
	return nil
}

// checkPackField lets a job list one of [PackFields], but not give its name to another field.
func checkPackField(config Field) error {
	if config != (Field{Name: config.Name}) {
		return strict.Errorf("name", "every packed batch has a field %s: give it no other key, or choose another name", config.Name)
	}
	return nil
}

// A packLayout says where the examples of one batch lie. Places count through all of its packs.
type packLayout struct {
	Packing
	// starts has each example's first place, and then the end of the last pack. An example
	// owns the places up to the next one's start, and fills those that it does not need with padding.
	starts []int
	// edges has the first place of each example and of each pack's padding, and then the end of the last pack.
	edges []int64
}

// layOutPacks puts so many of the rows into each pack, or without sizes one.
func (c *Collator) layOutPacks(rows [][]Outline, sizes []int) (*packLayout, error) {
	l := &packLayout{Packing: c.pipeline.packing}
	if sizes == nil {
		sizes = slices.Repeat([]int{1}, len(rows))
	}
	for pack := range l.Rows {
		place, end := pack*l.Tokens, (pack+1)*l.Tokens
		for k := 0; pack < len(sizes) && k < sizes[pack] && len(l.starts) < len(rows); k++ {
			shape := rows[len(l.starts)][c.packed].Shape
			if shape.Width > 1 {
				return nil, fmt.Errorf("batch.pack takes one id at each step, but the tokens have %d", shape.Width)
			}
			l.starts, l.edges = append(l.starts, place), append(l.edges, int64(place))
			place += shape.Length
		}
		if place > end {
			return nil, fmt.Errorf("the examples of a pack take %d places, but it has %d", l.Tokens+place-end, l.Tokens)
		}
		if place < end {
			l.edges = append(l.edges, int64(place))
		}
	}
	if len(l.starts) < len(rows) {
		return nil, fmt.Errorf("the batch has %d examples, but its packs hold %d", len(rows), len(l.starts))
	}
	l.starts, l.edges = append(l.starts, l.Rows*l.Tokens), append(l.edges, int64(l.Rows*l.Tokens))
	return l, nil
}

// placesOf returns those that the example at a position owns.
func (l *packLayout) placesOf(position int) Span {
	return Span{Start: l.starts[position], Length: l.starts[position+1] - l.starts[position]}
}

// positionsOf appends those of the places that an example of so many tokens owns. Each pack's padding counts from 0 again.
func (l *packLayout) positionsOf(numbers []int64, position, tokens int) []int64 {
	start, next := l.starts[position], int64(0)
	for place := start; place < l.starts[position+1]; place++ {
		if place == start+tokens || place%l.Tokens == 0 {
			next = 0
		}
		numbers = append(numbers, next)
		next++
	}
	return numbers
}
