package passes

import (
	"encoding/binary"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// FlushWeights makes zeros of the subnormal float32 weights in sums of products. A CPU takes a hundred times as long over each.
func FlushWeights(fn *ir.Func) *ir.Func {
	flushed := map[*ir.Tensor]*ir.Tensor{}
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		if t.Kind != ir.Compute || t.IsConstant() {
			return t
		}
		loads := ir.Bindings{}
		for _, reduce := range ir.Find(ir.OpReduce, t.Body) {
			a, b, isProduct := family.Factors(reduce)
			if !isProduct {
				continue
			}
			for _, factor := range []*ir.Expr{a, b} {
				if factor.Op != ir.OpLoad || factor.Tensor.Kind != ir.Constant || factor.Type != ndarray.Float32 {
					continue
				}
				if flushed[factor.Tensor] == nil {
					flushed[factor.Tensor] = withoutSubnormals(factor.Tensor)
				}
				loads[factor] = ir.Load(flushed[factor.Tensor], factor.Args...)
			}
		}
		if len(loads) == 0 {
			return t
		}
		return rewritten(t, loads.Rewriter())
	})
}

func withoutSubnormals(t *ir.Tensor) *ir.Tensor {
	const size, sign, leastNormal = 4, 1 << 31, 1 << 23
	var data []byte
	for at := 0; at < len(t.Data); at += size {
		bits := binary.LittleEndian.Uint32(t.Data[at:])
		if magnitude := bits &^ sign; magnitude != 0 && magnitude < leastNormal {
			if data == nil {
				data = slices.Clone(t.Data)
			}
			binary.LittleEndian.PutUint32(data[at:], bits&sign)
		}
	}
	if data == nil {
		return t
	}
	changed := *t
	changed.Data = data
	return ir.Seal(changed)
}
