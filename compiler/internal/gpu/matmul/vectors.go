package matmul

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// vectors multiplies a few rows by constant weights, which go from memory to registers and no further. A block takes
// TileM rows and TileN columns. RowThreads threads share each sum, taking its chunks in turn.
type vectors struct {
	c *Contraction
	s schedule.Schedule
	fusion
}

func isVectors(s schedule.Schedule) bool { return s.RowThreads > 0 }

func (c *Contraction) vectors(s schedule.Schedule) vectors { return vectors{c, s, c.fusion()} }

// mostProducts are written out in one turn of the loop.
const mostProducts = 512

func (c *Contraction) vectorSchedules() (all []schedule.Schedule) {
	const (
		mostRows                  = 32 // with more, tiles are sure to be better
		mostBlockRows             = 8
		leastThreads, mostThreads = 64, 512
	)
	height, acrosses := c.problem.Estimate(c.height), ix.PowersOfTwo(4, 64)
	if c.narrow == nil {
		acrosses = ix.PowersOfTwo(1, 16)
	}
	isThin := c.narrow != nil && height <= mostRows || height <= 1 && c.types.B.IsFloat()
	if !isThin || !c.def.IsProduct() || !c.def.B.IsConstant() || len(slidesOf(c.def)) > 0 {
		return nil
	}
	for _, rows := range ix.PowersOfTwo(1, min(max(2*height-1, 1), mostBlockRows)) {
		for _, columns := range []int{1, 2, 4} {
			for _, across := range acrosses {
				for _, sharing := range []int{1, 2, 3, 4, 6, 8, 9, 12, 16, 32, 64} {
					sharing *= c.adjacentChunks()
					v := c.vectors(schedule.Schedule{TileM: rows, TileN: across * columns, Threads: across * sharing, RowThreads: sharing})
					fills := v.s.Threads%c.problem.GPU.Wave == 0 && v.s.Threads >= leastThreads && v.s.Threads <= mostThreads
					fits := v.productsPerChunk() <= mostProducts && c.problem.GPU.Room(v.sharedBytes()) > 1
					if fills && fits && sharing < v.chunks()+c.adjacentChunks() {
						all = append(all, v.s)
					}
				}
			}
		}
	}
	return all
}

// adjacentChunks returns how many of a column's lie together in memory, and so are taken by neighbouring lanes.
func (c *Contraction) adjacentChunks() int {
	if c.narrow != nil {
		return 1
	}
	return rowChunks
}

// termsPerChunk returns how many weights a chunk of memory holds.
func (c *Contraction) termsPerChunk() int {
	if c.narrow != nil {
		return c.narrow.perChunk()
	}
	return c.chunkDepth()
}

// across returns how many threads have different columns, and columns how many each has of each product.
func (v vectors) across() int  { return v.s.Threads / v.s.RowThreads }
func (v vectors) columns() int { return v.s.TileN / v.across() }

// chunks returns how many a sum has.
func (v vectors) chunks() int {
	return ix.CeilDiv(int(family.Size(v.c.def.K).Min), v.c.termsPerChunk())
}

func (v vectors) productsPerChunk() int {
	return len(v.products) * v.columns() * v.s.TileM * v.c.termsPerChunk()
}

// turns returns how often a thread waits for memory, and the chunks of each column that it asks for each time.
func (v vectors) turns() (turns, each int) {
	const mostLoads = 8
	chunks := max(ix.CeilDiv(v.chunks(), v.s.RowThreads), 1)
	most := min(mostLoads/(len(v.products)*v.columns()), mostProducts/v.productsPerChunk())
	turns = ix.CeilDiv(chunks, max(most, 1))
	return turns, ix.CeilDiv(chunks, turns)
}

func (v vectors) tiles() []*ir.Expr {
	return []*ir.Expr{v.c.batches, ix.Covering(v.c.width, v.s.TileN), ix.Covering(v.c.height, v.s.TileM)}
}

// inWave returns how many of the threads that share a sum are in one wave.
func (v vectors) inWave() int { return max(v.c.problem.GPU.Wave/v.across(), v.c.adjacentChunks()) }

// Shared memory has what the passes over a fused row need, then that row, and then each wave's parts of the sums.
func (v vectors) rowPlace() int { return v.passBytes(v.s.Threads / v.c.problem.GPU.Wave) }

func (v vectors) partsPlace() int {
	if v.row == nil {
		return 0
	}
	return v.rowPlace() + v.chunks()*v.c.termsPerChunk()*simt.WordBytes
}

func (v vectors) sharedBytes() int {
	return v.partsPlace() + v.s.RowThreads/v.inWave()*len(v.products)*v.s.TileM*v.s.TileN*v.c.types.Sum.Size()
}

// cycles is the work of the busiest compute unit, and the latencies that its blocks wait out together.
func (v vectors) cycles() float64 {
	gpu := v.c.problem.GPU
	costs, rows, columns := gpu.Costs, float64(v.s.TileM), float64(len(v.products)*v.columns())
	onBusiest := ix.CeilDiv(v.c.problem.Estimate(ir.Product(v.tiles())), gpu.Units)
	turns, each := v.turns()
	perChunk := (columns*(costs.Vector.Decode+rows)+rows*costs.Vector.Read)*float64(v.c.termsPerChunk()) + costs.Vector.Chunk
	perWave := float64(turns*each)*perChunk + costs.Vector.Wave + costs.Vector.Shuffle*rows*columns*math.Log2(float64(v.inWave()))
	if v.row != nil {
		perWave += costs.Vector.Wave + costs.Vector.RowElement*float64(ix.CeilDiv(v.chunks()*v.c.termsPerChunk(), v.s.Threads))
	}
	issuing := perWave * float64(ix.CeilDiv(onBusiest*v.s.Threads/gpu.Wave, unitSIMDs))
	latency := costs.BlockCycles + float64(turns)*costs.CopyCycles + float64(v.s.RowThreads/v.inWave()*unitSIMDs)
	return issuing + latency*max(float64(onBusiest*v.s.Threads)/float64(costs.StreamingThreads), 1)
}
