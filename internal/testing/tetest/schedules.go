package tetest

import (
	"math/rand/v2"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
	"github.com/trivet/trivet/te"
)

// tries is how many schedules are drawn for a tensor. They are its choices, so the compiler takes the first that it can
// follow. The last is too simple to refuse.
const tries = 6

// Scheduled returns fn with random directives on its last computed tensor, on most of its reductions and on some of its maps.
func Scheduled(fn *te.Func, on te.Hardware, seed int) *te.Func {
	node, d := Node(fn), &drawer{Rand: rand.New(rand.NewPCG(uint64(seed), uint64(on)))}
	candidates := slices.DeleteFunc(ir.Sorted(node.Outputs...), func(t *ir.Tensor) bool { return t.Kind != ir.Compute || t.Wraps || t.IsConstant() })
	return (*te.Func)(ir.NewHandle(node.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		at := slices.Index(candidates, original)
		if at < 0 || at < len(candidates)-1 && d.chance(4) == t.Body.HasReduce() {
			return t
		}
		stream := d.Uint64()
		return must((*ir.TensorHandle)(handle(t).Schedule(on, func(s *te.Schedule) {
			try := s.Choose(upTo(tries)...)
			newArranger(s, t, on, &drawer{Rand: rand.New(rand.NewPCG(uint64(try), stream))}).arrange(try == tries-1)
		})).Tensor())
	}), nil))
}

func handle(t *ir.Tensor) *te.Tensor { return (*te.Tensor)(ir.NewTensorHandle(t, nil)) }

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// arranger draws one schedule.
type arranger struct {
	*drawer
	s        *te.Schedule
	on       te.Hardware
	loops    []drawnLoop // outermost first
	operands []*ir.Tensor
}

type drawnLoop struct {
	axis    te.Axis
	extent  *ir.Expr
	reduces bool
}

func newArranger(s *te.Schedule, t *ir.Tensor, on te.Hardware, d *drawer) *arranger {
	a := &arranger{drawer: d, s: s, on: on, operands: t.ReadThroughMaps()}
	for i, extent := range t.Shape {
		a.loops = append(a.loops, drawnLoop{s.Axis(i), extent, false})
	}
	if prepared := *t; loopnest.Prepare(&prepared) == nil {
		for i, axis := range prepared.Reduced {
			a.loops = append(a.loops, drawnLoop{s.ReduceAxis(i), axis.Extent, true})
		}
	}
	return a
}

func (a *arranger) arrange(simple bool) {
	if len(a.loops) == 0 {
		return
	}
	if simple {
		a.split()
		return
	}
	for range 1 + a.IntN(7) {
		pick(a.drawer, a.split, a.split, a.split, a.fuse, a.swap)()
	}
	pick(a.drawer, a.tile, a.tile, a.swap, func() {})()
	vectorized := a.mark()
	for _, operand := range a.operands {
		if at := a.IntN(len(a.loops)); a.chance(2) && at != vectorized {
			a.s.Stage(handle(operand), a.loops[at].axis)
		}
	}
}

func (a *arranger) split() {
	at, factor := a.IntN(len(a.loops)), pick(a.drawer, 1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32, 33, 64)
	l := a.loops[at]
	outer, inner := a.s.Split(l.axis, factor)
	a.loops = slices.Replace(a.loops, at, at+1,
		drawnLoop{outer, ir.CeilDiv(l.extent, ir.Int(factor)), l.reduces}, drawnLoop{inner, ir.Int(factor), l.reduces})
}

func (a *arranger) fuse() {
	at := a.IntN(len(a.loops))
	if at+1 < len(a.loops) && a.loops[at].reduces == a.loops[at+1].reduces {
		outer, inner := a.loops[at], a.loops[at+1]
		a.loops = slices.Replace(a.loops, at, at+2, drawnLoop{a.s.Fuse(outer.axis, inner.axis), ir.Mul(outer.extent, inner.extent), outer.reduces})
	}
}

func (a *arranger) swap() {
	if i, j := a.IntN(len(a.loops)), a.IntN(len(a.loops)); i < j {
		a.s.Reorder(a.loops[j].axis, a.loops[i].axis)
		a.loops[i], a.loops[j] = a.loops[j], a.loops[i]
	}
}

// tile moves most of the short loops inside the others, as people do.
func (a *arranger) tile() {
	var outer, inner []drawnLoop
	for _, l := range a.loops {
		if l.extent.Max <= 16 && !a.chance(4) {
			inner = slices.Insert(inner, a.IntN(len(inner)+1), l)
		} else {
			outer = append(outer, l)
		}
	}
	a.loops = slices.Concat(outer, inner)
	a.s.Reorder(ir.Map(a.loops, func(l drawnLoop) te.Axis { return l.axis })...)
}

// mark says how the loops run, and returns the position of the vectorized one, or -1.
func (a *arranger) mark() (vectorized int) {
	const mostThreads, mostCopies = 512, 16
	blocks, threads := []te.Binding{te.BlockX, te.BlockY, te.BlockZ}, []te.Binding{te.ThreadX, te.ThreadY, te.ThreadZ}
	bind := func(l drawnLoop, free *[]te.Binding) {
		at := a.IntN(len(*free))
		a.s.Bind(l.axis, (*free)[at])
		*free = slices.Delete(*free, at, at+1)
	}
	vectorized, blockSize, copies := -1, int64(1), int64(1)
	for _, at := range a.Perm(len(a.loops)) {
		l := a.loops[at]
		turns, fixed := l.extent.Int()
		switch {
		case a.on == te.GPU && fixed && len(threads) > 0 && blockSize*turns <= mostThreads && !a.chance(3):
			bind(l, &threads)
			blockSize *= turns
		case vectorized < 0 && a.chance(3):
			a.s.Vectorize(l.axis)
			vectorized = at
		case fixed && copies*turns <= mostCopies && a.chance(3):
			a.s.Unroll(l.axis)
			copies *= turns
		case l.reduces || a.chance(2):
		case a.on == te.CPU:
			a.s.Parallel(l.axis)
		case len(blocks) > 0:
			bind(l, &blocks)
		}
	}
	return vectorized
}
