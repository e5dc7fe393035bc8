package engine

import (
	"encoding/binary"
	"math"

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
			floats = append(floats, halfToFloat(le.Uint16(data)))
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

// halfToFloat widens an IEEE half-precision number.
func halfToFloat(half uint16) float32 {
	sign, magnitude := uint32(half&0x8000)<<16, uint32(half&0x7fff)<<13
	if half&0x7c00 == 0x7c00 { // Infinity or NaN.
		return math.Float32frombits(sign | 0x7f800000 | magnitude)
	}
	// Scaling mends the exponent's bias, for subnormal values too.
	return math.Float32frombits(sign|magnitude) * 0x1p112
}
