#include "textflag.h"

#define EACH_X(op) op(X0); op(X1); op(X2); op(X3); op(X4); op(X5); op(X6); op(X7); op(X8); op(X9); op(X10); op(X11)
#define EACH_Y(op) op(Y0); op(Y1); op(Y2); op(Y3); op(Y4); op(Y5); op(Y6); op(Y7); op(Y8); op(Y9); op(Y10); op(Y11)
#define EACH_Z(op) op(Z0); op(Z1); op(Z2); op(Z3); op(Z4); op(Z5); op(Z6); op(Z7); op(Z8); op(Z9); op(Z10); op(Z11)

#define CLEAR(r) XORPS r, r
#define MULTIPLY_ADD_X(r) MULPS X12, r; ADDPS X12, r
#define MULTIPLY_ADD_Y(r) VFMADD231PS Y12, Y12, r
#define MULTIPLY_ADD_Z(r) VFMADD231PS Z12, Z12, r

TEXT ·avx512(SB), NOSPLIT, $0-8
	MOVQ steps+0(FP), CX
	VZEROALL
again:
	EACH_Z(MULTIPLY_ADD_Z)
	DECQ CX
	JNZ  again
	VZEROUPPER
	RET

TEXT ·avx2(SB), NOSPLIT, $0-8
	MOVQ steps+0(FP), CX
	VZEROALL
again:
	EACH_Y(MULTIPLY_ADD_Y)
	DECQ CX
	JNZ  again
	VZEROUPPER
	RET

TEXT ·sse(SB), NOSPLIT, $0-8
	MOVQ steps+0(FP), CX
	EACH_X(CLEAR)
	CLEAR(X12)
again:
	EACH_X(MULTIPLY_ADD_X)
	DECQ CX
	JNZ  again
	RET
