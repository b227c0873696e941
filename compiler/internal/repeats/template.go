package repeats

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// Instance is one of the tensors that a template stands for.
type Instance struct {
	// Template reads stand-ins, and has sizes of its own for the constants that differ.
	Template *ir.Tensor
	sizes    ir.Bindings
	tensors  map[*ir.Tensor]*ir.Tensor // the instance's for each of the template's
	rewrite  func(*ir.Expr) *ir.Expr
}

func instancesOf(group []outline) []*Instance {
	instances := ir.Map(group, func(outline) *Instance { return &Instance{sizes: ir.Bindings{}, tensors: map[*ir.Tensor]*ir.Tensor{}} })
	first, general, symbols := group[0], map[slot]*ir.Expr{}, map[string]*ir.Expr{}
	for number, s := range first.slots {
		// Constants that move in step share a size, so that the simplifier still knows how they compare.
		steps, origin, stride := inSteps(ir.Map(group, func(o outline) int64 { return o.slots[number].value.Min }))
		if stride == 0 {
			continue
		}
		if symbols[textOf(steps)] == nil {
			symbol := ir.Size(fmt.Sprint("\x00repeat", len(symbols))) // which no user's size is called
			for i, instance := range instances {
				instance.sizes[symbol] = ir.Int(steps[i])
			}
			symbols[textOf(steps)] = symbol
		}
		general[s] = ir.Add(ir.Mul(symbols[textOf(steps)], ir.Int(stride)), ir.Int(origin))
	}
	template, standIns := generalised(first.tensor, general)
	for i, instance := range instances {
		instance.Template, instance.tensors[template] = template, group[i].tensor
		for j, read := range group[i].tensor.Reads() {
			instance.tensors[standIns[j]] = read
		}
		instance.rewrite = ir.Redirector(instance.own, instance.sizes)
	}
	return instances
}

// inSteps writes each value as origin + stride·step, with no step below 0. The stride is 0 if they are all equal.
func inSteps(values []int64) (steps []int64, origin, stride int64) {
	sign := int64(0)
	for _, value := range values {
		stride = new(big.Int).GCD(nil, nil, big.NewInt(stride), big.NewInt(value-values[0])).Int64()
		if sign == 0 && stride != 0 { // the first that differs sets the direction
			sign = (value - values[0]) / stride
		}
	}
	if stride == 0 {
		return nil, values[0], 0
	}
	origin, stride = slices.Min(values), sign*stride
	if stride < 0 {
		origin = slices.Max(values)
	}
	return ir.Map(values, func(value int64) int64 { return (value - origin) / stride }), origin, stride
}

// generalised returns t with other values in some slots, and what it reads in place of each tensor.
func generalised(t *ir.Tensor, general map[slot]*ir.Expr) (template *ir.Tensor, standIns []*ir.Tensor) {
	standIns = make([]*ir.Tensor, len(t.Reads()))
	rewrite := ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpVar {
			return ir.NewAxis(e.Name, rewrite(e.Extent))
		}
		operands := ir.Map(e.Args, rewrite)
		for i, operand := range e.Args {
			if value := general[slot{e, i, operand}]; value != nil {
				operands[i] = value
			}
		}
		if e.Op != ir.OpLoad {
			return e.With(operands)
		}
		return ir.Load(standIns[slices.Index(t.Reads(), e.Tensor)], operands...)
	})
	for i, read := range t.Reads() {
		standIns[i] = loop.Buffer(read.Name, read.Type, ir.Map(read.Shape, rewrite)...)
		if read.IsConstant() { // through a copy, no element of it becomes a literal
			standIns[i] = read.Alias(func(*ir.Tensor) {})
		}
	}
	return t.Rewritten(rewrite, nil), standIns
}

// own returns the instance's form of a tensor that the template's kernels use, such as a packed copy.
func (i *Instance) own(t *ir.Tensor) *ir.Tensor {
	if i.tensors[t] == nil {
		i.tensors[t] = t.Rewritten(i.rewrite, i.own)
	}
	return i.tensors[t]
}

// Kernel returns one of the template's kernels with the instance's arguments.
func (i *Instance) Kernel(template *loop.Kernel) *loop.Kernel {
	size := func(e *ir.Expr) *ir.Expr {
		if e == nil {
			return nil
		}
		return i.rewrite(e)
	}
	k := *template
	k.Template, k.When, k.Local, k.Grid[0] = template, size(k.When), size(k.Local), size(k.Grid[0])
	k.Params = ir.Map(k.Params, func(p loop.Param) loop.Param {
		if p.Size = size(p.Size); p.Tensor != nil {
			p.Tensor = i.own(p.Tensor)
		}
		return p
	})
	return &k
}
