package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// attention computes a softmax between two products without storing its scores. It has three kinds of kernel: for
// lone queries, for waves that work alone, and for Hopper's warpgroups.
type attention struct {
	lowerer  *Lowerer
	problem  simt.Problem
	output   *family.Contraction
	absorbed []*ir.Tensor
	types    target.Types
	mma      *instruction // nil unless the products are of halves, on matrix units

	// All expressions are in terms of these axes. The queries of a head share its keys.
	heads, terms                []*ir.Expr
	query, key                  *ir.Expr
	queries, keys, depth, width *ir.Expr
	q, k                        *ir.Expr // the factors of the first product
	softmax
}

// maxHead bounds the depth and the width of a head, which stay in registers.
const maxHead = 256

// Attention returns nil unless the weights are a softmax, and some kernel suits the types and the sizes.
func (l *Lowerer) Attention(p simt.Problem, found *family.Attention) simt.Method {
	if found == nil {
		return nil
	}
	output := found.Output
	a := &attention{
		lowerer: l, problem: p, output: output, absorbed: []*ir.Tensor{found.Scores, found.Weights.Tensor}, types: typesFor(p, output),
		heads: slices.Concat(output.Batch, output.M), query: ir.NewAxis("query", ix.One), key: output.K[0],
	}
	if len(output.M) > 0 {
		a.heads, a.query = ix.AllButLast(a.heads), ix.Last(a.heads)
	}
	if !a.takeScores(found) {
		return nil
	}
	a.queries, a.keys, a.depth, a.width = a.query.Extent, a.key.Extent, family.Size(a.terms), family.Size(output.N)
	if simt.IsHalf(a.types.A) && a.hasHalfScores() {
		a.mma = instructionFor(p, a.types)
	}
	for _, t := range a.absorbed {
		if simt.IndexWidth(t) == loop.NarrowProved && t.Len().HasSize() {
			a.problem.Indices = loop.NarrowProved
		}
	}
	headFits := a.depth.Min > 0 && a.depth.Max <= maxHead && a.width.Max <= maxHead && !a.width.HasSize()
	if !headFits || a.types.Sum != ndarray.Float32 || len(a.Schedules()) == 0 {
		return nil
	}
	return a
}

// takeScores states the softmax and the first product in terms of the second's axes.
func (a *attention) takeScores(found *family.Attention) (ok bool) {
	weights, index := found.Weights, a.output.A.Load.Args
	if a.softmax, ok = asSoftmax(weights); !ok {
		return false
	}
	inOutput := ir.Bindings{weights.Along: a.key}
	for axis, v := range weights.Tensor.Axes {
		if slices.Contains(weights.Outer, v) {
			inOutput[v] = ir.Substitute(index[axis], ix.Zeroed(a.key))
		}
	}
	a.score, a.factor = ir.Substitute(a.score, inOutput), ir.Substitute(a.factor, inOutput)
	loads := slices.DeleteFunc(ir.Find(ir.OpLoad, a.score), func(load *ir.Expr) bool { return load.Tensor != found.Scores })
	if len(loads) != 1 {
		return false
	}
	stored := unnarrowed(found.Scores.At(loads[0].Args))
	reductions := ir.Find(ir.OpReduce, stored)
	if len(reductions) != 1 {
		return false
	}
	sum := reductions[0]
	if a.q, a.k, ok = family.Factors(sum); !ok {
		return false
	}
	if a.q.Uses(a.key) {
		a.q, a.k = a.k, a.q
	}
	a.terms, a.product = sum.Args[1:], ir.NewVar("product", ndarray.Float32)
	stored = ir.Substitute(stored, ir.Bindings{sum: ir.Cast(sum.Type, a.product), simt.Single(sum): a.product})
	a.score = ir.Substitute(a.score, ir.Bindings{loads[0]: ir.Cast(loads[0].Type, stored), simt.Single(loads[0]): stored})
	return !a.q.Uses(a.key) && ir.Arithmetic(sum.Type) == ndarray.Float32
}

// hasHalfScores reports whether the first product may be multiplied in the type of the second.
func (a *attention) hasHalfScores() bool {
	q, _ := family.AsOperand(a.q)
	k, _ := family.AsOperand(a.k)
	return q.Load.Type == a.types.A && k.Load.Type == a.types.A || a.problem.Precision.Half == a.types.A
}

// Schedules ranks the kinds of kernel by the queries that share their keys.
func (a *attention) Schedules() []schedule.Schedule {
	const mostLoneQueries, fewKeys = 8, 32 // with so few keys, tiles serve lone queries too
	var inTiles []schedule.Schedule
	if !a.k.Uses(a.query) {
		inTiles = slices.Concat(a.waveSchedules(), a.groupSchedules())
		if a.suitsWarpgroups() {
			inTiles = slices.Concat(a.groupSchedules(), a.waveSchedules())
		}
	}
	if a.problem.Estimate(a.queries) <= mostLoneQueries && a.problem.Estimate(a.keys) > fewKeys {
		return slices.Concat(a.loneSchedules(), inTiles)
	}
	return inTiles
}

func (a *attention) Lower(s schedule.Schedule) []*loop.Kernel {
	switch {
	case s.RowThreads > 0:
		return a.lowerLone(s)
	case s.TMA:
		return a.lowerInGroups(s)
	}
	return []*loop.Kernel{a.lowerInWaves(s)}
}

func (a *attention) start(blocks *ir.Expr, threads int) *simt.Thread {
	t := a.problem.Start("attention", blocks, threads)
	t.HalfResults = simt.IsHalf(a.types.A)
	t.Kernel().Absorbed = a.absorbed
	return t
}

// at binds the axes of a head's query and key.
func (a *attention) at(head, query, key *ir.Expr) ir.Bindings {
	return ix.Joined(family.Merged(a.heads, head), ir.Bindings{a.query: query, a.key: key})
}

// termOf returns an element of q or k, and zero past the depth.
func (a *attention) termOf(factor *ir.Expr, at ir.Bindings, term *ir.Expr) *ir.Expr {
	return ix.OrZero(ir.Lt(term, a.depth), ir.Substitute(factor, ix.Joined(at, family.Merged(a.terms, term))))
}

// valueAt returns an element of the second product's B, and zero past the width.
func (a *attention) valueAt(at ir.Bindings, column *ir.Expr) *ir.Expr {
	return ix.OrZero(ir.Lt(column, a.width), ir.Substitute(a.output.B.Value(), ix.Joined(at, family.Merged(a.output.N, column))))
}

// normalised returns a sum of the result, given what the softmax's exponentials made of it, and their total.
func (a *attention) normalised(mixed, total *ir.Expr) *ir.Expr {
	counts := ir.Lt(ix.Zero, a.keys)
	if a.blanks { // a row's weights are all NaN or none is
		counts = ir.Lt(ir.Float(ndarray.Float32, 0), total)
	}
	return ir.Cast(a.output.Sum.Type, ix.OrZero(counts, ir.Mul(mixed, ir.Substitute(a.factor, ir.Bindings{a.total: total}))))
}

// resultFrom returns the store of the result, given the same.
func (a *attention) resultFrom(mixed, total *ir.Expr) simt.Store {
	return resultOf(a.output).At(ir.Bindings{a.output.Sum: a.normalised(mixed, total)}, ix.Always)
}

// overResult returns a kernel in which each thread makes one element's store.
func (a *attention) overResult(store simt.Store) *loop.Kernel {
	const threads = 128
	axes := slices.Concat(a.heads, []*ir.Expr{a.query}, a.output.N)
	return a.problem.OverItems("map", family.Size(axes), threads, func(t *simt.Thread, item *ir.Expr) {
		t.HalfResults = a.problem.KeepsFewBits()
		t.Write([]simt.Store{store.At(family.Merged(axes, item), ix.Always)})
	})
}
