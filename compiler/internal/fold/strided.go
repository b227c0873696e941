package fold

import (
	"context"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// strided returns the bytes of a copy, or of a sum of float32 products, whose addresses are linear; otherwise nil.
// Everything that t reads is a Constant. If ctx ends, the bytes are incomplete.
func strided(ctx context.Context, t *ir.Tensor) []byte {
	if t.Kind != ir.Compute || len(t.Axes) == 0 || t.Len().Min == 0 || t.Aliased() != nil {
		return nil
	}
	if t.Len().Min > ir.MaxSize || hostmem.Check(int(t.Len().Min)*t.Type.Size()) != nil {
		return nil // for the interpreter to refuse
	}
	if a, b, ok := family.Factors(t.Body); ok {
		return products(ctx, t, a, b)
	}
	body := t.Body
	if body.Op == ir.OpCast {
		body = body.Args[0]
	}
	operand, ok := family.AsOperand(body)
	if !ok {
		return nil
	}
	linear := []*ir.Expr{operand.Address()}
	for _, cond := range ir.Conjuncts(operand.Guard) {
		if cond.Op != ir.OpLt && cond.Op != ir.OpLe || !cond.Args[0].IsIndex() {
			return nil
		}
		slack := ir.Sub(cond.Args[1], cond.Args[0])
		if cond.Op == ir.OpLt {
			slack = ir.Sub(slack, ir.Int(1))
		}
		linear = append(linear, slack)
	}
	w := newWalk(t.Axes, linear...)
	if w == nil {
		return nil
	}
	source, out := operand.Load.Tensor, make([]byte, int(t.Len().Min)*t.Type.Size())
	w.rows(ctx, func(start, length int, at, step []int) {
		from, to := 0, length
		for i := 1; i < len(at); i++ {
			for from < to && at[i]+from*step[i] < 0 {
				from++
			}
			for from < to && at[i]+(to-1)*step[i] < 0 {
				to--
			}
		}
		if source.Type == t.Type && t.Type.Size() == 4 {
			gather(words[uint32](out)[start+from:start+to], words[uint32](source.Data), at[0]+from*step[0], step[0])
			return
		}
		if source.Type == t.Type && t.Type.Size() == 1 {
			gather(out[start+from:start+to], source.Data, at[0]+from*step[0], step[0])
			return
		}
		for j := from; j < to; j++ {
			ir.WriteScalar(t.Type, out, start+j, ir.Convert(source.Type, t.Type, ir.ReadScalar(source.Type, source.Data, at[0]+j*step[0])))
		}
	})
	return out
}

func gather[T uint32 | byte](to, from []T, at, step int) {
	for j := range to {
		to[j] = from[at]
		at += step
	}
}

// products sums in float64, as the interpreter does.
func products(ctx context.Context, t *ir.Tensor, a, b *ir.Expr) []byte {
	if a.Op != ir.OpLoad || b.Op != ir.OpLoad || t.Type != ndarray.Float32 {
		return nil
	}
	// With the summed axes just outside the last one, a row of sums is finished before the next begins.
	last, summed := len(t.Axes)-1, t.Body.Args[1:]
	w := newWalk(slices.Concat(t.Axes[:last], summed, t.Axes[last:]), ir.Address(a), ir.Address(b))
	terms := int(family.Size(summed).Min)
	if w == nil || terms == 0 {
		return nil
	}
	data := make([]byte, 4*t.Len().Min)
	out, x, y := words[float32](data), words[float32](a.Tensor.Data), words[float32](b.Tensor.Data)
	sums, added := make([]float64, t.Shape[last].Min), 0
	w.rows(ctx, func(_, length int, at, step []int) {
		addProducts(sums, x, y, at, step)
		if added++; added == terms {
			for j, sum := range sums {
				out[j], sums[j] = float32(sum), 0
			}
			out, added = out[length:], 0
		}
	})
	return data
}

func addProducts(sums []float64, x, y []float32, at, step []int) {
	if step[0] == 0 && step[1] == 1 { // a number times a row, as in transforming filters
		factor, row := float64(x[at[0]]), y[at[1]:][:len(sums)]
		for j, element := range row {
			sums[j] += factor * float64(element)
		}
		return
	}
	for j, p, q := 0, at[0], at[1]; j < len(sums); j, p, q = j+1, p+step[0], q+step[1] {
		sums[j] += float64(x[p]) * float64(y[q])
	}
}

// words views bytes as 32-bit values. Both supported architectures read them at any alignment.
func words[T uint32 | float32](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}

// walk follows linear expressions through the points of some axes, in row-major order.
type walk struct {
	extents []int
	origin  []int
	strides [][]int // by axis, then by expression
}

func newWalk(axes []*ir.Expr, linear ...*ir.Expr) *walk {
	w := &walk{}
	rests := slices.Clone(linear)
	for _, v := range axes {
		strides := make([]int, len(rests))
		for i, e := range rests {
			stride, rest, ok := ir.Linear(e, v)
			if !ok || stride.Op != ir.OpConst {
				return nil
			}
			strides[i], rests[i] = int(stride.Min), rest
		}
		w.extents, w.strides = append(w.extents, int(v.Extent.Min)), append(w.strides, strides)
	}
	for _, rest := range rests {
		if rest.Op != ir.OpConst {
			return nil
		}
		w.origin = append(w.origin, int(rest.Min))
	}
	return w
}

// rows calls f for each line along the last axis, with its position, the expressions' values there and their steps.
// It stops early if ctx ends.
func (w *walk) rows(ctx context.Context, f func(start, length int, at, step []int)) {
	last := len(w.extents) - 1
	at, index := slices.Clone(w.origin), make([]int, last)
	const pointsPerCheck = 1 << 16
	for start, nextCheck := 0, 0; ; start += w.extents[last] {
		if start >= nextCheck {
			if nextCheck = start + pointsPerCheck; ctx.Err() != nil {
				return
			}
		}
		f(start, w.extents[last], at, w.strides[last])
		axis := last - 1
		for ; axis >= 0; axis-- {
			move := 1
			if index[axis]++; index[axis] == w.extents[axis] {
				index[axis], move = 0, 1-w.extents[axis]
			}
			for i, stride := range w.strides[axis] {
				at[i] += move * stride
			}
			if move == 1 {
				break
			}
		}
		if axis < 0 {
			return
		}
	}
}
