package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// vectors multiplies a few rows by a narrowB, whose codes go from memory to registers and no further. A block takes
// TileM rows and TileN columns. RowThreads threads share each sum, taking its chunks in turn.
type vectors struct {
	c *Contraction
	s schedule.Schedule
}

func isVectors(s schedule.Schedule) bool { return s.RowThreads > 0 }

func (c *Contraction) vectorSchedules() (all []schedule.Schedule) {
	const (
		mostRows                  = 32  // with more, tiles are sure to be better
		mostProducts              = 512 // written out in one turn of the loop
		leastThreads, mostThreads = 64, 512
	)
	height := c.problem.Estimate(c.height)
	if c.narrow == nil || len(slidesOf(c.def)) > 0 || height > mostRows {
		return nil
	}
	for _, rows := range ix.PowersOfTwo(1, min(max(2*height-1, 1), 8)) {
		for _, columns := range []int{1, 2, 4} {
			for _, across := range []int{8, 16, 32, 64} {
				for _, sharing := range []int{1, 2, 3, 4, 6, 8, 12, 16, 32, 64} {
					v := vectors{c, schedule.Schedule{TileM: rows, TileN: across * columns, Threads: across * sharing, RowThreads: sharing}}
					fills := v.s.Threads%c.problem.GPU.Wave == 0 && v.s.Threads >= leastThreads && v.s.Threads <= mostThreads
					fits := rows*columns*c.narrow.perChunk() <= mostProducts && c.problem.GPU.Room(2*v.sharedBytes()) > 0
					if fills && fits && sharing <= v.chunks() {
						all = append(all, v.s)
					}
				}
			}
		}
	}
	return all
}

// across returns how many threads have different columns, and columns how many each has.
func (v vectors) across() int  { return v.s.Threads / v.s.RowThreads }
func (v vectors) columns() int { return v.s.TileN / v.across() }

// chunks returns how many a sum has.
func (v vectors) chunks() int {
	return ix.CeilDiv(int(family.Size(v.c.def.K).Min), v.c.narrow.perChunk())
}

func (v vectors) tiles() []*ir.Expr {
	return []*ir.Expr{v.c.batches, ix.Covering(v.c.width, v.s.TileN), ix.Covering(v.c.height, v.s.TileM)}
}

func (v vectors) sharedBytes() int {
	return v.s.RowThreads * v.s.TileM * v.s.TileN * v.c.types.Sum.Size()
}

// cycles is the instructions that the busiest compute unit issues, and the latencies that its blocks wait out together.
func (v vectors) cycles() float64 {
	gpu := v.c.problem.GPU
	costs, rows := gpu.Costs, float64(v.s.TileM)
	onBusiest := ix.CeilDiv(v.c.problem.Estimate(ir.Product(v.tiles())), gpu.Units)
	turns := float64(ix.CeilDiv(v.chunks(), v.s.RowThreads))

	perTerm := max(float64(v.columns())*(costs.Vector.Decode+rows), rows*costs.Vector.Read)
	perWave := turns*(perTerm*float64(v.c.narrow.perChunk())+costs.Vector.Turn) + 2*costs.Vector.Turn
	work := perWave * float64(ix.CeilDiv(onBusiest*v.s.Threads/gpu.Wave, unitSIMDs))
	latency := costs.BlockCycles + turns*costs.CopyCycles + float64(v.s.RowThreads*unitSIMDs)
	return work + latency*float64(ix.CeilDiv(onBusiest*v.s.Threads, costs.StreamingThreads))
}

func (v vectors) lower() *loop.Kernel {
	c, tiles := v.c, v.tiles()
	t := c.problem.Start("contraction", ir.Product(tiles), v.s.Threads)
	t.HalfResults = c.problem.KeepsFewBits()
	t.UseShared(v.sharedBytes())
	index := ir.Unflatten(t.Block, tiles)
	index = ix.Sequence(len(index), func(i int) *ir.Expr { return t.LetIndex(index[i], tiles[i]) })
	origin := tileOrigin{batch: index[0], column: ix.Times(index[1], v.s.TileN), row: ix.Times(index[2], v.s.TileM)}
	t.AwaitPrevious()

	first, member := ix.Mod(t.ID, v.across()), ix.Over(t.ID, v.across())
	for i, row := range v.multiply(t, origin, first, member) {
		for j, sum := range row {
			t.StoreShared(v.place(member, ix.Plus(first, i*v.s.TileN+j*v.across())), simt.AsWords(sum))
		}
	}
	t.Do(loop.Barrier, 0)
	for start := 0; start < v.s.TileM*v.s.TileN; start += v.s.Threads {
		v.finish(t, origin, ix.Plus(t.ID, start))
	}
	return t.Kernel()
}

// place returns where a thread leaves its part of the tile's nth sum.
func (v vectors) place(member, n *ir.Expr) *ir.Expr {
	return ix.Times(ir.MulAdd(member, v.s.TileM*v.s.TileN, n), v.c.types.Sum.Size())
}

// multiply returns a thread's parts of its sums, by row.
func (v vectors) multiply(t *simt.Thread, origin tileOrigin, first, member *ir.Expr) [][]*ir.Expr {
	c, def, zero := v.c, v.c.def, ir.Number(v.c.types.Sum, 0)
	segment := c.narrow.segment(c.narrow.perChunk())
	columns := ix.Sequence(v.columns(), func(j int) *ir.Expr {
		return t.Clamp(ix.Plus(ir.Add(origin.column, first), j*v.across()), c.width)
	})
	rows := ix.Sequence(v.s.TileM, func(i int) *ir.Expr { return t.Clamp(ix.Plus(origin.row, i), c.height) })
	sums := ir.Map(rows, func(*ir.Expr) []*ir.Expr { return ir.Map(columns, func(*ir.Expr) *ir.Expr { return t.Mutable(zero) }) })

	addChunk := func(chunk *ir.Expr) {
		places := ir.Map(columns, func(column *ir.Expr) segmentPlace { return segmentPlace{origin.batch, chunk, column} })
		fetched := ir.Map(places, func(p segmentPlace) []*ir.Expr { return segment.fetch(t, p) })
		a := ir.Map(rows, func(row *ir.Expr) []*ir.Expr {
			return t.Evaluate(ix.Sequence(segment.length(), func(e int) *ir.Expr {
				k := ir.MulAdd(chunk, segment.length(), ir.Int(e))
				point := ix.Joined(family.Merged(def.Batch, origin.batch), family.Merged(def.M, row), family.Merged(def.K, k))
				return ix.OrZero(ir.Lt(k, family.Size(def.K)), ir.Cast(zero.Type, ir.Substitute(def.A.Value(), point)))
			})...)
		})
		for j, p := range places {
			unscaled, scale := segment.decode(t, p, fetched[j])
			for i, left := range a {
				t.Set(sums[i][j], ir.Add(sums[i][j], ir.Mul(dot(left, unscaled), ir.Cast(zero.Type, scale))))
			}
		}
	}
	chunks := ir.Int(v.chunks())
	t.Repeat(ix.Covering(chunks, v.s.RowThreads), func(turn *ir.Expr) {
		chunk := ir.MulAdd(turn, v.s.RowThreads, member)
		t.When(ir.Lt(chunk, chunks), func() { addChunk(t.LetIndex(chunk, chunks)) })
	})
	return sums
}

// dot sums products in the type of a.
func dot(a, b []*ir.Expr) *ir.Expr {
	products := ix.Sequence(len(a), func(i int) *ir.Expr { return ir.Mul(a[i], ir.Cast(a[i].Type, b[i])) })
	sum := products[0]
	for _, product := range products[1:] {
		sum = ir.Add(sum, product)
	}
	return sum
}

// finish adds up the parts of the tile's nth sum, if there is one, and applies the epilogue.
func (v vectors) finish(t *simt.Thread, origin tileOrigin, n *ir.Expr) {
	c, def := v.c, v.c.def
	row, column := ir.Add(origin.row, ix.Over(n, v.s.TileN)), ir.Add(origin.column, ix.Mod(n, v.s.TileN))
	inside := ir.And(ir.Lt(n, ir.Int(v.s.TileM*v.s.TileN)), ir.And(ir.Lt(row, c.height), ir.Lt(column, c.width)))
	t.When(inside, func() {
		sum := ir.Number(c.types.Sum, 0)
		for member := range v.s.RowThreads {
			words := t.LoadShared(v.place(ir.Int(member), n), c.types.Sum.Size()/simt.WordBytes)
			sum = ir.Add(sum, simt.FromWords(c.types.Sum, words))
		}
		point := ix.Joined(
			family.Merged(def.Batch, origin.batch), family.Merged(def.M, t.LetIndex(row, c.height)),
			family.Merged(def.N, t.LetIndex(column, c.width)), ir.Bindings{def.Sum: ir.Cast(def.Sum.Type, t.Let(sum))},
		)
		t.Write([]simt.Store{resultOf(def).At(point, ix.Always)})
	})
}
