package program

// Size is a position in a function's Sizes: the integer that the operation there yields.
type Size int

// SizeOp is one instruction of the straight-line program that turns symbols into every other size.
type SizeOp struct {
	Code SizeCode
	// A and B are the positions of earlier operations, except where the code says otherwise.
	A, B int64
}

// SizeCode selects a size operation.
type SizeCode uint8

// The size operations. Overflow refuses the call; dividing by zero yields zero.
const (
	SizeConst  SizeCode = iota + 1 // the number A
	SizeSymbol                     // the value of Symbols[A]
	SizeAdd
	SizeMul
	SizeDiv // rounds down
	SizeMod // has the sign of B
	SizeMin
	SizeMax
	SizeLess  // 1 or 0
	SizeEqual // 1 or 0
)
