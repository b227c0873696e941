package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// contraction is an implicit matrix product. A block computes TileM by TileN sums, taking rowBytes of each row of
// both operands through shared memory at each step, and applies the epilogue to them in registers.
type contraction struct {
	site
	*family.Contraction
	multiplier
	operands
	batches, height, width *ir.Expr
	// engine is nil unless the copy engine can fetch A, and direct unless it can also fetch B without packing.
	engine, direct *engineMap
	packs          *packs
}

// asContraction chooses which operand is B where neither is a constant. It is not one that a window slides over, since
// packing would copy that once for each tap.
func asContraction(t *ir.Tensor) *family.Contraction {
	c := family.AsContraction(t)
	if c == nil || c.B.IsConstant() {
		return c
	}
	swapped := *c
	swapped.A, swapped.B, swapped.M, swapped.N, swapped.K = c.B, c.A, c.N, c.M, family.ByStride(c.K, c.B.Address())
	slides, swappedSlides, row := len(slidesOf(c)), len(slidesOf(&swapped)), last(c.N).Extent
	// Results that must be stored one by one fill more of each cache line when neighbouring lanes hold them.
	oneByOne := !row.HasSize() && !isMultiple(row, 2) && family.Size(c.M).Min >= columnGroup
	switch {
	case swappedSlides > slides && len(c.M) == 0: // one filter for each image, which is a window
		return nil
	case swappedSlides > slides, swappedSlides == slides && oneByOne:
		return &swapped
	}
	return c
}

// fillsTiles reports whether a contraction is more than a window with a few results for each channel.
func (l *Lowerer) fillsTiles(c *family.Contraction) bool {
	return l.estimate(family.Size(c.N)) >= columnRun || l.estimate(family.Size(c.K)) > 64
}

func newContraction(s site, found *family.Contraction) *contraction {
	c := &contraction{
		site: s, Contraction: found, multiplier: s.multiplierFor(found.A.Load.Type, found.B.Load.Type),
		batches: family.Size(found.Batch), height: family.Size(found.M), width: family.Size(found.N),
		packs: &packs{columns: zero, bySteps: map[*ir.Expr]*ir.Tensor{}},
	}
	var ok bool
	if c.operands, ok = inPlace(c.A, c.B.Value(), c.K, c.input); !ok {
		c.operands = copied(found, c.input, isHalf(c.input) && !s.Strict)
	}
	if c.warpgroups() {
		c.engine, c.direct = c.engineMap(), c.directMap()
	}
	return c
}

// warpgroups reports whether four warps multiply together, straight from shared memory.
func (c *contraction) warpgroups() bool { return c.Hopper && c.matrix != nil }

// isDirect reports whether a schedule reads B where it is.
func (c *contraction) isDirect(s schedule.Schedule) bool {
	return s.Engine && c.direct != nil && (!c.direct.transposed || s.TileN%c.stepDepth() == 0)
}

func (c *contraction) stepDepth() int { return rowBytes / c.input.Size() }

// runLength returns the terms for each tap. The copy engine cannot start a tap in the middle of a step.
func (c *contraction) runLength(s schedule.Schedule) *ir.Expr {
	if s.Engine {
		return roundUp(family.Size(c.operands.run), c.stepDepth())
	}
	return family.Size(c.operands.run)
}

func (c *contraction) steps(s schedule.Schedule) *ir.Expr {
	return covering(ir.Mul(family.Size(c.taps), c.runLength(s)), c.stepDepth())
}

// term returns the axes of the sum at one of its positions, and whether there is a term there.
func (c *contraction) term(s schedule.Schedule, k *ir.Expr) (point ir.Bindings, exists *ir.Expr) {
	length, run := c.runLength(s), c.operands.run
	if len(c.taps) == 0 {
		return family.Merged(run, k), ir.Lt(k, family.Size(run))
	}
	tap, along := ir.FloorDiv(k, length), ir.Mod(k, length)
	return joined(family.Merged(c.taps, tap), family.Merged(run, along)),
		ir.And(ir.Lt(k, ir.Mul(family.Size(c.taps), length)), ir.Lt(along, family.Size(run)))
}

// clustered reports whether the blocks that share a sum add their parts through shared memory.
func (c *contraction) clustered(s schedule.Schedule) bool {
	return c.warpgroups() && s.Split > 1 && s.Split <= maxCluster
}

const maxCluster = 8

// product is a contraction's kernel in the making.
type product struct {
	*thread
	*contraction
	schedule.Schedule
	panels *ir.Tensor // nil if B is read where it is
	// result is what becomes of a sum.
	result store
	tiles  []*ir.Expr // how many there are along the batch, M and N
	// part is which of Split parts of each sum the block computes: count steps, from first.
	part, first, count *ir.Expr
	warp               *ir.Expr // the number of the thread's wave
}

func (c *contraction) lower(s schedule.Schedule) []*loop.Kernel {
	p := &product{contraction: c, Schedule: s, result: store{c.tensor, c.Address(), c.Body, always}}
	p.tiles = []*ir.Expr{c.batches, covering(c.height, s.TileM), covering(c.width, s.TileN)}
	if !c.isDirect(s) {
		p.panels = c.pack(s)
	}
	blocks, threads := times(ir.Product(p.tiles), s.Split), s.Threads
	if s.Engine {
		threads += c.Wave
		if s.Split == 1 {
			blocks = ir.Min(blocks, ir.Int(c.Units*c.resident(s)))
		}
	}
	p.thread = c.start("contraction", blocks, threads)
	p.halfResults, p.Kernel().Resident = isHalf(c.tensor.Type), c.resident(s)
	p.useShared(c.sharedBytes(s))
	steps := c.steps(s)
	p.warp = over(p.id, c.Wave)
	p.part, p.first, p.count = mod(p.block, s.Split), zero, steps
	if s.Split > 1 {
		p.first, p.count = ir.Mul(p.part, over(steps, s.Split)), over(steps, s.Split)
		if !isMultiple(steps, s.Split) {
			p.first = p.LetIndex(over(ir.Mul(p.part, steps), s.Split), plus(steps, 1))
			p.count = p.LetIndex(ir.Sub(over(ir.Mul(plus(p.part, 1), steps), s.Split), p.first), plus(covering(steps, s.Split), 1))
		}
	}
	var after []*loop.Kernel
	if c.clustered(s) {
		p.Kernel().Cluster = s.Split
		p.do(loop.ClusterArrive, 0)
	} else if s.Split > 1 {
		after = p.sumInMemory()
	}
	if s.Engine {
		p.feedByEngine()
	} else {
		p.feedByThreads()
	}
	return append([]*loop.Kernel{p.Kernel()}, after...)
}

// packs are the panels that a contraction's variants share.
type packs struct {
	columns *ir.Expr
	bySteps map[*ir.Expr]*ir.Tensor
}

// widenPacks makes room for a schedule's last tile. It must come before any variant is lowered.
func (c *contraction) widenPacks(s schedule.Schedule) {
	c.packs.columns = ir.Max(c.packs.columns, roundUp(c.width, s.TileN))
}

// pack returns B as panels.
func (c *contraction) pack(s schedule.Schedule) *ir.Tensor {
	if packed := c.packs.bySteps[c.steps(s)]; packed != nil {
		return packed
	}
	p := panels{multiplier: c.multiplier, batch: c.Batch, steps: c.steps(s), columns: c.packs.columns}
	p.at = func(k, column *ir.Expr) *ir.Expr {
		point, exists := c.term(s, k)
		return orZero(ir.And(exists, ir.Lt(column, c.width)), ir.Substitute(c.b, joined(point, family.Merged(c.N, column))))
	}
	packed := p.tensor(c.B.Load.Tensor.Name)
	if !packed.IsConstant() {
		c.panels[packed] = p
	}
	c.packs.bySteps[p.steps] = packed
	return packed
}

// sumInMemory makes the kernel store its parts of the sums, and returns the one that adds them up.
func (p *product) sumInMemory() []*loop.Kernel {
	c := p.contraction
	axes := slices.Concat(c.Batch, c.M, c.N)
	position, points := ir.Flatten(axes, ir.Extents(axes)), family.Size(axes)
	parts, part := loop.Buffer(c.tensor.Name, c.sumType(), ir.Int(p.Split), points), ir.NewAxis("k", ir.Int(p.Split))
	whole := p.result
	whole.value = ir.Substitute(whole.value, ir.Bindings{c.Sum: ir.Cast(c.Sum.Type, ir.Reduce(ir.Sum, ir.Load(parts, part, position), part))})
	p.result = store{parts, ir.Add(ir.Mul(p.part, points), position), ir.Cast(c.sumType(), c.Sum), always}
	m := &mapping{site: c.site, axes: axes, result: whole}
	return m.lower(m.schedules()[0])
}

// tileOrigin is where a tile is.
type tileOrigin struct{ batch, row, column *ir.Expr }

// originOf numbers tiles so that those in progress share the larger operand, which then leaves memory only once.
func (p *product) originOf(n *ir.Expr) tileOrigin {
	c, order := p.contraction, []int{0, 1, 2}
	if c.estimate(c.width) > c.estimate(c.height) {
		order = []int{0, 2, 1}
	}
	index := ir.Permute(ir.Unflatten(p.inTurn(n, ir.Product(p.tiles)), ir.Permute(p.tiles, order)), order)
	index = sequence(len(index), func(i int) *ir.Expr { return p.LetIndex(index[i], p.tiles[i]) })
	return tileOrigin{index[0], times(index[1], p.TileM), times(index[2], p.TileN)}
}

// panelOffset returns where a tile's share of a step begins in the panels.
func (p *product) panelOffset(o tileOrigin, step *ir.Expr) *ir.Expr {
	c := p.contraction
	shape := []*ir.Expr{c.batches, c.steps(p.Schedule), c.packs.columns}
	return times(ir.Flatten([]*ir.Expr{o.batch, step, o.column}, shape), c.stepDepth())
}

// stageBytes returns the shared memory of one step: the rows of A, then those of B.
func stageBytes(s schedule.Schedule) int { return (s.TileM + s.TileN) * rowBytes }

// sharedBytes returns the shared memory of a block: the stages, then the parts of a cluster's sums, then signals.
func (c *contraction) sharedBytes(s schedule.Schedule) int {
	bytes := s.Stages * stageBytes(s)
	if c.clustered(s) {
		bytes += s.TileM * s.TileN * wordBytes
	}
	if s.Engine {
		bytes += 2 * s.Stages * signalBytes
	}
	return bytes
}
