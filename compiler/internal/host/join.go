package host

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// A GPU takes longer to start a brief kernel than to run it. So such kernels wait until their results are wanted, and
// those that have gathered by then become one step.

// maxJoinedParams keeps a joined kernel's arguments few enough to be passed quickly.
const maxJoinedParams = 48

// work is a kernel, and the tensor that it helps to compute.
type work struct {
	tensor *ir.Tensor
	kernel *loop.Kernel
	// variant is when it is chosen among the tensor's kernels.
	variant *ir.Expr
	// isCredited says that a profile gives it the tensor's arithmetic.
	isCredited bool
}

// writes reports whether w may change t. A scatter may be done in place.
func (w work) writes(t *ir.Tensor) bool {
	return t == w.tensor || w.tensor.Kind == ir.Scatter && t == w.tensor.Operands[0] ||
		slices.ContainsFunc(w.kernel.Params, func(p loop.Param) bool { return p.Tensor == t && p.Memory.Written })
}

func (w work) conflictsWith(other work) bool {
	return slices.ContainsFunc(tensorsOf(w.kernel), other.writes) || slices.ContainsFunc(tensorsOf(other.kernel), w.writes)
}

// queue launches a kernel, now or with others.
func (f *function) queue(w work) {
	if slices.ContainsFunc(f.waiting, w.conflictsWith) || w.kernel.Brief && !f.canJoin(w.kernel) {
		f.flush()
	}
	if w.kernel.Brief {
		f.waiting = append(f.waiting, w)
	} else {
		f.launch(w.kernel, w)
	}
}

func (f *function) canJoin(k *loop.Kernel) bool {
	params := len(k.Params)
	for _, w := range f.waiting {
		params += len(w.kernel.Params)
	}
	return len(f.waiting) > 0 && f.waiting[0].kernel.Block == k.Block && params <= maxJoinedParams
}

// flush launches the kernels that wait.
func (f *function) flush() {
	switch kernels := ir.Map(f.waiting, func(w work) *loop.Kernel { return w.kernel }); len(kernels) {
	case 0:
	case 1:
		f.launch(kernels[0], f.waiting...)
	default:
		f.launch(loop.Join(kernels), f.waiting...)
	}
	f.waiting = nil
}
