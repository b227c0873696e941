package tune

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// layer describes a dense layer.
type layer struct {
	name           string
	dtype          ndarray.DType
	typical, width int
	weight, floor  float64
	isInput        bool // the weights
}

func (l layer) key() string {
	rows := te.Size(l.name)
	x := te.Placeholder(l.name, l.dtype, rows, te.Const(8))
	inputs, w := []*te.Tensor{x}, te.Constant(l.name, tetest.Fill(l.dtype, []int{8, l.width}, func(i int) float64 { return l.weight + float64(i) }))
	if l.isInput {
		w = te.Placeholder("w", l.dtype, w.Shape()...)
		inputs = append(inputs, w)
	}
	y := te.Compute(l.name+"y", te.Shape{rows, w.Dim(1)}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(8), func(k te.Expr) te.Expr { return x.At(i, k).Mul(w.At(k, j)) }).Max(te.Const(l.floor))
	})
	fn := tetest.Node(te.NewFunc(l.name, inputs, y).Typical(map[string]int{l.name: l.typical}))
	computed := ir.Sorted(fn.Outputs...)
	for computed[len(computed)-1].Aliased() != nil {
		computed = computed[:len(computed)-1]
	}
	return Key(Isolate(fn, computed[len(computed)-1], nil))
}

func TestKeysFollowWhatAKernelComputes(t *testing.T) {
	usual := layer{name: "a", dtype: ndarray.Float32, typical: 16, width: 24}
	assert.Equal(t, "ca0c6672afe1fc643792409d", usual.key(), "a change of keys makes the records that users have committed useless")
	for name, c := range map[string]struct {
		change func(*layer)
		isSame bool
	}{
		"names":        {func(l *layer) { l.name = "b" }, true},
		"weights":      {func(l *layer) { l.weight = 1 }, true},
		"type":         {func(l *layer) { l.dtype = ndarray.Float64 }, false},
		"typical size": {func(l *layer) { l.typical = 512 }, false},
		"shape":        {func(l *layer) { l.width = 25 }, false},
		"epilogue":     {func(l *layer) { l.floor = 1 }, false},
		"packing":      {func(l *layer) { l.isInput = true }, false},
	} {
		changed := usual
		c.change(&changed)
		assert.Equal(t, c.isSame, changed.key() == usual.key(), name)
	}
}
