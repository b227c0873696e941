package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// consumer is one lane's part in a tile.
type consumer struct {
	*runningRows
	g           *groups
	tile        groupTile
	group       *ir.Expr
	sums, mixed accumulator
	weights     [][]*ir.Expr // the last turn's, as words, by row
	unmasked    keyRange     // which all the warpgroup's rows see
	visible     []keyRange   // by row
}

func (g *groups) consume(at groupTile, wave *ir.Expr) {
	t, lanes := g.t, g.mma.layout
	line, slot := lanes.locate(t.Lane())
	rows := ix.Sequence(laneRows, func(i int) *ir.Expr {
		return ix.Plus(ir.Add(ir.MulAdd(wave, lanes.minRows, at.top), line), i*lanes.lines)
	})
	running := g.newRunningRows(t, lanes, g.limits.within, at.head, slot, rows)
	c := &consumer{runningRows: running, g: g, tile: at, group: ix.Over(wave, groupWarps)}
	c.sums = lanes.newAccumulator(t, g.types.Sum, lanes.minRows, g.s.TileN)
	c.mixed = lanes.newAccumulator(t, g.types.Sum, lanes.minRows, panelsOf(g.width)*panelWidth)
	c.weights = lanes.newAccumulator(t, ndarray.Int32, lanes.minRows, g.s.TileN/2)
	_, c.unmasked = g.limits.ofRows(t, at.head, ir.MulAdd(c.group, groupRows, at.top), groupRows)
	c.visible = ir.Map(c.clamped, func(row *ir.Expr) keyRange { return g.limits.of(t, at.head, row) })

	g.queryRing.awaitFull(t, at.round)
	c.inTurn(func() { c.startScores(ix.Zero) })
	c.takeScores(ix.Zero, 0)
	c.packWeights()
	t.RepeatBetween(ix.One, at.turns, ix.Covering(g.keys, g.s.TileN), func(i *ir.Expr) {
		previous := ir.Max(ix.Plus(i, -1), ix.Zero)
		c.inTurn(func() {
			c.startScores(i)
			c.startMixing(previous)
		})
		factors := c.takeScores(i, 1)
		c.endMixing(previous)
		for row, sums := range c.mixed {
			c.rescale(sums, factors[row])
		}
		c.packWeights()
	})
	g.queryRing.release(t, at.round, ix.Always)
	last := t.LetIndex(ix.Plus(at.turns, -1), ix.Covering(g.keys, g.s.TileN))
	c.startMixing(last)
	c.endMixing(last)
	for _, row := range c.mixed {
		for run := range slices.Chunk(row, columnRun) {
			lanes.joinRun(t, slot, run)
		}
	}
	c.finish(c.mixed, columnRun)
}

// number returns which filling of the rings is the tile's ith turn.
func (c *consumer) number(i *ir.Expr) *ir.Expr { return ir.Add(c.tile.earlierTurns, i) }

// takeTurns reports whether the warpgroups start their multiplications in a fixed order, which keeps them out of step.
func (g *groups) takeTurns() bool { return g.s.Threads > groupThreads }

// inTurn waits for the warpgroup's own barrier, and afterwards opens that of the next. Barrier 0 is the whole block's.
func (c *consumer) inTurn(start func()) {
	if !c.g.takeTurns() {
		start()
		return
	}
	c.t.Do(loop.NamedBarrier, 2*groupThreads, ix.Plus(c.group, 1))
	start()
	c.t.Do(loop.NamedArrive, 2*groupThreads, ix.Plus(ix.Mod(ix.Plus(c.group, 1), c.g.s.Threads/groupThreads), 1))
}

func (c *consumer) fence(variables ...[]*ir.Expr) {
	for _, v := range slices.Concat(variables...) {
		c.t.Do(loop.FenceOperand, 0, v)
	}
}

func (c *consumer) startScores(i *ir.Expr) {
	g, t, m := c.g, c.t, c.mma.matrix
	g.keyRing.awaitFull(t, c.number(i))
	queries, keys := ir.MulAdd(c.group, groupRows*rowBytes, g.queryRing.stage(c.tile.round)), g.keyRing.stage(c.number(i))
	c.fence(c.sums...)
	t.Do(loop.WGMMAFence, 0)
	for term := 0; term < int(c.depth.Max); term += m.K {
		panel, how := term/panelWidth, loop.GroupProduct{Start: term % panelWidth * m.Types.A.Size(), Replaces: term == 0}
		c.mma.multiplyInGroup(t, how, c.sums, ix.Plus(queries, panel*g.s.TileM*rowBytes), ix.Plus(keys, panel*g.s.TileN*rowBytes))
	}
	t.Do(loop.WGMMACommit, 0)
}

// takeScores turns the ith turn's products into exponentials, once all but so many multiplications have ended. It returns
// what each row's earlier sums must be multiplied by.
func (c *consumer) takeScores(i *ir.Expr, pending int) (factors []*ir.Expr) {
	t, g, run := c.t, c.g, c.layout.run
	t.Do(loop.WGMMAWait, pending)
	c.fence(c.sums...)
	g.keyRing.release(t, c.number(i), ix.Always)
	first := g.firstKey(c.tile, i)
	own := ir.MulAdd(c.slot, run, first)
	distances := ix.Sequence(len(c.sums[0]), func(j int) *ir.Expr { return ir.Int(j/run*run*c.layout.lanesPerRow + j%run) })
	if c.unscaled != c.product {
		keys := ir.Map(distances, func(distance *ir.Expr) *ir.Expr { return c.existing(own, distance) })
		for row, sums := range c.sums {
			for j, score := range c.scores(row, keys, sums) {
				t.Set(sums[j], score)
			}
		}
	}
	isRagged := !ix.IsMultiple(c.keys, g.s.TileN) || g.limits.isLimited()
	meetsEdge := ir.Or(ir.Lt(first, c.unmasked.start), ir.Lt(c.unmasked.end, ix.Plus(first, g.s.TileN)))
	t.When(ir.And(ir.Bool(isRagged), meetsEdge), func() { c.mask(own, distances) })
	for row, sums := range c.sums {
		powers, factor := c.weigh(row, sums)
		for j, power := range powers {
			t.Set(sums[j], power)
		}
		factors = append(factors, factor)
	}
	return factors
}

// mask takes the scores from the keys that each row does not see. The lane's keys are at distances from own.
func (c *consumer) mask(own *ir.Expr, distances []*ir.Expr) {
	t, narrow := c.t, func(e *ir.Expr) *ir.Expr { return ir.Cast(ndarray.Int32, e) }
	for row, sums := range c.sums {
		start, end := t.Let(ir.Sub(c.visible[row].start, own)), t.Let(ir.Sub(c.visible[row].end, own))
		for j, sum := range sums {
			distance := narrow(distances[j])
			isLateEnough := ir.Or(ir.Bool(len(c.g.limits.firsts) == 0), ir.Le(narrow(start), distance))
			t.Set(sum, ir.Select(ir.And(isLateEnough, ir.Lt(distance, narrow(end))), sum, noScore))
		}
	}
}

// existing returns a key at a distance from another, or the last one if there is no such.
func (c *consumer) existing(key, distance *ir.Expr) *ir.Expr {
	if !c.unscaled.Uses(c.key) {
		return ix.Zero
	}
	// Neighbours stay together, so that they share the loads of a mask.
	if run := c.layout.run; ix.IsMultiple(c.keys, run) {
		return ir.MulAdd(c.t.Clamp(ix.Over(ir.Add(key, distance), run), ix.Over(c.keys, run)), run, ix.Mod(distance, run))
	}
	return c.t.Clamp(ir.Add(key, distance), c.keys)
}

func (c *consumer) packWeights() {
	for row, sums := range c.sums {
		for j, word := range c.t.Pack(c.types.A, sums) {
			c.t.Set(c.weights[row][j], ir.Bitcast(ndarray.Int32, word))
		}
	}
}

func (c *consumer) startMixing(i *ir.Expr) {
	g, t, m := c.g, c.t, c.mma.matrix
	g.valueRing.awaitFull(t, c.number(i))
	c.fence(slices.Concat(c.mixed, c.weights)...)
	t.Do(loop.WGMMAFence, 0)
	for key := 0; key < g.s.TileN; key += m.K {
		words := ix.Sequence(m.A.Elements()/2, func(word int) *ir.Expr {
			row, column := m.A.At(0, 2*word)
			return c.weights[row/c.layout.lines][(key+column)/m.N]
		})
		values := ix.Plus(g.valueRing.stage(c.number(i)), key/panelWidth*panelsOf(c.width)*squareBytes)
		how := loop.GroupProduct{Start: key % panelWidth * m.Types.A.Size(), IsBTransposed: true, WordsOfA: len(words)}
		c.mma.multiplyInGroup(t, how, c.mixed, append(words, values)...)
	}
	t.Do(loop.WGMMACommit, 0)
}

func (c *consumer) endMixing(i *ir.Expr) {
	c.t.Do(loop.WGMMAWait, 0)
	c.fence(slices.Concat(c.mixed, c.weights)...)
	c.g.valueRing.release(c.t, c.number(i), ix.Always)
}
