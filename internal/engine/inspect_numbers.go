package engine

import (
	"encoding/binary"
	"math"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/batch"
)

// numbersOf returns one row of a tensor: as floats, or else as integers.
func numbersOf(t *batch.Tensor, position int) (floats []float32, ints []int64) {
	le, size := binary.LittleEndian, len(t.Data)/t.Shape[0]
	row := batch.Tensor{Stored: t.Stored, Data: t.Data[position*size:][:size]}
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
