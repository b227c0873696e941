package passes

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Externs gives each sum of products to the first library for the device that takes it. fn has been through
// Check, and so has the result. If half is not zero, float32 work is offered in that type first.
func Externs(fn *ir.Func, libraries []te.Library, device ndarray.DeviceKind, half ndarray.DType) (*ir.Func, error) {
	l := lowering{half: half, halves: map[*ir.Tensor]*ir.Tensor{}}
	l.libraries = slices.DeleteFunc(slices.Clone(libraries), func(library te.Library) bool { return library.Device != device })
	if len(l.libraries) == 0 {
		return fn, nil
	}
	lowered := l.shareHalves(fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor { return l.tensor(t) }))
	if l.err != nil {
		return nil, l.err
	}
	// A library brings conditions and indices of its own.
	checked, err := Check(lowered)
	if err != nil {
		return nil, err
	}
	checked.Guards = append(slices.Clone(fn.Guards), slices.DeleteFunc(checked.Guards, func(g ir.Guard) bool {
		return slices.Contains(fn.Guards, g)
	})...)
	return checked, nil
}

// product is the sum of a*b over the summed axes, at each point of axes.
type product struct {
	name         string
	a, b         family.Operand
	axes, summed []*ir.Expr
}

// call is a product in the form that libraries take.
type call struct {
	operands [2]*ir.Tensor
	// offer returns nil if the library does not cover the call.
	offer func(library te.Library, a, b *te.Tensor) *te.Tensor
	// index is where the library's result holds the sum.
	index []*ir.Expr
}

type lowering struct {
	libraries []te.Library
	half      ndarray.DType
	halves    map[*ir.Tensor]*ir.Tensor // the narrow copy of each tensor that a library reads so
	err       error
}

func (l *lowering) tensor(t *ir.Tensor) *ir.Tensor {
	if t.Kind != ir.Compute || t.IsStatic() {
		return t
	}
	results := ir.Bindings{}
	for _, sum := range family.Unguarded(t.Body) {
		if p, ok := asProduct(t, sum); ok {
			if result := l.product(p, sum.Type); result != nil {
				results[sum] = result
			}
		}
	}
	return rewritten(t, results.Rewriter())
}

func asProduct(t *ir.Tensor, sum *ir.Expr) (product, bool) {
	left, right, ok := family.Factors(sum)
	nested := slices.ContainsFunc(sum.Free(), func(v *ir.Expr) bool { return !slices.Contains(t.Axes, v) })
	if !ok || nested || !sum.Type.IsFloat() {
		return product{}, false
	}
	a, okA := family.AsOperand(left)
	b, okB := family.AsOperand(right)
	return product{t.Name, a, b, usedBy(sum.Uses, t.Axes), sum.Args[1:]}, okA && okB
}

// product returns the sum as an element of a library's result, or nil.
func (l *lowering) product(p product, dtype ndarray.DType) *ir.Expr {
	dtypes := []ndarray.DType{dtype}
	if dtype == ndarray.Float32 && l.half != 0 {
		dtypes = []ndarray.DType{l.half, dtype}
	}
	calls := slices.DeleteFunc([]*call{asConvolution(p), asMatMul(p)}, func(c *call) bool { return c == nil })
	for _, library := range l.libraries {
		for _, c := range calls {
			for _, offered := range dtypes {
				if result := l.offer(library, c, offered); result != nil {
					return ir.Cast(dtype, ir.Load(result, c.index...))
				}
			}
		}
	}
	return nil
}

func (l *lowering) offer(library te.Library, c *call, dtype ndarray.DType) *ir.Tensor {
	var operands [2]*ir.Tensor
	for i, operand := range c.operands {
		if operands[i] = converted(operand, dtype); dtype == l.half {
			operands[i] = cmp.Or(l.halves[operand], operands[i])
		}
	}
	wrap := func(t *ir.Tensor) *te.Tensor { return (*te.Tensor)(ir.NewTensorHandle(t, nil)) }
	offered := c.offer(library, wrap(operands[0]), wrap(operands[1]))
	if offered == nil {
		return nil
	}
	result, err := (*ir.TensorHandle)(offered).Tensor()
	if err == nil && (result.Type != dtype || len(result.Shape) != len(c.index)) {
		err = fmt.Errorf("its result is %v%s, want %v with %d axes", result.Type, ir.ShapeString(result.Shape), dtype, len(c.index))
	}
	if err != nil {
		l.err = cmp.Or(l.err, fmt.Errorf("library %s, given %q and %q: %w", library.Name, operands[0].Name, operands[1].Name, err))
		return nil
	}
	for i, operand := range c.operands {
		if dtype == l.half && operand.Type == ndarray.Float32 {
			l.halves[operand] = operands[i]
		}
	}
	return result
}

// shareHalves makes every reader of an activation use its narrow copy, so that the wide one need not be stored too.
func (l *lowering) shareHalves(fn *ir.Func) *ir.Func {
	rebuilt := map[*ir.Tensor]*ir.Tensor{}
	return fn.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		narrow := l.halves[original]
		if narrow == nil || t.Kind != ir.Compute || t.IsStatic() || slices.Contains(fn.Outputs, original) {
			return cmp.Or(rebuilt[original], t)
		}
		stored := *converted(t, l.half)
		stored.Materialize = true // or fusing would lead the readers back to t
		rebuilt[narrow] = ir.Seal(stored)
		return converted(rebuilt[narrow], t.Type)
	})
}

func converted(t *ir.Tensor, dtype ndarray.DType) *ir.Tensor {
	if t.Type == dtype {
		return t
	}
	return ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr { return ir.Cast(dtype, ir.Load(t, index...)) })
}

// arranged returns an operand as a tensor that has one axis for each list of axes.
func arranged(o family.Operand, axes ...[]*ir.Expr) *ir.Tensor {
	return unaliased(ir.NewCompute(o.Load.Tensor.Name, ir.Map(axes, family.Size), func(index []*ir.Expr) *ir.Expr {
		bindings := ir.Bindings{}
		for i, merged := range axes {
			bindings = bindings.And(merged, ir.Unflatten(index[i], ir.Extents(merged)))
		}
		return ir.Substitute(o.Value(), bindings)
	}))
}

// unaliased spares a copy: a library's operand is always stored.
func unaliased(t *ir.Tensor) *ir.Tensor {
	for t.Aliased() != nil && !t.Materialize {
		t = t.Aliased()
	}
	return t
}

// usedBy returns the axes that something uses, in their order.
func usedBy(uses func(...*ir.Expr) bool, axes []*ir.Expr) []*ir.Expr {
	return slices.DeleteFunc(slices.Clone(axes), func(v *ir.Expr) bool { return !uses(v) })
}

// slides reports whether an index of the operand moves with both the result and the sum, as a window does.
func (p product) slides(o family.Operand) bool {
	return slices.ContainsFunc(o.Load.Args, func(index *ir.Expr) bool { return index.Uses(p.axes...) && index.Uses(p.summed...) })
}
