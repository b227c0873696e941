package host

import (
	"fmt"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// originals tells which constants are computed alike. Functions over the same weights each rearrange them for their
// kernels, and would otherwise fold and store them once each.
type originals struct {
	of       map[*ir.Tensor]*ir.Tensor
	byRecipe map[recipe]*ir.Tensor
	axes     map[axisKey]*ir.Expr
}

// recipe is a computed constant with standard axes, reading originals.
type recipe struct {
	body  *ir.Expr
	dtype ndarray.DType
	shape string
}

type axisKey struct {
	position int
	extent   *ir.Expr
}

func newOriginals() originals {
	return originals{map[*ir.Tensor]*ir.Tensor{}, map[recipe]*ir.Tensor{}, map[axisKey]*ir.Expr{}}
}

// find returns the first constant that was computed as t is.
func (o originals) find(t *ir.Tensor) *ir.Tensor {
	if t.Kind != ir.Compute {
		return t
	}
	if o.of[t] != nil {
		return o.of[t]
	}
	standard := make([]*ir.Expr, len(t.Axes))
	for i, extent := range t.Shape {
		key := axisKey{i, extent}
		if o.axes[key] == nil {
			o.axes[key] = ir.NewAxis("i", extent)
		}
		standard[i] = o.axes[key]
	}
	r := recipe{ir.Redirector(o.find, nil)(t.At(standard)), t.Type, fmt.Sprint(t.Shape)}
	if o.byRecipe[r] == nil {
		o.byRecipe[r] = t
	}
	o.of[t] = o.byRecipe[r]
	return o.of[t]
}
