package loop

import (
	"github.com/trivet/trivet/internal/ir"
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
