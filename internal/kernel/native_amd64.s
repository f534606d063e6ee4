//go:build !noasm

#include "go_asm.h"
#include "textflag.h"

// func invoke(c *Call, t int)
TEXT ·invoke(SB), NOSPLIT, $0-16
	MOVQ c+0(FP), AX
	MOVL Call_routine(AX), AX
	LEAQ ·routines(SB), CX
	MOVQ (CX)(AX*8), AX
	JMP  AX

// func readControl() (control uint32)
TEXT ·readControl(SB), NOSPLIT, $0-4
	STMXCSR control+0(FP)
	RET

// func writeControl(control uint32)
TEXT ·writeControl(SB), NOSPLIT, $0-4
	LDMXCSR control+0(FP)
	RET
