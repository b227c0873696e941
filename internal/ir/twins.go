package ir

import (
	"fmt"

	"github.com/trivet/trivet/ndarray"
)

// Twins tells which tensors are computed alike. The zero value is not ready for use.
type Twins struct {
	firstOf  map[*Tensor]*Tensor
	byRecipe map[recipe]*Tensor
	axes     map[axisKey]*Expr
}

// recipe is a computed tensor with standard axes, reading the first of all twins.
type recipe struct {
	body  *Expr
	dtype ndarray.DType
	shape string
}

type axisKey struct {
	position int
	extent   *Expr
}

// NewTwins returns one that has met no tensor.
func NewTwins() Twins {
	return Twins{map[*Tensor]*Tensor{}, map[recipe]*Tensor{}, map[axisKey]*Expr{}}
}

// First returns the first tensor that it met which is computed as t is.
func (w Twins) First(t *Tensor) *Tensor {
	if t.Kind != Compute {
		return t
	}
	if w.firstOf[t] != nil {
		return w.firstOf[t]
	}
	standard := make([]*Expr, len(t.Axes))
	for i, extent := range t.Shape {
		key := axisKey{i, extent}
		if w.axes[key] == nil {
			w.axes[key] = NewAxis("i", extent)
		}
		standard[i] = w.axes[key]
	}
	r := recipe{Redirector(w.First, nil)(t.At(standard)), t.Type, fmt.Sprint(t.Shape)}
	if w.byRecipe[r] == nil {
		w.byRecipe[r] = t
	}
	w.firstOf[t] = w.byRecipe[r]
	return w.firstOf[t]
}
