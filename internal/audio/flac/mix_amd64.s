//go:build !purego

#include "textflag.h"

// func toFloatAVX2(dst []float32, row []int32)
TEXT ·toFloatAVX2(SB), NOSPLIT, $0-48
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         row_base+24(FP), SI
	MOVL         $0x30000000, AX // 2^-31
	VMOVD        AX, X2
	VPBROADCASTD X2, Y2

loop:
	VCVTDQ2PS (SI), Y0
	VCVTDQ2PS 32(SI), Y1
	VMULPS    Y2, Y0, Y0
	VMULPS    Y2, Y1, Y1
	VMOVUPS   Y0, (DI)
	VMOVUPS   Y1, 32(DI)
	ADDQ      $64, SI
	ADDQ      $64, DI
	SUBQ      $16, CX
	JNZ       loop
	VZEROUPPER
	RET

// func addFloatAVX2(dst []float32, row []int32, divisor float32)
TEXT ·addFloatAVX2(SB), NOSPLIT, $0-52
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         row_base+24(FP), SI
	VBROADCASTSS divisor+48(FP), Y3
	MOVL         $0x30000000, AX    // 2^-31
	VMOVD        AX, X2
	VPBROADCASTD X2, Y2

loop:
	VCVTDQ2PS -32(SI)(CX*4), Y0
	VMULPS    Y2, Y0, Y0
	VADDPS    -32(DI)(CX*4), Y0, Y0
	VDIVPS    Y3, Y0, Y0
	VMOVUPS   Y0, -32(DI)(CX*4)
	SUBQ      $8, CX
	JNZ       loop
	VZEROUPPER
	RET

// func splitSideAVX2(base, side []int32, shift int, mask int32)
TEXT ·splitSideAVX2(SB), NOSPLIT, $0-60
	MOVQ         base_base+0(FP), DI
	MOVQ         base_len+8(FP), CX
	MOVQ         side_base+24(FP), SI
	VMOVQ        shift+48(FP), X3
	MOVL         mask+56(FP), AX
	VMOVD        AX, X4
	VPBROADCASTD X4, Y4

loop:
	VMOVDQU -32(DI)(CX*4), Y0
	VMOVDQU -32(SI)(CX*4), Y1
	VPSLLD  X3, Y1, Y2
	VPAND   Y4, Y2, Y2
	VPSUBD  Y2, Y0, Y0
	VMOVDQU Y0, -32(SI)(CX*4)
	VPADDD  Y1, Y1, Y1
	VPADDD  Y1, Y0, Y0
	VMOVDQU Y0, -32(DI)(CX*4)
	SUBQ    $8, CX
	JNZ     loop
	VZEROUPPER
	RET
