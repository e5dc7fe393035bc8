package featurize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/text"
)

// Take is what a field takes from each row's value.
type Take string

// The ways to make a field.
const (
	// Padded fills each row to the batch's longest. It is the default.
	Padded Take = "padded"
	// Cropped cuts each row, at a random offset, to the batch's shortest.
	Cropped Take = "cropped"
	// Length is each row's own length.
	Length Take = "length"
	// Shortest is the batch's shortest length, in every row.
	Shortest Take = "shortest"
	// First is the value's first number, such as a speaker's id.
	First Take = "first"
)

// Field describes one tensor of a batch or, from a text value, a list of strings.
type Field struct {
	// Name is the field's name in the batch.
	Name string `yaml:"name" required:"true"`
	// From names the value that it is made from. The default is the field's name. A text value gives strings.
	From string `yaml:"from,omitempty"`
	// Take is what the field holds of each row's value.
	Take Take `yaml:"take,omitempty"`
	// Type is the tensor's element type. The default is `int64` for integers and lengths, and the job's `dtype` for floats.
	Type string `yaml:"type,omitempty" choices:"float32,float16,bfloat16,int32,int64"`
	// Pad fills each row past its length.
	Pad float64 `yaml:"pad,omitempty"`
	// SampleScale, if set, multiplies audio: 32768 gives the 16-bit scale. It leaves other kinds alone.
	SampleScale float64 `yaml:"sample_scale,omitempty"`
	// TimeLast gives `[B, D, T]` in place of `[B, T, D]`.
	TimeLast bool `yaml:"time_last,omitempty"`
	// KeepText allows a transcript, or its tokens, beside a field that is `cropped`. Without it such a job is refused.
	KeepText bool `yaml:"keep_text,omitempty"`
	// When, if set, leaves the field out unless there is a value of this name.
	When string `yaml:"when,omitempty"`
}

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

// Tensor is a field's place in one batch.
type Tensor struct {
	Name string
	// DType is the element type, by its safetensors name.
	DType string
	Shape []int
	// PCM16 says that Data holds int16 samples, 32768 times the float32 values.
	PCM16 bool
	// SameAs names an earlier tensor with the same content. This one then needs no Data.
	SameAs string
	// Data is the caller's memory for the tensor: little-endian, and aligned for its type.
	Data []byte

	field *field
	// length is the time axis that all rows are fitted to.
	length int
}

// Collator lays out batches and writes rows into them. It is safe for concurrent use.
type Collator struct {
	pipeline *Pipeline
	// tensors and strings are the fields that are delivered, by their kind.
	tensors, strings []field
	// listed holds the values of all fields, also of those that Only leaves out.
	listed          []Slot
	transcriptNames []string
}

// A field is a [Field] with its value found and its defaults filled in.
type field struct {
	Field
	value Slot
	kind  Kind
}

var elementTypes = map[string]string{
	"float32": batch.Float32, "float16": batch.Float16, "bfloat16": batch.BFloat16,
	"int32": batch.Int32, "int64": batch.Int64,
}

// Collator checks the fields against the pipeline's values.
func (p *Pipeline) Collator(options CollateOptions) (*Collator, error) {
	c := &Collator{pipeline: p, transcriptNames: options.Transcripts}
	taken := map[string]bool{}
	for i, config := range options.Fields {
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
		case f.kind == Text:
			c.strings = append(c.strings, f)
		default:
			c.tensors = append(c.tensors, f)
		}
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
	takes := func(take Take) bool {
		return slices.ContainsFunc(c.tensors, func(f field) bool { return f.value == Slot(index) && f.Take == take })
	}
	return takes(Cropped) && !takes(Padded)
}

// Uses reports whether a stage or a field reads the value at index. An input that none reads need not be set.
func (c *Collator) Uses(index int) bool {
	return c.pipeline.used[Slot(index)] || c.Delivers(index)
}

// Delivers reports whether a field is made from the value at index.
func (c *Collator) Delivers(index int) bool {
	reads := func(f field) bool { return f.value == Slot(index) }
	return slices.ContainsFunc(c.tensors, reads) || slices.ContainsFunc(c.strings, reads)
}

func (p *Pipeline) bindField(config Field, floatType string) (field, error) {
	if config.Name == "" {
		return field{}, errors.New("a field needs a name")
	}
	index, err := p.Index(cmp.Or(config.From, config.Name))
	if err != nil {
		return field{}, strict.At(err, "from")
	}
	f := field{Field: config, value: Slot(index), kind: p.values[index].Kind}
	if f.kind == Text {
		if config != (Field{Name: config.Name, From: config.From}) {
			return f, fmt.Errorf("%q is text, so it takes only name and from", config.Name)
		}
		return f, nil
	}
	f.From, f.Take = "", cmp.Or(f.Take, Padded)
	types := []string{"float32", "float16", "bfloat16"}
	if f.kind == Integers || f.Take == Length || f.Take == Shortest {
		f.Type, types = cmp.Or(f.Type, "int64"), []string{"int32", "int64", "float32"}
	}
	f.Type = cmp.Or(f.Type, floatType)
	return f, cmp.Or(
		strict.OneOf("take", f.Take, Padded, Cropped, Length, Shortest, First),
		strict.OneOf("type", f.Type, types...),
		f.checkRange())
}

// checkRange refuses an option that the field's type would turn into infinity.
func (f *field) checkRange() error {
	const tooLarge = "%g is too large for float16, which ends at %d: use a smaller number, or deliver bfloat16 or float32"
	switch {
	case f.Type != "float16":
	case f.Take == Padded && overflowsFloat16(f.Pad):
		return strict.Errorf("pad", tooLarge, f.Pad, maxFloat16)
	case f.kind == Audio && overflowsFloat16(f.SampleScale):
		return strict.Errorf("sample_scale", tooLarge, f.SampleScale, maxFloat16)
	}
	return nil
}

// Layout returns the tensors and strings of a batch, given the predicted shapes of each row's values.
// The caller then gives each tensor its Data, of exactly the size that its shape and type take.
func (c *Collator) Layout(rows [][]Shape) ([]Tensor, map[string][]string, error) {
	if len(rows) == 0 {
		return nil, nil, errors.New("a batch needs at least one row")
	}
	tensors := make([]Tensor, len(c.tensors))
	for i := range c.tensors {
		var err error
		if tensors[i], err = c.tensors[i].layout(rows); err != nil {
			return nil, nil, err
		}
		if earlier := slices.IndexFunc(c.tensors[:i], c.tensors[i].repeats); earlier >= 0 {
			tensors[i].SameAs = tensors[earlier].Name
		}
	}
	strings := make(map[string][]string, len(c.strings))
	for _, f := range c.strings {
		for _, shapes := range rows {
			strings[f.Name] = append(strings[f.Name], shapes[f.value].Text)
		}
	}
	return tensors, strings, nil
}

// repeats reports whether two fields differ only in their names.
func (f field) repeats(other field) bool {
	other.Name = f.Name
	return f == other
}

// layout returns the field's tensor, without its Data.
func (f *field) layout(rows [][]Shape) (Tensor, error) {
	first := rows[0][f.value]
	shortest, longest, pcm16 := first.Length, first.Length, true
	for _, shapes := range rows {
		shape := shapes[f.value]
		if shape.Width != first.Width {
			return Tensor{}, fmt.Errorf("field %s has rows %d and %d wide in one batch: make them all with one setting", f.Name, first.Width, shape.Width)
		}
		shortest, longest, pcm16 = min(shortest, shape.Length), max(longest, shape.Length), pcm16 && shape.PCM16
	}
	t := Tensor{Name: f.Name, DType: elementTypes[f.Type], Shape: []int{len(rows)}, field: f, length: shortest}
	switch f.Take {
	case First:
		t.length = 1
		return t, nil
	case Length, Shortest:
		return t, nil
	case Padded:
		t.length = longest
	}
	t.PCM16 = pcm16 && t.DType == batch.Float32 && f.Pad == 0 && f.SampleScale == 0
	switch {
	case f.kind != Frames && first.Width == 1:
		t.Shape = append(t.Shape, t.length)
	case f.TimeLast:
		t.Shape = append(t.Shape, first.Width, t.length)
	default:
		t.Shape = append(t.Shape, t.length, first.Width)
	}
	return t, nil
}
