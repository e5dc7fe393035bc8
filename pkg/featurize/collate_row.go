package featurize

import (
	"math"
	"strconv"
	"unsafe"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/pkg/example"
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
	r.stage = "collate"
	for i := range tensors {
		t := &tensors[i]
		if t.SameAs != "" {
			continue
		}
		size := batch.ElementSize(t.DType)
		if t.PCM16 {
			size = batch.ElementSize(batch.Int16)
		}
		for item, cell := range t.Cells(position) {
			value := t.field.value.In(r)
			if t.field.column.List {
				value = &value.Items[item]
			}
			kept := Span{Length: value.Length}
			switch t.field.Take {
			case First:
				kept.Length = min(1, value.Length)
			case Cropped:
				kept = Span{Start: c.cropStart(tensors, t, r, value), Length: t.length}
				r.NoteSpan(t.Name, kept.Start, kept.End())
			}
			t.write(stepsOf(t.Data, cell, size), position, r, value, kept)
		}
	}
}

// cropStart draws where a cropped field starts. The last start is never drawn, as in the loader that wav2vec2 models were trained with.
func (c *Collator) cropStart(tensors []Tensor, t *Tensor, r *Row, value *Value) int {
	draw := r.draws(false).Fork(cropDrawKey)
	isAligned := func(t *Tensor) bool { return t.field.Take == Cropped && c.pipeline.values[t.field.value].aligned }
	if !isAligned(t) {
		return draw.Below(value.Length - t.length)
	}
	spare := math.Inf(1)
	for i := range tensors {
		if other := &tensors[i]; isAligned(other) {
			v := other.field.value.In(r)
			spare = min(spare, float64(v.Length-other.length)/v.StepsPerSecond())
		}
	}
	edges := c.cropped.DrawnEdges(r)
	return example.Steps(float64(draw.Below(int((spare+instant)*edges)))/edges, value.StepsPerSecond())
}

// write fills one cell of the tensor from the kept steps of a value.
func (t *Tensor) write(out []byte, position int, r *Row, value *Value, kept Span) {
	scratch := ScratchOf[collateScratch](r)
	switch kind := t.field.column.Kind; {
	case t.field.Take == Length:
		storeInts(out, t.DType, []int64{int64(value.Length)})
	case t.field.Take == Shortest:
		storeInts(out, t.DType, []int64{int64(t.length)})
	case t.field.Take == Rows:
		storeInts(out, t.DType, []int64{int64(position)})
	case t.field.Take == starts:
		storeInts(out, t.DType, []int64{int64(t.packs.starts[position])})
	case t.field.Take == edges:
		storeInts(out, t.DType, t.packs.edges)
	case t.field.Take == positions:
		scratch.ints = t.packs.positionsOf(scratch.ints[:0], position, value.Length)
		storeInts(out, t.DType, scratch.ints)
	case kind == Integer:
		number, _ := strconv.ParseInt(value.Text, 10, 64) // Whoever spelled it has checked it.
		storeInts(out, t.DType, []int64{number})
	case kind == Number:
		number, _ := strconv.ParseFloat(value.Text, 64)
		scratch.scaled = append(scratch.scaled[:0], float32(number))
		t.writeFloats(out, scratch, scratch.scaled, nil)
	case t.field.Take == MultiHot:
		scratch.ints = resize(scratch.ints, t.Shape[1])
		clear(scratch.ints)
		for _, id := range value.Ints[:value.Length] {
			scratch.ints[id] = 1
		}
		storeInts(out, t.DType, scratch.ints)
	case t.field.labelsTokens:
		scratch.ints = resize(scratch.ints, len(out)/batch.ElementSize(t.DType))
		arrange(scratch.ints, nil, []int64{ignoredLabel}, t.length, false)
		// The example before would have to predict the first label.
		if !r.Invalid && value.Length > 0 {
			copy(scratch.ints[1:], value.Ints[1:value.Length])
		}
		storeInts(out, t.DType, scratch.ints)
	case kind == Integers:
		scratch.ints = resize(scratch.ints, len(out)/batch.ElementSize(t.DType))
		arrange(scratch.ints, stepsOf(value.Ints, kept, value.Width), []int64{int64(t.field.Pad)}, t.length, t.field.TimeLast)
		storeInts(out, t.DType, scratch.ints)
	case t.field.column.Channels && t.field.Take != First:
		for c := range value.Width {
			t.writeFloats(channelOf(out, c, value.Width), scratch, stepsOf(value.Channel(c), kept, 1), nil)
		}
	default:
		t.writeFloats(out, scratch, stepsOf(value.Floats, kept, value.Width), value.padding)
	}
}

func stepsOf[T any](numbers []T, span Span, width int) []T {
	return numbers[span.Start*width:][:span.Length*width]
}

// writeFloats fills out with steps, and then with padding or, if that is nil, with the field's own.
func (t *Tensor) writeFloats(out []byte, scratch *collateScratch, steps, padding []float32) {
	if padding == nil {
		padding = []float32{float32(t.field.Pad)}
	}
	if t.field.column.Kind == Audio && t.field.SampleScale != 0 {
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
		halves := view[uint16](out)
		scratch.floats = resize(scratch.floats, len(halves))
		arrange(scratch.floats, steps, padding, t.length, t.field.TimeLast)
		if t.DType == batch.Float16 {
			dsp.ToFloat16(halves, scratch.floats)
		} else {
			dsp.ToBFloat16(halves, scratch.floats)
		}
	}
}

// arrange fills out, which is length steps long, with numbers and then with padding over and over.
// With timeLast it transposes, so that each column of numbers becomes a line of out.
func arrange[T float32 | int64](out, numbers, padding []T, length int, timeLast bool) {
	if timeLast && length > 0 && len(out) > length {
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
