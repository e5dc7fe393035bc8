//go:build !purego

#include "textflag.h"

#define BROADCAST(bits) \
	MOVL         $bits, AX; \
	VMOVD        AX, X2;    \
	VPBROADCASTD X2, Y2

// STORE writes the integers of Y0 and Y1, times Y2, as 16 floats.
#define STORE \
	VCVTDQ2PS Y0, Y0;     \
	VCVTDQ2PS Y1, Y1;     \
	VMULPS    Y2, Y0, Y0; \
	VMULPS    Y2, Y1, Y1; \
	VMOVUPS   Y0, (DI);   \
	VMOVUPS   Y1, 32(DI); \
	ADDQ      $64, DI

// func monoInt16AVX2(dst []float32, src []byte)
TEXT ·monoInt16AVX2(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	BROADCAST(0x38000000) // 2^-15

loop:
	VPMOVSXWD (SI), Y0
	VPMOVSXWD 16(SI), Y1
	STORE
	ADDQ      $32, SI
	SUBQ      $16, CX
	JNZ       loop
	VZEROUPPER
	RET

// func stereoInt16AVX2(dst []float32, src []byte, weights uint32)
TEXT ·stereoInt16AVX2(SB), NOSPLIT, $0-52
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         src_base+24(FP), SI
	VBROADCASTSS weights+48(FP), Y3
	BROADCAST(0x37800000) // 2^-16

loop:
	VPMADDWD (SI), Y3, Y0
	VPMADDWD 32(SI), Y3, Y1
	STORE
	ADDQ     $64, SI
	SUBQ     $16, CX
	JNZ      loop
	VZEROUPPER
	RET
