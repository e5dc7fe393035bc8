package dsp

import "math"

// ToFloat16 stores src in dst as IEEE half precision, rounded to nearest even.
// NaN stays NaN. dst must be at least as long as src.
func ToFloat16(dst []uint16, src []float32) { convert(dst, src, active.toFloat16, toFloat16Go) }

// ToBFloat16 stores src in dst as bfloat16, rounded to nearest even.
// NaN stays NaN. dst must be at least as long as src.
func ToBFloat16(dst []uint16, src []float32) { convert(dst, src, active.toBFloat16, toBFloat16Go) }

// ToInt16Exact stores src times 32768 in dst. Every product must be an int16,
// as it is for audio decoded from 16 bits. dst must be at least as long as src.
func ToInt16Exact(dst []int16, src []float32) { convert(dst, src, active.toInt16, toInt16Go) }

func convert[T any](dst []T, src []float32, vectors, scalars func([]T, []float32, int)) {
	n := len(src) / active.lanes
	done := n * active.lanes
	vectors(dst[:len(src)], src, n)
	scalars(dst[done:], src[done:], len(src)-done)
}

func float16(v float32) uint16 {
	bits := math.Float32bits(v)
	sign, abs := uint16(bits>>16)&0x8000, bits&0x7fffffff
	switch {
	case abs > 0x7f800000:
		return sign | 0x7e00 | uint16(abs>>13)&0x3ff
	case abs >= 0x47800000: // 65536
		return sign | 0x7c00
	case abs < 0x38800000: // Subnormal: adding 0.5 leaves the rounded value in the low bits.
		return sign | uint16(math.Float32bits(math.Float32frombits(abs)+0.5))
	}
	return sign | uint16((abs-(127-15)<<23+0xfff+abs>>13&1)>>13)
}
