package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Projections makes one contraction of those that multiply the same values by different weights, such as attention's
// queries, keys and values. It takes a fused function and returns one.
func Projections(fn *ir.Func) *ir.Func {
	readers := fn.Readers()
	var groups []*projections
	groupOf := map[*ir.Tensor]*projections{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		p, ok := asProjection(t)
		if !ok || slices.ContainsFunc(readers[t], func(r *ir.Tensor) bool { return r == nil || slices.Contains(r.Operands, t) }) {
			continue
		}
		at := slices.IndexFunc(groups, func(g *projections) bool { return g.members[0].isLike(p) })
		if at < 0 {
			at, groups = len(groups), append(groups, new(projections))
		}
		groups[at].members, groupOf[t] = append(groups[at].members, p), groups[at]
	}
	if len(groups) == len(groupOf) {
		return fn
	}
	return Fuse(fn.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		if g := groupOf[original]; g != nil && len(g.members) > 1 {
			return g.slice(original, t)
		}
		return t
	}))
}

// projection is a contraction with constant weights, of which nothing else differs from column to column.
type projection struct {
	*family.Contraction
	// weight is B, and result is Body. Both mention holes in place of their constants.
	weight, result *ir.Expr
	holes          []hole
}

// hole is a variable that stands for a constant.
type hole struct {
	name, value *ir.Expr
	block       int // how many neighbouring terms of a sum share the value, or 0 if all do
}

func asProjection(t *ir.Tensor) (p projection, ok bool) {
	c := family.AsContraction(t)
	if c == nil || t.Materialize || t.IsStatic() || len(c.Batch) > 0 || !c.B.IsConstant() || c.Body.HasCheck() {
		return p, false
	}
	const aligned = 8 // columns, so that each member's can still be read as vectors
	if width := family.Size(c.N); width.HasSize() || width.Min%aligned != 0 || family.Size(c.K).HasSize() ||
		c.Address() != family.RowMajor(c.M, c.N) {
		return p, false
	}
	p.Contraction = c
	core, scale, offset := p.affine(c.Body)
	if isWide := c.B.Value().Type == c.Sum.Type && c.B.Decoded == nil && c.Sum.Type.IsFloat(); isWide { // the weights take the scale
		p.weight, p.result = p.hole(ir.Mul(c.B.Value(), scale), 1), c.Sum
		ok = core == c.Sum && scale.Op == ir.OpConst
	} else {
		p.weight, p.result = p.narrowWeight(), ir.Mul(p.withHoles(core), p.hole(scale, 0))
		ok = !p.weight.Uses(slices.Concat(c.N, c.K)...) && !p.result.Uses(c.N...)
	}
	p.result = ir.Add(p.result, p.hole(offset, 0))
	return p, ok
}

func (p *projection) isConstant(e *ir.Expr) bool {
	isHole := func(h hole) bool { return e.Uses(h.name) }
	return family.IsConstant(e) && !e.Uses(p.Sum) && !e.Uses(p.M...) && !slices.ContainsFunc(p.holes, isHole)
}

// affine writes e as core*scale + offset, where those two are constants.
func (p *projection) affine(e *ir.Expr) (core, scale, offset *ir.Expr) {
	if e.Type.IsFloat() && (e.Op == ir.OpAdd || e.Op == ir.OpMul || e.Op == ir.OpDiv) {
		inner, other := e.Args[0], e.Args[1]
		if e.Op != ir.OpDiv && p.isConstant(inner) {
			inner, other = other, inner
		}
		if p.isConstant(other) {
			if core, scale, offset = p.affine(inner); e.Op != ir.OpAdd {
				scale = ir.Binary(e.Op, scale, other)
			}
			return core, scale, ir.Binary(e.Op, offset, other)
		}
	}
	return e, ir.Number(e.Type, 1), ir.Number(e.Type, 0)
}

func (p *projection) hole(value *ir.Expr, block int) *ir.Expr {
	name := ir.NewVar("hole", value.Type)
	p.holes = append(p.holes, hole{name, value, block})
	return name
}

// withHoles takes out the largest constant parts of e that vary along the sum in blocks, or not at all.
func (p *projection) withHoles(e *ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case !p.isConstant(e) && e.Op == ir.OpLoad:
			return e
		case !p.isConstant(e):
			return nil
		case !e.Uses(p.K...):
			return p.hole(e, 0)
		}
		if block := family.BlockOf(e, p.K[0]); block > 0 && len(p.K) == 1 {
			return p.hole(e, block)
		}
		return nil
	})(e)
}

// narrowWeight keeps B's code apart from its decoding, and a code of less than a byte recognisable as that.
func (p *projection) narrowWeight() *ir.Expr {
	code := p.B.Code()
	if code.Value == p.B.Load {
		return p.withHoles(ir.Substitute(p.B.Value(), ir.Bindings{code.Value: p.hole(code.Value, 1)}))
	}
	least := ir.Number(code.Value.Type, code.Value.Min)
	field := p.hole(ir.Cast(ndarray.Uint8, ir.Sub(code.Value, least)), 1)
	masked := ir.And(field, ir.Number(ndarray.Uint8, 1<<code.Bits-1))
	return p.withHoles(ir.Substitute(p.B.Value(), ir.Bindings{code.Value: ir.Add(ir.Cast(least.Type, masked), least)}))
}

// isLike reports whether two projections differ only in their constants.
func (p projection) isLike(q projection) bool {
	mine, theirs := slices.Concat(p.M, p.K), slices.Concat(q.M, q.K)
	sameKind := func(a, b hole) bool { return a.name.Type == b.name.Type && a.block == b.block }
	if len(p.M) != len(q.M) || !slices.Equal(ir.Extents(mine), ir.Extents(theirs)) || p.Sum.Type != q.Sum.Type ||
		!slices.EqualFunc(p.holes, q.holes, sameKind) {
		return false
	}
	asMine := ir.Bindings{q.Sum: p.Sum}.And(theirs, mine).And(q.holeNames(), p.holeNames()).Rewriter()
	return asMine(q.A.Value()) == p.A.Value() && asMine(q.weight) == p.weight && asMine(q.result) == p.result
}

func (p projection) holeNames() []*ir.Expr {
	return ir.Map(p.holes, func(h hole) *ir.Expr { return h.name })
}

// projections share their input. The merged tensor has each member's columns in turn.
type projections struct {
	members []projection
	merged  *ir.Tensor
}

// slice returns a member as a view of the merged tensor. current is the member with its input rebuilt.
func (g *projections) slice(original, current *ir.Tensor) *ir.Tensor {
	c, _ := asProjection(current)
	if g.merged == nil {
		g.merged = g.merge(c)
	}
	first := ir.Int(0)
	for _, p := range g.members[:slices.IndexFunc(g.members, func(p projection) bool { return p.Tensor == original })] {
		first = ir.Add(first, family.Size(p.N))
	}
	view, width := *current, family.Size(c.N)
	position := ir.Flatten(current.Axes, current.Shape)
	index := append(ir.Unflatten(ir.FloorDiv(position, width), ir.Extents(c.M)), ir.Add(first, ir.Mod(position, width)))
	view.Body, view.Fused = ir.Load(g.merged, index...), nil
	return ir.Seal(view)
}

// joined returns what each member has at a column of the merged tensor.
func (g *projections) joined(column *ir.Expr, of func(p projection) *ir.Expr) *ir.Expr {
	p, rest := g.members[0], projections{members: g.members[1:]}
	value := ir.Substitute(of(p), family.Merged(p.N, column))
	if len(rest.members) == 0 {
		return value
	}
	return ir.Select(ir.Lt(column, family.Size(p.N)), value, rest.joined(ir.Sub(column, family.Size(p.N)), of))
}

// filling returns what takes the place of the members' ith hole, at a column and a term of the merged tensor.
func (g *projections) filling(name string, i int, column *ir.Expr, k []*ir.Expr) *ir.Expr {
	first := g.members[0].holes[i]
	differs := func(p projection) bool { return p.holes[i].value != first.value }
	if len(first.value.Free()) == 0 && !slices.ContainsFunc(g.members, differs) {
		return first.value
	}
	if first.block == 0 {
		k = nil
	}
	block := ir.Int(first.block)
	shape := append([]*ir.Expr{column.Extent}, ir.Map(k, func(v *ir.Expr) *ir.Expr { return ir.CeilDiv(v.Extent, block) })...)
	table := ir.NewCompute(name, shape, func(index []*ir.Expr) *ir.Expr {
		starts := ir.Map(index[1:], func(number *ir.Expr) *ir.Expr { return ir.Mul(number, block) })
		return g.joined(index[0], func(p projection) *ir.Expr { return ir.Substitute(p.holes[i].value, ir.Bind(p.K[:len(k)], starts)) })
	})
	return ir.Load(table, append([]*ir.Expr{column}, ir.Map(k, func(v *ir.Expr) *ir.Expr { return ir.FloorDiv(v, block) })...)...)
}

// merge takes the input and the form of the merged tensor from c.
func (g *projections) merge(c projection) *ir.Tensor {
	width, dtype := ir.Int(0), c.Sum.Type
	var names []string
	for _, p := range g.members {
		width, names = ir.Add(width, family.Size(p.N)), append(append(names, p.Tensor.Fused...), p.Tensor.Name)
	}
	merged := *ir.NewCompute(c.Tensor.Name, append(ir.Extents(c.M), width), func(index []*ir.Expr) *ir.Expr {
		rows, column, k := index[:len(c.M)], index[len(c.M)], ir.NewAxes("k", ir.Extents(c.K))
		at := ir.Bind(c.M, rows).And(c.K, k)
		for i, h := range c.holes {
			at[h.name] = g.filling(c.B.Load.Tensor.Name, i, column, k)
		}
		input, weight := ir.Substitute(c.A.Value(), at), ir.Substitute(c.weight, at)
		at[c.Sum] = ir.Reduce(ir.Sum, ir.Mul(ir.Cast(dtype, input), ir.Cast(dtype, weight)), k...)
		return ir.Substitute(c.result, at)
	})
	merged.Materialize, merged.Fused = true, names
	return ir.Seal(merged)
}
