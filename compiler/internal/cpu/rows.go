package cpu

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// fillsVectors reports whether the lanes of a vector should lie along a row, and not across several.
func (l *Lowerer) fillsVectors(r *family.Rows) bool {
	length := r.Along.Extent
	// Lanes that each had a row would gather from one that is too long for shuffles.
	isTransposed := length.Min > loop.MaxShuffledStride && length.Max <= int64(l.cpu.Lanes) && fillsSquares(r)
	return (len(r.Outer) == 0 || r.ContiguousInRuns(l.cpu.Lanes) && (length.HasSize() || length.Min >= shortestRun || isTransposed)) &&
		!slices.ContainsFunc(r.Passes, func(p family.Pass) bool { return p.Reducer.CarriesIndex() || p.Value.Type == ndarray.Bool })
}

func valuesOf(r *family.Rows) []*ir.Expr {
	return append(ir.Map(r.Passes, func(p family.Pass) *ir.Expr { return p.Value }), r.Body)
}

// lowerRows returns kernels whose lanes lie along the rows.
func (l *Lowerer) lowerRows(r *family.Rows) []*loop.Kernel {
	length, lanes := r.Along.Extent, l.lanesFor(r.Along, valuesOf(r)...)
	isShort := ir.And(ir.Bool(fillsSquares(r)), ir.And(ir.Lt(ir.Int(0), length), atMost(length, lanes)))
	return firstThatSuits(way{isShort, only(func() *loop.Kernel { return l.shortRows(r, lanes) })}, way{ir.Bool(true), only(func() *loop.Kernel { return l.alongRows(r) })})
}

// cyclesToFold is about what it takes to begin a row's pass, and to combine its lanes.
const cyclesToFold = 20

func (l *Lowerer) alongRows(r *family.Rows) *loop.Kernel {
	k := l.newKernel("rows")
	rows := k.planRows(r)
	cycles := l.cycles(valuesOf(r)...)*ceilDiv(l.typical(r.Along.Extent), rows.lanes) + cyclesToFold*len(r.Passes)
	k.parallel(ir.Extents(r.Outer), cycles, func(index []*ir.Expr) { rows.emit(ir.Bind(r.Outer, index)) })
	return k.Kernel()
}

// rowPlan computes one row at a time, with the lanes along it.
type rowPlan struct {
	*family.Rows
	k      kernel
	lanes  int
	values []*ir.Expr // of each pass, then the body
	kept   []keptRow  // by pass
}

// keptRow is part of a pass's value that later ones read back instead of computing it again.
type keptRow struct {
	value *ir.Expr
	in    *ir.Tensor
}

// longestKept bounds the row that each thread may keep, where its length is known.
const longestKept = 1 << 20

func (k kernel) planRows(r *family.Rows) *rowPlan {
	p := &rowPlan{Rows: r, k: k, values: valuesOf(r), kept: make([]keptRow, len(r.Passes))}
	p.lanes = k.lowerer.lanesFor(r.Along, p.values...)
	p.multiplyByInverses()
	for i := range r.Passes {
		shared := p.sharedWithLater(i)
		if shared == nil || r.Along.Extent.Min > longestKept {
			continue
		}
		p.kept[i] = keptRow{shared, k.Shared(shared.Type, r.Along.Extent)}
		reuse := ir.Bindings{shared: ir.Load(p.kept[i].in, r.Along)}.Rewriter()
		copy(p.values[i+1:], ir.Map(p.values[i+1:], reuse))
	}
	return p
}

// multiplyByInverses divides once for each row by a sum of exponentials. That is zero or far enough from it to invert.
func (p *rowPlan) multiplyByInverses() {
	last := len(p.values) - 1
	p.values[last] = ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpDiv && e.Type == ndarray.Float32 && slices.ContainsFunc(p.Passes, func(pass family.Pass) bool {
			return pass.Result == e.Args[1] && pass.Reducer == ir.Sum && pass.Value.Op == ir.OpExp
		}) {
			return ir.Mul(rewrite(e.Args[0]), ir.Div(ir.Number(e.Type, 1), e.Args[1]))
		}
		return nil
	})(p.values[last])
}

// sharedWithLater returns the costliest part of a pass that a later one always evaluates too, or nil.
func (p *rowPlan) sharedWithLater(pass int) (shared *ir.Expr) {
	later := map[*ir.Expr]bool{}
	ir.Visit(func(e *ir.Expr) bool { later[e] = true; return true }, p.values[pass+1:]...)
	most := 2 // storing and loading cost as much
	ir.Visit(func(e *ir.Expr) bool {
		if later[e] && e.Uses(p.Along) && e.Type.IsFloat() && e.Type == ir.Arithmetic(e.Type) {
			if cycles := p.k.lowerer.cycles(e); cycles > most {
				shared, most = e, cycles
			}
			return false
		}
		return e.Op != ir.OpSelect && e.Op != ir.OpLoad
	}, p.values[pass])
	return shared
}

func (p *rowPlan) emit(row ir.Bindings) {
	k, known := p.k, maps.Clone(row)
	for i, pass := range p.Passes {
		// Several running results hide the latency of combining, unless the value takes that long anyway.
		totals := make([]*loop.Accumulator, min(4, max(k.lowerer.typical(p.Along.Extent)/(2*p.lanes), 1)))
		if k.lowerer.cycles(p.values[i]) > 8 {
			totals = totals[:min(len(totals), 2)]
		}
		for slot := range totals {
			totals[slot] = k.NewAccumulator(pass.Reducer, pass.Value.Type, p.lanes)
		}
		p.sweep(known, p.values[i], totals, len(totals), func(slot int, _ *ir.Expr, at func(*ir.Expr) *ir.Expr) {
			if kept := p.kept[i]; kept.in != nil {
				k.Store(kept.in, at(p.Along), at(kept.value))
			}
			totals[slot].Add(ir.Select(k.Active(), k.Let(at(p.values[i])), pass.Reducer.Identity(pass.Value.Type)), nil)
		})
		combined := ir.Map(totals, (*loop.Accumulator).Result)
		for len(combined) > 1 {
			combined = append(combined[2:], ir.Binary(pass.Reducer.Op(), combined[0], combined[1]))
		}
		known[pass.Result] = k.Fold(pass.Reducer.Op(), combined[0])
	}
	body := p.values[len(p.Passes)]
	store := func(_ int, _ *ir.Expr, at func(*ir.Expr) *ir.Expr) { k.Store(p.Tensor, at(p.Address), at(body)) }
	if p.Spreads {
		p.sweep(known, body, nil, 1, store)
	} else {
		store(0, nil, known.Rewriter())
	}
}

// sweep emits body for each vector of the row, a step having one for each slot. It first evaluates what value
// has that is the same all along the row.
func (p *rowPlan) sweep(known ir.Bindings, value *ir.Expr, totals []*loop.Accumulator, slots int, body func(slot int, first *ir.Expr, at func(*ir.Expr) *ir.Expr)) {
	k, length, substitute := p.k, p.Along.Extent, known.Rewriter()
	ir.Visit(func(e *ir.Expr) bool {
		if !e.Uses(p.Along) && e.Type.IsFloat() && !e.HasLoad() {
			k.Eval(substitute(e))
		}
		return e.Uses(p.Along) && e.Op != ir.OpLoad
	}, value)
	vector := func(number, active *ir.Expr, slot int) {
		k.Vector(p.lanes, active, func(lane *ir.Expr) {
			body(slot, ir.Mul(number, ir.Int(p.lanes)), across(lane, known.And([]*ir.Expr{p.Along}, []*ir.Expr{ir.MulAdd(number, p.lanes, lane)})))
		})
	}
	whole, left := ir.FloorDiv(length, ir.Int(p.lanes)), ir.Mod(length, ir.Int(p.lanes))
	steps := ir.FloorDiv(whole, ir.Int(slots))
	loop.Accumulate(k.Builder, totals, []*ir.Expr{steps}, 0, func(step []*ir.Expr) {
		for slot := range slots {
			vector(ir.MulAdd(step[0], slots, ir.Int(slot)), nil, slot)
		}
	})
	k.Range(ir.Mul(steps, ir.Int(slots)), whole, whole, 0, func(number *ir.Expr) { vector(number, nil, 0) })
	k.If(ir.Lt(ir.Int(0), left), func() { vector(whole, left, slots-1) })
}

// acrossRows gives each lane a row of its own.
func (l *Lowerer) acrossRows(r *family.Rows) *loop.Kernel {
	k, values := l.newKernel("rows"), valuesOf(r)
	axes := append([]*ir.Expr{ir.NewAxis("i", ir.Int(1))}, r.Outer...)
	last := len(axes) - 1
	extent := axes[last].Extent
	lanes := fitLanes(l.lanesFor(axes[last], values...), extent)
	shape := append(ir.Extents(axes[:last]), ir.CeilDiv(extent, ir.Int(lanes)))
	k.parallel(shape, l.cycles(values...)*l.typical(r.Along.Extent), func(index []*ir.Expr) {
		start := ir.Mul(index[last], ir.Int(lanes))
		k.vector(start, extent, lanes, func(lane *ir.Expr) {
			known := ir.Bind(axes, index)
			known[axes[last]] = ir.Add(start, lane)
			along := func(body func(i *ir.Expr, at func(*ir.Expr) *ir.Expr), totals ...*loop.Accumulator) {
				loop.Accumulate(k.Builder, totals, []*ir.Expr{r.Along.Extent}, 0, func(index []*ir.Expr) {
					body(index[0], known.And([]*ir.Expr{r.Along}, index).Rewriter())
				})
			}
			for _, pass := range r.Passes {
				total := k.NewAccumulator(pass.Reducer, pass.Value.Type, lanes)
				along(func(i *ir.Expr, at func(*ir.Expr) *ir.Expr) { total.Add(at(pass.Value), i) }, total)
				known[pass.Result] = k.Let(total.Result())
			}
			along(func(_ *ir.Expr, at func(*ir.Expr) *ir.Expr) { k.Store(r.Tensor, at(r.Address), at(r.Body)) })
		})
	})
	return k.Kernel()
}

// fitLanes narrows a vector that an axis could not half fill.
func fitLanes(lanes int, extent *ir.Expr) int {
	if extent.Max < 4 {
		return 1
	}
	for int64(lanes/2) >= extent.Max { // an unbounded extent would overflow if doubled
		lanes /= 2
	}
	return lanes
}
