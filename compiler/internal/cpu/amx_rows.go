package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// tileRows says where tiles of A come from. A tile's rows must be evenly spaced in memory, and there are three ways:
//
//   - In place: A's own rows are. Only a last tile that would pass A's end is copied.
//   - Shifted: a window slides by one along a line. A task copies each position's channels once, and each tap reads
//     them from a later row on. Lines then have reach more rows than the result has, whose sums are dropped.
//   - Gathered: a task copies all the terms of each row.
//
// A copy goes to the task's block. It also does a convolution's padding, and any rounding to bfloat16.
type tileRows struct {
	*product
	inPlace bool
	slide   *family.Slide // set if shifted
	reach   int
	count   *ir.Expr // with the rows that are dropped
	// K is taken in chunks of chunkWords. Rows are pitch words apart.
	chunks, chunkWords, pitch int
}

func (p *product) newTileRows() *tileRows {
	words := p.depth()
	r := &tileRows{product: p, count: p.m, chunks: ceilDiv(words, tileSide), chunkWords: min(words, tileSide)}
	r.pitch = oddLines(words)
	if pitch, ok := p.rowPitch(); ok && words%r.chunks == 0 {
		r.inPlace, r.chunkWords, r.pitch = true, words/r.chunks, pitch
	} else if slide := p.shiftingSlide(); slide != nil {
		channels := int(p.inner().Extent.Min)
		r.slide, r.reach = slide, reachOf(slide)
		inLines := ir.Sub(ir.Mul(family.Size(p.M[:len(p.M)-1]), r.line()), ir.Int(r.reach))
		r.count = ir.Min(ir.Max(inLines, ir.Int(0)), ir.Mul(p.m, ir.Int(r.reach+1))) // none, if the result is empty
		r.chunkWords, r.pitch = channels/ceilDiv(channels, tileSide), oddLines(channels)
		r.chunks = words / r.chunkWords
	}
	return r
}

// oddLines rounds words up to an odd number of cache lines, so that a tile's rows fall in different sets of the cache.
func oddLines(words int) int { return (ceilDiv(words, tileSide) | 1) * tileSide }

// rowPitch returns the words from one row of A to the next, if tiles can be loaded from there.
func (p *product) rowPitch() (words int, ok bool) {
	const mostRowsApart = 8 // which bounds the copy of the last tile
	row := ir.NewAxis("m", p.m)
	stride, fixed := family.Stride(ir.Substitute(p.A.Address(), family.Merged(p.M, row)), row).Int()
	taps, _ := p.runsOfA()
	words = int(stride) / p.dot.Depth
	isEven := fixed && int(stride)%p.dot.Depth == 0 && words >= p.depth() && words <= mostRowsApart*p.depth()
	return words, isEven && len(taps) == 0 && p.A.Guard.Is(1) && p.A.Load.Type == p.dot.A
}

// shiftingSlide returns the window that slides by one along the last axis of M, if shifting suits it, or nil.
func (p *product) shiftingSlide() *family.Slide {
	const shortestLine, fewestWords = 3, 12 // in reaches, and in a chunk
	channels := int(p.inner().Extent.Min)
	if len(p.K) < 2 || channels < fewestWords || channels%ceilDiv(channels, tileSide) != 0 {
		return nil
	}
	for _, s := range p.Slides() {
		isLast := s.Position == p.M[len(p.M)-1] && s.Tap == p.K[len(p.K)-2]
		if isLast && s.Stride == 1 && s.Position.Extent.Max >= int64(shortestLine*reachOf(&s)) && int64(s.Dilation) <= max(s.Position.Extent.Min, 1) {
			return &s
		}
	}
	return nil
}

func reachOf(s *family.Slide) int { return int(s.Tap.Extent.Min-1) * s.Dilation }

// runsOfA splits K into the last axes, along which A is consecutive, and those before them.
func (p *product) runsOfA() (taps, run []*ir.Expr) {
	first := len(p.K) - 1
	for ; first > 0 && p.zeros == nil; first-- {
		if family.Stride(p.A.Address(), p.K[first-1]) != ir.Mul(family.Size(p.K[first:]), ir.Int(p.termsPerStep())) {
			break
		}
	}
	return p.K[:first], p.K[first:]
}

// line returns the rows in a shifted line.
func (r *tileRows) line() *ir.Expr { return ir.Add(r.slide.Position.Extent, ir.Int(r.reach)) }

// outerTaps returns the axes of K that a shifted block has a part for each point of.
func (r *tileRows) outerTaps() []*ir.Expr { return r.K[:len(r.K)-2] }

// blockWords returns the size of the block of a task with the given rows.
func (r *tileRows) blockWords(height int) int {
	switch {
	case r.inPlace:
		return tileSide * r.pitch
	case r.slide != nil:
		return int(family.Size(r.outerTaps()).Min) * (height + r.reach) * r.pitch
	}
	return height * r.pitch
}

// rowBytes returns the memory that each row of a task takes.
func (r *tileRows) rowBytes() int {
	if r.inPlace {
		return r.depth() * word.Size()
	}
	return (r.blockWords(1) - r.blockWords(0)) * word.Size()
}

// resultRow returns which row of the result a row's sums are, if any.
func (r *tileRows) resultRow(row *ir.Expr) (number, exists *ir.Expr) {
	if r.slide == nil {
		return row, ir.Bool(true)
	}
	width, position := r.slide.Position.Extent, ir.Mod(row, r.line())
	return ir.Add(ir.Mul(ir.FloorDiv(row, r.line()), width), position), ir.Lt(position, width)
}

// fillBlock copies what the task's tiles will not find in A.
func (t *tileTask) fillBlock() {
	k, one := t.k, ir.Int(1)
	switch {
	case t.inPlace:
		if ir.Mod(t.m, ir.Int(tileSide)).Is(0) {
			return
		}
		ragged := ir.Mod(t.rows, ir.Int(tileSide))
		k.Range(ir.Int(0), ragged, ir.Int(tileSide), 0, func(i *ir.Expr) { t.gatherRow(ir.Add(ir.Sub(t.rows, ragged), i), i) })
	case t.slide != nil:
		outer, part := t.outerTaps(), t.height+t.reach
		k.Range(ir.Int(0), ir.Add(t.rows, ir.Int(t.reach)), ir.Int(part), 0, func(i *ir.Expr) {
			row, last := ir.Add(t.firstRow, i), len(t.M)-1
			line := k.LetIndex(ir.FloorDiv(row, t.line()), ir.Max(family.Size(t.M[:last]), one))
			at := family.Merged(t.M[:last], line).And(t.Batch, t.batch)
			at[t.slide.Position], at[t.slide.Tap] = k.LetIndex(ir.Mod(row, t.line()), t.line()), ir.Int(0)
			k.Nest(ir.Extents(outer), func(tap []*ir.Expr) {
				slot := ir.MulAdd(ir.Flatten(tap, ir.Extents(outer)), part, i)
				t.copyRun(at.And(outer, tap), t.K[len(t.K)-1:], ir.Mul(slot, ir.Int(t.pitch)))
			})
		})
	default:
		k.Range(ir.Int(0), t.rows, ir.Int(t.height), 0, func(i *ir.Expr) { t.gatherRow(i, i) })
	}
}

// gatherRow copies the terms of a task's row to a row of the block.
func (t *tileTask) gatherRow(row, slot *ir.Expr) {
	k, start := t.k, ir.Mul(slot, ir.Int(t.pitch))
	if end := t.chunks * t.chunkWords; end > t.depth() {
		k.Vector(tileSide, nil, func(lane *ir.Expr) {
			k.Store(t.block, ir.Add(start, ir.Add(ir.Int(end-tileSide), lane)), ir.Number(word, 0))
		})
	}
	taps, run := t.runsOfA()
	at := family.Merged(t.M, ir.Add(t.firstRow, row)).And(t.Batch, t.batch)
	k.Nest(ir.Extents(taps), func(tap []*ir.Expr) {
		t.copyRun(at.And(taps, tap), run, ir.Add(start, ir.Mul(ir.Flatten(tap, ir.Extents(taps)), family.Size(run))))
	})
}

// copyRun copies the terms along the axes of run, which are consecutive in A, to an offset in the block.
func (t *tileTask) copyRun(at ir.Bindings, run []*ir.Expr, offset *ir.Expr) {
	const unroll = 4
	k, length := t.k, family.Size(run)
	place := at.And(run, slices.Repeat([]*ir.Expr{ir.Int(0)}, len(run))).Rewriter()
	from := k.Point(t.A.Load.Tensor, place(t.A.Address()), place(t.A.Guard), t.zeros)
	to := k.Point(t.block, offset, ir.Bool(true), nil)
	if t.A.Load.Type == ndarray.Float32 {
		to, length = k.As(t.dot.A, to), ir.Mul(length, ir.Int(t.dot.Depth))
	} else {
		from = k.As(word, from)
	}
	lanes := fitLanes(tileSide, length)
	k.Range(ir.Int(0), ir.CeilDiv(length, ir.Int(lanes)), length, unroll, func(vector *ir.Expr) {
		first := ir.Mul(vector, ir.Int(lanes))
		k.vector(first, length, lanes, func(lane *ir.Expr) {
			k.Store(to, ir.Add(first, lane), ir.Cast(to.Type, ir.Load(from, ir.Add(first, lane))))
		})
	})
}

// pointToRows returns the words of the tile that starts at a row of the task.
func (t *tileTask) pointToRows(top *ir.Expr) *ir.Tensor {
	k := t.k
	if !t.inPlace {
		return k.Point(t.block, ir.Mul(top, ir.Int(t.pitch)), ir.Bool(true), nil)
	}
	origin := family.Merged(t.M, ir.Int(0)).And(t.Batch, t.batch).And(t.K, slices.Repeat([]*ir.Expr{ir.Int(0)}, len(t.K)))
	start := ir.MulAdd(ir.Add(t.firstRow, top), t.pitch*t.dot.Depth, ir.Substitute(t.A.Address(), origin))
	isWhole := ir.Or(ir.Bool(ir.Mod(t.m, ir.Int(tileSide)).Is(0)), ir.Le(ir.Add(top, ir.Int(tileSide)), t.rows))
	return k.As(word, k.Point(t.A.Load.Tensor, start, isWhole, k.As(t.dot.A, t.block)))
}

// loadRows loads a chunk of what pointToRows returned into a tile register.
func (t *tileTask) loadRows(register int, rows *ir.Tensor, chunk *ir.Expr) {
	offset := ir.Mul(chunk, ir.Int(t.chunkWords))
	if t.slide != nil {
		perPosition := ir.Int(int(t.inner().Extent.Min) / t.chunkWords)
		at := ir.Unflatten(chunk, []*ir.Expr{family.Size(t.outerTaps()), t.slide.Tap.Extent, perPosition})
		row := ir.MulAdd(at[0], t.height+t.reach, ir.Mul(at[1], ir.Int(t.slide.Dilation)))
		offset = ir.MulAdd(row, t.pitch, ir.Mul(at[2], ir.Int(t.chunkWords)))
	}
	t.k.Do(loop.TileLoad, []int{register}, rows, offset, ir.Int(t.pitch*word.Size()))
}
