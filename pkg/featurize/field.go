package featurize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// Take is what a field takes from each row's value.
type Take string

// The ways to make a field.
const (
	// Padded fills each row to the batch's longest. It is the default.
	Padded Take = "padded"
	// Cropped cuts each row, at a random offset, to the batch's shortest. Fields on the timeline share the offset.
	Cropped Take = "cropped"
	// Length is each row's own length.
	Length Take = "length"
	// Shortest is the batch's shortest length, in every row.
	Shortest Take = "shortest"
	// First is the value's first number, such as a speaker's id. It is the default for a value of one number.
	First Take = "first"
	// MultiHot is `[B, V]`, with 1 for each of the table's ids that the row has, and 0 for the others.
	MultiHot Take = "multi_hot"
	// Rows is, for each item of a list, the place of its row in `keys`.
	Rows Take = "rows"
)

// specialTakes has what the takes need that only some values have.
var specialTakes = map[Take]string{MultiHot: "ids that the stage tokenize has numbered", Rows: "a list"}

// Field describes one tensor of a batch or, from a text value, a list of strings. The tensor of a list has a row for each item.
type Field struct {
	// Name is the field's name in the batch.
	Name string `yaml:"name" required:"true"`
	// From names the value that it is made from. The default is the field's name. A text value gives strings.
	From string `yaml:"from,omitempty"`
	// Take is what the field holds of each row's value.
	Take Take `yaml:"take,omitempty"`
	// Type is the tensor's element type. The default is `int64` for integers and lengths, `float32` for a number, and the job's `dtype` for other floats.
	Type string `yaml:"type,omitempty" choices:"float32,float16,bfloat16,int32,int64"`
	// Pad fills each row past its length. The default is 0, and −100 for the labels of a `chat`.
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

// Essence returns the field as a job's digest holds it: without what only decides whether the job is refused.
func (f Field) Essence() Field {
	f.KeepText = false
	return f
}

// UsualFields returns the fields that deliver the named value: itself and, as far as it has them, STEM_lengths and STEM_rows.
// There are none if there is no such value, or if it holds segments that a stage reads.
func (p *Pipeline) UsualFields(name, stem string) []Field {
	index, err := p.Index(name)
	if err != nil {
		return nil
	}
	value := p.values[index]
	if value.Kind == Segments && slices.ContainsFunc(p.steps, func(s *step) bool { return s.derivesFrom(Slot(index)) }) {
		return nil
	}
	fields := []Field{{Name: name}}
	if value.Kind.HasSteps() && p.labelledBy(Slot(index)) == nil {
		fields = append(fields, Field{Name: stem + "_lengths", From: name, Take: Length})
	}
	if value.List {
		fields = append(fields, Field{Name: stem + "_rows", From: name, Take: Rows})
	}
	return fields
}

// Offered names the values that the stages make for the batch itself, and not for each other.
func (p *Pipeline) Offered() (names []string) {
	for i, value := range p.values {
		if value.offered && p.visible(Slot(i)) {
			names = append(names, value.Name)
		}
	}
	return names
}

// A field is a [Field] with its value found and its defaults filled in.
type field struct {
	Field
	value  Slot
	column Column
	// packed says that its rows are packs, not examples.
	packed bool
	// labelsTokens says that it makes labels of the packed tokens themselves, as its pad of −100 shows.
	labelsTokens bool
}

func (p *Pipeline) bindField(config Field, floatType string) (field, error) {
	if config.Name == "" {
		return field{}, errors.New("a field needs a name")
	}
	index, err := p.Index(cmp.Or(config.From, config.Name))
	if err != nil {
		return field{}, strict.At(err, "from")
	}
	f := field{Field: config, value: Slot(index), column: p.values[index].Column}
	kind, takes := f.column.Kind, []Take{Padded, Cropped, Length, Shortest, First}
	switch {
	case kind == Segments:
		return f, fmt.Errorf("%q holds segments, which are delivered as frames: add the stage activity: {from: %[1]s}, or do not keep them", f.column.Name)
	case kind == Text && config != (Field{Name: config.Name, From: config.From}):
		return f, fmt.Errorf("%q is text, so it takes only name and from", config.Name)
	case kind == Text:
		return f, nil
	case kind.Spelled():
		takes, floatType = []Take{First}, "float32"
	case f.column.List:
		takes = append(takes, Rows)
	case p.numbersClasses(f.value):
		takes = append(takes, MultiHot)
	}
	if needs, special := specialTakes[f.Take]; special && !slices.Contains(takes, f.Take) {
		return f, strict.Errorf("take", "%s needs %s, which %q is not", f.Take, needs, f.column.Name)
	}
	if p.labelledBy(f.value) != nil {
		f.Pad = cmp.Or(f.Pad, ignoredLabel)
	}
	f.From, f.Take = "", cmp.Or(f.Take, takes[0])
	types := []string{"float32", "float16", "bfloat16"}
	if kind == Integers || kind == Integer || f.Take == Length || f.Take == Shortest || f.Take == Rows {
		f.Type, types = cmp.Or(f.Type, "int64"), []string{"int32", "int64", "float32"}
	}
	f.Type = cmp.Or(f.Type, floatType)
	return f, cmp.Or(strict.OneOf("take", f.Take, takes...), strict.OneOf("type", f.Type, types...), f.checkRange())
}

// numbersClasses reports whether a value has [Shape.Classes].
func (p *Pipeline) numbersClasses(value Slot) bool {
	return p.values[value].vocabulary > 0 || slices.ContainsFunc(p.autoTables, func(t *AutoTable) bool { return Slot(t.Value) == value })
}

// checkRange refuses an option that the field's type would turn into infinity.
func (f *field) checkRange() error {
	const tooLarge = "%g is too large for float16, which ends at %d: use a smaller number, or deliver bfloat16 or float32"
	switch {
	case f.Type != "float16":
	case f.Take == Padded && overflowsFloat16(f.Pad):
		return strict.Errorf("pad", tooLarge, f.Pad, maxFloat16)
	case f.column.Kind == Audio && overflowsFloat16(f.SampleScale):
		return strict.Errorf("sample_scale", tooLarge, f.SampleScale, maxFloat16)
	}
	return nil
}

// repeats reports whether two fields differ only in their names.
func (f field) repeats(other field) bool {
	other.Name = f.Name
	return f == other
}
