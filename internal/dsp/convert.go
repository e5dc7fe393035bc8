package dsp

import "math"

// ToFloat16 stores src in dst as IEEE half precision, rounded to nearest even.
// NaN stays NaN. dst must be at least as long as src.
func ToFloat16(dst []uint16, src []float32) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = float16(v)
	}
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

// ToBFloat16 stores src in dst as bfloat16, rounded to nearest even.
// NaN stays NaN. dst must be at least as long as src.
func ToBFloat16(dst []uint16, src []float32) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = bfloat16(v)
	}
}

func bfloat16(v float32) uint16 {
	bits := math.Float32bits(v)
	if bits&0x7fffffff > 0x7f800000 {
		return 0x7fc0
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// ToInt16Exact stores src times 32768 in dst. Every product must be an int16,
// as it is for audio decoded from 16 bits. dst must be at least as long as src.
func ToInt16Exact(dst []int16, src []float32) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = int16(v * 32768)
	}
}
