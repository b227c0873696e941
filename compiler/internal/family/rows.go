package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Rows is a tensor made of reductions along one row at a time, perhaps followed by a map over that row:
// a sum, a softmax, a norm.
type Rows struct {
	Tensor *ir.Tensor
	Outer  []*ir.Expr // the tensor's axes that choose a row
	// Along runs over the row. The passes and the body share it, so what they have in common is one node.
	Along  *ir.Expr
	Passes []Pass // each may use the results of those before it
	// Body is stored at the offset Address: at each point of the row if Spreads, and otherwise once.
	Body, Address *ir.Expr
	Spreads       bool
}

// Pass folds Value along the row. Result is a variable that stands for the outcome.
type Pass struct {
	Reducer       ir.Reducer
	Value, Result *ir.Expr
}

// AsRows returns t as reductions along rows, or nil. Every tensor with one reduction fits, so a schedule should
// see whether the rows are Contiguous, or long and few; a window is better done as a map.
func AsRows(t *ir.Tensor) *Rows {
	if t.Kind != ir.Compute || !t.Body.HasReduce() {
		return nil
	}
	reductions, unguarded := ir.Find(ir.OpReduce, t.Body), Unguarded(t.Body)
	length := Size(reductions[0].Args[1:])
	r := &Rows{Tensor: t, Along: ir.NewAxis("k", length)}
	var spread []*ir.Expr
	for _, v := range t.Axes {
		if slices.ContainsFunc(reductions, func(e *ir.Expr) bool { return e.Uses(v) }) {
			r.Outer = append(r.Outer, v)
		} else if !v.Extent.Is(1) {
			spread = append(spread, v)
		}
	}
	if r.Spreads = len(spread) > 0; r.Spreads && Size(spread) != length {
		return nil
	}
	for _, e := range reductions {
		nested := slices.ContainsFunc(e.Free(), func(v *ir.Expr) bool { return !slices.Contains(r.Outer, v) })
		if nested || Size(e.Args[1:]) != length || !slices.Contains(unguarded, e) {
			return nil
		}
	}

	replace := ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpReduce {
			return nil
		}
		value, axes := rewrite(e.Args[0]), e.Args[1:]
		if load := WidestLoad(value, axes); load != nil {
			axes = ByStride(axes, ir.Address(load))
		}
		r.Passes = append(r.Passes, Pass{e.Reducer(), ir.Substitute(value, Merged(axes, r.Along)), ir.NewVar("row", e.Type)})
		return r.Passes[len(r.Passes)-1].Result
	})
	along := Merged(spread, r.Along).Rewriter()
	r.Body, r.Address = along(replace(t.Body)), along(ir.Flatten(t.Axes, t.Shape))
	return r
}

// WidestLoad returns the load of the largest tensor among those that vary along the axes, or nil.
func WidestLoad(e *ir.Expr, axes []*ir.Expr) (widest *ir.Expr) {
	var typical ir.Func
	for _, load := range ir.Find(ir.OpLoad, e) {
		if load.Uses(axes...) && (widest == nil || typical.Estimate(load.Tensor.Len()) > typical.Estimate(widest.Tensor.Len())) {
			widest = load
		}
	}
	return widest
}

// Contiguous reports whether the largest tensor that the first pass reads is consecutive along the row.
func (r *Rows) Contiguous() bool {
	load := WidestLoad(r.Passes[0].Value, []*ir.Expr{r.Along})
	return load == nil || Stride(ir.Address(load), r.Along).Is(1)
}

// ContiguousInRuns is Contiguous within each run of some length, as the heads of an attention are once they are joined.
func (r *Rows) ContiguousInRuns(length int) bool {
	run, within := ir.NewAxis("run", ir.CeilDiv(r.Along.Extent, ir.Int(length))), ir.NewAxis("k", ir.Int(length))
	load := WidestLoad(r.Passes[0].Value, []*ir.Expr{r.Along})
	if load == nil {
		return true
	}
	address := ir.Substitute(ir.Address(load), ir.Bindings{r.Along: ir.MulAdd(run, length, within)})
	return Stride(address, within).Is(1)
}

// Across returns the axis of Outer along which the largest tensor that the first pass reads is consecutive, if that is not so
// along the row. Otherwise it returns nil.
func (r *Rows) Across() *ir.Expr {
	if r.Contiguous() {
		return nil
	}
	load := WidestLoad(r.Passes[0].Value, []*ir.Expr{r.Along})
	for _, v := range r.Outer {
		if Stride(ir.Address(load), v).Is(1) {
			return v
		}
	}
	return nil
}
