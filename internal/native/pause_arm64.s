//go:build linux || darwin || windows

#include "textflag.h"

// YIELD takes no time on most Arm cores, and this takes some.
TEXT ·Pause(SB), NOSPLIT|NOFRAME, $0-0
	ISB $15
	RET
