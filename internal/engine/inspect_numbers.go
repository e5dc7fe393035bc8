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
	for data := row.AppendExpanded(nil); len(data) > 0; data = data[batch.ElementSize(t.DType):] {
		switch t.DType {
		case batch.Float32:
			floats = append(floats, math.Float32frombits(le.Uint32(data)))
		case batch.Float16:
			floats = append(floats, array.HalfToFloat(le.Uint16(data)))
		case batch.BFloat16:
			floats = append(floats, math.Float32frombits(uint32(le.Uint16(data))<<16))
		case batch.Int32:
			ints = append(ints, int64(int32(le.Uint32(data))))
		case batch.Int64:
			ints = append(ints, int64(le.Uint64(data)))
		}
	}
	return floats, ints
}
