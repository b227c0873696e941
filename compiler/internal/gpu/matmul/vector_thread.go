package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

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

// newThread finds the thread's columns, and declares its sums.
func (v vectors) newThread(t *simt.Thread) *vectorThread {
	c, adjacent, index := v.c, v.c.adjacentChunks(), t.Locate(t.Block, v.tiles())
	origin := tileOrigin{batch: index[0], column: ix.Times(index[1], v.s.TileN), row: ix.Times(index[2], v.s.TileM)}
	w := &vectorThread{vectors: v, t: t, origin: origin, first: ix.Mod(ix.Over(t.ID, adjacent), v.across())}
	w.member = ir.MulAdd(ix.Over(t.ID, adjacent*v.across()), adjacent, ix.Mod(t.ID, adjacent))
	for _, product := range v.products {
		weights := product.streamed()
		for j := range v.columns() {
			w.columnsOfAll = append(w.columnsOfAll, column{weights, t.Clamp(ix.Plus(ir.Add(w.origin.column, w.first), j*v.across()), c.width)})
		}
	}
	w.sums = ix.Sequence(v.s.TileM, func(int) []*ir.Expr {
		return ir.Map(w.columnsOfAll, func(column) *ir.Expr { return t.Mutable(ir.Number(c.types.Sum, 0)) })
	})
	return w
}

func (v vectors) lower() *loop.Kernel {
	c := v.c
	t := c.problem.Start("contraction", ir.Product(v.tiles()), v.s.Threads)
	t.HalfResults, t.Kernel().Absorbed = c.problem.KeepsFewBits(), v.absorbed()
	t.UseShared(v.sharedBytes())
	w := v.newThread(t)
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
			point := w.c.rowAt(w.origin.batch, t.Clamp(ix.Plus(w.origin.row, i), w.c.height))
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
	point := c.rowAt(w.origin.batch, t.Clamp(row, c.height))
	column = t.Clamp(column, c.width)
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

// stagedPlace returns where the fused row has four neighbouring terms of a chunk. Lanes read different chunks at once.
func (v vectors) stagedPlace(chunk, term *ir.Expr) *ir.Expr {
	four := ir.MulAdd(ix.Over(term, simt.ChunkWords), v.chunks(), chunk)
	return ix.Plus(ix.Times(ir.MulAdd(four, simt.ChunkWords, ix.Mod(term, simt.ChunkWords)), simt.WordBytes), v.rowPlace())
}

// startRow returns what leaves the fused row in shared memory.
func (w *vectorThread) startRow() (stage func()) {
	if w.row == nil {
		return func() {}
	}
	t, length := w.t, w.c.termsPerChunk()
	compute := w.c.lowerer.startRow(t, w.c.problem, w.row)
	return func() {
		compute(func(start, inside *ir.Expr, run []*ir.Expr) {
			words := ir.Map(run, func(e *ir.Expr) *ir.Expr { return t.Let(simt.AsWords(simt.Single(e))[0]) })
			t.If(inside, func() {
				for i := 0; i < len(words); i += simt.ChunkWords {
					k := ix.Plus(start, i)
					t.StoreShared(w.stagedPlace(ix.Over(k, length), ix.Mod(k, length)), words[i:min(i+simt.ChunkWords, len(words))])
				}
			})
		})
		t.Do(loop.Barrier, 0)
	}
}

// stagedChunk returns a chunk's terms of the fused row, or nil if there is none.
func (w *vectorThread) stagedChunk(chunk *ir.Expr) (terms []*ir.Expr) {
	for i := 0; w.row != nil && i < w.c.termsPerChunk(); i += simt.ChunkWords {
		place := w.stagedPlace(w.t.Clamp(chunk, ir.Int(w.chunks())), ir.Int(i))
		terms = append(terms, w.t.LoadSharedFloats(place, simt.ChunkWords)...)
	}
	return terms
}
