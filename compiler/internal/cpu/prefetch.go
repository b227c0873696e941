package cpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

const (
	lineBytes = 64
	cached    = 600 << 10 // the largest tensor that is likely to be in the second cache when it is wanted
)

func (l *Lowerer) exceeds(t *ir.Tensor, bytes int) bool {
	return !t.IsConstant() && l.typical(t.Len()) > bytes/t.Type.Size()
}

// upcoming returns the distances to the parts of the next strip of B that this tile fetches, and how many elements
// of each for a step along K. The tiles that share a strip take turns, so that weights arrive from main memory
// at an even rate while there is other work to do.
func (t tile) upcoming() (distances []*ir.Expr, pace *ir.Expr) {
	if t.TaskM == 1 || !t.packed.IsConstant() {
		return nil, nil
	}
	panels := ceilDiv(t.vectors*t.lanes, panel)
	turns, each := ir.Int(t.TaskM), ceilDiv(panels, t.TaskM)
	if t.m.HasSize() { // there may be as few as two
		turns, each = ir.Min(turns, ir.CeilDiv(t.m, ir.Int(t.TileM))), ceilDiv(panels, 2)
	}
	parts := ir.Min(ir.Max(ir.FloorDiv(ir.Mul(turns, ir.Int(each)), ir.Int(panels)), ir.Int(1)), ir.Int(4*each)) // of each panel
	pace = ir.CeilDiv(ir.Int(panel), parts)
	steps, done := family.Size(t.K), ir.Int(0)
	length := ir.Mul(steps, ir.Int(panel))
	next := ir.Mul(length, ir.Int(panels))
	if t.partial != nil && t.TileK > 0 {
		steps = ir.Mul(family.Size(t.K[1:]), ir.Int(t.TileK))
		done = ir.Mul(steps, t.number)
		next = ir.Select(ir.Lt(ir.Add(t.number, ir.Int(1)), t.count), ir.Mul(ir.Add(done, steps), ir.Int(panel)), next)
	}
	for i := range each {
		share := ir.MulAdd(t.turn, each, ir.Int(i))
		which, part := ir.FloorDiv(share, parts), ir.Mod(share, parts)
		start := ir.Add(ir.Mul(ir.Sub(ir.Mul(part, steps), done), pace), ir.Add(next, ir.Mul(which, length)))
		distances = append(distances, ir.Select(ir.Lt(which, ir.Int(panels)), start, ir.Mul(done, ir.Sub(ir.Int(panel), pace))))
	}
	return distances, pace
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
	if t.partial != nil || t.K[0].Extent.Op != ir.OpConst || t.K[0].Extent.Min < 2 || t.depth() < 2*shortestRun {
		return nil
	}
	add := func(of *ir.Tensor, address *ir.Expr) {
		if t.exceeds(of, cached) && address.Uses(t.M...) && family.Stride(address, t.N[len(t.N)-1]).Is(1) {
			streams = append(streams, stream{of, address, t.vectors * t.lanes, 0})
		}
	}
	add(t.Tensor, t.Address())
	for _, load := range ir.Find(ir.OpLoad, t.Body) {
		if _, direct := family.AsOperand(load); direct {
			add(load.Tensor, loop.Address(load))
		}
	}
	if a := t.A.Load.Tensor; t.exceeds(a, 2*cached) && len(t.K) == 1 && t.depth() <= longestRow && family.Stride(t.A.Address(), t.K[0]).Is(1) {
		streams = append(streams, stream{a, ir.Substitute(t.A.Address(), ir.Bindings{t.K[0]: ir.Int(0)}), t.depth(), t.rows})
	}
	return streams
}

func (t tile) fetchRow(streams []stream, i *ir.Expr) {
	for _, s := range streams {
		row := ir.Add(t.firstRow, ir.Add(i, ir.Int(s.ahead)))
		at := family.Merged(t.M, row).And(t.Batch, t.batch).And(t.N, ir.Unflatten(t.column, ir.Extents(t.N)))
		start := t.k.Let(ir.Substitute(s.address, at))
		for offset := 0; offset < s.length; offset += lineBytes / s.tensor.Type.Size() {
			t.k.Prefetch(s.tensor, ir.Add(start, ir.Int(offset)), 2)
		}
	}
}

// fetchDestination asks for one turn's share of the lines that a task will store to. Its stores come all at once, and
// would otherwise wait for memory with nothing else to do.
func (p *product) fetchDestination(k kernel, task []*ir.Expr, turn *ir.Expr) {
	batches, height, line := len(p.Batch), p.TaskM*p.TileM, lineBytes/p.Tensor.Type.Size()
	each := ceilDiv(p.TileN, p.TaskM)
	first := ir.Mul(turn, ir.Int(each))
	k.Range(first, ir.Min(ir.Add(first, ir.Int(each)), ir.Int(p.TileN)), ir.Int(p.TileN), 0, func(j *ir.Expr) {
		at := family.Merged(p.M, ir.Int(0)).And(p.Batch, task).And(p.N, ir.Unflatten(ir.MulAdd(task[batches+1], p.TileN, j), ir.Extents(p.N)))
		start := ir.MulAdd(task[batches], height, ir.Substitute(p.Address(), at))
		k.For(ir.Int(ceilDiv(height, line)), func(i *ir.Expr) { k.Prefetch(p.Tensor, ir.MulAdd(i, line, start), 2) })
	})
}

// fetchNextSquare asks for the lines of the square that a transposition will reach at corner. They lie in more runs
// than the processor's own prefetcher follows.
func (k kernel) fetchNextSquare(n *nest, operand, along *ir.Expr, lanes int, corner ir.Bindings) {
	source, _ := family.AsOperand(operand)
	fetch := func(t *ir.Tensor, address, across *ir.Expr) {
		if k.exceeds(t, cached) {
			k.For(ir.Int(lanes), func(i *ir.Expr) {
				k.Prefetch(t, ir.Substitute(address, corner.And([]*ir.Expr{across}, []*ir.Expr{ir.Add(corner[across], i)})), 2)
			})
		}
	}
	fetch(source.Load.Tensor, source.Address(), n.inner())
	fetch(n.tensor, n.stores[0].address, along)
}
