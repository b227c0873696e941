package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

const signalBytes = 8

// engineMap is how Hopper's copy engine sees A: as a batch of matrices, or as images that a window slides over.
type engineMap struct {
	loop.TensorMap // without its box
	// coordinates are those of the first element of a copy, in terms of the contraction's axes. For images, the
	// window's corner is followed by the tap's distances from it.
	coordinates []*ir.Expr
}

// engineMap returns nil if A is neither of those.
func (c *contraction) engineMap() *engineMap {
	run := c.operands.run
	if len(run) == 0 || family.Size(slices.Concat(c.taps, run)).Min == 0 || c.a.Load.Tensor.Len().Min > maxNarrow {
		return nil
	}
	m := &engineMap{TensorMap: loop.TensorMap{Dims: []*ir.Expr{family.Size(run)}, Swizzle: rowBytes}}
	m.coordinates = []*ir.Expr{ir.Flatten(run, ir.Extents(run))}
	if asMatrices := *m; c.matrices(&asMatrices) {
		return &asMatrices
	}
	if c.images(m) {
		return m
	}
	return nil
}

// add appends an axis, whose stride is in elements.
func (c *contraction) add(m *engineMap, extent, stride, coordinate *ir.Expr) bool {
	if extent.Is(1) {
		stride = ir.Int(c.chunk())
	}
	if stride == nil || stride.Min < 0 || stride.Is(0) || !isMultiple(stride, c.chunk()) {
		return false
	}
	m.Dims, m.coordinates = append(m.Dims, extent), append(m.coordinates, coordinate)
	m.Strides = append(m.Strides, times(stride, c.input.Size()))
	return true
}

func (c *contraction) matrices(m *engineMap) bool {
	address := c.a.Address()
	if len(c.taps) > 0 || !c.a.Guard.Is(1) || len(c.Batch) > 2 || !ir.Substitute(address, zeroed(address.Free()...)).Is(0) {
		return false
	}
	stride := zero
	if len(c.M) > 0 {
		stride = strideOf(address, last(c.M))
	}
	for i, v := range c.M {
		if stride == nil || strideOf(address, v) != ir.Mul(stride, family.Size(c.M[i+1:])) {
			return false
		}
	}
	ok := c.add(m, c.height, stride, ir.Flatten(c.M, ir.Extents(c.M)))
	for _, v := range slices.Backward(c.Batch) {
		ok = ok && c.add(m, v.Extent, strideOf(address, v), v)
	}
	for len(m.Dims) < 4 {
		c.add(m, one, nil, zero)
	}
	return ok
}

// images matches an index of [image, y, x, run], any of the first three perhaps missing, that is guarded only
// against leaving the tensor.
func (c *contraction) images(m *engineMap) bool {
	load, atStart := c.a.Load, zeroed(c.operands.run...).Rewriter()
	var inside ir.Facts
	for axis, index := range load.Args {
		inside = inside.Given(ir.And(ir.Le(zero, index), ir.Lt(index, load.Tensor.Shape[axis])), true)
		if start := atStart(index); !start.Uses(c.M...) && !start.Is(0) {
			return false
		}
	}
	if len(c.Batch) > 0 || len(c.M) > 3 || slices.ContainsFunc(ir.Conjuncts(c.a.Guard), func(cond *ir.Expr) bool { return !inside.Implies(cond) }) {
		return false
	}
	var distances []*ir.Expr
	m.Steps = []int{1}
	for i := range 3 {
		extent, stride, index, v := one, zero, zero, ir.NewAxis("i", one)
		if i < len(c.M) {
			v = c.M[len(c.M)-1-i]
			uses := func(index *ir.Expr) bool { return index.Uses(v) }
			axis := slices.IndexFunc(load.Args, uses)
			if axis < 0 || slices.ContainsFunc(load.Args[axis+1:], uses) {
				return false
			}
			index, stride = atStart(load.Args[axis]), ir.Product(load.Tensor.Shape[axis+1:])
			// Where the run takes in the taps along this axis, the rows of the map overlap, and there are fewer.
			_, reach, _ := ir.Extremes(ir.Sub(load.Args[axis], index))
			if reach == nil {
				return false
			}
			extent = ir.Sub(load.Tensor.Shape[axis], reach)
		}
		distance, corner := ir.Separate(index, c.taps...)
		step, lower := max(family.Stride(corner, v).Min, 1), ir.Substitute(corner, zeroed(v))
		if corner != ir.MulAdd(v, int(step), lower) || lower.Op != ir.OpConst || distance.Uses(c.M...) || distance.Min < 0 ||
			distance.Max > 255 || step > 8 || lower.Min < -128 || lower.Min > 127 || !c.add(m, extent, stride, corner) {
			return false
		}
		if m.Steps = append(m.Steps, int(step)); i == 2 {
			m.coordinates = append(m.coordinates, distances...)
			return index == v.Settled()
		}
		upper, ok := upperCorner(extent, v.Extent, int(lower.Min), int(step))
		if !ok {
			return false
		}
		m.Lower, m.Upper, distances = append(m.Lower, int(lower.Min)), append(m.Upper, upper), append(distances, distance)
	}
	return false
}

// upperCorner returns how far beyond an image's last pixel the window's corner may go, for it to stop in exactly
// the given number of places.
func upperCorner(extent, places *ir.Expr, lower, step int) (upper int, ok bool) {
	for upper = 127; upper >= -128; upper-- {
		if plus(over(plus(extent, upper-lower-1), step), 1) == places {
			return upper, true
		}
	}
	return 0, false
}

// feedByEngine writes Hopper's pipeline. One thread of an extra warp has the copy engine fill the stages, as far
// ahead as they allow and across tiles; warpgroups multiply. Each stage has a signal that it is full, and one that
// it is free.
func (p *product) feedByEngine() {
	signals := p.contraction.sharedBytes(p.Schedule) - 2*p.Stages*signalBytes
	line := pipeline{product: p, signals: signals, rounds: one}
	tiles, blocks := ir.Product(p.tiles), p.Kernel().Grid[0]
	if line.persists = p.Split == 1 && blocks != tiles; line.persists {
		line.rounds = p.LetIndex(ir.CeilDiv(ir.Sub(tiles, p.block), blocks), plus(ir.CeilDiv(tiles, blocks), 1))
	}
	line.reuses = line.persists || p.count.Max > int64(p.Stages)

	described := p.engine.TensorMap
	if described.Box = []int{p.stepDepth(), p.TileM}; described.Lower == nil {
		described.Box = append(described.Box, 1, 1)
	}
	line.a = p.TensorMap(p.a.Load.Tensor, described)
	warps := ir.Int(p.Threads / p.thread.Wave)
	p.warp = p.Builtin(emit.Warp, ndarray.Int32, plus(warps, 1))
	inOneLane := func(body func()) { p.when(p.call(emit.Elect, ndarray.Bool, 0), body) }
	prepare := func() {
		p.doAt(emit.PrefetchMap, 0, line.a)
		for stage := range p.Stages {
			p.do(emit.NewSignal, 1, line.full(ir.Int(stage)))
			if line.reuses {
				p.do(emit.NewSignal, p.Threads/p.thread.Wave, line.free(ir.Int(stage)))
			}
		}
		p.do(emit.PublishShared, 0)
	}
	p.when(ir.Eq(p.warp, warps), func() { inOneLane(prepare) })
	p.do(emit.Barrier, 0)
	p.IfElse(ir.Lt(p.warp, warps), func() { p.scoped(line.consume) }, func() {
		inOneLane(line.produce)
		if p.clustered(p.Schedule) {
			p.do(emit.ClusterAwait, 0)
			p.do(emit.ClusterArrive, 0)
		}
	})
}

// pipeline numbers the steps of all of a block's tiles in one sequence.
type pipeline struct {
	*product
	a       *loop.Memory
	signals int
	rounds  *ir.Expr // how many tiles the block computes
	// persists is set if that may be more than one, and reuses if a stage may be filled twice.
	persists, reuses bool
}

func (l pipeline) stage(n *ir.Expr) *ir.Expr { return times(mod(n, l.Stages), stageBytes(l.Schedule)) }
func (l pipeline) full(n *ir.Expr) *ir.Expr {
	return plus(times(mod(n, l.Stages), signalBytes), l.signals)
}
func (l pipeline) free(n *ir.Expr) *ir.Expr { return plus(l.full(n), l.Stages*signalBytes) }
func (l pipeline) lap(n *ir.Expr) *ir.Expr  { return over(n, l.Stages) }

func (l pipeline) tile(round *ir.Expr) tileOrigin {
	if !l.persists {
		return l.originOf(over(l.block, l.Split))
	}
	return l.originOf(l.LetIndex(ir.Add(l.block, ir.Mul(round, l.Kernel().Grid[0])), ir.Product(l.tiles)))
}

func (l pipeline) produce() {
	c := l.contraction
	copyPanel := func(o tileOrigin, i, n *ir.Expr) {
		l.do(emit.ExpectBytes, stageBytes(l.Schedule), l.full(n))
		l.doAt(emit.CopyBulk, l.TileN*rowBytes, l.Memory(l.panels), l.panelOffset(o, ir.Add(l.first, i)), plus(l.stage(n), l.TileM*rowBytes), l.full(n))
	}
	// Weights need not wait for the previous kernel.
	early := 0
	if l.panels.IsConstant() {
		early = min(l.Stages, int(c.steps(l.Schedule).Min)/l.Split)
	}
	first := l.tile(zero)
	for i := range early {
		copyPanel(first, ir.Int(i), ir.Int(i))
	}
	l.awaitPrevious()
	copyRows := emit.CopyTile
	if c.engine.Lower != nil {
		copyRows = emit.CopyPixels
	}
	l.repeat(l.rounds, func(round *ir.Expr) {
		o := l.tile(round)
		at := joined(family.Merged(c.Batch, o.batch), family.Merged(c.M, o.row))
		l.repeat(l.count, func(i *ir.Expr) {
			n := l.number(round, i)
			l.when(ir.Le(ir.Int(early), n), func() {
				if l.reuses { // in the first lap, that is the phase before the signal's first, which counts as ended
					l.do(emit.AwaitSignal, 0, l.free(n), mod(plus(l.lap(n), 1), 2))
				}
				copyPanel(o, i, n)
			})
			term, _ := c.term(l.Schedule, times(l.LetIndex(ir.Add(l.first, i), c.steps(l.Schedule)), c.stepDepth()))
			l.doAt(copyRows, 0, l.a, append([]*ir.Expr{l.stage(n), l.full(n)}, ir.Map(c.engine.coordinates, joined(at, term).Rewriter())...)...)
		})
	})
}

func (l pipeline) number(round, i *ir.Expr) *ir.Expr {
	if !l.persists {
		return i
	}
	return l.LetIndex(ir.Add(ir.Mul(round, l.count), i), ir.Int(maxNarrow))
}

func (l pipeline) consume() {
	release := func(n, cond *ir.Expr) {
		if l.reuses {
			l.when(ir.And(cond, ir.Eq(mod(l.id, l.thread.Wave), zero)), func() { l.do(emit.Arrive, 0, l.free(n)) })
		}
	}
	l.awaitPrevious()
	l.repeat(l.rounds, func(round *ir.Expr) {
		s := l.newShare(l.tile(round))
		s.prefetch()
		l.repeat(l.count, func(i *ir.Expr) {
			n := l.number(round, i)
			l.do(emit.AwaitSignal, 0, l.full(n), mod(l.lap(n), 2))
			s.multiplyStage(l.stage(n))
			l.do(emit.AwaitMultiplies, 1)
			release(plus(n, l.Stages-1), ir.Lt(zero, i))
		})
		l.do(emit.AwaitMultiplies, 0)
		release(l.number(round, plus(l.count, -1)), ir.Bool(l.persists))
		s.finish()
	})
}
