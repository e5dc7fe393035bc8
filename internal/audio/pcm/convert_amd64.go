//go:build !purego

package pcm

import "golang.org/x/sys/cpu"

// int16Vector converts as many leading samples as vectors can, and counts them.
func int16Vector(dst []float32, src []byte, stride int) int {
	n := min(len(dst), len(src)/stride) &^ 15
	switch {
	case !cpu.X86.HasAVX2 || n == 0:
		return 0
	case stride == 2:
		monoInt16AVX2(dst[:n], src)
	case stride == 4:
		stereoInt16AVX2(dst[:n], src)
	default:
		return 0
	}
	return n
}

// monoInt16AVX2 needs len(dst) to be a positive multiple of 16, and 2 bytes of src for each.
//
//go:noescape
func monoInt16AVX2(dst []float32, src []byte)

// stereoInt16AVX2 needs len(dst) to be a positive multiple of 16, and 4 bytes of src for each.
//
//go:noescape
func stereoInt16AVX2(dst []float32, src []byte)
