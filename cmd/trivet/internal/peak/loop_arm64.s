#include "textflag.h"

#define CLEAR(r) VEOR r.B16, r.B16, r.B16
#define MULTIPLY_ADD(r) VFMLA V24.S4, V24.S4, r.S4
#define EACH(op) \
	op(V0); op(V1); op(V2); op(V3); op(V4); op(V5); op(V6); op(V7); op(V8); op(V9); op(V10); op(V11); \
	op(V12); op(V13); op(V14); op(V15); op(V16); op(V17); op(V18); op(V19); op(V20); op(V21); op(V22); op(V23)

TEXT ·neon(SB), NOSPLIT, $0-8
	MOVD steps+0(FP), R0
	EACH(CLEAR)
	CLEAR(V24)
again:
	EACH(MULTIPLY_ADD)
	SUBS $1, R0
	BNE  again
	RET
