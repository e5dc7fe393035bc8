package featurize

import (
	"fmt"
	"iter"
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
	// packs is nil unless the batch is packed.
	packs *packLayout
}

var elementTypes = map[string]string{
	"float32": batch.Float32, "float16": batch.Float16, "bfloat16": batch.BFloat16,
	"int32": batch.Int32, "int64": batch.Int64,
}

// Source returns the field with its defaults, and the index of the value that it is made from.
func (t *Tensor) Source() (field Field, value int) { return t.field.Field, int(t.field.value) }

// Packed reports whether the tensor's rows are packs, and not examples or their items.
func (t *Tensor) Packed() bool { return t.field.packed }

// Cells returns which of the tensor's numbers the row at a position of the batch fills, with its padding: one stretch,
// or one for each item of its list. Padded and packed rows differ only in these.
func (t *Tensor) Cells(position int) iter.Seq2[int, Span] {
	return func(yield func(item int, cell Span) bool) {
		size := 1
		for _, extent := range t.Shape[1:] {
			size *= extent
		}
		switch {
		case t.field.packed:
			yield(0, t.packs.placesOf(position))
		case t.field.Take == edges:
			// They belong to no example, so the first one fills them all.
			if position == 0 {
				yield(0, Span{Length: t.Shape[0]})
			}
		case t.starts == nil:
			yield(0, Span{Start: position * size, Length: size})
		default:
			for item := range t.starts[position+1] - t.starts[position] {
				if !yield(item, Span{Start: (t.starts[position] + item) * size, Length: size}) {
					return
				}
			}
		}
	}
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
func (f *field) layout(rows [][]Outline, packs *packLayout) (Tensor, error) {
	t := Tensor{Name: f.Name, DType: elementTypes[f.Type], field: f, packs: packs}
	switch {
	case f.packed:
		t.Shape = []int{packs.Rows, packs.Tokens}
		return t, nil
	case f.Take == edges:
		t.Shape = []int{len(packs.edges)}
		return t, nil
	}
	// A batch whose lists are all empty has only their own width to go by.
	e := extent{shortest: math.MaxInt, pcm16: true, widest: Shape{Width: rows[0][f.value].Width}}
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
	case Length, Shortest, Rows, starts:
		return t, nil
	case MultiHot:
		t.Shape = append(t.Shape, e.widest.Classes)
		return t, nil
	case Padded:
		t.length = e.longest
	}
	t.PCM16 = e.pcm16 && e.count > 0 && t.DType == batch.Float32 && f.Pad == 0 && f.SampleScale == 0
	switch width := e.widest.Width; {
	case width <= 1 && f.column.hasOneAxis() && !f.column.Channels:
		t.Shape = append(t.Shape, t.length)
	case f.TimeLast || f.column.Channels:
		t.Shape = append(t.Shape, width, t.length)
	default:
		t.Shape = append(t.Shape, t.length, width)
	}
	return t, nil
}
