package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// share is a thread's part of a block's tile.
type share struct {
	k      *kernel
	layout layout
	sums   accumulator
	origin tileOrigin
	// top and left are where its wave's part begins in the tile; line and slot are the lane's place in the layout.
	top, left, line, slot *ir.Expr
	pieces                []piece
}

// piece is sums that are neighbours in a row of the result, and what becomes of them.
type piece struct {
	sums   []*ir.Expr // variables that the stores mention, defined once the sums are whole
	stores []simt.Store
}

const halfRun = columnRun / 2

// newShare declares a thread's sums.
func (k *kernel) newShare(origin tileOrigin) *share {
	m := k.c.multiplier
	s := &share{k: k, layout: m.layout(), origin: origin}
	rows, columns := m.waveTile(k.s)
	s.sums = s.layout.newAccumulator(k.t, k.c.types.Sum, rows, columns)
	s.top, s.left = m.waveCorner(k.s, ix.Mod(k.wave, k.s.Threads/k.gpu().Wave))
	s.line, s.slot = s.layout.locate(k.t.Lane())
	m.begin(s)

	count := k.sumsPerThread() / s.pieceLength()
	if k.clustered() { // the blocks take turns
		s.pieces = ix.Sequence(count/k.s.Split, func(i int) piece { return s.piece(ix.Plus(k.part, i*k.s.Split)) })
	} else {
		s.pieces = ix.Sequence(count, func(i int) piece { return s.piece(ir.Int(i)) })
	}
	return s
}

func (s *share) multiply(stage *ir.Expr) { s.k.c.multiplier.multiply(s, stage) }

// prefetch starts as many of the epilogue's loads as there are spare registers for.
func (s *share) prefetch() {
	var stores []simt.Store
	for _, p := range s.pieces {
		stores = append(stores, p.stores...)
	}
	s.k.t.PrefetchWithin(stores, s.k.spareRegisters()*simt.WordBytes)
}

// swapsHalves reports whether neighbouring lanes exchange half of each run before they store it. A run of words takes
// two accesses, and each would otherwise touch half of every sector.
func (s *share) swapsHalves() bool {
	c := s.k.c
	return s.k.gpu().Sectors && s.layout.lanesPerRow > 1 && !s.k.clustered() &&
		c.def.Tensor.Type.Size() == simt.WordBytes && ix.IsMultiple(c.width, columnRun)
}

// pieceLength is a whole run, unless a cluster has more blocks than the thread has runs.
func (s *share) pieceLength() int {
	if s.k.clustered() && s.k.sumsPerThread()/columnRun%s.k.s.Split != 0 {
		return halfRun
	}
	return columnRun
}

// locate splits a piece's number into which of the lane's rows it is in, and its first sum there.
func (s *share) locate(number *ir.Expr) (row, first *ir.Expr) {
	runs, rows, piecesPerRun := len(s.sums[0])/columnRun, len(s.sums), columnRun/s.pieceLength()
	index := ir.Unflatten(number, ir.Map([]int{runs, rows, piecesPerRun}, ir.Int))
	return index[1], ir.MulAdd(index[0], columnRun, ix.Times(index[2], s.pieceLength()))
}

func (s *share) piece(number *ir.Expr) (p piece) {
	t, c, def := s.k.t, s.k.c, s.k.c.def
	i, first := s.locate(number)
	row := ir.Add(ir.Add(s.origin.row, s.top), ir.Add(s.line, c.multiplier.rowOffset(i)))
	inGroup := ir.MulAdd(s.slot, columnRun, ix.Mod(first, columnRun))
	inWave := ir.MulAdd(ix.Over(first, columnRun), s.layout.columnGroup(), inGroup)
	column := ir.Add(ir.Add(s.origin.column, s.left), inWave)
	point := c.rowAt(s.origin.batch, t.Clamp(row, c.height))

	// The piece is stored in runs of n, each of which is inside the result or outside it as a whole.
	n, spread := ix.PowerOfTwoDividing(c.width, s.pieceLength()), 1
	if s.swapsHalves() {
		n, spread, column = halfRun, 2, ir.Sub(column, ix.Times(ix.Mod(s.slot, 2), halfRun))
	}
	for from := 0; from < s.pieceLength(); from += n {
		run, runs := ix.Over(ix.Plus(column, from*spread), n), ix.Over(c.width, n)
		at := ix.InRuns(def.N, n, t.Clamp(run, runs))
		inside := ir.And(ir.Lt(row, c.height), ir.Lt(run, runs))
		for e := range n {
			sum := ir.NewVar("sum", def.Sum.Type)
			p.sums = append(p.sums, sum)
			p.stores = append(p.stores, s.k.result.At(ix.Joined(point, at(e), ir.Bindings{def.Sum: sum}), inside))
		}
	}
	return p
}

// sumsOf returns the sums of a piece. It is called once for each, in order.
func (s *share) sumsOf(number int) []*ir.Expr {
	row, first := s.locate(ir.Int(number))
	sums := s.sums[row.Min][first.Min:]
	if s.k.sourceOfB().isInPlace() && first.Min%columnRun == 0 {
		s.layout.joinRun(s.k.t, s.slot, sums[:columnRun])
	}
	if s.swapsHalves() {
		s.layout.exchange(s.k.t, s.slot, 1, halfRun, sums[:columnRun])
	}
	return sums[:s.pieceLength()]
}

// finish applies the epilogue. Every multiplication must have ended.
func (s *share) finish() {
	s.k.c.multiplier.settle(s)
	wholeSums := s.sumsOf
	if s.k.clustered() {
		s.scatterParts()
		wholeSums = s.addParts
	}
	const together = 4 // pieces whose loads are in flight at once
	for first := 0; first < len(s.pieces); first += together {
		var stores []simt.Store
		for i := first; i < min(first+together, len(s.pieces)); i++ {
			for j, sum := range wholeSums(i) {
				s.k.t.Define(s.pieces[i].sums[j], sum)
			}
			stores = append(stores, s.pieces[i].stores...)
		}
		s.k.t.Write(stores)
	}
}

// partPlace returns where a block of a cluster receives one chunk of a piece from another.
func (s *share) partPlace(sender *ir.Expr, piece, chunk int) *ir.Expr {
	k, chunks := s.k, s.pieceLength()/simt.ChunkWords
	ofThread := ir.MulAdd(sender, len(s.pieces)*chunks, ir.Int(piece*chunks+chunk))
	ofBlock := ir.MulAdd(ofThread, k.s.Threads, ix.Mod(k.t.ID, k.s.Threads))
	return ix.Plus(ix.Times(ofBlock, simt.ChunkBytes), k.s.Stages*k.stageBytes())
}

// scatterParts sends each piece to the block of the cluster that finishes it, through distributed shared memory.
func (s *share) scatterParts() {
	t, split := s.k.t, s.k.s.Split
	t.Do(loop.ClusterWait, 0) // every block has started
	for number := range len(s.pieces) * split {
		sums := s.sumsOf(number)
		for chunk := range len(sums) / simt.ChunkWords {
			place := s.partPlace(s.k.part, number/split, chunk)
			words := ir.Map(sums[chunk*simt.ChunkWords:][:simt.ChunkWords], func(sum *ir.Expr) *ir.Expr { return ir.Bitcast(ndarray.Float32, sum) })
			t.Do(loop.StoreRemote, number%split, append([]*ir.Expr{place}, words...)...)
		}
	}
	t.Do(loop.ClusterArrive, 1)
	t.Do(loop.ClusterWait, 0)
}

// addParts returns the whole sums of one of this block's pieces.
func (s *share) addParts(piece int) []*ir.Expr {
	totals := make([]*ir.Expr, s.pieceLength())
	for sender := range s.k.s.Split {
		for chunk := range len(totals) / simt.ChunkWords {
			for i, word := range s.k.t.LoadShared(s.partPlace(ir.Int(sender), piece, chunk), simt.ChunkWords) {
				at, part := chunk*simt.ChunkWords+i, ir.Bitcast(s.k.c.types.Sum, word)
				if sender > 0 {
					part = ir.Add(totals[at], part)
				}
				totals[at] = part
			}
		}
	}
	return totals
}
