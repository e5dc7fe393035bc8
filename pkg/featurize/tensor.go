package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/batch"
)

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
	// starts has, for a list, the place on the first axis at which each row's items start, and then the end of the last.
	starts []int
}

var elementTypes = map[string]string{
	"float32": batch.Float32, "float16": batch.Float16, "bfloat16": batch.BFloat16,
	"int32": batch.Int32, "int64": batch.Int64,
}

// Source returns the field with its defaults, and the index of the value that it is made from.
func (t *Tensor) Source() (field Field, value int) { return t.field.Field, int(t.field.value) }

// Places returns where, on the first axis, the row at a position of the batch lies: in one place, or in one for each item of its list.
func (t *Tensor) Places(position int) Span {
	if t.starts == nil {
		return Span{position, 1}
	}
	return Span{t.starts[position], t.starts[position+1] - t.starts[position]}
}

// An extent sums up the shapes that share a tensor.
type extent struct {
	count, shortest, longest int
	// widest is the first that is not empty, since an empty array does not tell its width.
	widest Shape
	pcm16  bool
}

func (e *extent) add(shape Shape) (fits bool) {
	if e.count == 0 || e.widest.Length == 0 && shape.Length > 0 {
		e.widest = shape
	}
	e.count, e.shortest, e.longest, e.pcm16 = e.count+1, min(e.shortest, shape.Length), max(e.longest, shape.Length), e.pcm16 && shape.PCM16
	return shape.Length == 0 || shape.Width == e.widest.Width
}

// layout returns the field's tensor, without its Data.
func (f *field) layout(rows [][]Outline) (Tensor, error) {
	t := Tensor{Name: f.Name, DType: elementTypes[f.Type], field: f}
	e := extent{shortest: math.MaxInt, pcm16: true}
	for _, outlines := range rows {
		shapes := []Shape{outlines[f.value].Shape}
		if f.column.List {
			shapes, t.starts = outlines[f.value].Items, append(t.starts, e.count)
		}
		for _, shape := range shapes {
			if !e.add(shape) {
				return t, fmt.Errorf("field %s has rows %d and %d wide in one batch: make them all with one setting", f.Name, e.widest.Width, shape.Width)
			}
		}
	}
	if f.column.List {
		t.starts = append(t.starts, e.count)
	}
	t.Shape, t.length = []int{e.count}, min(e.shortest, e.longest)
	switch f.Take {
	case First:
		t.length = 1
		return t, nil
	case Length, Shortest, Rows:
		return t, nil
	case MultiHot:
		t.Shape = append(t.Shape, e.widest.Classes)
		return t, nil
	case Padded:
		t.length = e.longest
	}
	t.PCM16 = e.pcm16 && e.count > 0 && t.DType == batch.Float32 && f.Pad == 0 && f.SampleScale == 0
	hasOneAxis := f.column.Axes == 1 || f.column.Axes == 0 && f.column.Kind != Frames
	switch width := e.widest.Width; {
	case width <= 1 && hasOneAxis && !f.column.Channels:
		t.Shape = append(t.Shape, t.length)
	case f.TimeLast || f.column.Channels:
		t.Shape = append(t.Shape, width, t.length)
	default:
		t.Shape = append(t.Shape, t.length, width)
	}
	return t, nil
}
