package gpu

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// The cost models rank schedules. Their constants were fitted on an H100, and stand in for other GPUs'.

const (
	maxStages     = 8
	cachedBytes   = 16 << 20 // how much of a tensor can be counted on to stay in the cache
	unitRegisters = 64 << 10
	baseRegisters = 32 // what a contraction's thread needs besides its sums and operands
)

func (c *contraction) schedules() (all []schedule.Schedule) {
	heights, widths := []int{16, 32, 64, 128, 256}, []int{32, 64, 128, 256}
	if c.warpgroups() {
		widths = []int{32, 64, 96, 128, 192, 256}
	}
	height, width := c.estimate(c.height), c.estimate(c.width)
	for _, engine := range []bool{true, false} {
		for _, m := range heights {
			for _, n := range widths {
				for _, threads := range []int{64, 128, 256} {
					s := schedule.Schedule{TileM: m, TileN: n, Threads: threads, Engine: engine}
					if c.fits(s) && (m/2 < height || m <= groupRows) && n-width < max(n/3, columnGroup) {
						all = append(all, c.pipelines(s)...)
					}
				}
			}
		}
	}
	return cheapestFirst(all, c.cost)
}

// fits reports whether a tile divides among the waves, with enough work for each and not too many registers.
func (c *contraction) fits(s schedule.Schedule) bool {
	if s.Engine && c.engine == nil || c.warpgroups() && s.Threads < groupThreads {
		return false
	}
	rows, columns := c.waveTile(s)
	most := 64
	if c.warpgroups() || c.matrix != nil && c.AsyncCopy {
		most = 128
	}
	return rows > 0 && rows*columns/c.Wave*c.sumType().Size() <= most*wordBytes && (c.AsyncCopy || stageBytes(s)/s.Threads <= 8*chunkBytes)
}

// pipelines lists the depths and splits that suit a tile.
func (c *contraction) pipelines(s schedule.Schedule) (all []schedule.Schedule) {
	steps := c.steps(s)
	tiles := c.tileCount(s)
	rows, columns := c.waveTile(s)
	for _, s.Split = range powersOfTwo(1, max(min(c.estimate(steps)/2, 2*c.Units/max(tiles, 1), 64), 1)) {
		if c.clustered(s) && (rows*columns/c.Wave/(columnRun/2)%s.Split != 0 || steps.Min < int64(s.Split) && s.Engine) ||
			s.Split > 1 && !c.clustered(s) && c.tensor.Len().HasSize() {
			continue
		}
		useful := ceilDiv(c.estimate(steps), s.Split)
		if s.Engine {
			useful *= ceilDiv(tiles, c.Units)
		} else {
			useful++
		}
		// A depth is worth trying only if one more would leave room for fewer blocks.
		least, most := 1, 2
		if c.AsyncCopy {
			least, most = 2, min(max(useful, 2), maxStages)
		}
		room := 0
		for s.Stages = most; s.Stages >= least; s.Stages-- {
			if blocks := min(c.room(s), c.resident(s)+1); blocks > room && c.room(s) > 0 {
				all, room = append(all, s), blocks
			}
		}
	}
	return all
}

func (c *contraction) tileCount(s schedule.Schedule) int {
	return c.estimate(c.batches) * ceilDiv(c.estimate(c.height), s.TileM) * ceilDiv(c.estimate(c.width), s.TileN)
}

// room returns how many blocks have room in a compute unit's shared memory.
func (c *contraction) room(s schedule.Schedule) int {
	return c.Room(c.sharedBytes(s))
}

// registers returns how many a thread needs at least.
func (c *contraction) registers(s schedule.Schedule) int {
	rows, columns := c.waveTile(s)
	sums := rows * columns / c.Wave * c.sumType().Size() / wordBytes
	switch {
	case s.Engine:
		return sums + baseRegisters
	case c.warpgroups():
		return sums + baseRegisters + 3*s.TileM*rowChunks/s.Threads + 8
	}
	return 2*sums + 2*baseRegisters
}

// allowance returns the registers that a thread may have when the given number of blocks share a compute unit.
// Each quarter of the unit has its own registers, and a wave lives in one.
func (c *contraction) allowance(s schedule.Schedule, blocks int) int {
	waves := s.Threads / c.Wave
	if s.Engine {
		waves++
	}
	return min(unitRegisters/4/32/ceilDiv(waves*blocks, 4)/8*8, 255)
}

// resident returns how many blocks are to share a compute unit.
func (c *contraction) resident(s schedule.Schedule) int {
	blocks := min(c.room(s), ceilDiv(c.tileCount(s)*s.Split, c.Units), 6)
	for blocks > 1 && c.allowance(s, blocks) < c.registers(s) {
		blocks--
	}
	return max(blocks, 1)
}

func (c *contraction) spareRegisters(s schedule.Schedule) int {
	return min(c.allowance(s, c.resident(s))-c.registers(s)-8, 48)
}

// cost estimates a contraction's time in cycles: the work of its busiest compute unit, and the latencies that the blocks
// resident there wait out together.
func (c *contraction) cost(s schedule.Schedule) float64 {
	blocks, units := c.tileCount(s)*s.Split, c.Units
	if c.clustered(s) && s.Split > 2 { // a cluster's units are neighbours, and some are left over
		units = c.Units * 10 / 11
	}
	perUnit, resident := ceilDiv(blocks, units), c.resident(s)
	if !c.warpgroups() { // blocks that start together end together, and their unit then takes as many again
		perUnit = ceilDiv(perUnit, resident) * resident
	}
	steps, area := float64(ceilDiv(c.estimate(c.steps(s)), s.Split)), float64(s.TileM*s.TileN)

	work := float64(perUnit) * (steps*c.stepCost(s) + area/float64(s.Split)*c.elementCost(s))
	latency := 670 + steps*510/max(float64(s.Stages-1), 0.5) + 56*float64(c.lateWords(s))
	total := work + float64(ceilDiv(perUnit, resident))*latency + 140*float64(resident)
	if s.Split > 1 {
		total += 810 + 0.21*area
		if !c.clustered(s) {
			total += 1200 + float64(blocks)*area/300
		}
	}
	if !c.B.IsConstant() && !c.isDirect(s) {
		total += 2500 + float64(c.estimate(c.batches)*c.estimate(c.width)*c.estimate(c.steps(s)))*rowBytes/800
	}
	if c.warpgroups() && !s.Engine {
		total += 820
	}
	// With room to spare, the next kernel starts early. Its blocks may then end up sharing units while others idle.
	switch spare := c.room(s) > resident && c.allowance(s, resident+1) >= c.registers(s); {
	case !c.Hopper:
	case c.room(s) <= resident && 2*blocks > c.Units:
		total += 310
	case spare && !c.warpgroups() && perUnit <= resident:
		total += 0.12 * work
	case spare && resident == 1:
		total += 0.06 * work
	}
	return total
}

// stepCost is that of multiplying a step's operands and of copying them, which only warpgroups do at the same time.
func (c *contraction) stepCost(s schedule.Schedule) float64 {
	multiply := float64(s.TileM*s.TileN) / 32
	if c.matrix == nil {
		multiply *= float64(c.stepDepth()) / 4
	}
	if !c.warpgroups() {
		// Each quarter of a unit runs whole waves, and is not kept busy by one alone.
		rows, columns := c.waveTile(s)
		waves := c.resident(s) * s.Threads / c.Wave
		busiest := (float64(ceilDiv(waves, 4)) + 0.33) * 4 / float64(waves)
		return multiply*busiest*(0.24+15/float64(rows)+15/float64(columns)) + 0.6*float64(s.TileM+s.TileN)
	}
	if !s.Engine {
		multiply *= 1.33
	}
	height, width := c.estimate(c.height), c.estimate(c.width)
	copying := float64(2*min(s.TileM, height) + s.TileN)
	if min(height, width)*c.estimate(c.steps(s))*rowBytes > cachedBytes {
		copying *= 1.6
	}
	return max(multiply, copying)
}

// elementCost is that of the epilogue for one sum. Blocks that write parts of the same cache lines pay more.
func (c *contraction) elementCost(s schedule.Schedule) float64 {
	cost := 0.072
	if !c.warpgroups() {
		if cost = 0.4; c.resident(s) == 1 { // nothing else runs meanwhile
			cost = 0.75
		}
	}
	ir.Visit(func(e *ir.Expr) bool {
		if e.Op.IsTranscendental() {
			cost += 0.056
		}
		return true
	}, c.Body)
	if width := c.estimate(c.width); width > s.TileN && width*c.tensor.Type.Size()%rowBytes != 0 {
		cost += 0.029
	}
	return cost
}

// lateWords returns how many words of the epilogue's inputs a thread has no registers to fetch ahead.
func (c *contraction) lateWords(s schedule.Schedule) int {
	bytes := 0
	for _, load := range ir.Find(ir.OpLoad, c.Body) {
		if load.Uses(c.M...) && load.Uses(c.N...) {
			bytes += load.Type.Size() * s.TileM * s.TileN / s.Threads / s.Split
		}
	}
	return max(bytes/wordBytes-max(c.spareRegisters(s), 0), 0)
}

// cost prefers wide accesses and large tiles, as far as they leave enough threads to fill the GPU.
func (m *mapping) cost(s schedule.Schedule, widest int) float64 {
	elements, each := m.estimate(family.Size(m.axes)), s.TileM*s.TileN*s.TileK
	if m.window {
		return m.windowCost(s, min(max(elements/(m.Units*512), min(widest, 2)), 32))
	}
	ideal := widest
	switch {
	case m.repeats():
		ideal = min(max(elements/(m.Units*1024), widest), m.widestRun(m.result.value))
	case m.result.value.HasReduce():
		ideal = min(max(elements/(m.Units*512), widest/4, 1), 32)
	}
	threads := defaultThreads
	if elements/each < 2*m.Units*defaultThreads {
		threads = 128
	}
	return mismatch(each, ideal) + mismatch(s.TileK, min(widest, ideal)) + mismatch(s.Threads, threads)/16
}

// windowCost prefers neighbours, which share loads, to long runs. Only those in one row do if the rows are a loop.
func (m *mapping) windowCost(s schedule.Schedule, ideal int) float64 {
	each, run, shape := s.TileM*s.TileN*s.TileK, 2, mismatch(2*s.TileN, s.TileM)/16
	if ideal > 16 {
		run = 4
	}
	for _, reduce := range ir.Find(ir.OpReduce, m.result.value) {
		if m.estimate(family.Size(reduce.Args[1:]))*each > maxUnrolled {
			shape = 0.5 + mismatch(s.TileM, 1)/8
		}
		if m.slidesAlongRuns(reduce) { // a run is then itself a row of neighbours
			run, shape = min(ideal, columnRun), mismatch(s.TileM, 1)
		}
	}
	return mismatch(each, ideal) + mismatch(s.TileK, run) + shape + mismatch(s.Threads, 128)/16
}

func (m *mapping) slidesAlongRuns(reduce *ir.Expr) bool {
	return len(m.axes) > 0 && slices.ContainsFunc(ir.Find(ir.OpLoad, reduce), func(load *ir.Expr) bool {
		return slices.ContainsFunc(load.Args, func(index *ir.Expr) bool {
			return index.Uses(last(m.axes)) && index.Uses(reduce.Args[1:]...) && strideOf(index, last(m.axes)) != nil
		})
	})
}

// cost prefers a few runs for each thread, and more threads for each row when the rows are few.
func (r *rows) cost(s schedule.Schedule) float64 {
	count, runs := max(r.estimate(r.count), 1), max(r.estimate(r.length)/r.run, 1)
	toFill := ceilDiv(r.Units*512, count)
	if s.Split > 1 {
		if toFill <= 2048 || runs < 16<<10 {
			return math.Inf(1)
		}
		return mismatch(s.Split, min(toFill/defaultThreads, runs/1024)) - 100
	}
	ideal := min(max(ceilDiv(runs, max(4, 8/r.run)), min(2*toFill, r.Wave, runs)), 1024)
	if r.strided {
		ideal = min(toFill, ceilDiv(runs, 4), 1024/min(count, 8))
	}
	threads := max(128, s.Lanes)
	if count*s.Lanes > r.Units*2048 && runs*r.run < 16*s.Lanes { // small blocks would end faster than they can be started
		threads = max(threads, defaultThreads)
	}
	if r.strided {
		threads = min(max(threads, s.Lanes*min(count, 8)), 1024)
	}
	return mismatch(s.Lanes, ideal) + mismatch(s.Threads, threads)/4
}

// cost prefers more queries for each wave, which then loads less, once there are waves enough to fill the GPU.
func (a *attention) cost(s schedule.Schedule) float64 {
	waves := a.estimate(family.Size(a.batch)) * ceilDiv(a.estimate(a.queries), a.rows())
	queries, keys, threads := a.rows(), 4*columnGroup, a.wave
	if waves >= 16*a.Units {
		queries, keys, threads = 2*a.rows(), columnGroup, 4*a.wave
	}
	return mismatch(s.TileM, queries) + mismatch(s.TileN, min(keys, a.estimate(a.keys))) + mismatch(s.Threads, threads)
}
