package compiler

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/extern"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

var deviceKinds = map[target.Kind]ndarray.DeviceKind{target.CPU: ndarray.CPU, target.ROCm: ndarray.ROCm, target.CUDA: ndarray.CUDA}

// half returns the type that GPU code stores float32 values in, or zero.
func (o Options) half() ndarray.DType {
	return map[string]ndarray.DType{"f16": ndarray.Float16, "bf16": ndarray.BFloat16}[o.Precision]
}

// checkExterns refuses a library that would silently go unused.
func (o Options) checkExterns(targets []target.Target) error {
	for _, library := range o.Externs {
		if !slices.ContainsFunc(targets, func(t target.Target) bool { return deviceKinds[t.Kind] == library.Device }) {
			return fmt.Errorf("the extern library %s runs on %v, and no target does: add one, or leave the library out", library.Name, library.Device)
		}
	}
	return nil
}

// externPass leaves a function as it is if no library is for the target, so that others like it still share outcomes.
func (o Options) externPass(t target.Target) pass {
	half := o.half()
	if t.Kind == target.CPU {
		half = 0
	}
	return pass{"extern-" + string(t.Kind), func(fn *ir.Func) (*ir.Func, error) {
		return extern.Lower(fn, o.Externs, deviceKinds[t.Kind], half)
	}}
}
