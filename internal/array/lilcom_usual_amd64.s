//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define BITS AX
#define LEFT BX
#define AT R8
#define WIDTHS R9
#define SIZES R10
#define DONE R11
#define TABLES R12
#define DST DI
#define SRC SI

// READ_ONE stores an integer so many bytes into the four. Shifts and BZHI heed only the low bits of a count, so the
// other bytes of the sizes and the widths need no mask. Only the low byte of LEFT is right afterwards.
#define READ_ONE(offset) \
	RORXQ $61, BITS, CX                                \
	ANDL  $24, CX                                      \
	SHRXQ CX, SIZES, DX                                \
	BZHIQ DX, BITS, R13                                \
	SHRXQ DX, BITS, BITS                               \
	SUBL  DX, LEFT                                     \
	BTSQ  DX, R13                                      \
	MOVQ  usualTables_changeBits(TABLES)(CX*1), DX     \
	SHRXQ DX, R13, R13                                 \
	BZHIQ WIDTHS, R13, R13                             \
	MOVQ  usualTables_toSizes(TABLES)(CX*1), SIZES     \
	ADDQ  WIDTHS, SIZES                                \
	ADDQ  usualTables_toWidths(TABLES)(CX*1), WIDTHS   \
	MOVL  usualTables_integers(TABLES)(R13*4), R13     \
	MOVL  R13, offset(DST)(DONE*4)

// func readFoursBMI2(dst []float32, data []byte, cursor *usualCursor, t *usualTables) (done int)
TEXT ·readFoursBMI2(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DST
	MOVQ data_base+24(FP), SRC
	MOVQ cursor+48(FP), CX
	MOVQ t+56(FP), TABLES
	MOVQ usualCursor_word(CX), BITS
	MOVQ usualCursor_left(CX), LEFT
	MOVQ usualCursor_at(CX), AT
	MOVQ usualCursor_widths(CX), WIDTHS
	MOVQ usualCursor_sizes(CX), SIZES
	XORL DONE, DONE

four:
	LEAQ 4(DONE), CX
	CMPQ CX, dst_len+8(FP)
	JGT  end
	LEAQ 8(AT), CX
	CMPQ CX, data_len+32(FP)
	JGT  end
	LEAL -const_leastUsualWidth(WIDTHS), CX
	CMPB CX, $(const_mostUsualWidth-const_leastUsualWidth)
	JHI  end

	SHLXQ LEFT, (SRC)(AT*1), CX
	ORQ   CX, BITS
	MOVL  LEFT, CX
	XORL  $63, CX
	SHRL  $3, CX
	ADDQ  CX, AT
	ORL   $56, LEFT

	READ_ONE(0)
	READ_ONE(4)
	READ_ONE(8)
	READ_ONE(12)
	ANDL $63, LEFT
	ADDQ $4, DONE
	JMP  four

end:
	MOVQ cursor+48(FP), CX
	MOVQ BITS, usualCursor_word(CX)
	MOVQ LEFT, usualCursor_left(CX)
	MOVQ AT, usualCursor_at(CX)
	MOVQ WIDTHS, usualCursor_widths(CX)
	MOVQ SIZES, usualCursor_sizes(CX)
	MOVQ DONE, done+64(FP)
	RET
