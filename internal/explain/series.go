package explain

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// Series is one row's numbers in a field or a value, time first.
type Series struct {
	Name string
	// Value names what a field is made from.
	Value string
	Kind  featurize.Kind
	// Single says that the row has one number, such as a length.
	Single bool
	// Length counts the steps of Width numbers that come before the padding.
	Length, Width, Rate int
	// StepsPerSecond is 0 if the series has no place in time, and Aligned says that it lies on the row's timeline.
	StepsPerSecond float64
	Aligned        bool
	// One of Floats and Ints holds the numbers, with the padding.
	Floats []float32
	Ints   []int64

	sampleScale float32
}

// Steps counts the steps with the padding.
func (s *Series) Steps() int { return (len(s.Floats) + len(s.Ints)) / max(s.Width, 1) }

// Unscaled returns audio without its field's sample_scale.
func (s *Series) Unscaled() *Series {
	plain := *s
	if s.sampleScale != 0 {
		plain.Floats, plain.sampleScale = slices.Clone(s.Floats), 0
		for i := range plain.Floats {
			plain.Floats[i] /= s.sampleScale
		}
	}
	return &plain
}

// timeFirst transposes a row that is laid out with time last.
func timeFirst[T any](numbers []T, steps int) []T {
	turned := slices.Clone(numbers)
	for i, number := range numbers {
		turned[i%steps*(len(numbers)/steps)+i/steps] = number
	}
	return turned
}

// numbersOf returns a stretch of a tensor: as floats, or else as integers.
func numbersOf(t *batch.Tensor, cell featurize.Span) (floats []float32, ints []int64) {
	le, size := binary.LittleEndian, batch.ElementSize(cmp.Or(t.Stored, t.DType))
	row := batch.Tensor{Stored: t.Stored, Data: t.Data[cell.Start*size:][:cell.Length*size]}
	switch data := row.AppendExpanded(nil); t.DType {
	case batch.Float32:
		floats = decodeEach(data, 4, func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) })
	case batch.Float16:
		floats = decodeEach(data, 2, func(b []byte) float32 { return array.HalfToFloat(le.Uint16(b)) })
	case batch.BFloat16:
		floats = decodeEach(data, 2, func(b []byte) float32 { return math.Float32frombits(uint32(le.Uint16(b)) << 16) })
	case batch.Int32:
		ints = decodeEach(data, 4, func(b []byte) int64 { return int64(int32(le.Uint32(b))) })
	case batch.Int64:
		ints = decodeEach(data, 8, func(b []byte) int64 { return int64(le.Uint64(b)) })
	}
	return floats, ints
}

func decodeEach[T any](data []byte, size int, decode func([]byte) T) []T {
	if len(data) == 0 {
		return nil
	}
	numbers := make([]T, len(data)/size)
	for i := range numbers {
		numbers[i] = decode(data[i*size:])
	}
	return numbers
}

func audioSeries(values []maker.Audio) (series []Series) {
	for _, v := range values {
		series = append(series, Series{
			Name: v.Name, Value: v.Name, Kind: featurize.Audio, Length: len(v.Samples), Width: 1, Rate: v.Rate, Floats: v.Samples,
			StepsPerSecond: float64(v.Rate), Aligned: v.Aligned,
		})
	}
	return series
}
