package machine

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// maxMatrixInput is the number of elements in the largest A or B.
const maxMatrixInput = 512

// element reads element e of the vector that a lane holds in consecutive registers.
type element func(registers []row, lane, e int) float64

var matrixElements = map[string]element{
	"f64":  func(r []row, lane, e int) float64 { return math.Float64frombits(join(r[2*e][lane], r[2*e+1][lane])) },
	"f32":  func(r []row, lane, e int) float64 { return float64(math.Float32frombits(r[e][lane])) },
	"xf32": func(r []row, lane, e int) float64 { return float64(math.Float32frombits(r[e][lane] &^ (1<<13 - 1))) },
	"f16":  func(r []row, lane, e int) float64 { return float64(halfToFloat(r[e/2][lane] >> (e % 2 * 16))) },
	"bf16": func(r []row, lane, e int) float64 {
		return float64(math.Float32frombits(r[e/2][lane] >> (e % 2 * 16) << 16))
	},
	"i8": func(r []row, lane, e int) float64 { return float64(int8(r[e/4][lane] >> (e % 4 * 8))) },
	"u8": func(r []row, lane, e int) float64 { return float64(uint8(r[e/4][lane] >> (e % 4 * 8))) },
}

// elementOf returns the reader of an instruction's A or B.
func elementOf(in *isa.Inst, source int) element {
	switch name := in.Matrix.Elements[source]; {
	case name == "iu8" && in.Signs[source]:
		return matrixElements["i8"]
	case name == "iu8":
		return matrixElements["u8"]
	case name == "fp8":
		return float8Element(3, in.Processor == isa.GFX942)
	case name == "bf8":
		return float8Element(2, in.Processor == isa.GFX942)
	default:
		return matrixElements[name]
	}
}

// float8Element reads OCP's formats, or gfx942's FNUZ: its bias is one higher, and the sign alone is its only NaN.
func float8Element(fractionBits int, isFNUZ bool) element {
	const sign = 0x80
	var values [256]float64
	topExponent := (sign - 1) >> fractionBits
	bias := topExponent/2 + int(bit(isFNUZ))
	for code := range sign {
		exponent, fraction := code>>fractionBits, code&(1<<fractionBits-1)
		value := math.Ldexp(float64(min(exponent, 1)<<fractionBits|fraction), max(exponent, 1)-bias-fractionBits)
		switch hasInfinity := fractionBits == 2; {
		case isFNUZ || exponent < topExponent:
		case hasInfinity && fraction == 0:
			value = math.Inf(1)
		case hasInfinity || code == sign-1:
			value = math.NaN()
		}
		values[code], values[code|sign] = value, -value
	}
	if isFNUZ {
		values[sign] = math.NaN()
	}
	return func(r []row, lane, e int) float64 { return values[uint8(r[e/4][lane]>>(e%4*8))] }
}

// smallestNormals has the element types whose subnormals gfx90a's matrix instructions flush, in any mode.
var smallestNormals = map[string]float64{"f16": 0x1p-14, "bf16": 0x1p-126}

// flushed reads what is nearer to zero than smallest as zero.
func (read element) flushed(smallest float64) element {
	return func(r []row, lane, e int) float64 {
		x := read(r, lane, e)
		if math.Abs(x) < smallest {
			return math.Copysign(0, x)
		}
		return x
	}
}

// matrixLayout says what a lane holds. The lanes are in groups of Size: a lane's place in its group is its row of A, and
// its column of B and of the sums.
type matrixLayout struct {
	depthOf func(group, element int) int
	rowOf   func(group, sum int) int
	repeats bool // every group holds all of A and B
}

// layoutOf follows AMD's instruction set guides, and its Matrix Instruction Calculator.
func layoutOf(in *isa.Inst, groups, perLane int) matrixLayout {
	inRuns := func(run int) func(group, n int) int {
		return func(group, n int) int { return (n/run*groups+group)*run + n%run }
	}
	switch {
	case in.Processor == isa.GFX1100:
		return matrixLayout{depthOf: func(_, element int) int { return element }, rowOf: inRuns(1), repeats: true}
	case in.Processor == isa.GFX1201: // a run along the depth is two registers
		return matrixLayout{depthOf: inRuns(2 * perLane / in.Src[0].Words), rowOf: inRuns(8)}
	case in.Dst.Type == isa.F64:
		return matrixLayout{depthOf: inRuns(perLane), rowOf: inRuns(1)}
	}
	return matrixLayout{depthOf: inRuns(perLane), rowOf: inRuns(4)}
}

// matrixInput reads A or B into the worker, with the depth innermost, so that each result is one dot product.
func (t translator) matrixInput(in *isa.Inst, source int, l matrixLayout, groups int) step {
	size, depth, read := in.Matrix.Size, in.Matrix.Depth, elementOf(in, source)
	if t.flushesMatrix(in) {
		read = read.flushed(smallestNormals[in.Matrix.Elements[source]])
	}
	if l.repeats {
		groups = 1
	}
	depths := make([][]int, groups)
	for group := range depths {
		for e := range depth / groups {
			depths[group] = append(depths[group], l.depthOf(group, e))
		}
	}
	return func(w *wave) {
		registers := w.rows(in.Src[source])
		for lane := range groups * size {
			to := w.matrices[source][lane%size*depth:]
			for e, k := range depths[lane/size] {
				to[k] = read(registers, lane, e)
			}
		}
		for i := 0; l.repeats && i < len(registers); i++ {
			if !slices.Equal(registers[i][:size], registers[i][size:2*size]) {
				w.fail("the two halves of the wave hold different values of %c", "AB"[source])
			}
		}
	}
}

func (t translator) flushesMatrix(in *isa.Inst) bool {
	return t.processor == isa.GFX90A && smallestNormals[in.Matrix.Elements[0]] != 0
}

// matrixStep multiplies across the whole wave: MFMA does so whatever EXEC holds. It sums in float64 and rounds once.
func (t translator) matrixStep(in *isa.Inst) step {
	size, depth, lanes := in.Matrix.Size, in.Matrix.Depth, t.processor.WaveSize()
	groups, words, flushes := lanes/size, in.Dst.Type.Bits/32, t.flushesMatrix(in)
	l := layoutOf(in, groups, depth/groups)
	readA, readB, constant := t.matrixInput(in, 0, l, groups), t.matrixInput(in, 1, l, groups), registerReader(in.Src[2], 2)
	return func(w *wave) {
		if t.processor.IsRDNA() && w.exec() != w.everyLane {
			w.hazard("WMMA needs the whole wave, and EXEC is %#x", w.exec())
		}
		readA(w)
		readB(w)
		for r := range size / groups {
			if in.Src[2].Place != isa.Constant && registerNumber(in.Dst) > registerNumber(in.Src[2]) {
				r = size/groups - 1 - r // the result may overlap the sums in part
			}
			c, d := constant(w), w.pairAt(registerNumber(in.Dst)+r*words)
			if in.Src[2].Place != isa.Constant {
				c = w.pairAt(registerNumber(in.Src[2]) + r*words)
			}
			var sums [maxLanes]float64
			for group := range groups {
				multiplyRow(sums[group*size:][:size], w.matrices[0][l.rowOf(group, r)*depth:][:depth], w.matrices[1][:])
			}
			accumulate(in, d, c, sums[:lanes])
			for lane := 0; flushes && lane < lanes; lane++ {
				put(d, lane, flush(get[float32](d, lane)))
			}
		}
	}
}

// multiplyRow takes four columns at a time, which keeps four sums in flight.
func multiplyRow(sums, a, columns []float64) {
	depth := len(a)
	for j := 0; j < len(sums); j += 4 {
		b := columns[j*depth:]
		b0, b1, b2, b3 := b[:depth], b[depth:][:depth], b[2*depth:][:depth], b[3*depth:][:depth]
		var s0, s1, s2, s3 float64
		for k, x := range a {
			s0, s1, s2, s3 = s0+x*b0[k], s1+x*b1[k], s2+x*b2[k], s3+x*b3[k]
		}
		sums[j], sums[j+1], sums[j+2], sums[j+3] = s0, s1, s2, s3
	}
}

func accumulate(in *isa.Inst, d, c *pair, sums []float64) {
	kind := in.Dst.Type
	for lane, sum := range sums {
		switch kind {
		case isa.F32:
			put(d, lane, float32(float64(get[float32](c, lane))+sum))
		case isa.F64:
			put(d, lane, get[float64](c, lane)+sum)
		default:
			total := int64(get[int32](c, lane)) + int64(sum)
			if in.Clamp {
				total = min(max(total, math.MinInt32), math.MaxInt32)
			}
			put(d, lane, int32(total))
		}
	}
}
