package featurize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

// CollateOptions describe a batch. An error from them starts with the field's position.
type CollateOptions struct {
	Fields []Field
	// FloatType is float32 (the default), float16 or bfloat16.
	FloatType string
	// Only, if not empty, keeps just the fields with these names.
	Only []string
	// Transcripts names inputs that hold a transcript, though their names may not show it.
	Transcripts []string
}

// Collator lays out batches and writes rows into them. It is safe for concurrent use.
type Collator struct {
	pipeline *Pipeline
	// tensors and strings are the fields that are delivered, by their kind.
	tensors, strings []field
	// listed holds the values of all fields, also of those that Only leaves out.
	listed          []Slot
	transcriptNames []string
	// cropped has the values on the timeline that fields crop, at one offset.
	cropped Timeline
	// packed is the tokens, if the pipeline has a [Packing].
	packed Slot
}

// Collator checks the fields against the pipeline's values.
func (p *Pipeline) Collator(options CollateOptions) (*Collator, error) {
	c := &Collator{pipeline: p, transcriptNames: options.Transcripts}
	taken, packs := map[string]bool{}, p.packing != Packing{}
	for i, config := range options.Fields {
		if packs && IsPackField(config.Name) {
			if err := checkPackField(config); err != nil {
				return nil, strict.At(err, i)
			}
			continue
		}
		if index, err := p.Index(cmp.Or(config.From, config.Name)); err == nil {
			c.listed = append(c.listed, Slot(index))
		}
		if p.lacks(config.When) || len(options.Only) > 0 && !slices.Contains(options.Only, config.Name) {
			continue
		}
		config.When = ""
		if taken[config.Name] {
			return nil, strict.At(fmt.Errorf("two fields are named %q: rename one", config.Name), i)
		}
		taken[config.Name] = true
		f, err := p.bindField(config, cmp.Or(options.FloatType, "float32"))
		switch {
		case err != nil:
			return nil, strict.At(err, i)
		case f.column.Kind == Text:
			c.strings = append(c.strings, f)
		default:
			c.tensors = append(c.tensors, f)
		}
		if f.Take == Cropped && p.values[f.value].aligned {
			c.cropped.members = append(c.cropped.members, member{Slot: f.value, kind: f.column.Kind})
		}
	}
	if packs {
		return c, c.bindPacks()
	}
	return c, nil
}

// Tokens lists the values that hold the ids of a text, and that a field delivers under any name. A class's or a speaker's id is not among them.
func (c *Collator) Tokens() []int {
	var indices []int
	for index := range c.pipeline.values {
		if t := c.pipeline.tokenizerOf(index); t != nil && t.Units != text.Whole && c.Delivers(index) {
			indices = append(indices, index)
		}
	}
	return indices
}

// Crops reports whether the value at index is delivered only cropped, so that each row's length is the shortest in its batch.
func (c *Collator) Crops(index int) bool {
	return c.takes(Slot(index), Cropped) && !c.takes(Slot(index), Padded)
}

func (c *Collator) takes(value Slot, take Take) bool {
	return slices.ContainsFunc(c.tensors, func(f field) bool { return f.value == value && f.Take == take })
}

// Uses reports whether a stage or a field reads the value at index. An input that none reads need not be set.
func (c *Collator) Uses(index int) bool {
	return c.pipeline.values[index].used || c.Delivers(index)
}

// Delivers reports whether a field is made from the value at index.
func (c *Collator) Delivers(index int) bool {
	reads := func(f field) bool { return f.value == Slot(index) }
	return slices.ContainsFunc(c.tensors, reads) || slices.ContainsFunc(c.strings, reads)
}

// Layout returns the tensors and strings of a batch, given the predicted outlines of each row's values.
// Under a [Packing], packSizes says how many of the rows lie in each pack; without them each has its own.
// The caller then gives each tensor its Data, of exactly the size that its shape and type take.
func (c *Collator) Layout(rows [][]Outline, packSizes ...int) (tensors []Tensor, strings map[string][]string, err error) {
	if len(rows) == 0 {
		return nil, nil, errors.New("a batch needs at least one row")
	}
	var packs *packLayout
	if c.pipeline.packing != (Packing{}) {
		if packs, err = c.layOutPacks(rows, packSizes); err != nil {
			return nil, nil, err
		}
	}
	tensors = make([]Tensor, len(c.tensors))
	for i := range c.tensors {
		if tensors[i], err = c.tensors[i].layout(rows, packs); err != nil {
			return nil, nil, err
		}
		if earlier := slices.IndexFunc(c.tensors[:i], c.tensors[i].repeats); earlier >= 0 {
			tensors[i].SameAs = tensors[earlier].Name
		}
	}
	strings = make(map[string][]string, len(c.strings))
	for _, f := range c.strings {
		for _, outlines := range rows {
			strings[f.Name] = append(strings[f.Name], outlines[f.value].Text)
		}
	}
	return tensors, strings, nil
}
