// Package gpu schedules and lowers tensors for AMD, NVIDIA and Vulkan. What differs between them is data in the target's
// description. It chooses a method for each tensor, and has those of maps and reductions; package matmul has the rest.
package gpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/matmul"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/serial"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// Precision says how float32 operands may be multiplied.
type Precision = simt.Precision

// Lowerer makes the kernels of one function.
type Lowerer struct {
	gpu       *target.GPU
	precision Precision
	fn        *ir.Func
	readers   map[*ir.Tensor][]*ir.Tensor
	products  *matmul.Lowerer
	// backwards holds the tensors that are computed from their end to their start.
	backwards map[*ir.Tensor]bool
}

// NewLowerer takes a function that has been through every pass, passes.Limit included.
func NewLowerer(fn *ir.Func, gpu *target.GPU, precision Precision) *Lowerer {
	readers := fn.Readers()
	return &Lowerer{
		gpu: gpu, precision: precision, fn: fn, readers: readers,
		products: matmul.NewLowerer(readers, lowerMap, startRow), backwards: directions(fn, gpu.Costs.CachedBytes),
	}
}

// CopyLen bounds the elements in any copy that a Lowerer makes of a tensor's operands.
func CopyLen(t *ir.Tensor) *ir.Expr { return matmul.CopyLen(t) }

// directions makes a kernel start where the one that wrote its largest input ended, if that input is so large that
// only its last part is still in the cache.
func directions(fn *ir.Func, cachedBytes int) map[*ir.Tensor]bool {
	backwards := map[*ir.Tensor]bool{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		largest := int64(cachedBytes)
		for _, read := range t.Reads() {
			bytes := fn.Estimate(read.Len()) * int64(read.Type.Size())
			if bytes > largest && read.Kind != ir.Input && !read.IsConstant() {
				largest, backwards[t] = bytes, !backwards[read]
			}
		}
	}
	return backwards
}

// Schedules lists the valid ways to compute t, the cost model's choice first.
func (l *Lowerer) Schedules(t *ir.Tensor) []schedule.Schedule { return l.methodOf(t).Schedules() }

// Lower returns the kernels that write t, in order, with s for its typical size. They may read tensors that fn lacks,
// such as a padded copy.
func (l *Lowerer) Lower(t *ir.Tensor, s schedule.Schedule) []*loop.Kernel {
	return lowerVariants(t, l.variantsOf(t, s))
}

func (l *Lowerer) methodOf(t *ir.Tensor) simt.Method {
	p := simt.Problem{Tensor: t, Func: l.fn, GPU: l.gpu, Precision: l.precision, Indices: simt.IndexWidth(t), Backwards: l.backwards[t]}
	if packing := l.products.Packing(p); packing != nil {
		return packing
	}
	if t.Kind != ir.Compute {
		return serialMethod{p}
	}
	onlyReader := func(t *ir.Tensor) bool { return len(l.readers[t]) == 1 && l.readers[t][0] != nil }
	if a := l.products.Attention(p, family.AsAttention(t, onlyReader)); a != nil {
		return a
	}
	if c := l.products.Contraction(p); c != nil {
		return c
	}
	if r := newRows(p); r != nil {
		return r
	}
	definition := simt.Definition(t)
	definition.Value = family.ThroughWeights(definition.Value, l.readers, l.packedCodes)
	return newMap(p, t.Axes, definition)
}

// packedCodes is for family.ThroughWeights.
func (l *Lowerer) packedCodes(t *ir.Tensor) family.CodeAt {
	if c, ok := l.methodOf(t).(*matmul.Contraction); ok {
		return c.PackedCodes()
	}
	return nil
}

// serialMethod is the method of scans, sorts and scatters.
type serialMethod struct{ problem simt.Problem }

func (serialMethod) Schedules() []schedule.Schedule {
	return []schedule.Schedule{{Threads: defaultThreads}}
}

func (s serialMethod) Lower(choice schedule.Schedule) []*loop.Kernel {
	return ir.Map(serial.Stages(s.problem.Tensor), func(stage serial.Stage) *loop.Kernel {
		items, threads := ir.Product(stage.Shape), choice.Threads
		if s.problem.IsBrief(items) {
			threads = smallBlock
		}
		k := s.problem.OverItems(stage.Family, items, threads, func(t *simt.Thread, item *ir.Expr) {
			stage.Body(t.Builder, ir.Unflatten(item, stage.Shape))
		})
		k.When, k.Brief = stage.When, k.Brief && stage.Family != serial.Copy // which a run may leave out
		return k
	})
}

// CostModel returns what estimates the cycles of a contraction's schedules, or nil for any other tensor.
func (l *Lowerer) CostModel(t *ir.Tensor) func(schedule.Schedule) float64 {
	if c, ok := l.methodOf(t).(*matmul.Contraction); ok {
		return c.Cycles
	}
	return nil
}
