package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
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
		at := slices.IndexFunc(groups, func(g *projections) bool { return g.members[0].sharesInput(p) })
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

// projection is a contraction with constant weights whose result is scale*sum + offset, both constant for a column.
type projection struct {
	*family.Contraction
	scale, offset *ir.Expr
}

func asProjection(t *ir.Tensor) (p projection, ok bool) {
	c := family.AsContraction(t)
	if c == nil || !c.IsPlain() || t.Materialize || t.IsStatic() || len(c.Batch) > 0 || !c.B.IsConstant() || c.Body.Type != c.Sum.Type {
		return p, false
	}
	axes := slices.Concat(c.M, c.N)
	const aligned = 8 // columns, so that each member's can still be read as vectors
	if width := family.Size(c.N); width.HasSize() || width.Min%aligned != 0 || family.Size(c.K).HasSize() ||
		c.Address() != ir.Flatten(axes, ir.Extents(axes)) {
		return p, false
	}
	p.Contraction = c
	if p.scale, p.offset, ok = affine(c.Body, c.Sum); !ok {
		return p, false
	}
	for _, e := range []*ir.Expr{p.scale, p.offset} {
		varies := slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return !load.Tensor.IsConstant() })
		ok = ok && !varies && !e.Uses(c.M...) && !e.HasSize() && !e.HasCheck()
	}
	return p, ok && p.scale.Op == ir.OpConst
}

// affine writes e as scale*x + offset.
func affine(e, x *ir.Expr) (scale, offset *ir.Expr, ok bool) {
	if e == x {
		return ir.Number(e.Type, 1), ir.Number(e.Type, 0), true
	}
	if e.Op != ir.OpAdd && e.Op != ir.OpMul && e.Op != ir.OpDiv {
		return nil, nil, false
	}
	inner, other := e.Args[0], e.Args[1]
	if e.Op != ir.OpDiv && !inner.Uses(x) {
		inner, other = other, inner
	}
	if scale, offset, ok = affine(inner, x); !ok || other.Uses(x) {
		return nil, nil, false
	}
	if e.Op != ir.OpAdd {
		scale = ir.Binary(e.Op, scale, other)
	}
	return scale, ir.Binary(e.Op, offset, other), true
}

func (p projection) sharesInput(q projection) bool {
	mine, theirs := slices.Concat(p.M, p.K), slices.Concat(q.M, q.K)
	return len(p.M) == len(q.M) && slices.Equal(ir.Extents(mine), ir.Extents(theirs)) && p.Sum.Type == q.Sum.Type &&
		ir.Substitute(q.A.Value(), ir.Bind(theirs, mine)) == p.A.Value()
}

// projections share their input. The merged tensor has each member's columns in turn.
type projections struct {
	members []projection
	merged  *ir.Tensor
}

// slice returns a member as a view of the merged tensor. current is the member with its input rebuilt.
func (g *projections) slice(original, current *ir.Tensor) *ir.Tensor {
	c := family.AsContraction(current)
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

func (g *projections) merge(c *family.Contraction) *ir.Tensor {
	width, dtype := ir.Int(0), c.Sum.Type
	var names []string
	for _, p := range g.members {
		width, names = ir.Add(width, family.Size(p.N)), append(append(names, p.Tensor.Fused...), p.Tensor.Name)
	}
	weights := ir.NewCompute(c.B.Load.Tensor.Name, append([]*ir.Expr{width}, ir.Extents(c.K)...), func(index []*ir.Expr) *ir.Expr {
		return g.joined(index[0], func(p projection) *ir.Expr {
			return ir.Substitute(ir.Mul(ir.Cast(dtype, p.B.Value()), p.scale), ir.Bind(p.K, index[1:]))
		})
	})
	offsets := ir.NewCompute("offsets", []*ir.Expr{width}, func(index []*ir.Expr) *ir.Expr {
		return g.joined(index[0], func(p projection) *ir.Expr { return p.offset })
	})
	merged := *ir.NewCompute(c.Tensor.Name, append(ir.Extents(c.M), width), func(index []*ir.Expr) *ir.Expr {
		rows, column, k := index[:len(c.M)], index[len(c.M)], ir.NewAxes("k", ir.Extents(c.K))
		input := ir.Cast(dtype, ir.Substitute(c.A.Value(), ir.Bind(c.M, rows).And(c.K, k)))
		return ir.Add(ir.Reduce(ir.Sum, ir.Mul(input, ir.Load(weights, append([]*ir.Expr{column}, k...)...)), k...), ir.Load(offsets, column))
	})
	merged.Materialize, merged.Fused = true, names
	return ir.Seal(merged)
}
