//go:build !noasm

#include "go_asm.h"
#include "textflag.h"

// T is the arrangement of a vector: S4 or D2. The sums of row r start at V(4r).
// V16 to V19 hold a row of b or of the addend, V20 to V23 a column of a, and V24 ones.

#define ROWS(field) \
	LDP field(R0), (R1, R2); \
	LDP (field+16)(R0), (R3, R4)

// EACH applies a macro to the four rows: their pointer, their element of a, and their sums.
#define EACH(F, T) \
	F(T, R1, V20, V0, V1, V2, V3); \
	F(T, R2, V21, V4, V5, V6, V7); \
	F(T, R3, V22, V8, V9, V10, V11); \
	F(T, R4, V23, V12, V13, V14, V15)

#define CLEAR(T, at, x, s0, s1, s2, s3) \
	VMOVI $0, s0.B16; \
	VMOVI $0, s1.B16; \
	VMOVI $0, s2.B16; \
	VMOVI $0, s3.B16

#define WIDE_LOAD(T, at) VLD1 (at), [V16.T, V17.T, V18.T, V19.T]
#define NARROW_LOAD(T, at) VLD1 (at), [V16.T]

#define NARROW_ADD(T, x, s0, s1, s2, s3) VFMLA x.T, V16.T, s0.T
#define WIDE_ADD(T, x, s0, s1, s2, s3) \
	VFMLA x.T, V16.T, s0.T; \
	VFMLA x.T, V17.T, s1.T; \
	VFMLA x.T, V18.T, s2.T; \
	VFMLA x.T, V19.T, s3.T

#define NEXT(T, at, x) VLD1R (at), [x.T]; ADD R7, at
#define WIDE_TERM(T, at, x, s0, s1, s2, s3) NEXT(T, at, x); WIDE_ADD(T, x, s0, s1, s2, s3)
#define NARROW_TERM(T, at, x, s0, s1, s2, s3) NEXT(T, at, x); NARROW_ADD(T, x, s0, s1, s2, s3)

// The assembler has no vector addition, so the addend is multiplied by one.
#define WIDE_ADDEND(T, at, x, s0, s1, s2, s3) WIDE_LOAD(T, at); WIDE_ADD(T, V24, s0, s1, s2, s3)
#define NARROW_ADDEND(T, at, x, s0, s1, s2, s3) NARROW_LOAD(T, at); NARROW_ADD(T, V24, s0, s1, s2, s3)

#define WIDE_STORE(T, at, x, s0, s1, s2, s3) VST1 [s0.T, s1.T, s2.T, s3.T], (at)
#define NARROW_STORE(T, at, x, s0, s1, s2, s3) VST1 [s0.T], (at)

// Every addend is read before any row is stored, since a repeated row may be its own addend.
#define TILE(T, one, LOAD, TERM, ADDEND, STORE) \
	MOVD $one, R1; \
	VDUP R1, V24.T; \
	MOVD neonTile_b(R0), R5; \
	MOVD neonTile_depth(R0), R6; \
	MOVD neonTile_stepA(R0), R7; \
	MOVD neonTile_stepB(R0), R8; \
	ROWS(neonTile_a); \
	EACH(CLEAR, T); \
term: \
	LOAD(T, R5); \
	ADD R8, R5; \
	EACH(TERM, T); \
	SUB $1, R6; \
	CBNZ R6, term; \
	ROWS(neonTile_addend); \
	EACH(ADDEND, T); \
	ROWS(neonTile_c); \
	EACH(STORE, T); \
	RET

#define ONE_SINGLE 0x3f800000
#define ONE_DOUBLE 0x3ff0000000000000

TEXT ·wideTileSingle(SB), NOSPLIT, $0-8
	MOVD tile+0(FP), R0
	TILE(S4, ONE_SINGLE, WIDE_LOAD, WIDE_TERM, WIDE_ADDEND, WIDE_STORE)

TEXT ·wideTileDouble(SB), NOSPLIT, $0-8
	MOVD tile+0(FP), R0
	TILE(D2, ONE_DOUBLE, WIDE_LOAD, WIDE_TERM, WIDE_ADDEND, WIDE_STORE)

TEXT ·narrowTileSingle(SB), NOSPLIT, $0-8
	MOVD tile+0(FP), R0
	TILE(S4, ONE_SINGLE, NARROW_LOAD, NARROW_TERM, NARROW_ADDEND, NARROW_STORE)

TEXT ·narrowTileDouble(SB), NOSPLIT, $0-8
	MOVD tile+0(FP), R0
	TILE(D2, ONE_DOUBLE, NARROW_LOAD, NARROW_TERM, NARROW_ADDEND, NARROW_STORE)
