package array

import (
	"encoding/binary"
	"math"
)

var le = binary.LittleEndian

func decodeIntegers[T float32 | int64](dst []T, data []byte, element Encoding) {
	switch element {
	case typeInt8:
		for i := range dst {
			dst[i] = T(int8(data[i]))
		}
	case typeUint8:
		for i := range dst {
			dst[i] = T(data[i])
		}
	case typeInt16:
		for i := range dst {
			dst[i] = T(int16(le.Uint16(data[2*i:])))
		}
	case typeUint16:
		for i := range dst {
			dst[i] = T(le.Uint16(data[2*i:]))
		}
	case typeInt32:
		for i := range dst {
			dst[i] = T(int32(le.Uint32(data[4*i:])))
		}
	case typeUint32:
		for i := range dst {
			dst[i] = T(le.Uint32(data[4*i:]))
		}
	case typeInt64:
		for i := range dst {
			dst[i] = T(int64(le.Uint64(data[8*i:])))
		}
	case typeUint64:
		for i := range dst {
			dst[i] = T(le.Uint64(data[8*i:]))
		}
	}
}

func decodeFloats(dst []float32, data []byte, element Encoding) {
	switch element {
	case typeFloat16:
		for i := range dst {
			dst[i] = HalfToFloat(le.Uint16(data[2*i:]))
		}
	case typeFloat32:
		for i := range dst {
			dst[i] = math.Float32frombits(le.Uint32(data[4*i:]))
		}
	case typeFloat64:
		for i := range dst {
			dst[i] = float32(math.Float64frombits(le.Uint64(data[8*i:])))
		}
	}
}

// HalfToFloat widens an IEEE half-precision number.
func HalfToFloat(half uint16) float32 {
	sign, magnitude := uint32(half&0x8000)<<16, uint32(half&0x7fff)<<13
	if half&0x7c00 == 0x7c00 { // Infinity or NaN.
		return math.Float32frombits(sign | 0x7f800000 | magnitude)
	}
	// Scaling mends the exponent's bias, for subnormal values too.
	return math.Float32frombits(sign|magnitude) * 0x1p112
}
