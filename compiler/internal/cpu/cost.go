package cpu

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// schedules lists the best few tiles, each with a few ways to block the loops around it.
func (p *product) schedules() []schedule.Schedule {
	const tilesTried = 6
	if p.decoding != nil && p.m.Max <= 1 {
		return []schedule.Schedule{p.oneRowSchedule()}
	}
	var list, variations []schedule.Schedule
	if p.tileDot != nil {
		if list = p.tileSchedules(); *p.dot != p.lowerer.cpu.Dot { // vectors cannot multiply these
			return list
		}
	}
	tiles := p.tiles()
	for _, s := range tiles[:min(len(tiles), tilesTried)] {
		s = p.blocked(s)
		list = append(list, s)
		for _, tiles := range []int{1, s.TaskM / 2, min(s.TaskM*2, ceilDiv(p.lowerer.typical(p.m), s.TileM), maxTaskM)} {
			other := s
			other.TaskM = max(tiles, 1)
			variations = append(variations, other)
		}
		if p.K[0].Extent.Max > 1 && p.depth() >= 512 {
			s.TileK = ceilDiv(cmp.Or(s.TileK, p.lowerer.typical(p.K[0].Extent)), 2)
			variations = append(variations, s)
		}
	}
	for _, s := range variations {
		if !slices.Contains(list, s) {
			list = append(list, s)
		}
	}
	return list
}

// tiles lists the tiles that fit the registers, cheapest first.
func (p *product) tiles() (tiles []schedule.Schedule) {
	// Unless the rows are evenly spaced, each takes one of the sixteen integer registers.
	maxRows, row := 8, ir.NewAxis("m", p.m)
	if p.zeros == nil && !p.m.HasSize() && family.Stride(ir.Substitute(p.A.Address(), family.Merged(p.M, row)), row).Max < 1<<24 {
		maxRows = 14
	}
	perVector, spare := 1, 1 // registers, beside the sums
	if p.dot != nil {
		perVector, spare = p.dot.Registers, p.dot.Temporaries
	} else if !p.lowerer.cpu.FMA || !p.IsProduct() {
		spare = 2
	}
	for vectors := 1; vectors <= 8 && int64((vectors-1)*p.lanes) < max(p.n.Max, 1); vectors++ {
		for rows := 1; rows <= maxRows && int64(rows) <= max(p.m.Max, 1) && (rows+perVector)*vectors+spare <= p.lowerer.cpu.Registers; rows++ {
			if int64(rows) >= min(p.m.Max, 4) || !p.m.HasSize() { // a symbolic M may be far above its typical value
				tiles = append(tiles, schedule.Schedule{TileM: rows, TileN: vectors * p.lanes})
			}
		}
	}
	slices.SortStableFunc(tiles, func(a, b schedule.Schedule) int { return cmp.Compare(p.cost(a), p.cost(b)) })
	return tiles
}

// tileCycles estimates the time of one tile. A step along K is bound by its multiplications, its loads, the latency of
// a sum or the arrival of B, and then by issuing its instructions.
func (p *product) tileCycles(rows, vectors int) float64 {
	const loopInstructions = 2
	if rows == 0 || vectors == 0 {
		return 0
	}
	core, vectorBytes := p.lowerer.cpu.Costs, float64(4*p.lowerer.cpu.Lanes)
	sums, loads := float64(rows*vectors), float64(rows+vectors)
	bound := max(sums/core.MultipliesPerCycle, loads/core.LoadsPerCycle, core.MultiplyLatency, float64(vectors)*vectorBytes/core.L2BytesPerCycle)
	step := bound + (loads+loopInstructions)/core.InstructionsPerCycle
	return float64(p.depth())*step + sums + core.TileStart
}

// cost estimates the cycles of a product.
func (p *product) cost(s schedule.Schedule) float64 {
	const fewestRows = 32 // that a symbolic M is scheduled for
	m, columns, vectors := p.lowerer.typical(p.m), ceilDiv(p.lowerer.typical(p.n), p.lanes), s.TileN/p.lanes
	strip := func(rows int) float64 {
		if p.n.HasSize() {
			return float64(columns/vectors)*p.tileCycles(rows, vectors) + float64(columns%vectors)*p.tileCycles(rows, 1)
		}
		return float64(columns/vectors)*p.tileCycles(rows, vectors) + p.tileCycles(rows, columns%vectors)
	}
	if p.m.HasSize() { // on average, half of a third of the last tile is wasted
		return (float64(max(m, fewestRows))/float64(s.TileM) + 1.0/6) * strip(s.TileM)
	}
	return float64(m/s.TileM)*strip(s.TileM) + strip(m%s.TileM)
}

// maxTaskM bounds the partial sums of a deep product.
const maxTaskM = 256

// transposedRows is the rows whose sums wait to be transposed: few enough to stay in cache, and enough for long stores.
const transposedRows = 192

// blocked sizes the loops around a tile to the caches.
func (p *product) blocked(s schedule.Schedule) schedule.Schedule {
	cache := p.lowerer.cpu.Costs
	size, depth, rowTiles := p.element.Size(), p.depth(), ceilDiv(p.lowerer.typical(p.m), s.TileM)
	if p.m.HasSize() {
		rowTiles = max(rowTiles, ceilDiv(ir.DefaultTypical, s.TileM))
	}
	if passes := ceilDiv(depth*s.TileN*size, cache.StripOfB); passes > 1 && (rowTiles > 1 || p.decoding != nil) {
		outer := p.lowerer.typical(p.K[0].Extent)
		s.TileK = ceilDiv(outer, passes)
		depth = depth / outer * s.TileK
	}
	if p.isByLines {
		s.TaskM = 1
		return s
	}
	if p.transposesSums() {
		s.TaskM = min(ceilDiv(transposedRows, s.TileM), rowTiles)
		return s
	}
	if depth*p.lowerer.typical(p.n)*size <= cache.WholeB && s.TileK == 0 && rowTiles > 32 && p.decoding == nil {
		s.TaskM = 1
		return s
	}
	// Neighbouring windows share most of their elements.
	distinct := min(depth, p.lowerer.typical(family.Size(p.Channels()))*2)
	fitting := min(max(cache.BlockOfA/(distinct*s.TileM*size), 4), maxTaskM)
	s.TaskM = evenShare(rowTiles, fitting)
	return s
}
