#include "textflag.h"

GLOBL ·thunkAddress(SB), NOPTR|RODATA, $8
DATA ·thunkAddress(SB)/8, $thunk<>(SB)

// Windows expects these to be preserved, and System V code does not do so. They are kept on the new stack.
#define EACH_SAVED(scalar, vector) \
	vector(X6, 0); vector(X7, 16); vector(X8, 32); vector(X9, 48); vector(X10, 64); \
	vector(X11, 80); vector(X12, 96); vector(X13, 112); vector(X14, 128); vector(X15, 144); \
	scalar(DI, 160); scalar(SI, 168)
#define CALLERS_SP 176
#define SAVED_BYTES 192

#define SAVE_SCALAR(r, at) MOVQ r, at(R10)
#define SAVE_VECTOR(r, at) MOVUPS r, at(R10)
#define RESTORE_SCALAR(r, at) MOVQ at(R10), r
#define RESTORE_VECTOR(r, at) MOVUPS at(R10), r

// void thunk(a, b, c, function, top), in Windows' convention.
TEXT thunk<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ 40(SP), R10
	SUBQ $SAVED_BYTES, R10
	EACH_SAVED(SAVE_SCALAR, SAVE_VECTOR)
	MOVQ SP, CALLERS_SP(R10)
	MOVQ CX, DI
	MOVQ DX, SI
	MOVQ R8, DX
	MOVQ R10, SP
	CALL R9
	MOVQ SP, R10
	MOVQ CALLERS_SP(R10), SP
	EACH_SAVED(RESTORE_SCALAR, RESTORE_VECTOR)
	RET
