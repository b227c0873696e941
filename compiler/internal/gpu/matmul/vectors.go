package matmul

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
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
		leastThreads, mostThreads = 64, 512
	)
	height, acrosses := c.problem.Estimate(c.height), ix.PowersOfTwo(4, 64)
	if c.narrow == nil {
		acrosses = ix.PowersOfTwo(1, 16)
	}
	if !c.def.IsProduct() || !c.def.B.IsConstant() || len(slidesOf(c.def)) > 0 || height > mostRows || c.narrow == nil && (height > 1 || !c.types.B.IsFloat()) {
		return nil
	}
	for _, rows := range ix.PowersOfTwo(1, min(max(2*height-1, 1), 8)) {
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

// vectorThread is one thread of the kernel in the making.
type vectorThread struct {
	vectors
	t      *simt.Thread
	origin tileOrigin
	// It has the tile's column first and those across() apart from it, and is the given member of the threads that share them.
	first, member *ir.Expr
	columnsOfAll  []column
	sums          accumulator // by row, for each of those
}

// column is one column of one product's weights.
type column struct {
	weights streamed
	number  *ir.Expr
}

func (v vectors) lower() *loop.Kernel {
	c, tiles, adjacent := v.c, v.tiles(), v.c.adjacentChunks()
	t := c.problem.Start("contraction", ir.Product(tiles), v.s.Threads)
	t.HalfResults, t.Kernel().Absorbed = c.problem.KeepsFewBits(), v.absorbed()
	t.UseShared(v.sharedBytes())
	index := ir.Unflatten(t.Block, tiles)
	index = ix.Sequence(len(index), func(i int) *ir.Expr { return t.LetIndex(index[i], tiles[i]) })
	w := &vectorThread{vectors: v, t: t, origin: tileOrigin{batch: index[0], column: ix.Times(index[1], v.s.TileN), row: ix.Times(index[2], v.s.TileM)}}
	w.first, w.member = ix.Mod(ix.Over(t.ID, adjacent), v.across()), ir.MulAdd(ix.Over(t.ID, adjacent*v.across()), adjacent, ix.Mod(t.ID, adjacent))
	for _, product := range v.products {
		weights := product.streamed()
		for j := range v.columns() {
			w.columnsOfAll = append(w.columnsOfAll, column{weights, t.Clamp(ix.Plus(ir.Add(w.origin.column, w.first), j*v.across()), c.width)})
		}
	}
	w.sums = ix.Sequence(v.s.TileM, func(int) []*ir.Expr {
		return ir.Map(w.columnsOfAll, func(column) *ir.Expr { return t.Mutable(ir.Number(c.types.Sum, 0)) })
	})
	results := ix.Sequence(ix.CeilDiv(v.s.TileM*v.s.TileN, v.s.Threads), func(i int) result { return w.result(ix.Plus(t.ID, i*v.s.Threads)) })
	epilogue := ir.Map(results, func(r result) *ir.Expr { return r.store.Value })

	// Constants are on their way while the kernel before this one ends.
	addFirstTurn, stageRow := w.startTurn(ix.Zero), w.startRow()
	t.StartConstantLoads(epilogue)
	t.Kernel().LoadsEarly = t.Kernel().Overlap
	t.AwaitPrevious()
	t.StartLoads(epilogue)
	stageRow()
	addFirstTurn()
	turns, _ := v.turns()
	t.RepeatBetween(ix.One, ir.Int(turns), ir.Int(turns), func(turn *ir.Expr) { w.startTurn(turn)() })
	w.shareSums()
	for _, r := range results {
		w.finish(r)
	}
	return t.Kernel()
}

// startTurn starts the loads of a turn's weights, and returns what adds their products to the sums.
func (w *vectorThread) startTurn(turn *ir.Expr) (add func()) {
	t, zero := w.t, ir.Number(w.c.types.Sum, 0)
	_, each := w.turns()
	chunks := ix.Sequence(each, func(i int) *ir.Expr { return ir.MulAdd(ir.MulAdd(turn, each, ir.Int(i)), w.s.RowThreads, w.member) })
	decoders := ir.Map(chunks, func(chunk *ir.Expr) []decoding {
		existing := t.Clamp(chunk, ir.Int(w.chunks()))
		return ir.Map(w.columnsOfAll, func(c column) decoding { return c.weights(t, segmentPlace{w.origin.batch, existing, c.number}) })
	})
	return func() {
		for n, rows := range w.termsOfA(chunks) {
			for j, decode := range decoders[n] {
				unscaled, scale := decode()
				for i, left := range rows {
					t.Set(w.sums[i][j], ir.Add(w.sums[i][j], ir.Mul(dot(left, unscaled), ir.Cast(zero.Type, scale))))
				}
			}
		}
	}
}

// termsOfA returns, for each of some chunks and each row, what meets its weights. That is zero past the end of the sum.
func (w *vectorThread) termsOfA(chunks []*ir.Expr) [][][]*ir.Expr {
	t, def, length := w.t, w.c.def, w.c.termsPerChunk()
	var terms []*ir.Expr
	for _, chunk := range chunks {
		for i := range w.s.TileM {
			point := ix.Joined(family.Merged(def.Batch, w.origin.batch), family.Merged(def.M, t.Clamp(ix.Plus(w.origin.row, i), w.c.height)))
			staged := w.stagedChunk(chunk)
			for e := range length {
				k := ir.MulAdd(chunk, length, ir.Int(e))
				term := ir.Substitute(def.A.Value(), ix.Joined(point, family.Merged(def.K, k)))
				if staged != nil {
					term = staged[e]
				}
				terms = append(terms, ix.OrZero(ir.Lt(k, family.Size(def.K)), ir.Cast(w.c.types.Sum, term)))
			}
		}
	}
	return slices.Collect(slices.Chunk(slices.Collect(slices.Chunk(t.Evaluate(terms...), length)), w.s.TileM))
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

// place returns where a wave leaves its part of a product's sum, which is the tile's nth.
func (v vectors) place(part *ir.Expr, product int, n *ir.Expr) *ir.Expr {
	number := ir.MulAdd(ir.MulAdd(part, len(v.products), ir.Int(product)), v.s.TileM*v.s.TileN, n)
	return ix.Plus(ix.Times(number, v.c.types.Sum.Size()), v.partsPlace())
}

// shareSums adds up each wave's parts of the sums, and leaves them in shared memory.
func (w *vectorThread) shareSums() {
	t, adjacent := w.t, w.c.adjacentChunks()
	parts := ir.Map(w.sums, func(row []*ir.Expr) []*ir.Expr {
		return ir.Map(row, func(sum *ir.Expr) *ir.Expr {
			return t.AcrossLanes(ir.OpAdd, t.AcrossLanes(ir.OpAdd, sum, adjacent, 1), w.inWave()/adjacent, adjacent*w.across())
		})
	})
	t.When(ir.Eq(ix.Mod(w.member, w.inWave()), ix.Zero), func() {
		for i, row := range parts {
			for j, part := range row {
				n := ix.Plus(w.first, i*w.s.TileN+j%w.columns()*w.across())
				t.StoreShared(w.place(ix.Over(w.member, w.inWave()), j/w.columns(), n), simt.AsWords(part))
			}
		}
	})
	t.Do(loop.Barrier, 0)
}

// result is the tile's nth, if its store's guard holds. That mentions a variable for each product's sum.
type result struct {
	n     *ir.Expr
	store simt.Store
	sums  []*ir.Expr
}

func (w *vectorThread) result(n *ir.Expr) result {
	t, c, count := w.t, w.c, ir.Int(w.s.TileM*w.s.TileN)
	r := result{n: t.Clamp(n, count)}
	row, column := ir.Add(w.origin.row, ix.Over(r.n, w.s.TileN)), ir.Add(w.origin.column, ix.Mod(r.n, w.s.TileN))
	inside := ir.And(ir.Lt(n, count), ir.And(ir.Lt(row, c.height), ir.Lt(column, c.width)))
	point, column := ix.Joined(family.Merged(c.def.Batch, w.origin.batch), family.Merged(c.def.M, t.Clamp(row, c.height))), t.Clamp(column, c.width)
	for _, product := range w.products {
		r.sums = append(r.sums, ir.NewVar("sum", product.def.Sum.Type))
		point = ix.Joined(point, family.Merged(product.def.N, column), ir.Bindings{product.def.Sum: ix.Last(r.sums)})
	}
	r.store = resultOf(c.def)
	r.store.Value = w.body
	r.store = r.store.At(point, inside)
	return r
}

// finish adds up the parts of a result's sums, and applies the epilogue.
func (w *vectorThread) finish(r result) {
	t, dtype := w.t, w.c.types.Sum
	t.When(r.store.Guard, func() {
		for product, sum := range r.sums {
			t.Define(sum, ir.Cast(sum.Type, inChains(ir.OpAdd, ix.Sequence(w.s.RowThreads/w.inWave(), func(part int) *ir.Expr {
				return simt.FromWords(dtype, t.LoadShared(w.place(ir.Int(part), product, r.n), dtype.Size()/simt.WordBytes))
			}))))
		}
		t.Write([]simt.Store{r.store})
	})
}

// streamed starts the loads of a chunk of a column's weights.
type streamed func(t *simt.Thread, at segmentPlace) decoding

// decoding returns those weights, in two factors.
type decoding func() (unscaled []*ir.Expr, scale *ir.Expr)

// streamed reads the same copy of B as the tiles do.
func (c *Contraction) streamed() streamed {
	if c.narrow != nil {
		segment := c.narrow.segment(c.narrow.perChunk())
		return func(t *simt.Thread, at segmentPlace) decoding {
			fetched := segment.fetch(t, at)
			return func() ([]*ir.Expr, *ir.Expr) { return segment.decode(t, at, fetched) }
		}
	}
	g := c.tiling(schedule.Schedule{})
	packed := g.packB()
	return func(t *simt.Thread, at segmentPlace) decoding {
		words := t.LoadWords(packed, g.chunkOffset(at), ix.Always, simt.ChunkWords)
		return func() ([]*ir.Expr, *ir.Expr) {
			return ix.Sequence(c.chunkDepth(), func(i int) *ir.Expr { return t.Unpack(c.types.B, words, i) }), ir.Number(c.types.Sum, 1)
		}
	}
}
