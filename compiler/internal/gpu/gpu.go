// Package gpu schedules and lowers tensors for AMD and NVIDIA GPUs. The two share every schedule but the one that
// uses Hopper's copy engine: what else differs between them is data in the target's description.
package gpu

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/serial"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Precision says how float32 operands may be multiplied. The zero value keeps them whole.
type Precision struct {
	Half ndarray.DType // float16, bfloat16, or no type
	TF32 bool
	// Strict forbids terms with a weight of zero that the function does not have.
	Strict bool
}

// Lowerer makes the kernels of one function.
type Lowerer struct {
	*target.GPU
	Precision
	fn      *ir.Func
	readers map[*ir.Tensor][]*ir.Tensor
	panels  map[*ir.Tensor]panels // the packed operands that are not constants
	// backwards holds the tensors that are computed from their end to their start.
	backwards map[*ir.Tensor]bool
}

// NewLowerer takes a function that has been through every pass, Limit included.
func NewLowerer(fn *ir.Func, gpu *target.GPU, precision Precision) *Lowerer {
	return &Lowerer{gpu, precision, fn, fn.Readers(), map[*ir.Tensor]panels{}, directions(fn)}
}

// directions makes a kernel start where the one that wrote its largest input ended, if that input is so large that
// only its last part is still in the cache.
func directions(fn *ir.Func) map[*ir.Tensor]bool {
	backwards := map[*ir.Tensor]bool{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		largest := int64(cachedBytes)
		for _, read := range t.Reads() {
			if bytes := fn.Estimate(read.Len()) * int64(read.Type.Size()); bytes > largest && read.Kind != ir.Input && !read.IsConstant() {
				largest, backwards[t] = bytes, !backwards[read]
			}
		}
	}
	return backwards
}

// method is a way to compute one tensor.
type method interface {
	schedules() []schedule.Schedule
	lower(schedule.Schedule) []*loop.Kernel
}

// Schedules lists the valid ways to compute t, the cost model's choice first.
func (l *Lowerer) Schedules(t *ir.Tensor) []schedule.Schedule { return l.methodOf(t).schedules() }

// Lower returns the kernels that write t, in order, with s for its typical size. They may read tensors that fn lacks,
// such as a padded copy.
func (l *Lowerer) Lower(t *ir.Tensor, s schedule.Schedule) []*loop.Kernel {
	return lowerVariants(t, l.variantsOf(t, s))
}

func (l *Lowerer) methodOf(t *ir.Tensor) method {
	s := site{l, t, indexWidth(t)}
	if p, packs := l.panels[t]; packs {
		return packing{s, p}
	}
	if t.Kind != ir.Compute {
		return stages{s}
	}
	onlyReader := func(t *ir.Tensor) bool { return len(l.readers[t]) == 1 && l.readers[t][0] != nil }
	if a := newAttention(s, family.AsAttention(t, onlyReader)); a != nil {
		return a
	}
	if c := asContraction(t); c != nil && l.fillsTiles(c) {
		return newContraction(s, c)
	}
	if r := newRows(s); r != nil {
		return r
	}
	return newMap(s, t.Axes, definition(t))
}

// site is the tensor that a method computes.
type site struct {
	*Lowerer
	tensor  *ir.Tensor
	indices loop.IndexWidth
}

func (l *Lowerer) estimate(size *ir.Expr) int { return int(l.fn.Estimate(size)) }

// maxNarrow bounds the elements of a tensor of symbolic size. It leaves room for tiles that reach past the end.
const maxNarrow = math.MaxInt32 - 1<<24

// Limit makes a function refuse sizes at which its kernels' 32-bit indices would overflow. A kernel whose sizes are
// all constant has indices as wide as they need to be.
func Limit(fn *ir.Func) *ir.Func {
	limited := *fn
	limited.Guards = slices.Clone(fn.Guards)
	for _, t := range ir.Sorted(fn.Outputs...) {
		sizes := []*ir.Expr{t.Len()}
		for _, reduce := range ir.Find(ir.OpReduce, t.Exprs()...) {
			sizes = append(sizes, family.Size(reduce.Args[1:]))
		}
		if c := asContraction(t); c != nil {
			if copied := packedLen(c); copied.HasSize() {
				sizes = append(sizes, copied)
			}
		}
		if deep := passes.AsDeep(t); deep != nil {
			sizes = append(sizes, deep.Parts.Len())
			if c := asContraction(deep.Parts); c != nil {
				sizes = append(sizes, packedLen(c))
			}
		}
		for _, size := range sizes {
			holds := ir.Le(size, ir.Int(maxNarrow))
			if size.HasSize() && !slices.ContainsFunc(limited.Guards, func(g ir.Guard) bool { return g.Holds == holds }) {
				limited.Guards = append(limited.Guards, ir.Guard{Holds: holds, Message: fmt.Sprintf(
					"on a GPU, %q may have at most %d elements while its size is symbolic: compile for fixed shapes", t.Name, maxNarrow)})
			}
		}
	}
	return &limited
}

// indexWidth returns NarrowAll if t has symbolic sizes, and Limit's guards then bound every index in it.
func indexWidth(t *ir.Tensor) loop.IndexWidth {
	symbolic, bounded := slices.ContainsFunc(t.Sizes(), (*ir.Expr).HasSize), true
	for _, used := range append([]*ir.Tensor{t}, t.Reads()...) {
		symbolic, bounded = symbolic || used.Len().HasSize(), bounded && used.Len().Min <= maxNarrow
	}
	// An index that is computed for its own sake, and not to address memory, can be of any size.
	const small = 1 << 16
	ir.Visit(func(e *ir.Expr) bool {
		if e.IsIndex() && (e.Op == ir.OpMul || e.Op == ir.OpConst) && (e.Min < -small || e.Max > small) {
			bounded = false
		}
		return e.Op != ir.OpLoad
	}, t.Exprs()...)
	if symbolic && bounded {
		return loop.NarrowAll
	}
	return loop.NarrowProved
}

// inTurn returns which of count pieces of the tensor is the nth to be computed.
func (t *thread) inTurn(n, count *ir.Expr) *ir.Expr {
	if !t.backwards[t.tensor] {
		return n
	}
	return t.LetIndex(ir.Sub(plus(count, -1), n), count)
}

const defaultThreads = 256

// overItems starts a kernel in which each thread takes one item, and calls body with its number.
func (s site) overItems(family string, items *ir.Expr, threads int, body func(t *thread, item *ir.Expr)) *loop.Kernel {
	t := s.start(family, covering(items, threads), threads)
	t.awaitPrevious()
	item := ir.MulAdd(t.inTurn(t.block, t.Kernel().Grid[0]), threads, t.id)
	t.when(ir.Lt(item, items), func() { body(t, t.LetIndex(item, items)) })
	return t.Kernel()
}

// stages is the method of scans, sorts and scatters.
type stages struct{ site }

func (stages) schedules() []schedule.Schedule { return []schedule.Schedule{{Threads: defaultThreads}} }

func (s stages) lower(choice schedule.Schedule) []*loop.Kernel {
	return ir.Map(serial.Stages(s.tensor), func(stage serial.Stage) *loop.Kernel {
		k := s.overItems(stage.Family, ir.Product(stage.Shape), choice.Threads, func(t *thread, item *ir.Expr) {
			stage.Body(t.Builder, ir.Unflatten(item, stage.Shape))
		})
		k.When = stage.When
		return k
	})
}

// cheapestFirst sorts schedules by a cost, keeping the order of equals.
func cheapestFirst(all []schedule.Schedule, cost func(schedule.Schedule) float64) []schedule.Schedule {
	costs := map[schedule.Schedule]float64{}
	for _, s := range all {
		costs[s] = cost(s)
	}
	slices.SortStableFunc(all, func(a, b schedule.Schedule) int { return cmp.Compare(costs[a], costs[b]) })
	return all
}

// mismatch measures how far a number is from the ideal one, in doublings.
func mismatch(n, ideal int) float64 {
	return math.Abs(math.Log2(float64(max(n, 1)) / float64(max(ideal, 1))))
}
