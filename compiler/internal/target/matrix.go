package target

import (
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Matrix is an instruction with which one wave adds A[M,K] times the transpose of B[N,K] to C[M,N].
type Matrix struct {
	Name string // the PTX instruction, or the builtin
	// WGMMA is the types as wgmma spells them, if Hopper has that instruction too.
	WGMMA   string
	Types   Types
	TF32    bool // float32 inputs lose all but 10 bits of their fraction
	M, N, K int
	A, B, C Fragment
	// ShortSums says that the sums keep only about as many bits as a half has.
	ShortSums bool
	// Cycles is how long the instruction occupies its SIMD, where the vendor publishes that.
	Cycles int
	// Controls are a builtin's arguments after its three matrices.
	Controls string
	// SignsFirst says that a builtin takes before each operand whether it is signed.
	SignsFirst bool
	// Cooperative marks Vulkan's, which has no name and no fragments.
	Cooperative bool
}

// Types are those of a product's two operands, and of its sums.
type Types struct {
	A, B, Sum ndarray.DType
	// FormatA and FormatB are set if the operands' bytes are 8-bit floats.
	FormatA, FormatB ir.Float8
}

// floats returns the types of a product of two inputs that is summed in float32.
func floats(input ndarray.DType) Types { return Types{A: input, B: input, Sum: ndarray.Float32} }

// Fragment says which elements of a matrix each lane of a wave holds. Lanes and a lane's elements
// are numbered in binary: each bit that is set moves the position by one Step. Lanes that are no step apart hold copies.
type Fragment struct {
	Lane, Element []Step
}

// Step is a distance in a matrix.
type Step struct{ Row, Column int }

// Elements returns how many elements each lane holds.
func (f Fragment) Elements() int { return 1 << len(f.Element) }

// Lanes returns how many hold the matrix.
func (f Fragment) Lanes() int { return 1 << len(f.Lane) }

// LanesPerRow returns how many of them share each row.
func (f Fragment) LanesPerRow() int {
	lanes := 1
	for _, step := range f.Lane {
		if step.Column != 0 {
			lanes *= 2
		}
	}
	return lanes
}

// At returns the position of one element of one lane.
func (f Fragment) At(lane, element int) (row, column int) {
	add := func(bits int, steps []Step) {
		for bit, step := range steps {
			row += (bits >> bit & 1) * step.Row
			column += (bits >> bit & 1) * step.Column
		}
	}
	add(lane, f.Lane)
	add(element, f.Element)
	return row, column
}

func rows(distances ...int) (steps []Step) {
	for _, d := range distances {
		steps = append(steps, Step{Row: d})
	}
	return steps
}

func columns(distances ...int) (steps []Step) {
	for _, d := range distances {
		steps = append(steps, Step{Column: d})
	}
	return steps
}
