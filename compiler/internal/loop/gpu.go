package loop

import (
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Flat returns a tensor of one axis over the memory of t.
func (b *Builder) Flat(t *ir.Tensor) *ir.Tensor {
	view := Buffer(t.Name, t.Type, t.Len())
	b.memories[view] = b.Memory(t)
	return view
}

// TensorMap makes a tensor map over t a parameter.
func (b *Builder) TensorMap(t *ir.Tensor, m TensorMap) *Memory {
	memory := &Memory{Type: t.Type}
	b.kernel.Params = append(b.kernel.Params, Param{Tensor: t, Map: &m, Memory: memory})
	return memory
}

// NameAs is Name for a float32 that holds a value of the half type t.
func (b *Builder) NameAs(v *Value, t ndarray.DType) *ir.Expr {
	name := ir.NewVar("v", t)
	b.bound[name] = v
	return name
}

// Define gives a variable that expressions already mention the value that e has here.
func (b *Builder) Define(variable, e *ir.Expr) { b.bound[variable] = b.Eval(b.Let(e)) }

// IsDefined reports whether every variable in e has a value.
func (b *Builder) IsDefined(e *ir.Expr) bool {
	for _, v := range e.Free() {
		if b.bound[v] == nil {
			return false
		}
	}
	return true
}
