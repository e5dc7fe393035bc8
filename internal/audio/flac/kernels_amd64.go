//go:build !purego

package flac

import "golang.org/x/sys/cpu"

// vector says whether to use the assembly. Every CPU with BMI2 also has LZCNT and MOVBE.
var vector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPCLMULQDQ

func riceRun(dst []int32, data []byte, pos, k int) (n, end int) {
	if !vector {
		return riceRunGo(dst, data, pos, k)
	}
	return riceRunBMI2(dst, data, pos, k)
}

// riceRunBMI2 is [riceRunGo], but may stop sooner. It checks its own bounds.
//
//go:noescape
func riceRunBMI2(dst []int32, data []byte, pos, k int) (n, end int)

func crc16(b []byte) uint16 {
	n := len(b) &^ 15
	if !vector || n < 64 {
		return crc16Go(0, b)
	}
	var folded [16]byte
	foldCLMUL(&folded, b[:n], &foldFactors)
	return crc16Go(crc16Go(0, folded[:]), b[n:])
}

// foldFactors move the halves of a 16-byte block ahead by 64 bytes, and by 16.
var foldFactors = [4]uint64{
	uint64(timesX(1, 512)), uint64(timesX(1, 512+64)),
	uint64(timesX(1, 128)), uint64(timesX(1, 128+64)),
}

// foldCLMUL finds 16 bytes with the checksum of b, whose length is a multiple of 16 and at least 64.
//
//go:noescape
func foldCLMUL(folded *[16]byte, b []byte, factors *[4]uint64)

// inVectors returns how many of n samples the kernels below should take. They
// need slices of equal length, a positive multiple of 16.
func inVectors(n int) int {
	if !vector {
		return 0
	}
	return n &^ 15
}

func toFloat(dst []float32, row []int32) {
	n := inVectors(len(dst))
	if n > 0 {
		toFloatAVX2(dst[:n], row[:n])
	}
	toFloatGo(dst[n:], row[n:])
}

func addFloat(dst []float32, row []int32, divisor float32) {
	n := inVectors(len(dst))
	if n > 0 {
		addFloatAVX2(dst[:n], row[:n], divisor)
	}
	addFloatGo(dst[n:], row[n:], divisor)
}

func splitSide(base, side []int32, shift int, mask int32) {
	n := inVectors(len(base))
	if n > 0 {
		splitSideAVX2(base[:n], side[:n], shift, mask)
	}
	splitSideGo(base[n:], side[n:], shift, mask)
}

//go:noescape
func toFloatAVX2(dst []float32, row []int32)

//go:noescape
func addFloatAVX2(dst []float32, row []int32, divisor float32)

//go:noescape
func splitSideAVX2(base, side []int32, shift int, mask int32)
