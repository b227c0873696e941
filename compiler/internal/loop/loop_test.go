package loop

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

func newTestBuilder() *Builder {
	return NewBuilder("map", Options{Math: func(ir.Op, ...*ir.Expr) *ir.Expr { return nil }})
}

func TestAKernelPrintsOneStatementALine(t *testing.T) {
	b, n := newTestBuilder(), ir.Size("n")
	x, y := Buffer("x", ndarray.Float32, n, ir.Int(4)), Buffer("y", ndarray.Float32, n, ir.Int(4))
	b.For(n, func(i *ir.Expr) {
		b.Vector(4, nil, func(lane *ir.Expr) {
			b.Store(y, ir.MulAdd(i, 4, lane), ir.Unary(ir.OpAbs, ir.Load(x, i, lane)))
		})
	})
	require.NoError(t, b.Kernel().Verify())
	assert.Equal(t, `map(v0 = n, m0 = "x", m1 = "y") grid 1
  for v1 in [0, v0)
    v2 int64 = mul v1, 4
    v3 float32x4 = load m0, v2
    v4 float32x4 = abs v3
    store m1, v2, v4
`, b.Kernel().String())
}

func TestTheVerifierNamesWhatIsWrong(t *testing.T) {
	scalar := func(t ndarray.DType) *Value { return &Value{Type: t, Lanes: 1} }
	one, half := literal(ndarray.Int32, ir.Int(1)), literal(ndarray.Float32, ir.Float(ndarray.Float32, 0.5))
	for want, spoil := range map[string]func(b *Builder){
		"operand 0 is not in scope": func(b *Builder) {
			var inner *Value
			b.For(ir.Int(3), func(i *ir.Expr) { inner = b.Eval(i) })
			b.apply(ir.OpNeg, inner.Type, inner)
		},
		"the memory is not in scope": func(b *Builder) {
			b.Emit(&Stmt{Op: Load, Memory: &Memory{}, Dst: scalar(ndarray.Int32), Args: []*Value{one}})
		},
		"the operands must have one type": func(b *Builder) { b.apply(ir.OpAdd, ndarray.Int32, one, half) },
		"the condition must be one bool":  func(b *Builder) { b.Emit(&Stmt{Op: If, Args: []*Value{one}}) },
		"takes 0 operands, not 1":         func(b *Builder) { b.Emit(&Stmt{Op: Call, Intrinsic: Barrier, Args: []*Value{one}}) },
		"is float32, want a word": func(b *Builder) {
			b.Emit(&Stmt{Op: Call, Intrinsic: ShuffleXor, Dst: scalar(ndarray.Uint32), Args: []*Value{half}})
		},
		"does not yield float32": func(b *Builder) { b.Emit(&Stmt{Op: Call, Intrinsic: ThreadIndex, Dst: scalar(ndarray.Float32)}) },
	} {
		b := newTestBuilder()
		spoil(b)
		assert.ErrorContains(t, b.Kernel().Verify(), want)
	}
}

func TestOnlySumsThatMayBeLongAreTakenInBlocks(t *testing.T) {
	for length, loops := range map[*ir.Expr]int{ir.Int(longestRunningSum): 1, ir.Int(longestRunningSum + 1): 2, ir.Size("n"): 2} {
		b, k := newTestBuilder(), ir.NewAxis("k", length)
		b.Eval(ir.Reduce(ir.Sum, ir.Load(Buffer("x", ndarray.Float32, length), k), k))
		require.NoError(t, b.Kernel().Verify())
		assert.Equal(t, loops, strings.Count(b.Kernel().String(), "for "), length)
	}
}
