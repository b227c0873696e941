// Package ops holds the operators of neural networks, each written once as tensor expressions for every target.
//
// Operators take and return [te.Tensor] values and compute nothing until they are compiled or evaluated. They
// share these rules:
//
//   - An operator never panics. Misuse gives a failed tensor, whose error passes through later operators and is
//     reported by Err, Eval or Build.
//   - A rule about sizes that are symbolic is checked each time the function runs.
//   - A negative axis counts from the last.
//   - Images and other signals are [batch, channel, spatial...], with any number of spatial axes.
//   - An optional tensor may be nil, and the zero value of an options struct is the usual case.
//   - Results have the type of the first operand unless stated. Sums of float16 and bfloat16 run in float32.
//
// Elementwise operators are functions on [te.Expr], applied with [Map], so they also work inside a [te.Compute]:
//
//	y := ops.Map(ops.Relu, ops.Map(te.Expr.Add, ops.MatMul(x, w), bias))
package ops
