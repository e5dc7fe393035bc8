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

func toFloat(dst []float32, row []int32) {
	n := len(dst) &^ 15
	if !vector || n == 0 {
		toFloatGo(dst, row)
		return
	}
	toFloatAVX2(dst[:n], row[:n])
	toFloatGo(dst[n:], row[n:])
}

// toFloatAVX2 needs equal lengths that are a positive multiple of 16.
//
//go:noescape
func toFloatAVX2(dst []float32, row []int32)
