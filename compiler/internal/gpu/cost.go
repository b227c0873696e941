package gpu

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/schedule"
)

// The cost models rank schedules. Their constants were fitted on an H100, and stand in for other GPUs'.

const (
	maxStages     = 8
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
	tiles := c.estimate(c.batches) * ceilDiv(c.estimate(c.height), s.TileM) * ceilDiv(c.estimate(c.width), s.TileN)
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

// room returns how many blocks have room in a compute unit's shared memory.
func (c *contraction) room(s schedule.Schedule) int {
	return c.SharedPerUnit / (c.sharedBytes(s) + c.SharedPerUnit - c.SharedPerBlock)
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
	tiles := c.estimate(c.batches) * ceilDiv(c.estimate(c.height), s.TileM) * ceilDiv(c.estimate(c.width), s.TileN)
	blocks := min(c.room(s), ceilDiv(tiles*s.Split, c.Units), 6)
	for blocks > 1 && c.allowance(s, blocks) < c.registers(s) {
		blocks--
	}
	return max(blocks, 1)
}

func (c *contraction) spareRegisters(s schedule.Schedule) int {
	return min(c.allowance(s, c.resident(s))-c.registers(s)-8, 48)
}

// cost estimates a contraction's time in cycles.
func (c *contraction) cost(s schedule.Schedule) float64 {
	tiles := c.estimate(c.batches) * ceilDiv(c.estimate(c.height), s.TileM) * ceilDiv(c.estimate(c.width), s.TileN)
	steps, area := float64(ceilDiv(c.estimate(c.steps(s)), s.Split)), float64(s.TileM*s.TileN)
	perUnit, resident := float64(ceilDiv(tiles*s.Split, c.Units)), float64(c.resident(s))

	multiply := float64(s.TileM) / 16 * max(float64(s.TileN)/2, float64(64+s.TileN)/3.5)
	rows, columns := c.waveTile(s)
	switch {
	case c.matrix == nil:
		multiply = area * float64(c.stepDepth()) / 128 * (1 + 16/float64(rows) + 16/float64(columns)) * max(1, 4*float64(c.Wave)/float64(s.Threads)/resident)
	case !c.warpgroups():
		multiply = area / 32 * (1 + 16/float64(rows) + 16/float64(columns)) * max(1, 4*float64(c.Wave)/float64(s.Threads)/resident)
	case !s.Engine:
		multiply *= 1.25
	}
	step := max(multiply, float64(stageBytes(s))/55)
	step = math.Hypot(step, 1000/max(float64(s.Stages)-1.5, 0.5)/resident)
	epilogue := area / 8 / float64(s.Split)
	total := perUnit*steps*step + math.Ceil(perUnit/resident)*(epilogue+300)
	if s.Split > 1 {
		total += 1200 + area/4
		if !c.clustered(s) {
			total += 3000 + float64(tiles*s.Split)*area/256
		}
	}
	if !c.B.IsConstant() && !c.isDirect(s) {
		total += 2500 + float64(c.estimate(c.batches)*c.estimate(c.width)*c.estimate(c.steps(s)))*rowBytes/800
	}
	if c.warpgroups() && !s.Engine {
		total = 1.15*total + 200
	}
	return total + float64(s.Stages)
}

// cost prefers wide accesses and large tiles, as far as they leave enough threads to fill the GPU.
func (m *mapping) cost(s schedule.Schedule, widest int) float64 {
	elements, each := m.estimate(family.Size(m.axes)), s.TileM*s.TileN*s.TileK
	ideal := widest
	if m.result.value.HasReduce() {
		ideal = min(max(elements/(m.Units*512), widest/4, 1), 32)
	}
	threads := defaultThreads
	if elements/each < 2*m.Units*defaultThreads || m.window {
		threads = 128
	}
	return mismatch(each, ideal) + mismatch(s.TileK, min(widest, ideal)) + mismatch(s.TileN, s.TileM)/8 + mismatch(s.Threads, threads)/16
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
	ideal := min(max(ceilDiv(runs, 4), min(toFill, r.Wave, runs)), 1024)
	if r.strided {
		ideal = min(toFill, ceilDiv(runs, 4), 1024/min(count, 8))
	}
	threads := max(128, s.Lanes)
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
