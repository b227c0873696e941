package program

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// errOverflow is the error of symbols so large that a size leaves 64 bits.
var errOverflow = errors.New("a size overflows 64 bits")

// Evaluate returns the value of each of Sizes. The function is valid, and there is a value for each symbol.
func (f *Function) Evaluate(symbols []int64) ([]int64, error) { return f.EvaluateInto(nil, symbols) }

// EvaluateInto is Evaluate, in the memory of an earlier result.
func (f *Function) EvaluateInto(values, symbols []int64) ([]int64, error) {
	values = slices.Grow(values[:0], len(f.Sizes))[:len(f.Sizes)]
	for i := range f.Sizes {
		if !f.update(values, symbols, Size(i)) {
			return nil, errOverflow
		}
	}
	return values, nil
}

// Dependents lists, in order, the sizes that follow from a symbol.
func (f *Function) Dependents(symbol int) []Size {
	dependents, follows := []Size{}, make([]bool, len(f.Sizes))
	for i, op := range f.Sizes {
		switch op.Code {
		case SizeConst, SizeFloatConst:
		case SizeSymbol:
			follows[i] = op.A == int64(symbol)
		default:
			follows[i] = follows[op.A] || follows[op.B]
		}
		if follows[i] {
			dependents = append(dependents, Size(i))
		}
	}
	return dependents
}

// Update works out some of the sizes again, in values, and reports whether they all fit 64 bits.
func (f *Function) Update(values, symbols []int64, sizes []Size) bool {
	for _, size := range sizes {
		if !f.update(values, symbols, size) {
			return false
		}
	}
	return true
}

func (f *Function) update(values, symbols []int64, size Size) (fits bool) {
	switch op := &f.Sizes[size]; op.Code {
	case SizeConst, SizeFloatConst:
		values[size] = op.A
	case SizeSymbol:
		values[size] = symbols[op.A]
	default:
		values[size], fits = op.Code.apply(values[op.A], values[op.B])
		return fits
	}
	return true
}

func (code SizeCode) apply(a, b int64) (result int64, fits bool) {
	if code.isFloat() {
		return code.applyFloat(a, b)
	}
	switch code {
	case SizeAdd:
		return a + b, (a+b > a) == (b > 0)
	case SizeMul:
		return a * b, b == 0 || a*b/b == a && (a != math.MinInt64 || b != -1)
	case SizeDiv, SizeMod:
		if b == 0 {
			return 0, true
		}
		quotient, remainder := a/b, a%b
		if remainder != 0 && (remainder < 0) != (b < 0) {
			quotient, remainder = quotient-1, remainder+b
		}
		if code == SizeMod {
			return remainder, true
		}
		return quotient, a != math.MinInt64 || b != -1
	case SizeMin:
		return min(a, b), true
	case SizeMax:
		return max(a, b), true
	}
	if code == SizeLess && a < b || code == SizeEqual && a == b {
		return 1, true
	}
	return 0, true
}

var sizeFormats = [...]string{
	SizeAdd: "(%s + %s)", SizeMul: "(%s * %s)", SizeDiv: "(%s / %s)", SizeMod: "(%s %% %s)",
	SizeMin: "min(%s, %s)", SizeMax: "max(%s, %s)", SizeLess: "(%s < %s)", SizeEqual: "(%s == %s)",
	SizeToFloat: "%[1]s", SizeToSingle: "%[1]s", SizeToWhole: "int(%[1]s)", SizeFloatAdd: "(%s + %s)", SizeFloatMul: "(%s * %s)",
	SizeFloatDiv: "(%s / %s)", SizeFloatMax: "max(%s, %s)",
	SizeFloatLess: "(%s < %s)", SizeFloor: "floor(%[1]s)", SizeRound: "round(%[1]s)", SizeSqrt: "sqrt(%[1]s)",
}

// Formula spells a size for people, such as "batch" or "(height + 1) / 2". A long one is cut short.
func (f *Function) Formula(size Size) string {
	const longest = 24 // operations; sizes share their parts, so the full text could be exponential
	budget := longest
	var spell func(position int64) string
	spell = func(position int64) string {
		switch op := f.Sizes[position]; {
		case op.Code == SizeConst:
			return strconv.FormatInt(op.A, 10)
		case op.Code == SizeSymbol:
			return f.Symbols[op.A].Name
		case op.Code == SizeFloatConst:
			return strconv.FormatFloat(math.Float64frombits(uint64(op.A)), 'g', -1, 32)
		case budget == 0:
			return "..."
		case op.Code.isFloat() && op.A == op.B:
			budget--
			operand := spell(op.A)
			return fmt.Sprintf(sizeFormats[op.Code], operand, operand)
		default:
			budget--
			return fmt.Sprintf(sizeFormats[op.Code], spell(op.A), spell(op.B))
		}
	}
	text := spell(int64(size))
	if budget < longest && text[0] == '(' {
		return text[1 : len(text)-1]
	}
	return text
}

// Place is an axis of an input.
type Place struct{ Input, Axis int }

// Places returns the first axis that gives each symbol its value. Input is -1 for a symbol that has none.
func (f *Function) Places() []Place {
	places := make([]Place, len(f.Symbols))
	for i := range places {
		places[i].Input = -1
	}
	for input, param := range f.Inputs {
		for axis, size := range param.Shape {
			if op := f.Sizes[size]; op.Code == SizeSymbol && places[op.A].Input < 0 {
				places[op.A] = Place{input, axis}
			}
		}
	}
	return places
}
