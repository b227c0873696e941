package nest

import (
	"math"
	"math/bits"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

const (
	// maxVectors is the most vectors, or elements on a GPU, that a vectorized loop is written out as. A longer one stays
	// a loop.
	maxVectors = 16
	// maxHeld bounds the sums that a thread keeps in variables. A CPU keeps more than it has registers for only if the
	// schedule unrolls their loops.
	maxHeld = 256
	// maxLocal bounds the bytes of a CPU thread's tiles and partial sums, where their sizes are constant.
	maxLocal = 1 << 30

	// A running float32 sum loses more the longer it is, so past these lengths it is kept in float64. A tile of sums has
	// no registers to spare, and goes as far as an automatic contraction's does.
	longestSum     = 4096
	longestTileSum = 32768
)

// plan is a nest as one target runs it. Every expression is in the variables of the loops.
type plan struct {
	*Lowerer
	nest *loopnest.Nest
	deep bool     // float32 sums are kept in float64
	when *ir.Expr // the sizes that the plan is for

	// tasks and threads are the loops that the launch runs, outermost first. steps are the rest.
	tasks, threads []*loopnest.Loop
	steps          []*step
	vector         *loopnest.Loop // the last step, or nil
	lanes          int            // of a CPU's vectors; otherwise 1
	guards         []guard

	// The reduction begins at steps[first]. Each turn of the result's loops from there to steps[inRegisters] has its sums
	// in memory, and those after it are held.
	first, inRegisters int
	held               []*step
	sums               []*sum
	value, address     *ir.Expr

	entry    []*tile // staged before the first step
	tiles    []*tile
	absorbed []*ir.Tensor
	// arrays are in shared or local memory.
	arrays []*ir.Tensor
}

// step is a loop that one thread runs.
type step struct {
	*loopnest.Loop
	tiles []*tile // staged at each turn
	// meets says that a block's threads wait for each other inside the loop, so that all must take the same turns.
	meets bool
}

func (s *step) isWrittenOut() bool {
	return s.Mode == loopnest.Unrolled || s.Mode == loopnest.Vectorized
}

func (l *Lowerer) newPlan(n *loopnest.Nest, deep bool) (*plan, error) {
	p := &plan{Lowerer: l, nest: n, deep: deep, lanes: 1}
	sums, body := loopnest.Definition(n.Tensor)
	if len(sums) == 0 {
		p.dropReduction()
	}
	p.settleVector()
	stages := p.sortLoops()

	t := n.Tensor
	substitute := ir.Bind(slices.Concat(t.Axes, t.Reduced), n.Index).Rewriter()
	p.value, p.address = substitute(body), substitute(ir.Flatten(t.Axes, t.Shape))
	for _, s := range sums {
		s.Term, s.Position = substitute(s.Term), substitute(s.Position)
		p.sums = append(p.sums, newSum(s, deep))
	}
	for _, g := range n.Guards {
		p.guards = append(p.guards, guard{Guard: g, reduces: p.reduces(g.Index)})
	}
	if err := p.placeSums(); err != nil {
		return nil, err
	}
	if err := p.stageAll(stages); err != nil {
		return nil, err
	}
	p.findMeetings()
	if p.when = p.isDeep(); !deep {
		p.when = ir.Not(p.when)
	}
	return p, p.checkLimits()
}

// reduces reports whether e depends on a loop of the reduction.
func (p *plan) reduces(e *ir.Expr) bool {
	return slices.ContainsFunc(p.nest.Loops, func(l *loopnest.Loop) bool { return l.Reduces && e.Uses(l.Var) })
}

// dropReduction leaves one turn to each loop of a reduction that was simplified away, as one of a single term is.
func (p *plan) dropReduction() {
	p.nest.Guards = slices.DeleteFunc(p.nest.Guards, func(g loopnest.Guard) bool { return p.reduces(g.Index) })
	for _, l := range p.nest.Loops {
		if l.Reduces {
			l.Var, l.Mode, l.Reduces = ir.NewAxis(l.Name, ir.Int(1)), loopnest.Serial, false
		}
	}
}

// settleVector divides the vectorized loop into the target's vectors, and moves them innermost. A GPU's vector is
// a run of elements that are written out, and then evaluated together.
func (p *plan) settleVector() {
	n := p.nest
	at := slices.IndexFunc(n.Loops, func(l *loopnest.Loop) bool { return l.Mode == loopnest.Vectorized })
	if at < 0 {
		return
	}
	whole, width := n.Loops[at], simt.ChunkBytes/n.Tensor.Type.Size()
	if p.target.CPU != nil {
		width = fitLanes(lanesFor(p.target.CPU.Lanes, n.Tensor.Body), whole.Extent())
		p.lanes = width
	} else if whole.Extent().Max <= maxVectors {
		width = max(int(whole.Extent().Max), 1)
	}
	vectors, lanes := n.Split(whole, width, whole.Place)
	if lanes.Mode, p.vector = loopnest.Vectorized, lanes; p.lanes == 1 {
		lanes.Mode = loopnest.Unrolled
	}
	moved := []*loopnest.Loop{lanes}
	if count, fixed := vectors.Extent().Int(); fixed && count <= maxVectors && (p.target.CPU != nil || count == 1) {
		vectors.Mode, moved = loopnest.Unrolled, []*loopnest.Loop{vectors, lanes}
	}
	n.Loops = append(slices.DeleteFunc(n.Loops, func(l *loopnest.Loop) bool { return slices.Contains(moved, l) }), moved...)
}

// lanesFor returns how many of the widest values in e fit a register that holds the given number of float32.
func lanesFor(lanes int, e *ir.Expr) int {
	wide := e.Type.Size() == 8
	ir.Visit(func(e *ir.Expr) bool {
		wide = wide || e.Type.Size() == 8 && !e.IsIndex()
		return !wide
	}, e)
	if wide {
		return lanes / 2
	}
	return lanes
}

// fitLanes returns the least power of two, up to lanes, that covers an extent.
func fitLanes(lanes int, extent *ir.Expr) int {
	return min(lanes, 1<<bits.Len(uint(min(max(extent.Max, 1), int64(lanes))-1)))
}

// staging is a Stage, and the number of steps around it.
type staging struct {
	loopnest.Stage
	depth int
}

// sortLoops tells the launch's loops from the steps. The first run outermost, wherever the schedule put them.
func (p *plan) sortLoops() (stages []staging) {
	for _, l := range p.nest.Loops {
		switch {
		case l.Mode.IsTask():
			p.tasks = append(p.tasks, l)
		case l.Mode.IsThread():
			p.threads = append(p.threads, l)
		default:
			p.steps = append(p.steps, &step{Loop: l})
		}
		for _, s := range l.Stages {
			stages = append(stages, staging{s, len(p.steps)})
		}
	}
	xLast := func(a, b *loopnest.Loop) int { return int(b.Mode) - int(a.Mode) }
	slices.SortStableFunc(p.tasks, xLast)
	slices.SortStableFunc(p.threads, xLast)
	return stages
}

func extents(loops []*loopnest.Loop) []*ir.Expr { return ir.Extents(loopnest.Vars(loops)) }

func loopsOf(steps []*step) []*loopnest.Loop {
	return ir.Map(steps, func(s *step) *loopnest.Loop { return s.Loop })
}

func (p *plan) blockSize() int { return int(ir.Product(extents(p.threads)).Min) }

// team returns the loops of the threads that share a sum.
func (p *plan) team() []*loopnest.Loop {
	return slices.DeleteFunc(slices.Clone(p.threads), func(l *loopnest.Loop) bool { return !l.Reduces })
}

// placeSums decides which sums are held in variables, and writes out their loops.
func (p *plan) placeSums() error {
	if p.first = slices.IndexFunc(p.steps, func(s *step) bool { return s.Reduces }); p.first < 0 {
		p.first = len(p.steps)
	}
	p.inRegisters = p.first
	count := int64(1)
	for i := len(p.steps) - 1; i >= p.first && p.inRegisters == p.first; i-- {
		s, limit := p.steps[i], int64(maxHeld)
		if p.target.CPU != nil && s.Mode == loopnest.Serial {
			limit = int64(p.target.CPU.Registers)
		}
		switch turns := s.Extent().Max; {
		case s.Reduces:
		case s.Mode == loopnest.Vectorized:
			p.held = []*step{s}
		case !s.Extent().HasSize() && count*turns <= max(limit, count):
			s.Mode, count, p.held = loopnest.Unrolled, count*turns, slices.Insert(p.held, 0, s)
		case p.target.CPU != nil:
			p.inRegisters = i + 1
		default:
			return p.nest.Errorf(p.placeOf(s.Loop, p.steps[p.first].Loop),
				"with %s inside the reduction, each thread has %v sums, and the limit is %d: Split it and bind a part, or Reorder it outside",
				s.Name, ir.Mul(s.Extent(), ir.Int(count)), maxHeld)
		}
	}
	for _, s := range p.sums {
		if p.inRegisters > p.first {
			s.reserve(p, ir.Mul(ir.Product(extents(loopsOf(p.spilled()))), ir.Int(count*int64(p.lanes))))
		} else if p.exchanges() {
			s.reserve(p, ir.Int(p.blockSize()))
		}
	}
	return nil
}

// placeOf returns the line of the schedule that is most to do with the first of the loops that it mentions.
func (p *plan) placeOf(loops ...*loopnest.Loop) string {
	for _, l := range slices.Concat(loops, p.nest.Loops) {
		if l.Place != "" {
			return l.Place
		}
	}
	return ""
}

// spilled returns the result's loops whose sums are in memory.
func (p *plan) spilled() []*step {
	return slices.DeleteFunc(slices.Clone(p.steps[p.first:p.inRegisters]), func(s *step) bool { return s.Reduces })
}

// slots returns the loops that choose among the variables that hold a sum.
func (p *plan) slots() []*loopnest.Loop {
	return slices.DeleteFunc(loopsOf(p.held), func(l *loopnest.Loop) bool { return l.Mode == loopnest.Vectorized })
}

func (p *plan) slotCount() int { return int(ir.Product(extents(p.slots())).Min) }

func (p *plan) findMeetings() {
	meets := false
	for i, s := range slices.Backward(p.steps) {
		meets = meets || len(s.tiles) > 0 || i < p.first && len(p.team()) > 0
		s.meets = meets
	}
}

// isDeep returns the condition that a running sum is too long for float32.
func (p *plan) isDeep() *ir.Expr {
	if !slices.ContainsFunc(p.sums, func(s *sum) bool { return s.Reducer == ir.Sum && ir.Arithmetic(s.Term.Type) == ndarray.Float32 }) {
		return ir.Bool(false)
	}
	terms, longest := ir.Int(1), longestSum
	for _, s := range p.steps {
		if s.Reduces && s.Mode != loopnest.Vectorized {
			terms = ir.Mul(terms, s.Extent())
		}
	}
	if len(p.held) > 0 {
		longest = longestTileSum
	}
	return ir.Lt(ir.Int(longest), terms)
}

// bytesOf returns the shared or local memory that some arrays take, or as much of it as is constant.
func bytesOf(arrays []*ir.Tensor) (bytes float64) {
	for _, a := range arrays {
		bytes += math.Ceil(float64(a.Len().Min)*float64(a.Type.Size())/program.Alignment) * program.Alignment
	}
	return bytes
}

func (p *plan) checkLimits() error {
	copies := 1.0
	for _, s := range slices.Backward(p.steps) {
		if s.Mode != loopnest.Unrolled {
			continue
		}
		if copies *= float64(s.Extent().Min); copies > loopnest.MaxUnrolled {
			return p.nest.Errorf(p.placeOf(s.Loop), "with its vectors and its sums, the body would be written out over %d times: unroll less",
				loopnest.MaxUnrolled)
		}
	}
	if blocks := ir.Product(extents(p.tasks)).Min; p.target.GPU != nil && blocks > math.MaxInt32 {
		return p.nest.Errorf(p.placeOf(p.tasks...), "it has %d blocks, and the limit is %d: give each more to do", blocks, math.MaxInt32)
	}
	memory, limit := "local memory", maxLocal
	if p.target.GPU != nil {
		memory, limit = "shared memory", p.target.GPU.SharedPerBlock
	}
	bytes := bytesOf(p.arrays)
	switch {
	case bytes <= float64(limit):
		return nil
	case len(p.tiles) == 0:
		return p.nest.Errorf(p.placeOf(loopsOf(p.steps[p.first:])...),
			"its partial sums take %.0f bytes of %s, and the limit on %s is %d: Split by smaller factors", bytes, memory, p.target.Name, limit)
	}
	largest := slices.MaxFunc(p.tiles, func(a, b *tile) int { return int(a.buffer.Len().Min - b.buffer.Len().Min) })
	return p.nest.Errorf(largest.Place, "Stage: with the tile %s of %q it takes %.0f bytes of %s, and the limit on %s is %d: "+
		"stage at a loop further in, or Split by smaller factors", largest.shape(), largest.Operand.Name, bytes, memory, p.target.Name, limit)
}
