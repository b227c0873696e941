//go:build linux || darwin

#include "textflag.h"

TEXT ·callOnStack(SB), NOSPLIT|NOFRAME, $0-41
	MOVQ top+0(FP), R10
	MOVQ function+8(FP), AX
	MOVQ a+16(FP), DI
	MOVQ b+24(FP), SI
	MOVQ c+32(FP), DX
	MOVQ SP, BX // the callee preserves BX
	MOVQ R10, SP
	CALL AX
	MOVQ BX, SP
	RET
