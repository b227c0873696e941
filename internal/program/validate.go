package program

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Validate checks that everything a plan refers to exists, given the number of its constants.
// Only then may the plan be evaluated or run.
func (p *Plan) Validate(constants int) error {
	if p.Target == "" {
		return errors.New("the plan has no target")
	}
	names := map[string]bool{}
	for i := range p.Functions {
		f := &p.Functions[i]
		if f.Name == "" || names[f.Name] {
			return fmt.Errorf("function name %q is empty or used twice", f.Name)
		}
		names[f.Name] = true
		v := validator{Function: f, constants: constants}
		if v.function(); v.err != nil {
			return fmt.Errorf("function %q: %w", f.Name, v.err)
		}
	}
	return nil
}

// validator keeps the first fault that it finds.
type validator struct {
	*Function
	constants int
	isPart    bool
	err       error
}

func (v *validator) fail(format string, args ...any) {
	if v.err == nil {
		v.err = fmt.Errorf(format, args...)
	}
}

func (v *validator) index(what string, index int64, count int) bool {
	if index < 0 || index >= int64(count) {
		v.fail("it refers to %s %d of %d", what, index, count)
	}
	return v.err == nil
}

func (v *validator) sizes(sizes ...Size) {
	for _, size := range sizes {
		v.index("size", int64(size), len(v.Sizes))
	}
}

func (v *validator) array(dtype ndarray.DType, shape []Size) {
	if dtype.Size() == 0 || len(shape) > ndarray.MaxRank {
		v.fail("an array has type %v and %d axes", dtype, len(shape))
	}
	v.sizes(shape...)
}

func (v *validator) function() {
	for i, op := range v.Sizes {
		switch {
		case op.Code < SizeConst || op.Code > SizeEqual && !op.Code.isFloat():
			v.fail("unknown size operation %d", op.Code)
		case op.Code == SizeSymbol:
			v.index("symbol", op.A, len(v.Symbols))
		case op.Code != SizeConst && op.Code != SizeFloatConst:
			v.index("earlier size", op.A, i)
			v.index("earlier size", op.B, i)
		}
	}
	v.params("input", v.Inputs)
	if last := len(v.Inputs) - 1; v.Seeded && (last < 0 || v.Inputs[last].DType != ndarray.Uint64 || len(v.Inputs[last].Shape) > 0) {
		v.fail("its last input is not a seed")
	}
	v.params("output", v.Outputs)
	for _, guard := range v.Guards {
		v.sizes(guard.Holds)
	}
	for _, scratch := range v.Scratch {
		v.sizes(scratch.Bytes)
		v.index("step", int64(scratch.Last), len(v.Steps))
		v.index("step", int64(scratch.First), scratch.Last+1)
	}
	for i := range v.Steps {
		v.step(i)
	}
	if v.Flow != nil {
		v.flow()
	}
	v.updates()
	v.forms()
	if v.err != nil || v.isPart {
		return
	}
	for i, place := range v.Places() {
		if place.Input < 0 && (v.Flow == nil || !v.Symbols[i].FromData) {
			v.fail("no input has size %q as a whole dimension", v.Symbols[i].Name)
		}
	}
}

func (v *validator) updates() {
	for _, u := range v.Updates {
		if !v.index("output", int64(u.Output), len(v.Outputs)) || !v.index("input", int64(u.Input), len(v.Inputs)) {
			return
		}
		v.index("step", int64(u.Copy), len(v.Steps))
		if out, in := v.Outputs[u.Output], v.Inputs[u.Input]; out.DType != in.DType || !slices.Equal(out.Shape, in.Shape) {
			v.fail("output %q cannot update input %q, which has another type", out.Name, in.Name)
		}
	}
}

func (v *validator) forms() {
	for i := 0; i < len(v.Forms) && v.err == nil; i++ {
		form := validator{Function: &v.Forms[i], constants: v.constants}
		if form.Flow != nil || len(form.Forms) > 0 {
			form.fail("it has a flow, or forms of its own")
		}
		if form.function(); form.err != nil {
			v.fail("form %q: %w", form.Name, form.err)
		}
	}
}

func (v *validator) params(role string, params []Param) {
	names := map[string]bool{}
	for _, param := range params {
		if names[param.Name] && !v.isPart {
			v.fail("two %ss are named %q", role, param.Name)
		}
		names[param.Name] = true
		v.array(param.DType, param.Shape)
	}
}

func (v *validator) step(number int) {
	step := &v.Steps[number]
	if step.Name == "" {
		v.fail("step %d has no name", number)
	}
	v.sizes(step.When, step.Grid[0], step.Grid[1], step.Grid[2], step.Local, step.Flops, step.Bytes)
	for _, arg := range step.Args {
		switch {
		case arg.Kind.isBuffer():
			v.buffer(arg, number)
			if step.Extern {
				v.array(arg.DType, arg.Shape)
			}
		case arg.Kind == ArgSize:
			v.sizes(Size(arg.Index))
		case !step.Extern && arg.Kind == ArgTensorMap && arg.Map != nil && arg.Map.Buffer.Kind.isBuffer():
			v.buffer(arg.Map.Buffer, number)
			v.array(arg.Map.DType, arg.Map.Dims)
			v.sizes(arg.Map.Offset)
			v.sizes(arg.Map.Strides...)
		case !step.Extern && arg.Kind == ArgStatus, step.Extern && (arg.Kind == ArgFloat || arg.Kind == ArgString):
		default:
			v.fail("step %q cannot take an argument of kind %d", step.Name, arg.Kind)
		}
	}
}

func (v *validator) buffer(arg Arg, step int) {
	switch index := int64(arg.Index); arg.Kind {
	case ArgInput:
		v.index("input", index, len(v.Inputs))
	case ArgOutput:
		v.index("output", index, len(v.Outputs))
	case ArgConstant:
		v.index("constant", index, v.constants)
	default:
		if v.index("scratch buffer", index, len(v.Scratch)) && (step < v.Scratch[index].First || step > v.Scratch[index].Last) {
			v.fail("step %d uses scratch buffer %d outside its life", step, index)
		}
	}
}

// isBuffer reports whether the argument is the address of an input, an output, scratch memory or a constant.
func (k ArgKind) isBuffer() bool { return k >= ArgInput && k <= ArgConstant }
