package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// tile is a block of a product's sums that stays in registers.
type tile struct {
	*product
	at               tilePosition
	k                kernel
	firstRow, column *ir.Expr
	rows, vectors    int
	lastLanes        *ir.Expr // those active in the last vector; nil means all
}

func (t tile) emit() {
	t.k.Vector(t.lanes, nil, func(lane *ir.Expr) {
		sums := make([][]*ir.Expr, t.rows)
		for i := range sums {
			for range t.vectors {
				sums[i] = append(sums[i], t.k.Variable(t.lanes, ir.Number(t.element, 0)))
			}
		}
		if t.decoding != nil && !t.staged {
			t.multiplyOneRow(sums[0], lane)
		} else {
			t.multiply(sums)
		}
		if t.at.pass.partial == nil {
			t.finish(sums)
			return
		}
		eachPartial := func(f func(sum, load *ir.Expr)) func() {
			return func() {
				for i, row := range sums {
					for j, sum := range row {
						f(sum, ir.Load(t.at.pass.partial, t.at.turn, ir.Int(i), ir.Add(ir.Mod(t.columnOf(j), ir.Int(t.tiling.TileN)), lane)))
					}
				}
			}
		}
		t.k.If(ir.Lt(ir.Int(0), t.at.pass.number), eachPartial(func(sum, load *ir.Expr) { t.k.Set(sum, ir.Add(sum, load)) }))
		t.k.IfElse(ir.Or(ir.Bool(t.at.pass.stay), ir.Lt(ir.Add(t.at.pass.number, ir.Int(1)), t.at.pass.count)),
			eachPartial(func(sum, load *ir.Expr) {
				t.k.Store(t.at.pass.partial, ir.Flatten(load.Args, t.at.pass.partial.Shape), sum)
			}),
			func() { t.finish(sums) })
	})
}

func (t tile) columnOf(vector int) *ir.Expr { return ir.Add(t.column, ir.Int(vector*t.lanes)) }

// rowAt binds the axes of a row. Past the end of a symbolic M it repeats the last row, which is harmless.
func (t tile) rowAt(i *ir.Expr) ir.Bindings {
	row := ir.Add(t.firstRow, i)
	if t.m.HasSize() && !i.Is(0) {
		row = t.k.LetIndex(ir.Min(row, ir.Sub(t.m, ir.Int(1))), t.m)
	}
	return family.Merged(t.M, row).And(t.Batch, t.at.batch)
}

// inVector emits body with the axes of N bound to the lanes of a vector.
func (t tile) inVector(vector int, body func(lane *ir.Expr, at ir.Bindings)) {
	var active *ir.Expr
	if vector == t.vectors-1 {
		active = t.lastLanes
	}
	t.k.Vector(t.lanes, active, func(lane *ir.Expr) { body(lane, family.Merged(t.N, ir.Add(t.columnOf(vector), lane))) })
}

// multiply emits the loops over K.
func (t tile) multiply(sums [][]*ir.Expr) {
	k, last := t.k, len(t.K)-1
	rowsAt := make([]ir.Bindings, t.rows)
	for i := range rowsAt {
		rowsAt[i] = t.rowAt(ir.Int(i))
	}
	// A padded row is chosen afresh for each run along the inner axis; any other needs one pointer in all.
	moving := t.K
	if t.zeros != nil {
		moving = t.K[last:]
	}
	alongK, start := ir.Separate(t.A.Address(), moving...)
	alongK = ir.FloorDiv(alongK, ir.Int(t.termsPerStep()))
	var rows []*ir.Tensor
	point := func(outer []*ir.Expr) {
		rows = ir.Map(rowsAt, func(row ir.Bindings) *ir.Tensor {
			at := row.And(t.K[:len(outer)], outer).Rewriter()
			return k.As(t.element, k.Point(t.A.Load.Tensor, at(start), at(t.A.Guard), t.zeros))
		})
	}
	if t.zeros == nil {
		point(nil)
	}
	loadB := t.pointToB()
	// Where each step along K reads another line of A, it asks for the one that later tiles will read.
	strided := t.lowerer.exceedsL2(t.A.Load.Tensor, 1) && !family.Stride(alongK, t.inner()).Is(1)

	var sweep func(index []*ir.Expr)
	sweep = func(index []*ir.Expr) {
		if len(index) <= last {
			isNeeded := ir.Bool(true)
			if len(index) == last {
				isNeeded = ir.Substitute(t.needsTap, ir.Bind(t.K[:last], index))
			}
			if len(index) == last && t.zeros != nil {
				point(index)
			}
			k.If(isNeeded, func() { t.alongK(index, func(i *ir.Expr) { sweep(append(slices.Clip(index), i)) }) })
			return
		}
		b, offset := loadB(index), ir.Substitute(alongK, ir.Bind(t.K, index))
		if strided {
			k.Prefetch(rows[0], ir.Add(offset, ir.Int(2*t.lowerer.line(t.element))), 2)
		}
		for i, row := range rows {
			a := k.Name(k.EvalAs(ir.Load(row, offset), t.element, t.lanes))
			for j, sum := range sums[i] {
				if t.dot != nil {
					k.Set(sum, k.Dot(sum, a, b[j]))
				} else {
					k.Set(sum, ir.Add(sum, t.Term(a, b[j])))
				}
			}
		}
	}
	sweep(nil)
}

// alongK emits the loop over the axis of K that follows those at outer. The innermost stops now and then to prefetch.
func (t tile) alongK(outer []*ir.Expr, body func(i *ir.Expr)) {
	axis, shape, origin := len(outer), ir.Extents(t.K), ir.Int(0)
	if t.at.pass.partial != nil && t.tiling.TileK > 0 {
		shape[0], origin = ir.Int(t.tiling.TileK), ir.Mul(t.at.pass.number, ir.Int(t.tiling.TileK))
	}
	extent, from, unroll := t.K[axis].Extent, ir.Int(0), 0
	if axis == 0 {
		from = origin
	}
	to := ir.Min(ir.Add(from, shape[axis]), extent)
	switch {
	case axis < len(t.K)-1:
		t.k.Range(from, to, extent, 0, body)
		return
	case extent.Max <= 4 && axis > 0:
		unroll = 4
	case extent.Max < shortestRun && axis > 0: // written out, overlapping windows tempt the C compiler to spill sums
		unroll = 1
	case t.rows*t.vectors <= 16: // the loop's own instructions would compete with so few others
		unroll = 2
	}
	streams := t.streams()
	if len(streams) == 0 && !t.fetchesWeights() {
		t.k.Range(from, to, extent, unroll, body)
		return
	}
	stride := t.stride(streams)
	shape[axis] = ir.CeilDiv(shape[axis], stride)
	t.k.For(shape[axis], func(stop *ir.Expr) {
		place := append(slices.Clone(outer), stop)
		if axis > 0 {
			place[0] = ir.Sub(place[0], origin)
		}
		t.fetch(streams, ir.Flatten(place, shape), ir.Product(shape))
		first := ir.Add(from, ir.Mul(stop, stride))
		t.k.Range(first, ir.Min(ir.Add(first, stride), to), extent, unroll, body)
	})
}

// pointToB returns the function that loads a step's vectors of B.
func (t tile) pointToB() func(index []*ir.Expr) []*ir.Expr {
	k, vectors := t.k, make([]*ir.Expr, t.vectors)
	if t.packed == nil {
		return func(index []*ir.Expr) []*ir.Expr {
			for j := range vectors {
				t.inVector(j, func(_ *ir.Expr, at ir.Bindings) {
					vectors[j] = k.Let(ir.Substitute(t.B.Load, at.And(t.Batch, t.at.batch).And(t.K, index)))
				})
			}
			t.fetchRowOfB(index)
			return vectors
		}
	}
	columns := make([]*ir.Tensor, t.vectors)
	load := func(j int, index []*ir.Expr, lane *ir.Expr) *ir.Expr {
		return t.packed.load(columns[j], ir.Bind(t.K, index), lane)
	}
	if t.staged {
		load = func(j int, index []*ir.Expr, lane *ir.Expr) *ir.Expr {
			column := ir.Add(ir.Mod(t.columnOf(j), ir.Int(t.tiling.TileN)), lane)
			return ir.Load(t.at.pass.decoded, ir.MulAdd(ir.Flatten(index, ir.Extents(t.K)), t.tiling.TileN, column))
		}
	} else {
		for j := range columns {
			columns[j] = t.packed.point(k, t.at.batch, t.columnOf(j))
		}
	}
	return func(index []*ir.Expr) []*ir.Expr {
		k.Vector(t.lanes, nil, func(lane *ir.Expr) {
			for j := range vectors {
				vectors[j] = k.Let(load(j, index, lane))
			}
		})
		return vectors
	}
}

// longEpilogue is the cycles above which an epilogue is a loop over rows, to keep the code small.
const longEpilogue = 10

// finish applies the epilogue and stores the tile.
func (t tile) finish(sums [][]*ir.Expr) {
	k := t.k
	if t.lowerer.cycles(t.Body) <= longEpilogue {
		for i := range sums {
			t.storeRow(ir.Int(i), func(j int, _ *ir.Expr) *ir.Expr { return sums[i][j] })
		}
		return
	}
	spilled := k.Private(t.element, t.rows, t.vectors, t.lanes)
	k.Vector(t.lanes, nil, func(lane *ir.Expr) {
		for i, sum := range slices.Concat(sums...) {
			k.Store(spilled, ir.Add(ir.Int(i*t.lanes), lane), sum)
		}
	})
	k.For(ir.Int(t.rows), func(i *ir.Expr) {
		t.storeRow(i, func(j int, lane *ir.Expr) *ir.Expr { return ir.Load(spilled, i, ir.Int(j), lane) })
	})
}

// storeRow applies the epilogue to the sums of one of the tile's rows.
func (t tile) storeRow(i *ir.Expr, sum func(vector int, lane *ir.Expr) *ir.Expr) {
	k := t.k
	once := ir.Bool(true)
	if k.Kernel().Overwrites != nil && t.m.HasSize() { // a repeated row would read its own result
		once = ir.Lt(ir.Add(t.firstRow, i), t.m)
	}
	k.If(once, func() {
		row := t.rowAt(i)
		for j := range t.vectors {
			t.inVector(j, func(lane *ir.Expr, at ir.Bindings) {
				for axis, value := range row {
					at[axis] = value
				}
				at[t.Sum] = ir.Cast(t.Sum.Type, sum(j, lane))
				place := across(lane, at)
				k.Store(t.Tensor, place(t.Address()), place(t.Body))
			})
		}
	})
}
