// Package passes maps a function to another with the same results, step by step, until each of its tensors is
// a kernel. The interpreter can run the outcome of any step. For lists them all.
package passes

import (
	"fmt"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Config is all that decides which passes run, and what they do.
type Config struct {
	Target target.Target
	// Half is the type that float32 operands are rounded to, or zero.
	Half    ndarray.DType
	Strict  bool
	Externs []te.Library
	// CopyLen is what Limit needs to know of the GPU back end.
	CopyLen func(*ir.Tensor) *ir.Expr
}

// Pass is one step. Within a build, passes of the same name have the same outcome, which targets then share, and with
// it their constants. So a name includes whatever the pass takes from the target.
type Pass struct {
	Name string
	Run  func(*ir.Func) (*ir.Func, error)
}

// For returns the passes for a target, in order.
func For(c Config) (list []Pass) {
	const always = true
	cpu, gpu := c.Target.CPU != nil, c.Target.GPU != nil
	winograd := cpu && !c.Strict && !c.Half.IsFloat() // whose transforms would magnify the rounding
	fnuz := gpu && c.Target.GPU.MultipliesFloat8(ir.E4M3FNUZ)
	hardware, unpin, float8, integers := ir.GPU, "unpin-direct", "float8", "integers"
	if cpu {
		hardware = ir.CPU
	}
	if winograd {
		unpin = "unpin"
	}
	if fnuz {
		float8 = "float8-fnuz"
	}
	if c.Target.Rows != 0 {
		integers = fmt.Sprint("integers-", c.Target.Rows)
	}
	for _, row := range []struct {
		runs bool
		Pass
	}{
		{always, infallible(fmt.Sprint("schedules-", hardware), func(fn *ir.Func) *ir.Func { return Schedules(fn, hardware) })},
		{always, infallible("sums", Sums)},
		{always, Pass{"check", Check}},
		{cpu, infallible("widen", Widen)},
		{len(c.Externs) > 0, Pass{fmt.Sprint("extern-", c.Target.Kind), func(fn *ir.Func) (*ir.Func, error) {
			return Externs(fn, c.Externs, c.Target.Kind, c.Half)
		}}},
		{always, infallible(integers, func(fn *ir.Func) *ir.Func { return Integers(fn, c.Target.Rows) })},
		{gpu, infallible(float8, func(fn *ir.Func) *ir.Func { return Float8Scales(fn, fnuz) })},
		{always, infallible("decodings", Decodings)},
		{always, infallible("fuse", Fuse)},
		{always, infallible("unread", DropUnread)},
		{always, infallible("twins", Twins)},
		{always, infallible("requantise", Requantise)},
		{!c.Strict, infallible("subnormals", FlushWeights)},
		{cpu, infallible("pools", SeparatePools)},
		{gpu, infallible("split", SplitRows)},
		{always, infallible("layout", Layout)},
		{cpu, infallible("factor", FactorRows)}, // which goes by the layout, and cannot see through chunks
		{cpu, infallible("split", SplitRows)},
		{cpu, infallible("columns", SplitColumns)},
		{cpu, infallible(unpin, func(fn *ir.Func) *ir.Func { return Unpin(fn, winograd) })},
		{winograd, infallible("winograd", Winograd)},
		{gpu, infallible("projections", Projections)},
		{gpu && c.Half.IsFloat(), infallible(c.Half.String(), func(fn *ir.Func) *ir.Func { return Narrow(fn, c.Half) })},
		{cpu && c.Half.IsFloat(), infallible("bfloat16-weights", func(fn *ir.Func) *ir.Func { return NarrowAroundWeights(fn, c.Half) })},
		{gpu, infallible("shrink", Shrink)},
		{gpu, infallible("limit", func(fn *ir.Func) *ir.Func { return Limit(fn, c.CopyLen) })},
	} {
		if row.runs {
			list = append(list, row.Pass)
		}
	}
	return list
}

func infallible(name string, run func(*ir.Func) *ir.Func) Pass {
	return Pass{name, func(fn *ir.Func) (*ir.Func, error) { return run(fn), nil }}
}
