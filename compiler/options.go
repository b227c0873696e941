package compiler

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Options adjust Build. The zero value compiles for every vector variant of this machine's CPU architecture.
type Options struct {
	// Targets are names such as "cpu", "cpu:all", "cpu:native", "cpu:avx2", "rocm:gfx942", "cuda:sm_90" and "vulkan".
	// A bare "rocm" or "cuda" means this machine's GPUs.
	Targets []string
	// PTX adds code that NVIDIA's driver finishes as it loads the module, for GPUs later than those of Targets.
	PTX bool
	// Precision lets GPU code multiply float32 values as "f16", "bf16" or "tf32". Sums stay in float32, and no
	// signature changes. "" and "f32" mean float32 throughout. CPU code ignores it.
	Precision string
	// CPUPrecision "bf16" lets the CPU variants that have bfloat16 instructions, today cpu:amx, multiply float32 values
	// in that type. Sums stay in float32, and no signature changes. "" and "f32" mean float32 throughout.
	CPUPrecision string
	// Quantize, as "int8", "int4" or "fp8", quantises the float weights of matmuls, convolutions and embeddings, and
	// multiplies in the narrow type where a target can. No signature changes. Convolutions need Calibration.
	Quantize    string
	Calibration Calibration
	// Strict forbids algebra that spreads a NaN, an infinity or an outlier to outputs that do not read it, such as
	// Winograd's convolution, and keeps subnormal weights, at some cost in speed.
	Strict bool
	// Externs are libraries that take the place of generated kernels, for the operators that they cover.
	Externs []te.Library
	// Tuning searches for faster schedules, or follows the records of an earlier search.
	Tuning Tuning
	// Progress is called as the work advances, by one goroutine at a time.
	Progress func(done, total int)
	// Warn is told of each thing that Build ignores or works around, such as a tuning record that no longer fits.
	// It is called by one goroutine at a time.
	Warn func(message string)
	// Dump names a folder that receives the IR after each pass, and the generated source.
	Dump string
}

func (o Options) check() error {
	if !slices.Contains([]string{"", "f32", "f16", "bf16", "tf32"}, o.Precision) {
		return fmt.Errorf("unknown precision %q: want f32, f16, bf16 or tf32", o.Precision)
	}
	if !slices.Contains([]string{"", "f32", "bf16"}, o.CPUPrecision) {
		return fmt.Errorf("unknown CPU precision %q: want f32 or bf16", o.CPUPrecision)
	}
	return o.checkQuantize()
}

// precisionOn returns the option that applies to a target.
func (o Options) precisionOn(t target.Target) string {
	if t.Kind == target.CPU {
		return o.CPUPrecision
	}
	return o.Precision
}

// warnf reports something that the user should know, and that does not stop the build.
func (o Options) warnf(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(fmt.Sprintf(format, args...))
	}
}

// forPasses returns what the options ask of a target's passes.
func (o Options) forPasses(t target.Target) passes.Config {
	c := passes.Config{Target: t, Strict: o.Strict, Externs: o.Externs, CopyLen: gpu.CopyLen}
	if t.GPU != nil {
		c.Half = o.half()
	} else if t.CPU.BFloat16 {
		c.Half = ndarray.BFloat16
	}
	return c
}

// half returns the type that GPU code stores float32 values in, or zero.
func (o Options) half() ndarray.DType {
	return map[string]ndarray.DType{"f16": ndarray.Float16, "bf16": ndarray.BFloat16}[o.Precision]
}
