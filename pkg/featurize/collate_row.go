package featurize

import (
	"unsafe"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/dsp"
)

var cropDrawKey = rng.Hash("crop")

// collateScratch holds a row that cannot be arranged in the tensor itself.
type collateScratch struct {
	floats []float32
	scaled []float32
	ints   []int64
}

// Write puts an applied row at the given position of each tensor. Different
// positions may be written at the same time.
func (c *Collator) Write(tensors []Tensor, position int, r *Row) {
	for i := range tensors {
		t := &tensors[i]
		if t.SameAs != "" {
			continue
		}
		rowSize := len(t.Data) / t.Shape[0]
		out := t.Data[position*rowSize:][:rowSize]
		value := t.field.value.In(r)
		switch {
		case t.field.Take == Length:
			storeInts(out, t.DType, []int64{int64(value.Length)})
		case t.field.Take == Shortest:
			storeInts(out, t.DType, []int64{int64(t.length)})
		case t.field.kind == Integers:
			scratch := ScratchOf[collateScratch](r)
			scratch.ints = resize(scratch.ints, rowSize/batch.ElementSize(t.DType))
			arrange(scratch.ints, keptPart(t, r, value.Ints), []int64{int64(t.field.Pad)}, t.length, t.field.TimeLast)
			storeInts(out, t.DType, scratch.ints)
		default:
			t.writeFloats(out, r, value)
		}
	}
}

func (t *Tensor) writeFloats(out []byte, r *Row, value *Value) {
	steps, padding := keptPart(t, r, value.Floats), value.padding
	if padding == nil {
		padding = []float32{float32(t.field.Pad)}
	}
	if t.field.kind == Audio && t.field.SampleScale != 0 {
		scratch := ScratchOf[collateScratch](r)
		scratch.scaled = resize(scratch.scaled, len(steps))
		for i, sample := range steps {
			scratch.scaled[i] = sample * float32(t.field.SampleScale)
		}
		steps = scratch.scaled
	}
	switch {
	case t.PCM16:
		samples := view[int16](out)
		dsp.ToInt16Exact(samples[:len(steps)], steps)
		clear(samples[len(steps):])
	case t.DType == batch.Float32:
		arrange(view[float32](out), steps, padding, t.length, t.field.TimeLast)
	default:
		halves, scratch := view[uint16](out), ScratchOf[collateScratch](r)
		scratch.floats = resize(scratch.floats, len(halves))
		arrange(scratch.floats, steps, padding, t.length, t.field.TimeLast)
		if t.DType == batch.Float16 {
			dsp.ToFloat16(halves, scratch.floats)
		} else {
			dsp.ToBFloat16(halves, scratch.floats)
		}
	}
}

// keptPart returns the part of the row's numbers that the tensor keeps.
func keptPart[T any](t *Tensor, r *Row, numbers []T) []T {
	value := t.field.value.In(r)
	numbers = numbers[:value.Length*value.Width]
	switch t.field.Take {
	case First:
		return numbers[:min(1, len(numbers))]
	case Cropped:
		// The last offset is never drawn, as in the loader that wav2vec2 models were trained with.
		draw := r.draws().Fork(cropDrawKey)
		start := draw.Below(value.Length - t.length)
		r.stage = "collate"
		r.drewSpan(t.Name, start, start+t.length)
		return numbers[start*value.Width:][:t.length*value.Width]
	default:
		return numbers
	}
}

// arrange fills out, which is length steps long, with numbers and then with padding over and over.
// With timeLast it transposes, so that each column of numbers becomes a line of out.
func arrange[T float32 | int64](out, numbers, padding []T, length int, timeLast bool) {
	if timeLast && length > 0 {
		width := len(out) / length
		for column := range width {
			line := out[column*length:][:length]
			steps := min(length, len(numbers)/width)
			for step := range line[:steps] {
				line[step] = numbers[step*width+column]
			}
			arrange(line[steps:], nil, padding[column%len(padding):][:1], 0, false)
		}
		return
	}
	rest := out[copy(out, numbers):]
	// Each copy doubles the padding that is there.
	for filled := copy(rest, padding); filled < len(rest); {
		filled += copy(rest[filled:], rest[:filled])
	}
}

func storeInts(out []byte, dtype string, numbers []int64) {
	switch dtype {
	case batch.Int64:
		copy(view[int64](out), numbers)
	case batch.Int32:
		convert(view[int32](out), numbers)
	default:
		convert(view[float32](out), numbers)
	}
}

func convert[T int32 | float32](out []T, numbers []int64) {
	for i, number := range numbers {
		out[i] = T(number)
	}
}

// view takes aligned bytes for numbers. All supported CPUs are little-endian, as batches are.
func view[T int16 | uint16 | int32 | int64 | float32](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}
