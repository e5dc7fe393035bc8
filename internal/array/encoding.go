package array

import (
	"encoding/binary"
	"math"
)

// Encoding says how an array's values are stored: an element type in the low
// byte, and flags above it. Catalogs store it, so no value may change its
// meaning. Zero is not an encoding, and is left to callers.
type Encoding uint16

const (
	typeInt8    Encoding = 1
	typeInt16   Encoding = 2
	typeInt32   Encoding = 3
	typeInt64   Encoding = 4
	typeUint8   Encoding = 5
	typeUint16  Encoding = 6
	typeUint32  Encoding = 7
	typeUint64  Encoding = 8
	typeFloat16 Encoding = 9
	typeFloat32 Encoding = 10
	typeFloat64 Encoding = 11
	kaldiCM     Encoding = 12
	kaldiCM2    Encoding = 13
	kaldiCM3    Encoding = 14
	lilcom      Encoding = 15 // The range is one or more adjacent lilcom arrays, which may have rows to spare.

	bigEndian   Encoding = 1 << 8
	columnMajor Encoding = 1 << 9
	deflatedNPY Encoding = 1 << 10 // The range is a whole npy file, deflated.
	oneAxis     Encoding = 1 << 11 // The shape is [Rows], and not [Rows, 1].
)

// numberTypes is keyed by NumPy's letter for the kind and the width in bytes.
var numberTypes = map[string]Encoding{
	"i1": typeInt8, "i2": typeInt16, "i4": typeInt32, "i8": typeInt64,
	"u1": typeUint8, "u2": typeUint16, "u4": typeUint32, "u8": typeUint64,
	"f2": typeFloat16, "f4": typeFloat32, "f8": typeFloat64,
}

// Integer reports whether the values are integers.
func (e Encoding) Integer() bool { return typeInt8 <= e.element() && e.element() <= typeUint64 }

// Axes returns 1 or 2, as the array was saved.
func (e Encoding) Axes() int {
	if e&oneAxis != 0 {
		return 1
	}
	return 2
}

// WithOneAxis returns the encoding of an array that has one axis.
func (e Encoding) WithOneAxis() Encoding { return e | oneAxis }

// Deflated reports whether the array is a compressed member of an npz file.
func (e Encoding) Deflated() bool { return e&deflatedNPY != 0 }

// element is e without the known flags.
func (e Encoding) element() Encoding { return e &^ (bigEndian | columnMajor | deflatedNPY | oneAxis) }

// width is the size of one value in bytes, or 0 if e is lilcom or not an encoding.
func (e Encoding) width() int {
	switch e.element() {
	case typeInt8, typeUint8, kaldiCM, kaldiCM3:
		return 1
	case typeInt16, typeUint16, typeFloat16, kaldiCM2:
		return 2
	case typeInt32, typeUint32, typeFloat32:
		return 4
	case typeInt64, typeUint64, typeFloat64:
		return 8
	}
	return 0
}

var le = binary.LittleEndian

// decodeIntegers fills dst from little-endian values, of which data must have enough.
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

// decodeFloats is [decodeIntegers] for floats.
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
