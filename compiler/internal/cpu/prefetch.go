package cpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// exceedsL2 reports whether t is a number of times too large to be in the second cache when it is wanted.
func (l *Lowerer) exceedsL2(t *ir.Tensor, times int) bool {
	return !t.IsConstant() && l.typical(t.Len()) > times*l.cpu.Costs.L2Tensor/t.Type.Size()
}

// line returns the elements in a cache line.
func (l *Lowerer) line(t ndarray.DType) int { return l.cpu.Costs.LineBytes / t.Size() }

// fetchesWeights reports whether the tiles that share a strip of B ask for the next one. They take turns, so that
// weights arrive from main memory at an even rate while there is other work to do.
func (t tile) fetchesWeights() bool {
	return t.tiling.TaskM > 1 && t.packed != nil && t.packed.tensor.IsConstant()
}

// turns returns how many tiles share a strip of B.
func (t tile) turns() *ir.Expr {
	return ir.Max(ir.Min(ir.Int(t.tiling.TaskM), ir.CeilDiv(t.m, ir.Int(t.tiling.TileM))), ir.Int(1))
}

// stride returns how many steps along K to take between requests. A few at a time leave the processor's queues free
// for what is needed now.
func (t tile) stride(streams []stream) *ir.Expr {
	const longest = 32
	steps := ir.Int(max(t.depth()/t.rows, shortestRun))
	if !t.fetchesWeights() {
		return steps
	}
	if len(streams) == 0 || steps.Min > longest {
		steps = ir.Int(longest)
	}
	return ir.Min(ir.Mul(t.turns(), ir.CeilDiv(ir.Int(shortestRun), t.turns())), steps)
}

// fetch makes the requests that are due at one of the count stops in a pass over K.
func (t tile) fetch(streams []stream, stop, count *ir.Expr) {
	count = ir.Max(count, ir.Int(1))
	if len(streams) > 0 {
		due := func(stop *ir.Expr) *ir.Expr { return ir.CeilDiv(ir.Mul(stop, ir.Int(t.rows)), count) }
		t.k.Range(due(stop), due(ir.Add(stop, ir.Int(1))), ir.Int(t.rows), 0, func(i *ir.Expr) { t.fetchRow(streams, i) })
	}
	if !t.fetchesWeights() {
		return
	}
	weights, length := t.packed.tensor, t.packed.length()
	panels, line := ceilDiv(t.vectors*t.lanes, panel), t.lowerer.line(weights.Type)
	part, next := length, ir.Mul(length, ir.Int(panels))
	if t.at.pass.partial != nil && t.tiling.TileK > 0 {
		part = ir.FloorDiv(ir.Mul(length, ir.Int(t.tiling.TileK)), t.K[0].Extent)
		following := ir.Add(t.at.pass.number, ir.Int(1))
		next = ir.Select(ir.Lt(following, t.at.pass.count), ir.Mul(part, following), next)
	}
	lines := ir.CeilDiv(part, ir.Int(line))
	each := ir.CeilDiv(lines, ir.Mul(t.turns(), count))
	first := ir.Mul(ir.Add(ir.Mul(t.at.turn, count), stop), each)
	t.k.Range(first, ir.Min(ir.Add(first, each), lines), lines, 0, func(number *ir.Expr) {
		for i := range panels {
			t.k.Prefetch(weights, ir.MulAdd(number, line, ir.MulAdd(length, i, ir.Add(t.packed.origin(t.at.batch, t.column), next))), 2)
		}
	})
}

// stream is memory that a tile touches once, with the same number of consecutive elements for each row.
type stream struct {
	tensor  *ir.Tensor
	address *ir.Expr
	length  int
	ahead   int // rows
}

// streams returns what is too large for the second cache, and would keep the tile waiting if it were not asked for
// while the tile multiplies: its results, what its epilogue reads beside them, and the next tile's rows of A.
func (t tile) streams() (streams []stream) {
	const longestRow = 512
	if t.at.pass.partial != nil || t.depth() < 2*shortestRun {
		return nil
	}
	add := func(of *ir.Tensor, address *ir.Expr) {
		if t.lowerer.exceedsL2(of, 1) && address.Uses(t.M...) && family.Stride(address, t.N[len(t.N)-1]).Is(1) {
			streams = append(streams, stream{of, address, t.vectors * t.lanes, 0})
		}
	}
	if !t.isLocal {
		add(t.Tensor, t.Address())
	}
	for _, load := range ir.Find(ir.OpLoad, t.Body) {
		if _, direct := family.AsOperand(load); direct && load.Tensor != t.k.Kernel().Overwrites {
			add(load.Tensor, ir.Address(load))
		}
	}
	if a := t.A.Load.Tensor; t.lowerer.exceedsL2(a, 2) && len(t.K) == 1 && t.depth() <= longestRow && family.Stride(t.A.Address(), t.K[0]).Is(1) {
		streams = append(streams, stream{a, ir.Substitute(t.A.Address(), ir.Bindings{t.K[0]: ir.Int(0)}), t.depth(), t.rows})
	}
	return streams
}

func (t tile) fetchRow(streams []stream, i *ir.Expr) {
	for _, s := range streams {
		row := ir.Add(t.firstRow, ir.Add(i, ir.Int(s.ahead)))
		at := family.Merged(t.M, row).And(t.Batch, t.at.batch).And(t.N, ir.Unflatten(t.column, ir.Extents(t.N)))
		// Later strips find A where the first left it.
		t.k.If(ir.Or(ir.Bool(s.ahead == 0), ir.Eq(t.column, ir.Int(0))), func() {
			start := t.k.Let(ir.Substitute(s.address, at))
			for offset := 0; offset < s.length; offset += t.lowerer.line(s.tensor.Type) {
				t.k.Prefetch(s.tensor, ir.Add(start, ir.Int(offset)), 2)
			}
		})
	}
}

// fetchDestination asks for one turn's share of the lines that a task will store to. Its stores come all at once, and
// would otherwise wait for memory with nothing else to do.
func (p *product) fetchDestination(k kernel, task []*ir.Expr, turn *ir.Expr) {
	batches, height, line := len(p.Batch), p.tiling.TaskM*p.tiling.TileM, p.lowerer.line(p.Tensor.Type)
	each := ceilDiv(p.tiling.TileN, p.tiling.TaskM)
	first := ir.Mul(turn, ir.Int(each))
	k.Range(first, ir.Min(ir.Add(first, ir.Int(each)), ir.Int(p.tiling.TileN)), ir.Int(p.tiling.TileN), 0, func(j *ir.Expr) {
		at := family.Merged(p.M, ir.Int(0)).And(p.Batch, task).And(p.N, ir.Unflatten(ir.MulAdd(task[batches+1], p.tiling.TileN, j), ir.Extents(p.N)))
		start := ir.MulAdd(task[batches], height, ir.Substitute(p.Address(), at))
		k.For(ir.Int(ceilDiv(height, line)), func(i *ir.Expr) { k.Prefetch(p.Tensor, ir.MulAdd(i, line, start), 2) })
	})
}

// fetchNextSquare asks for the lines of the square that a transposition will reach at corner. They lie in more runs
// than the processor's own prefetcher follows.
func (k kernel) fetchNextSquare(n *nest, operand, along *ir.Expr, lanes int, corner ir.Bindings) {
	source, _ := family.AsOperand(operand)
	fetch := func(t *ir.Tensor, address, across *ir.Expr) {
		if k.lowerer.exceedsL2(t, 1) {
			k.For(ir.Int(lanes), func(i *ir.Expr) {
				k.Prefetch(t, ir.Substitute(address, corner.And([]*ir.Expr{across}, []*ir.Expr{ir.Add(corner[across], i)})), 2)
			})
		}
	}
	fetch(source.Load.Tensor, source.Address(), n.inner())
	fetch(n.tensor, n.stores[0].address, along)
}

// fetchRowOfB asks for a later step of a B that is read in place, if its rows are too far apart for the processor to follow.
func (t tile) fetchRowOfB(index []*ir.Expr) {
	const vectorsAhead, mostStepsAhead, followed = 48, 12, 256
	stride := family.Stride(t.B.Address(), t.inner())
	if stride.Max <= followed || !t.B.Load.Tensor.Len().HasSize() && !t.lowerer.exceedsL2(t.B.Load.Tensor, 1) {
		return
	}
	at := family.Merged(t.N, t.column).And(t.Batch, t.at.batch).And(t.K, index)
	start := ir.MulAdd(stride, min(vectorsAhead/t.vectors, mostStepsAhead), ir.Substitute(t.B.Address(), at))
	for column := 0; column < t.vectors*t.lanes; column += t.lowerer.line(t.element) {
		t.k.Prefetch(t.B.Load.Tensor, ir.Add(start, ir.Int(column)), 1)
	}
}
