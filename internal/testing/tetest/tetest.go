// Package tetest draws functions of every kernel family, with inputs for them, for property tests.
// A family and a seed always give the same function.
package tetest

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Arrays are a function's inputs or outputs, by name.
type Arrays = map[string]*ndarray.NDArray

// Drawn is a function and inputs to call it with: one set, or several if it has symbolic sizes or control flow.
type Drawn struct {
	Func      *te.Func
	Inputs    []Arrays
	Tolerance testenv.Tolerance
}

var families = map[string]func(*drawer) []*te.Tensor{
	"map": (*drawer).maps, "reduction": (*drawer).reduction, "window": (*drawer).window, "matmul": (*drawer).matmul,
	"convolution": (*drawer).convolution, "attention": (*drawer).attention, "scan": (*drawer).scan, "sort": (*drawer).sort,
	"scatter": (*drawer).scatter, "gather": (*drawer).gather, "network": (*drawer).network, "quantised": (*drawer).quantised,
	"cached": (*drawer).cached,
}

// Families lists what Draw takes, apart from Nests and Flows.
func Families() []string { return slices.Sorted(maps.Keys(families)) }

// Draw returns a function of a family, named after the family and the seed.
func Draw(family string, seed int) Drawn {
	stream := fnv.New64a()
	fmt.Fprint(stream, family)
	source := rand.NewPCG(uint64(seed), stream.Sum64())
	d := &drawer{Rand: rand.New(source), source: source, sizes: map[string][calls]int{}}
	draw := families[family]
	switch family {
	case Nests:
		draw = (*drawer).nest
	case Flows:
		draw = (*drawer).flow
	}
	outputs := draw(d)
	for i, out := range outputs {
		outputs[i] = out.Named(fmt.Sprint("y", i))
	}
	drawn := Drawn{Func: te.NewFunc(fmt.Sprintf("%s_%d", family, seed), d.inputs, outputs...), Inputs: d.arrays[:1], Tolerance: d.tolerance}
	if len(d.sizes) > 0 || family == Flows {
		drawn.Inputs = d.arrays[:]
	}
	if d.chance(2) {
		typical := map[string]int{}
		for name, values := range d.sizes {
			typical[name] = max(values[0], 1)
		}
		drawn.Func = drawn.Func.Typical(typical)
	}
	return drawn
}

// Node returns what the compiler sees of a function.
func Node(fn *te.Func) *ir.Func { return must((*ir.Handle)(fn).Func()) }

// Array returns an array of any type with the given values, converted.
func Array[T ndarray.Element](dtype ndarray.DType, shape []int, values ...T) *ndarray.NDArray {
	return must(must(ndarray.FromSlice(values, shape...)).Cast(dtype))
}

// Fill returns an array whose element at each row-major position is value(position), converted.
func Fill[T ndarray.Element](dtype ndarray.DType, shape []int, value func(position int) T) *ndarray.NDArray {
	values := make([]T, must(ndarray.ByteSize(ndarray.Uint8, shape...)))
	for i := range values {
		values[i] = value(i)
	}
	return Array(dtype, shape, values...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// calls is how many sets of inputs a function with symbolic sizes gets.
const calls = 3

type drawer struct {
	*rand.Rand
	source    *rand.PCG
	sizes     map[string][calls]int
	inputs    []*te.Tensor
	arrays    [calls]Arrays
	tolerance testenv.Tolerance
}

func pick[T any](d *drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

// chance is true one time in n.
func (d *drawer) chance(n int) bool { return d.IntN(n) == 0 }

// DTypes lists every element type.
var DTypes = []ndarray.DType{
	ndarray.Bool, ndarray.Int8, ndarray.Int16, ndarray.Int32, ndarray.Int64, ndarray.Uint8, ndarray.Uint16, ndarray.Uint32,
	ndarray.Uint64, ndarray.Float16, ndarray.BFloat16, ndarray.Float32, ndarray.Float64,
}

// Tolerance returns what a few operators in a row may lose in a type.
func Tolerance(dtype ndarray.DType) testenv.Tolerance {
	return map[ndarray.DType]testenv.Tolerance{
		ndarray.Float16: testenv.Float16, ndarray.BFloat16: testenv.BFloat16, ndarray.Float32: testenv.Float32, ndarray.Float64: testenv.Float64,
	}[dtype]
}

func (d *drawer) use(dtype ndarray.DType) ndarray.DType {
	d.tolerance = max(d.tolerance, Tolerance(dtype))
	return dtype
}

func (d *drawer) float() ndarray.DType {
	if d.chance(2) {
		return d.use(ndarray.Float32)
	}
	return d.use(pick(d, ndarray.Float32, ndarray.Float16, ndarray.Float16, ndarray.BFloat16, ndarray.Float64))
}

// number draws any type but bool.
func (d *drawer) number() ndarray.DType {
	if d.chance(3) {
		return d.use(pick(d, DTypes[1:]...))
	}
	return d.float()
}

// awkward are the extents around which vectors and tiles have their edges.
var awkward = []int{1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 127, 128, 129, 200, 256, 257, 384, 1000, 1027, 4096, 20011}

// extent draws from least to most.
func (d *drawer) extent(least, most int) int {
	fitting := slices.DeleteFunc(slices.Clone(awkward), func(n int) bool { return n < least || n > most })
	return pick(d, append(fitting, least, most, least+d.IntN(most-least+1))...)
}

// size draws a constant extent, or sometimes a symbolic one. Only the second can be zero.
func (d *drawer) size(least, most int) te.Expr {
	if !d.chance(4) {
		return te.Const(d.extent(max(least, 1), most))
	}
	name := fmt.Sprint("s", len(d.sizes))
	d.sizes[name] = [calls]int{d.extent(max(least, 1), most), d.extent(max(least, 1), most), pick(d, least, d.extent(least, most))}
	return te.Size(name)
}

// shape draws rank sizes of at least least, with up to about elements in all.
func (d *drawer) shape(rank, least, elements int) te.Shape {
	shape := make(te.Shape, rank)
	for _, axis := range d.Perm(rank) {
		shape[axis] = d.size(least, max(elements, 2))
		elements /= d.largest(shape[axis])
	}
	return shape
}

// values returns what a constant or a symbolic size is in each call.
func (d *drawer) values(size te.Expr) [calls]int {
	if n, ok := size.Int(); ok {
		return [calls]int{n, n, n}
	}
	return d.sizes[size.String()]
}

func (d *drawer) largest(size te.Expr) int {
	values := d.values(size)
	return slices.Max(values[:])
}

// elements draws floats that every type holds and whose sums are exact, so that little hides in rounding, and
// integers that are either small or anything.
func (d *drawer) elements(dtype ndarray.DType, shape []int) *ndarray.NDArray {
	switch {
	case dtype.IsFloat():
		return Fill(dtype, shape, func(int) float64 { return float64(d.IntN(65)-32) / 16 })
	case dtype == ndarray.Bool:
		return Fill(dtype, shape, func(int) bool { return !d.chance(3) })
	}
	return Fill(dtype, shape, func(int) int64 { return pick(d, int64(d.Uint64()), d.Int64N(9)-4, d.Int64N(201)-100) })
}

func (d *drawer) inputOf(dtype ndarray.DType, shape te.Shape, array func(call int, shape []int) *ndarray.NDArray) *te.Tensor {
	name := fmt.Sprint("x", len(d.inputs))
	for call := range calls {
		if d.arrays[call] == nil {
			d.arrays[call] = Arrays{}
		}
		d.arrays[call][name] = array(call, ir.Map(shape, func(size te.Expr) int { return d.values(size)[call] }))
	}
	d.inputs = append(d.inputs, te.Placeholder(name, dtype, shape...))
	return d.inputs[len(d.inputs)-1]
}

func (d *drawer) input(dtype ndarray.DType, shape ...te.Expr) *te.Tensor {
	return d.inputOf(dtype, shape, func(_ int, shape []int) *ndarray.NDArray { return d.elements(dtype, shape) })
}

// indices draws an input of positions in [-limit, limit).
func (d *drawer) indices(limit te.Expr, shape ...te.Expr) *te.Tensor {
	dtype := pick(d, ndarray.Int32, ndarray.Int64)
	return d.inputOf(dtype, shape, func(call int, shape []int) *ndarray.NDArray {
		n := int64(d.values(limit)[call])
		return Fill(dtype, shape, func(int) int64 { return d.Int64N(2*n) - n })
	})
}

// weights draws a constant, if the shape allows one, or sometimes an input.
func (d *drawer) weights(dtype ndarray.DType, shape ...te.Expr) *te.Tensor {
	if !isFixed(shape...) || d.chance(4) {
		return d.input(dtype, shape...)
	}
	return te.Constant("w", d.elements(dtype, ir.Map(shape, d.largest)))
}

func isFixed(sizes ...te.Expr) bool {
	return !slices.ContainsFunc(sizes, func(size te.Expr) bool { _, ok := size.Int(); return !ok })
}
