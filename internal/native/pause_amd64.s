//go:build linux || darwin || windows

#include "textflag.h"

TEXT ·Pause(SB), NOSPLIT|NOFRAME, $0-0
	PAUSE
	RET
