package nest

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/cpu"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
)

const (
	// shortestTask is the fewest vectors that are worth claiming as a task. Shorter turns of parallel loops are taken
	// several at a time.
	shortestTask = 4096
	// rowsAhead is how early a tile's copy asks for a row. Rows lie too far apart for the processor's own prefetcher.
	rowsAhead = 16
)

type cpuMachine struct {
	*plan
	*loop.Builder
}

func newCPU(p *plan) (machine, *loop.Builder) {
	b := cpu.NewBuilder(family, p.target.CPU)
	return cpuMachine{p, b}, b
}

func (m cpuMachine) launch(body func(tasks, threads ir.Bindings)) {
	work := 1 / float64(m.lanes)
	for _, s := range m.steps {
		work *= float64(max(m.fn.Estimate(s.Extent()), 1))
	}
	shape, grain := extents(m.tasks), ir.Int(max(int(shortestTask/work), 1))
	turns := ir.Product(shape)
	m.Kernel().Grid[0] = ir.CeilDiv(turns, grain)
	first := ir.Mul(m.Builtin(loop.TaskIndex, m.Kernel().Grid[0]), grain)
	m.Range(first, ir.Min(ir.Add(first, grain), turns), turns, 0, func(turn *ir.Expr) { body(unflatten(m.Builder, turn, m.tasks), nil) })
}

// unflatten returns the values of some loops at a row-major position among their turns.
func unflatten(b *loop.Builder, position *ir.Expr, loops []*loopnest.Loop) ir.Bindings {
	values := ir.Bindings{}
	for i, index := range ir.Unflatten(position, extents(loops)) {
		values[loops[i].Var] = b.LetIndex(index, loops[i].Extent())
	}
	return values
}

// evaluate leaves each expression until it is used, so that few are in registers at once.
func (cpuMachine) evaluate(exprs []*ir.Expr, done func([]*ir.Expr)) { done(exprs) }

func (m cpuMachine) write(stores []simt.Store) {
	for _, s := range stores {
		if m.IsDefined(s.Guard) { // it does not use the lane
			m.If(s.Guard, func() { m.Store(s.To, s.Offset, s.Value) })
		} else {
			m.WriteWhere(s.To, s.Offset, m.Eval(s.Value), s.Guard)
		}
	}
}

func (m cpuMachine) repeat(s *step, turns *ir.Expr, at ir.Bindings, body func(turn *ir.Expr)) {
	m.Range(ir.Int(0), turns, s.Extent(), 0, func(turn *ir.Expr) {
		m.stage(s.tiles, at.And([]*ir.Expr{s.Var}, []*ir.Expr{turn}))
		body(turn)
	})
}

func (m cpuMachine) stage(tiles []*tile, at ir.Bindings) {
	for _, t := range tiles {
		// The tile is a box, so it is inside the operand if its first and last elements are.
		first, final := ir.Bindings{}, ir.Bindings{}
		for _, v := range t.variables() {
			first[v], final[v] = ir.Int(0), ir.Sub(v.Extent, ir.Int(1))
		}
		inside := ir.Substitute(ir.And(ir.Substitute(t.inside, first), ir.Substitute(t.inside, final)), at)
		m.IfElse(inside, func() { m.copy(t, t.source, at) }, func() { m.copy(t, t.padded(), at) })
	}
}

// padded returns the source, with zeros past the operand's edges.
func (t *tile) padded() *ir.Expr { return ir.Select(t.inside, t.source, ir.Number(t.source.Type, 0)) }

// copy fills a tile, a vector at a time.
func (m cpuMachine) copy(t *tile, value *ir.Expr, at ir.Bindings) {
	along := slices.Index(t.axes, ix.Last(t.inMemoryOrder()))
	variables := t.variables()
	shape, length := ir.Extents(variables), variables[along].Extent
	lanes := fitLanes(lanesFor(m.target.CPU.Lanes, value), length)
	shape[along] = ir.CeilDiv(length, ir.Int(lanes))
	m.Nest(shape, func(index []*ir.Expr) {
		start := ir.Mul(index[along], ir.Int(lanes))
		if along > 0 && along == len(variables)-1 {
			ahead := at.And(variables, index)
			ahead[variables[along-1]], ahead[variables[along]] = ir.Add(index[along-1], ir.Int(rowsAhead)), start
			for _, load := range ir.Find(ir.OpLoad, t.source) {
				m.prefetch(load.Tensor, ir.Address(load), ahead)
			}
		}
		var active *ir.Expr
		if !ir.Mod(length, ir.Int(lanes)).Is(0) {
			active = ir.Sub(length, start)
		}
		m.Vector(lanes, active, func(lane *ir.Expr) {
			point := at.And(variables, index)
			point[variables[along]] = ir.Add(start, lane)
			m.Store(t.buffer, ir.Substitute(t.offset(), point), ir.Substitute(value, point))
		})
	})
}

// prefetch asks for an element, which need not exist, of a tensor that is too large to be in the second cache.
func (m cpuMachine) prefetch(t *ir.Tensor, address *ir.Expr, at ir.Bindings) {
	if m.fn.Estimate(t.Len()) > int64(m.target.CPU.Costs.L2Tensor/t.Type.Size()) && !address.HasLoad() && !address.HasCheck() {
		m.Prefetch(t, ir.Substitute(address, at), 2)
	}
}

// anticipate asks for the results' lines, since their stores come all at once.
func (m cpuMachine) anticipate(at ir.Bindings) {
	if m.lanes == 1 || m.vector.Reduces {
		return
	}
	slots := loopnest.Vars(m.slots())
	for slot := range m.slotCount() {
		point := at.And(slots, ir.Unflatten(ir.Int(slot), ir.Extents(slots)))
		point[m.vector.Var] = ir.Int(0)
		m.prefetch(m.nest.Tensor, m.address, point)
	}
}

func (m cpuMachine) combine(s *sum, own partial) partial {
	if m.vector == nil || !m.vector.Reduces {
		return own
	}
	for lanes := m.lanes / 2; lanes > 0; lanes /= 2 {
		half := func(from int) partial {
			return ir.Map(own, func(part *ir.Expr) *ir.Expr {
				v := m.EvalAs(part, part.Type, 2*lanes)
				return m.Name(m.Emit(&loop.Stmt{Op: loop.Extract, Dst: &loop.Value{Type: v.Type, Lanes: lanes}, Args: []*loop.Value{v}, N: from}))
			})
		}
		m.Vector(lanes, nil, func(*ir.Expr) { own = ir.Map(s.merged(m.Builder, half(0), half(lanes)), m.Let) })
	}
	return own
}
