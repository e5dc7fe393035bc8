//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Both kernels take four samples of every row a step, as Y0 to Y3 with one row a
// lane. Each starts as its residual << shift and gathers the products. Taps that
// reach back before the step run in a loop over the history; the nearest, which
// depend on each other, use the last four results in Y8 to Y11.
//
// AX is the laneSet, CX the byte offset in the rows, and DI the place in the
// history where the step's results go. The history is a buffer on the stack, from
// BX: 32 vectors of the past and room for 128 more.

#define PAST 1024
#define ROOM 4096

// BEGIN aligns the history, and makes the past silent.
#define BEGIN \
	LEAQ    31(SP), BX;          \
	ANDQ    $~31, BX;            \
	VPXOR   Y8, Y8, Y8;          \
	VPXOR   Y9, Y9, Y9;          \
	VPXOR   Y10, Y10, Y10;       \
	VPXOR   Y11, Y11, Y11;       \
	MOVQ    BX, DI;              \
	LEAQ    PAST(BX), DX;        \
clear:                           \
	VMOVDQA Y8, (DI);            \
	ADDQ    $32, DI;             \
	CMPQ    DI, DX;              \
	JB      clear;               \
	ADDQ    $(PAST+ROOM), BX;    \
	XORL    CX, CX

// NEXT records the step's results and loops, sliding the history back when it is full.
#define NEXT \
	VMOVDQA Y8, (DI);                   \
	VMOVDQA Y9, 32(DI);                 \
	VMOVDQA Y10, 64(DI);                \
	VMOVDQA Y11, 96(DI);                \
	ADDQ    $128, DI;                   \
	ADDQ    $4, CX;                     \
	CMPQ    CX, laneSet_samples(AX);    \
	JAE     done;                       \
	CMPQ    DI, BX;                     \
	JB      step;                       \
	MOVQ    laneSet_taps(AX), DX;       \
	SHLQ    $6, DX;                     \
	CMPQ    DX, $PAST;                  \
	JBE     slide;                      \
	MOVQ    $PAST, DX;                  \
slide:                                  \
	SUBQ    $ROOM, DI;                  \
	NEGQ    DX;                         \
	JZ      step;                       \
copy:                                   \
	VMOVDQA (BX)(DX*1), Y0;             \
	VMOVDQA Y0, (DI)(DX*1);             \
	ADDQ    $32, DX;                    \
	JNZ     copy;                       \
	JMP     step;                       \
done:                                   \
	VZEROUPPER;                         \
	RET

#define LOAD(low, high, x, y) \
	VMOVDQU     (low)(CX*4), x; \
	VINSERTI128 $1, (high)(CX*4), y, y

#define STORE(low, high, x, y) \
	VMOVDQU      x, (low)(CX*4); \
	VEXTRACTI128 $1, y, (high)(CX*4)

// UNFOLD needs ones in Y15.
#define UNFOLD(y) \
	VPAND    Y15, y, Y4;  \
	VPCMPEQD Y15, Y4, Y4; \
	VPSRLD   $1, y, y;    \
	VPXOR    Y4, y, y

// TRANSPOSE turns each half of Y0 to Y3 as a 4 by 4 matrix.
#define TRANSPOSE \
	VPUNPCKLDQ  Y1, Y0, Y4; \
	VPUNPCKHDQ  Y1, Y0, Y5; \
	VPUNPCKLDQ  Y3, Y2, Y1; \
	VPUNPCKHDQ  Y3, Y2, Y3; \
	VPUNPCKLQDQ Y1, Y4, Y0; \
	VPUNPCKHQDQ Y1, Y4, Y1; \
	VPUNPCKLQDQ Y3, Y5, Y2; \
	VPUNPCKHQDQ Y3, Y5, Y3

// FAR adds the coefficients in Y5 times four vectors of history, from (DI)(DX*scale) less back.
#define FAR(MUL, ADD, back, scale) \
	MUL (0-back)(DI)(DX*scale), Y5, Y4;  \
	ADD Y4, Y0, Y0;                      \
	MUL (32-back)(DI)(DX*scale), Y5, Y4; \
	ADD Y4, Y1, Y1;                      \
	MUL (64-back)(DI)(DX*scale), Y5, Y4; \
	ADD Y4, Y2, Y2;                      \
	MUL (96-back)(DI)(DX*scale), Y5, Y4; \
	ADD Y4, Y3, Y3

// A narrow result is a pair: the sample in the low 16 bits, the one before it in the high.
#define NARROW(sum, back3, back1, pair) \
	VPMADDWD back3, Y13, Y4;        \
	VPADDD   Y4, sum, sum;          \
	VPMADDWD back1, Y12, Y4;        \
	VPSLLD   $16, back1, Y5;        \
	VPADDD   Y4, sum, sum;          \
	VPSRLVD  Y6, sum, sum;          \
	VPBLENDW $0xAA, Y5, sum, pair;  \
	VPSLLVD  Y7, sum, sum

// func restoreNarrowAVX2(set *laneSet)
TEXT ·restoreNarrowAVX2(SB), 0, $5152-8
	MOVQ     set+0(FP), AX
	MOVQ     laneSet_rows+0(AX), R8
	MOVQ     laneSet_rows+8(AX), R9
	MOVQ     laneSet_rows+16(AX), R10
	MOVQ     laneSet_rows+24(AX), R11
	MOVQ     laneSet_rows+32(AX), R12
	MOVQ     laneSet_rows+40(AX), R13
	MOVQ     laneSet_rows+48(AX), R14
	MOVQ     laneSet_rows+56(AX), R15
	VMOVDQU  laneSet_shift(AX), Y6
	VMOVDQU  laneSet_justify(AX), Y7
	VMOVDQU  laneSet_coefs+0(AX), Y12
	VMOVDQU  laneSet_coefs+32(AX), Y13
	VPCMPEQD Y15, Y15, Y15
	VPSRLD   $31, Y15, Y15
	BEGIN

	PCALIGN $32
step:
	LOAD(R8, R12, X0, Y0)
	LOAD(R9, R13, X1, Y1)
	LOAD(R10, R14, X2, Y2)
	LOAD(R11, R15, X3, Y3)
	UNFOLD(Y0)
	UNFOLD(Y1)
	UNFOLD(Y2)
	UNFOLD(Y3)
	TRANSPOSE
	VPSLLVD Y6, Y0, Y0
	VPSLLVD Y6, Y1, Y1
	VPSLLVD Y6, Y2, Y2
	VPSLLVD Y6, Y3, Y3

	// Pair j of the coefficients meets the result 2j+1 back. SI is 32j, and DX its negative.
	MOVQ laneSet_taps(AX), SI
	SHLQ $5, SI
	JMP  more

far:
	MOVQ    SI, DX
	NEGQ    DX
	VMOVDQU laneSet_coefs(AX)(SI*1), Y5
	FAR(VPMADDWD, VPADDD, 32, 2)

more:
	SUBQ $32, SI
	CMPQ SI, $64
	JGE  far

	NARROW(Y0, Y9, Y11, Y8)
	NARROW(Y1, Y10, Y8, Y9)
	NARROW(Y2, Y11, Y9, Y10)
	NARROW(Y3, Y8, Y10, Y11)
	TRANSPOSE
	STORE(R8, R12, X0, Y0)
	STORE(R9, R13, X1, Y1)
	STORE(R10, R14, X2, Y2)
	STORE(R11, R15, X3, Y3)
	NEXT

#define WIDE(sum, back3, back2, back1, sample) \
	VPMULDQ back3, Y14, Y4;    \
	VPADDQ  Y4, sum, sum;      \
	VPMULDQ back2, Y13, Y4;    \
	VPADDQ  Y4, sum, sum;      \
	VPMULDQ back1, Y12, Y4;    \
	VPADDQ  Y4, sum, sum;      \
	VPSRLVQ Y6, sum, sample;   \
	VPSLLVD Y7, sample, sum

// func restoreWideAVX2(set *laneSet)
TEXT ·restoreWideAVX2(SB), 0, $5152-8
	MOVQ     set+0(FP), AX
	MOVQ     laneSet_rows+0(AX), R8
	MOVQ     laneSet_rows+8(AX), R9
	MOVQ     laneSet_rows+16(AX), R10
	MOVQ     laneSet_rows+24(AX), R11
	VMOVDQU  laneSet_shift(AX), Y6
	VMOVDQU  laneSet_justify(AX), Y7
	VMOVDQU  laneSet_coefs+0(AX), Y12
	VMOVDQU  laneSet_coefs+32(AX), Y13
	VMOVDQU  laneSet_coefs+64(AX), Y14
	VPCMPEQD Y15, Y15, Y15
	VPSRLD   $31, Y15, Y15
	BEGIN

	PCALIGN $32
step:
	LOAD(R8, R10, X3, Y3)
	LOAD(R9, R11, X5, Y5)
	UNFOLD(Y3)
	UNFOLD(Y5)
	VSHUFPS $0x00, Y5, Y3, Y0
	VSHUFPS $0x55, Y5, Y3, Y1
	VSHUFPS $0xAA, Y5, Y3, Y2
	VSHUFPS $0xFF, Y5, Y3, Y3
	VMOVDQU laneSet_scale(AX), Y5
	VPMULDQ Y5, Y0, Y0
	VPMULDQ Y5, Y1, Y1
	VPMULDQ Y5, Y2, Y2
	VPMULDQ Y5, Y3, Y3

	// Coefficient j meets the result j+1 back. SI is 32j, and DX its negative.
	MOVQ laneSet_taps(AX), SI
	SHLQ $5, SI
	JMP  more

far:
	MOVQ    SI, DX
	NEGQ    DX
	VMOVDQU laneSet_coefs(AX)(SI*1), Y5
	FAR(VPMULDQ, VPADDQ, 32, 1)

more:
	SUBQ $32, SI
	CMPQ SI, $96
	JGE  far

	WIDE(Y0, Y9, Y10, Y11, Y8)
	WIDE(Y1, Y10, Y11, Y8, Y9)
	WIDE(Y2, Y11, Y8, Y9, Y10)
	WIDE(Y3, Y8, Y9, Y10, Y11)
	VSHUFPS $0x88, Y1, Y0, Y4
	VSHUFPS $0x88, Y3, Y2, Y5
	VSHUFPS $0x88, Y5, Y4, Y0
	VSHUFPS $0xDD, Y5, Y4, Y1
	STORE(R8, R10, X0, Y0)
	STORE(R9, R11, X1, Y1)
	NEXT
