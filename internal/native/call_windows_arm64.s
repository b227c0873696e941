#include "textflag.h"

GLOBL ·thunkAddress(SB), NOPTR|RODATA, $8
DATA ·thunkAddress(SB)/8, $thunk<>(SB)

// void thunk(a, b, c, function, top). The convention is the same on both sides, so only the stack changes.
TEXT thunk<>(SB), NOSPLIT|NOFRAME, $0
	MOVD  RSP, R9
	STP.W (R9, R30), -16(R4)
	MOVD  R4, RSP
	CALL  (R3)
	LDP   (RSP), (R9, R30)
	MOVD  R9, RSP
	RET
