package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// A warpgroup is four warps, which multiply 64 rows at once.
const (
	groupThreads = 128
	groupRows    = 64
)

// waveTile returns the rows and columns of a block's tile that one wave sums, or zeros if it does not divide.
// The nearer that is to a square, the less the wave reads for each product.
func (c *contraction) waveTile(s schedule.Schedule) (rows, columns int) {
	waves := s.Threads / c.Wave
	if c.warpgroups() {
		if s.TileM%(s.Threads/groupThreads*groupRows) != 0 {
			return 0, 0
		}
		return s.TileM / waves, s.TileN
	}
	for _, across := range powersOfTwo(1, min(waves, s.TileN/columnGroup)) {
		h, w := s.TileM*across/waves, s.TileN/across
		if h > 0 && h%c.rows() == 0 && w%columnGroup == 0 && (rows == 0 || h+w < rows+columns) {
			rows, columns = h, w
		}
	}
	return rows, columns
}

// share is a thread's part of a block's tile.
type share struct {
	*product
	tile
	origin tileOrigin
	// top and left are where its wave's part begins in the tile; line and quarter are the lane's place in the wave.
	top, left, line, quarter *ir.Expr
	pieces                   []piece
}

// piece is a run of sums that are neighbours in a row of the result, and what becomes of them.
type piece struct {
	sums   []*ir.Expr // variables that the stores mention, defined once the sums are whole
	stores []store
}

// newShare declares a thread's sums.
func (p *product) newShare(o tileOrigin) *share {
	c := p.contraction
	rows, columns := c.waveTile(p.Schedule)
	s := &share{product: p, tile: p.newTile(c.multiplier, rows, columns), origin: o}
	wave, across := mod(p.warp, p.Threads/c.Wave), p.TileN/columns
	s.top, s.left = times(over(wave, across), rows), times(mod(wave, across), columns)
	if c.warpgroups() {
		s.top = ir.MulAdd(over(wave, 4), 4*rows, times(mod(wave, 4), c.rows()))
	}
	s.line, s.quarter = c.place(mod(p.id, c.Wave))

	length, count := s.pieceLength(), len(s.all())/s.pieceLength()
	if c.clustered(p.Schedule) {
		s.pieces = sequence(count/p.Split, func(i int) piece { return s.piece(plus(p.part, i*p.Split), length) })
	} else {
		s.pieces = sequence(count, func(i int) piece { return s.piece(ir.Int(i), length) })
	}
	return s
}

// prefetch starts as many of the epilogue's loads as there are spare registers for, those of constants last.
func (s *share) prefetch() {
	var values []*ir.Expr
	for _, piece := range s.pieces {
		values = append(values, valuesOf(piece.stores)...)
	}
	loads, spare := s.loadsOf(values), s.spareRegisters(s.Schedule)*wordBytes
	for _, constants := range []bool{false, true} {
		var chosen []effect
		for _, run := range runs(loads) {
			if bytes := max(len(run)*run[0].node.Type.Size(), wordBytes); s.constant[run[0].node.Tensor] == constants && bytes <= spare {
				chosen, spare = append(chosen, run...), spare-bytes
			}
		}
		s.fetch(chosen)
	}
}

// pieceLength is a whole run, unless a cluster has more blocks than the thread has runs.
func (s *share) pieceLength() int {
	if s.clustered(s.Schedule) && len(s.all())/columnRun%s.Split != 0 {
		return columnRun / 2
	}
	return columnRun
}

// locate splits a piece's number into which of the lane's rows it is in, and its first sum there.
func (s *share) locate(number *ir.Expr, length int) (row, sum *ir.Expr) {
	shape := ir.Map([]int{len(s.sums[0]) / columnRun, len(s.sums), columnRun / length}, ir.Int)
	index := ir.Unflatten(number, shape)
	return index[1], ir.MulAdd(index[0], columnRun, times(index[2], length))
}

// joinRun trades pairs of sums among a row's four lanes until each holds neighbours, as packing B would have arranged.
func (s *share) joinRun(sums []*ir.Expr) {
	for _, bit := range []int{1, 2} {
		upper, apart := s.Let(ir.Eq(mod(over(s.quarter, bit), 2), one)), 2*bit
		for i := range sums {
			if i&apart == 0 {
				low, high := sums[i], sums[i+apart]
				other := s.exchange(ir.Select(upper, low, high), bit)
				sums[i], sums[i+apart] = s.Let(ir.Select(upper, other, low)), s.Let(ir.Select(upper, high, other))
			}
		}
	}
}

// sumsOf returns the sums of a piece. It is called once for each, in order.
func (s *share) sumsOf(number int) []*ir.Expr {
	row, first := s.locate(ir.Int(number), s.pieceLength())
	if s.panels == nil && first.Min%columnRun == 0 {
		s.joinRun(s.sums[row.Min][first.Min:][:columnRun])
	}
	return s.sums[row.Min][first.Min:][:s.pieceLength()]
}

func (s *share) piece(number *ir.Expr, length int) (p piece) {
	c := s.contraction
	i, first := s.locate(number, length)
	down := times(i, c.rowStep())
	if c.warpgroups() {
		down = ir.MulAdd(over(i, 2), groupRows, times(mod(i, 2), c.rowStep()))
	}
	row := ir.Add(ir.Add(s.origin.row, s.top), ir.Add(s.line, down))
	column := ir.MulAdd(over(first, columnRun), columnGroup, ir.MulAdd(s.quarter, columnRun, mod(first, columnRun)))
	column = ir.Add(ir.Add(s.origin.column, s.left), column)
	point := joined(family.Merged(c.Batch, s.origin.batch), family.Merged(c.M, s.clamp(row, c.height)))

	n := powerOfTwoDividing(c.width, length)
	for from := 0; from < length; from += n {
		run, runs := over(plus(column, from), n), over(c.width, n)
		at := inRuns(c.N, n, s.clamp(run, runs))
		for i := range n {
			p.sums = append(p.sums, ir.NewVar("sum", c.Sum.Type))
			here := joined(point, at(i), ir.Bindings{c.Sum: last(p.sums)})
			p.stores = append(p.stores, s.result.at(here, ir.And(ir.Lt(row, c.height), ir.Lt(run, runs))))
		}
	}
	return p
}

// multiplyStage adds the product of the operands at a place in shared memory. A warpgroup only starts on it.
func (s *share) multiplyStage(stage *ir.Expr) {
	c := s.contraction
	if c.warpgroups() {
		s.multiplyInGroups(stage)
		return
	}
	read := func(row, chunk *ir.Expr) []*ir.Expr {
		return s.loadShared(ir.Add(stage, ir.MulAdd(row, rowBytes, times(swizzled(chunk, row), chunkBytes))), chunkWords)
	}
	left := func(chunk *ir.Expr) [][]*ir.Expr {
		return sequence(len(s.sums), func(i int) []*ir.Expr { return read(plus(ir.Add(s.top, s.line), i*c.rowStep()), chunk) })
	}
	right := func(line *ir.Expr, apart int, chunk *ir.Expr) [][]*ir.Expr {
		return sequence(len(s.sums[0])*quarters/apart, func(j int) []*ir.Expr { return read(plus(ir.Add(s.left, line), s.TileM+j*apart), chunk) })
	}
	if c.matrix == nil {
		s.Range(zero, ir.Int(rowChunks), ir.Int(rowChunks), 2, func(chunk *ir.Expr) {
			s.multiplyPlainly(s.tile, left(chunk), right(s.quarter, quarters, chunk))
		})
		return
	}
	for slab := range rowChunks / quarters {
		// Lanes take every other chunk, so that those of two neighbouring rows fall in different banks.
		chunk := ir.MulAdd(s.quarter, 2, ir.Int(slab))
		s.multiply(s.tile, left(chunk), right(s.line, c.matrix.N, chunk))
	}
}

func (s *share) multiplyInGroups(stage *ir.Expr) {
	c := s.contraction
	bytes := rowBytes
	if terms := family.Size(c.operands.run); len(c.taps) == 0 && terms.Max < int64(c.stepDepth()) {
		bytes = int(terms.Max) * c.input.Size()
	}
	transposed := 0
	if s.panels == nil && c.direct.transposed {
		transposed = 1
	}
	rows := len(s.sums) / 2 * groupRows
	a := ir.MulAdd(mod(over(s.warp, 4), s.Threads/groupThreads), rows*rowBytes, stage)
	s.do(loop.WGMMAFence, 0)
	for start := 0; start < bytes; start += c.matrix.K * c.input.Size() {
		for top := 0; top < len(s.sums); top += 2 {
			operands := slices.Concat(sequence(s.TileN/c.matrix.N, func(j int) []*ir.Expr { return s.fragment(top, j) })...)
			operands = append(operands, plus(a, top/2*groupRows*rowBytes), plus(stage, s.TileM*rowBytes))
			s.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: loop.WGMMA, N: c.number, Pattern: []int{start, transposed}, Args: ir.Map(operands, s.Eval)})
		}
	}
	s.do(loop.WGMMACommit, 0)
}

// finish applies the epilogue. Every multiplication must have ended.
func (s *share) finish() {
	c := s.contraction
	if c.warpgroups() {
		for _, sum := range s.all() {
			s.do(loop.FenceOperand, 0, sum)
		}
	}
	whole := s.sumsOf
	if c.clustered(s.Schedule) {
		whole = s.gather()
	}
	const together = 4 // pieces whose loads are in flight at once
	for first := 0; first < len(s.pieces); first += together {
		var stores []store
		for i := first; i < min(first+together, len(s.pieces)); i++ {
			for j, sum := range whole(i) {
				s.Define(s.pieces[i].sums[j], sum)
			}
			stores = append(stores, s.pieces[i].stores...)
		}
		s.write(stores)
	}
}

// gather sends each piece to the block of the cluster that finishes it. The result adds up this block's pieces.
func (s *share) gather() func(piece int) []*ir.Expr {
	chunks := s.pieceLength() / chunkWords
	place := func(from *ir.Expr, piece, chunk int) *ir.Expr {
		slot := ir.MulAdd(ir.MulAdd(from, len(s.pieces)*chunks, ir.Int(piece*chunks+chunk)), s.Threads, mod(s.id, s.Threads))
		return plus(times(slot, chunkBytes), s.Stages*stageBytes(s.Schedule))
	}
	s.do(loop.ClusterWait, 0) // every block has started
	for number := range len(s.pieces) * s.Split {
		all := s.sumsOf(number)
		for chunk := range chunks {
			sums := all[chunk*chunkWords:][:chunkWords]
			s.do(loop.StoreRemote, number%s.Split, append([]*ir.Expr{place(s.part, number/s.Split, chunk)}, sums...)...)
		}
	}
	s.do(loop.ClusterArrive, 1)
	s.do(loop.ClusterWait, 0)
	return func(piece int) []*ir.Expr {
		totals := make([]*ir.Expr, s.pieceLength())
		for from := range s.Split {
			for chunk := range chunks {
				for i, w := range s.loadShared(place(ir.Int(from), piece, chunk), chunkWords) {
					part, total := ir.Bitcast(s.contraction.sumType(), w), &totals[chunk*chunkWords+i]
					if from > 0 {
						part = ir.Add(*total, part)
					}
					*total = part
				}
			}
		}
		return totals
	}
}
