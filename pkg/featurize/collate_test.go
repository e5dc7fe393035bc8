package featurize

import (
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/batch"
)

// collateRamps collates the frames [[1 2] [3 4]] and [[1 2]] into memory that was not zero.
func collateRamps(t *testing.T, options CollateOptions) ([]Tensor, error) {
	t.Helper()
	p, err := New(Options{Inputs: []Column{{Name: "x", Kind: Frames}, {Name: "note", Kind: Text}}})
	if err != nil {
		t.Fatal(err)
	}
	c, err := p.Collator(options)
	if err != nil {
		return nil, err
	}
	shapes := [][]Outline{{{Shape: Shape{Length: 2, Width: 2}}, {}}, {{Shape: Shape{Length: 1, Width: 2}}, {}}}
	if _, _, err := c.Layout(nil); err == nil {
		t.Error("a batch of no rows has a layout")
	}
	tensors, _, err := c.Layout(shapes)
	for i, tensor := range tensors {
		size := batch.ElementSize(tensor.DType)
		for _, extent := range tensor.Shape {
			size *= extent
		}
		tensors[i].Data = slices.Repeat([]byte{0xAA}, size)
	}
	r := p.NewRow()
	for position := range shapes {
		r.Values[0] = Value{Shape: shapes[position][0].Shape, Floats: []float32{1, 2, 3, 4}}
		c.Write(tensors, position, r)
	}
	return tensors, err
}

func TestFieldsArrangeRows(t *testing.T) {
	for _, test := range []struct {
		field Field
		shape []int
		want  []float32
	}{
		{Field{Pad: -1}, []int{2, 2, 2}, []float32{1, 2, 3, 4, 1, 2, -1, -1}},
		{Field{TimeLast: true}, []int{2, 2, 2}, []float32{1, 3, 2, 4, 1, 0, 2, 0}},
		{Field{Take: Cropped}, []int{2, 1, 2}, []float32{1, 2, 1, 2}},
		{Field{Take: First}, []int{2}, []float32{1, 1}},
		{Field{Take: Length, Type: "float32"}, []int{2}, []float32{2, 1}},
		{Field{Take: Shortest, Type: "float32"}, []int{2}, []float32{1, 1}},
	} {
		test.field.Name = "x"
		tensors, err := collateRamps(t, CollateOptions{Fields: []Field{test.field}})
		if err != nil {
			t.Fatal(err)
		}
		if got := view[float32](tensors[0].Data); !slices.Equal(got, test.want) || !slices.Equal(tensors[0].Shape, test.shape) {
			t.Errorf("%+v gives %v in shape %v", test.field, got, tensors[0].Shape)
		}
	}
}

func TestHalfFloatsAndRepeatedFields(t *testing.T) {
	tensors, err := collateRamps(t, CollateOptions{FloatType: "bfloat16", Fields: []Field{
		{Name: "x"}, {Name: "again", From: "x"}, {Name: "half", From: "x", Type: "float16"}, {Name: "never", When: "y"},
	}})
	if err != nil || len(tensors) != 3 {
		t.Fatal(tensors, err)
	}
	if got := view[uint16](tensors[0].Data); !slices.Equal(got, []uint16{0x3F80, 0x4000, 0x4040, 0x4080, 0x3F80, 0x4000, 0, 0}) {
		t.Errorf("bfloat16 %x", got)
	}
	if tensors[1].SameAs != "x" || tensors[2].SameAs != "" || view[uint16](tensors[2].Data)[0] != 0x3C00 {
		t.Errorf("got %+v", tensors[1:])
	}
}

func TestWrongFieldsAreRefused(t *testing.T) {
	for want, fields := range map[string][]Field{
		`0.from: unknown value "notes": did you mean "note"?`: {{Name: "notes"}},
		`1: two fields are named "x"`:                         {{Name: "x"}, {Name: "x"}},
		`0.type: unknown value "int8"`:                        {{Name: "x", Type: "int8"}},
		`0: "note" is text`:                                   {{Name: "note", Take: Length}},
	} {
		if _, err := collateRamps(t, CollateOptions{Fields: fields}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
