package plantest

import (
	"slices"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// Positions in the sizes that every function here shares.
const (
	one program.Size = iota
	n
	four
	bytes
	chunk
	chunkLessOne
	roundedUp
	tasks
	local
	limit
	belowLimit
)

// Limit is the least length that the functions' guard refuses.
const Limit = 1 << 40

func function(name string, inputs ...program.Param) program.Function {
	constant := func(value int64) program.SizeOp { return program.SizeOp{Code: program.SizeConst, A: value} }
	op := func(code program.SizeCode, a, b program.Size) program.SizeOp {
		return program.SizeOp{Code: code, A: int64(a), B: int64(b)}
	}
	return program.Function{
		Name:    name,
		Symbols: []program.Symbol{{Name: "n", Typical: 1024}},
		Sizes: []program.SizeOp{
			one: constant(1), n: {Code: program.SizeSymbol}, four: constant(4), bytes: op(program.SizeMul, n, four),
			chunk: constant(256), chunkLessOne: constant(255), roundedUp: op(program.SizeAdd, n, chunkLessOne),
			tasks: op(program.SizeDiv, roundedUp, chunk), local: constant(1024),
			limit: constant(Limit), belowLimit: op(program.SizeLess, n, limit),
		},
		Inputs:  inputs,
		Outputs: []program.Param{vector("y", ndarray.Float32)},
		Guards:  []program.Guard{{Holds: belowLimit, Message: "n is too large"}},
	}
}

func vector(name string, dtype ndarray.DType) program.Param {
	return program.Param{Name: name, DType: dtype, Shape: []program.Size{n}}
}

func buffer(kind program.ArgKind, index int) program.Arg {
	return program.Arg{Kind: kind, Index: index, DType: ndarray.Float32, Shape: []program.Size{n}}
}

var (
	x      = buffer(program.ArgInput, 0)
	y      = buffer(program.ArgOutput, 0)
	scale  = program.Arg{Kind: program.ArgConstant, DType: ndarray.Float32}
	length = program.Arg{Kind: program.ArgSize, Index: int(n)}
)

func kernel(name string, args ...program.Arg) program.Step {
	return program.Step{Name: name, Args: args, Grid: [3]program.Size{tasks}, Local: local, Sources: []string{name + "d"}, Flops: n, Bytes: bytes}
}

// Chain returns "chain", which scales x, adds one, and then reverses it turns times, in a step each.
func Chain(turns int) program.Function {
	f := function("chain", vector("x", ndarray.Float32))
	f.Steps = []program.Step{kernel("affine", x, scale, buffer(program.ArgScratch, 0), length)}
	for turn := range turns {
		f.Scratch = append(f.Scratch, program.Scratch{Bytes: bytes, First: turn, Last: turn + 1})
		f.Steps = append(f.Steps, kernel("reverse", buffer(program.ArgScratch, turn), buffer(program.ArgScratch, turn+1), length))
	}
	f.Steps[turns].Args[len(f.Steps[turns].Args)-2] = y
	return f
}

// WantChain returns what Chain computes.
func WantChain(x []float32, scale float32, turns int) []float32 {
	want := make([]float32, len(x))
	for i := range want {
		want[i] = float32(x[i]*scale) + 1
	}
	if turns%2 == 1 {
		slices.Reverse(want)
	}
	return want
}

// Gather returns "gather": y = x[index], where all three have one length.
func Gather() program.Function {
	f := function("gather", vector("x", ndarray.Float32), vector("index", ndarray.Int64))
	f.Steps = []program.Step{kernel("gather", x, length, buffer(program.ArgInput, 1), y, length, program.Arg{Kind: program.ArgStatus})}
	f.Faults = []string{"an index of x is out of range"}
	return f
}

// Outside returns "outside", which reverses x, calls Extern(reversed, scale, n, 0.5, "text", result), and
// reverses the result.
func Outside() program.Function {
	f := function("outside", vector("x", ndarray.Float32))
	before, after := buffer(program.ArgScratch, 0), buffer(program.ArgScratch, 1)
	f.Scratch = []program.Scratch{{Bytes: bytes, First: 0, Last: 1}, {Bytes: bytes, First: 1, Last: 2}}
	f.Steps = []program.Step{
		kernel("reverse", x, before, length),
		{Name: Extern, Extern: true, Args: []program.Arg{
			before, scale, length, {Kind: program.ArgFloat, Float: 0.5}, {Kind: program.ArgString, Text: "text"}, after,
		}},
		kernel("reverse", after, y, length),
	}
	return f
}

// Calls returns "calls", which calls the named extern with x and y, count times.
func Calls(name string, count int) program.Function {
	f := function("calls", vector("x", ndarray.Float32))
	f.Steps = slices.Repeat([]program.Step{{Name: name, Extern: true, Args: []program.Arg{x, y}}}, count)
	return f
}

// Spin returns "spin", with a task for each element of cycles in each of its steps. A task takes about cycles[0]
// cycles, and adds one to its element of counts.
func Spin(steps int) program.Function {
	f := function("spin", vector("cycles", ndarray.Int64))
	f.Outputs = []program.Param{vector("counts", ndarray.Int64)}
	step := kernel("spin", x, y)
	step.Grid[0] = n
	f.Steps = slices.Repeat([]program.Step{step}, steps)
	return f
}
