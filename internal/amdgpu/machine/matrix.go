package machine

import (
	"math"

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

// matrixStep multiplies across the whole wave, whatever EXEC holds. It sums in float64 and rounds once.
//
// With n elements for each lane, lane l holds A[l%Size][n*(l/Size)+e] and B[n*(l/Size)+e][l%Size].
// Its results are in column l%Size, in runs of four rows, or of one row for float64.
func (t translator) matrixStep(in *isa.Inst) step {
	size, depth, read := in.Matrix.Size, in.Matrix.Depth, matrixElements[in.Matrix.Element]
	groups, perLane, kind := waveSize/size, size*depth/waveSize, in.Dst.Type
	run, words := 4, kind.Bits/32
	if kind == isa.F64 {
		run = 1
	}
	smallest, narrow := smallestNormals[in.Matrix.Element]
	flushes := narrow && t.processor == isa.GFX90A
	if flushes {
		read = read.flushed(smallest)
	}
	constant := registerReader(in.Src[2], 2)
	return func(w *wave) {
		// Both inputs are stored with the depth innermost, so that each result is one dot product.
		for i := range w.matrices {
			registers := w.rows(in.Src[i])
			for lane := range waveSize {
				to := w.matrices[i][lane%size*depth+lane/size*perLane:]
				for e := range perLane {
					to[e] = read(registers, lane, e)
				}
			}
		}
		for r := range size / groups {
			if in.Src[2].Place != isa.Constant && registerNumber(in.Dst) > registerNumber(in.Src[2]) {
				r = size/groups - 1 - r // the result may overlap the sums in part
			}
			c, d := constant(w), w.pairAt(registerNumber(in.Dst)+r*words)
			if in.Src[2].Place != isa.Constant {
				c = w.pairAt(registerNumber(in.Src[2]) + r*words)
			}
			var sums [waveSize]float64
			for group := range groups {
				i := (r/run*groups+group)*run + r%run
				multiplyRow(sums[group*size:][:size], w.matrices[0][i*depth:][:depth], w.matrices[1][:])
			}
			accumulate(d, c, &sums, kind)
			if flushes {
				for lane := range waveSize {
					put(d, lane, flush(get[float32](d, lane)))
				}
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

func accumulate(d, c *pair, sums *[waveSize]float64, kind isa.Type) {
	for lane, sum := range sums {
		switch kind {
		case isa.F32:
			put(d, lane, float32(float64(get[float32](c, lane))+sum))
		case isa.F64:
			put(d, lane, get[float64](c, lane)+sum)
		default:
			put(d, lane, get[int32](c, lane)+int32(sum))
		}
	}
}
