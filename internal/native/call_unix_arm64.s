//go:build linux || darwin

#include "textflag.h"

#ifdef GOOS_linux
// rt_sigprocmask(SIG_SETMASK, set, old, 8), if R20 is not zero.
#define SET_SIGNAL_MASK(set, old) \
	CBZ  R20, 7(PC);   \
	MOVD $2, R0;       \
	ADD  $set, RSP, R1; \
	ADD  $old, RSP, R2; \
	MOVD $8, R3;       \
	MOVD $135, R8;     \
	SVC
#else
#define SET_SIGNAL_MASK(set, old)
#endif

// The callee preserves R19 and R20.
TEXT ·callOnStack(SB), NOSPLIT, $16-41
	MOVBU masked+40(FP), R20
	MOVD  $-1, R0
	MOVD  R0, 8(RSP)
	SET_SIGNAL_MASK(8, 16)
	MOVD  top+0(FP), R10
	MOVD  function+8(FP), R9
	MOVD  a+16(FP), R0
	MOVD  b+24(FP), R1
	MOVD  c+32(FP), R2
	MOVD  RSP, R19
	MOVD  R10, RSP
	CALL  (R9)
	MOVD  R19, RSP
	SET_SIGNAL_MASK(16, 8)
	RET
