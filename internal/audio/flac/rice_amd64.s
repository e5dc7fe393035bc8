//go:build !purego

#include "textflag.h"

// SI is the data, R8 the position in bits, and R9 the last position from which
// 16 bytes can be read. DI is the next output, and R14 the end of the output.
// R10 is k+1, R11 the control word that extracts the k bits after the top one,
// and R12 is 1<<k.

// WINDOW loads at least 57 bits from skip bytes after the position.
#define WINDOW(skip, reg) \
	MOVQ   R8, CX;                \
	SHRQ   $3, CX;                \
	MOVBEQ skip(SI)(CX*1), reg;   \
	MOVL   R8, CX;                \
	ANDL   $7, CX;                \
	SHLXQ  CX, reg, reg

// CODE takes a code from the top of AX, and subtracts its zeros from DX.
#define CODE(offset) \
	LZCNTQ AX, CX;        \
	SHLXQ  CX, AX, R15;   \
	SHLXQ  R10, R15, AX;  \
	SUBQ   CX, DX;        \
	IMULL  R12, CX;       \
	BEXTRQ R11, R15, R15; \
	ADDL   CX, R15;       \
	MOVL   R15, offset(DI)

#define CODES2 CODE(-8); CODE(-4)
#define CODES3 CODE(-12); CODES2
#define CODES4 CODE(-16); CODES3

// GROUPS decodes count codes at a time, with DI just past the group and all 64
// bits of AX valid at its start. The bits that follow are loaded meanwhile, so
// that only a shift and an OR stand between groups. DX is minus the bits taken.
// A group that took too many is done again, one code at a time.
#define GROUPS(count, CODES, loop, next, leave) \
	IMUL3Q  $-count, R10, R13; \
	JMP     next;              \
	PCALIGN $32;               \
loop:                          \
	WINDOW(8, BX);             \
	MOVQ    R13, DX;           \
	CODES;                     \
	SHRXQ   DX, BX, BX;        \
	ORQ     BX, AX;            \
	CMPQ    DX, $-57;          \
	JL      leave;             \
	SUBQ    DX, R8;            \
	CMPQ    R8, R9;            \
	JG      done;              \
next:                          \
	ADDQ    $(4*count), DI;    \
	CMPQ    DI, R14;           \
	JBE     loop;              \
leave:                         \
	SUBQ    $(4*count), DI;    \
	JMP     single

// func riceRunBMI2(dst []int32, data []byte, pos, k int) (n, end int)
TEXT ·riceRunBMI2(SB), NOSPLIT, $0-80
	MOVQ  dst_base+0(FP), DI
	MOVQ  dst_len+8(FP), R14
	LEAQ  (DI)(R14*4), R14
	MOVQ  data_base+24(FP), SI
	MOVQ  data_len+32(FP), R9
	LEAQ  -128(R9*8), R9
	MOVQ  pos+48(FP), R8
	MOVQ  k+56(FP), CX
	LEAQ  1(CX), R10
	IMUL3Q $255, CX, R11
	ADDQ  $63, R11
	MOVL  $1, R12
	SHLXL CX, R12, R12

start:
	CMPQ R8, R9
	JG   done

	// Fill AX wholly: the ninth byte has the bits that the shift leaves empty.
	MOVQ    R8, DX
	SHRQ    $3, DX
	MOVBLZX 8(SI)(DX*1), BX
	WINDOW(0, AX)
	SHLXL   CX, BX, BX
	SHRL    $8, BX
	ORQ     BX, AX

	// Take as many codes a group as will nearly always fit. More than four
	// lose as much to mispredicted branches as they gain.
	CMPQ R10, $11
	JA   by3
	GROUPS(4, CODES4, loop4, next4, leave4)

by3:
	CMPQ R10, $15
	JA   by2
	GROUPS(3, CODES3, loop3, next3, leave3)

by2:
	GROUPS(2, CODES2, loop2, next2, leave2)

single:
	CMPQ DI, R14
	JAE  done
	WINDOW(0, AX)
	MOVQ R10, DX
	NEGQ DX
	CODE(0)
	CMPQ DX, $-57
	JL   done
	SUBQ DX, R8
	ADDQ $4, DI
	JMP  start

done:
	SUBQ dst_base+0(FP), DI
	SHRQ $2, DI
	MOVQ DI, n+64(FP)
	MOVQ R8, end+72(FP)
	RET
