package program

import "math"

// The size operations of format version 2. A float is held as the bits of a float64. Those of one operand have B = A.
// They are numbered apart, so that integer operations can still be added.
const (
	SizeFloatConst SizeCode = iota + 32 // the float whose bits are A
	SizeToFloat
	SizeToWhole // truncates, with NaN as 0; past 2⁴⁸ it refuses the call
	SizeToSingle
	SizeFloatAdd
	SizeFloatMul
	SizeFloatDiv
	SizeFloatMax
	SizeFloatLess // 1 or 0
	SizeFloor
	SizeRound // ties to even
	SizeSqrt
)

func (code SizeCode) isFloat() bool { return code >= SizeFloatConst && code <= SizeSqrt }

func (code SizeCode) applyFloat(a, b int64) (result int64, fits bool) {
	x, y := math.Float64frombits(uint64(a)), math.Float64frombits(uint64(b))
	switch code {
	case SizeToWhole:
		if math.IsNaN(x) {
			return 0, true
		}
		return int64(x), math.Abs(x) <= MaxExtent
	case SizeFloatLess:
		if x < y {
			return 1, true
		}
		return 0, true
	case SizeToFloat:
		x = float64(a)
	case SizeToSingle:
		x = float64(float32(x))
	case SizeFloatAdd:
		x += y
	case SizeFloatMul:
		x *= y
	case SizeFloatDiv:
		x /= y
	case SizeFloatMax:
		x = max(x, y)
	case SizeFloor:
		x = math.Floor(x)
	case SizeRound:
		x = math.RoundToEven(x)
	default:
		x = math.Sqrt(x)
	}
	return int64(math.Float64bits(x)), true
}
