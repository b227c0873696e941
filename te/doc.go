// Package te builds tensor expressions: computations that package compiler turns into machine code.
//
// A tensor is a shape and a scalar expression of its indices:
//
//	n := te.Size("n")
//	x := te.Placeholder("x", ndarray.Float32, n, te.Const(3))
//	norm := te.Compute("norm", te.Shape{n}, func(i te.Expr) te.Expr {
//		return te.Sum(te.Dims(3), func(k te.Expr) te.Expr { return x.At(i, k).Mul(x.At(i, k)) }).Sqrt()
//	})
//	fn := te.NewFunc("norms", []*te.Tensor{x}, norm)
//
// Both operands of an operation have one type. A constant takes its partner's; anything else needs [Expr.Cast].
// Sizes and indices are int64. Integers wrap, but a size that overflows is an error. Dividing an integer by zero gives
// zero. float16 and bfloat16 are storage types: arithmetic on them runs in float32. The compiler may fuse a
// multiplication with an addition and reorder a sum, so floating-point results can differ in their last bits between targets.
//
// An index that cannot be proved in range is checked at run time, and makes the run fail if it is not.
//
// [If] and [Loop] branch and loop on run-time values, and [SizeOf] makes a size of one.
//
// The compiler chooses each kernel's loops, unless [Tensor.Schedule] writes them by hand.
//
// Builders never panic. A mistake travels through whatever is built from it, with the file and line that made it,
// until Err, [Func.Eval] or compiler.Build reports it. Expressions, tensors and functions are immutable, and safe
// to share between goroutines.
package te
