package te_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func ExampleLoop() {
	limit := te.Placeholder("limit", ndarray.Int64)
	one := te.Compute("power", nil, func() te.Expr { return te.Const(1) })
	powers := te.Loop("powers", te.LoopOptions{}, []*te.Tensor{one}, func(_ te.Expr, carried []*te.Tensor) te.Trip {
		next := te.Compute("power", nil, func() te.Expr { return carried[0].At().Mul(te.Const(2)) })
		return te.Trip{Next: []*te.Tensor{next}, Stacked: carried, Continue: next.At().Lt(limit.At())}
	})
	fn := te.NewFunc("powers", []*te.Tensor{limit}, powers.Stacked[0].Named("powers"))

	hundred, err := ndarray.FromSlice([]int64{100}, []int{}...)
	if err != nil {
		log.Fatal(err)
	}
	out, err := fn.Eval(context.Background(), map[string]*ndarray.NDArray{"limit": hundred})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ndarray.Data[int64](out["powers"]))
	// Output: [1 2 4 8 16 32 64] <nil>
}

func giving(tensors ...*te.Tensor) func() []*te.Tensor { return func() []*te.Tensor { return tensors } }

func carry(_ te.Expr, carried []*te.Tensor) te.Trip { return te.Trip{Next: carried} }

func TestMisusedControlFlowNamesTheCause(t *testing.T) {
	positive, count, xs := x.At(zero).Gt(zero), x.At(zero).Cast(ndarray.Int64), []*te.Tensor{x}
	scalar := te.Compute("scalar", nil, func() te.Expr { return x.At(zero) })
	loop := func(o te.LoopOptions, trip te.Trip) te.Trip {
		return te.Loop("l", o, xs, func(te.Expr, []*te.Tensor) te.Trip { return trip })
	}
	var escaped *te.Tensor
	te.Loop("l", te.LoopOptions{}, xs, func(_ te.Expr, carried []*te.Tensor) te.Trip {
		escaped = carried[0]
		return te.Trip{Next: carried}
	})
	for _, c := range []struct {
		err  error
		want string
	}{
		{te.SizeOf("s", x.At(zero)).Err(), "must be an integer"},
		{te.SizeOf("", count).Err(), "needs a name"},
		{te.Compute("y", te.Shape{n}, func(i te.Expr) te.Expr { return te.SizeOf("s", count.Add(i)) }).Err(), "uses an index"},
		{te.Compute("y", te.Shape{count}, func(i te.Expr) te.Expr { return i }).Err(), "use te.SizeOf"},
		{te.NewFunc("f", []*te.Tensor{x, te.Placeholder("p", ndarray.Bool, te.SizeOf("s", count))}, x).Err(), "has a size from data"},
		{te.If("b", count, giving(x), giving(x))[0].Err(), "is int64, want bool"},
		{te.If("b", positive, nil, giving(x))[0].Err(), "needs two functions"},
		{te.If("b", positive, giving(x), giving(x, x))[1].Err(), "gives 1 tensors and the other 2"},
		{te.If("b", positive, giving(x), giving(scalar))[0].Err(), "one type and one rank"},
		{te.If("b", positive, giving(x), giving(nil))[0].Err(), "a tensor is nil"},
		{te.Loop("l", te.LoopOptions{}, xs, nil).Next[0].Err(), "needs a function"},
		{loop(te.LoopOptions{Trips: positive}, te.Trip{Next: xs, Stacked: xs}).Stacked[0].Err(), "must be an integer"},
		{loop(te.LoopOptions{}, te.Trip{Next: xs, Continue: count}).Next[0].Err(), "is int64, want bool"},
		{loop(te.LoopOptions{}, te.Trip{}).Next[0].Err(), "begins with 1 tensors and a trip gives 0"},
		{loop(te.LoopOptions{}, te.Trip{Next: xs, Joined: []*te.Tensor{scalar}}).Joined[0].Err(), "stack it instead"},
		{te.NewFunc("f", xs, escaped).Err(), "outside the loop"},
	} {
		assert.ErrorContains(t, c.err, c.want)
	}
}

func TestExtentsStayKnownWhereTheyCan(t *testing.T) {
	counted := te.Loop("l", te.LoopOptions{Trips: te.Const(5)}, []*te.Tensor{x}, func(_ te.Expr, carried []*te.Tensor) te.Trip {
		return te.Trip{Next: carried, Stacked: carried, Joined: carried}
	})
	assert.Equal(t, "[n] [5, n] [n * 5]", fmt.Sprint(counted.Next[0].Shape(), counted.Stacked[0].Shape(), counted.Joined[0].Shape()))
	assert.True(t, te.SizeOf("s", n).Same(n))

	size := te.SizeOf("s", x.At(zero).Cast(ndarray.Int64))
	elements, ok := te.Compute("shape", te.Dims(1), func(te.Expr) te.Expr { return size }).Elements()
	require.True(t, ok)
	assert.True(t, elements[0].Same(size))
}

func TestAnEndlessLoopStopsAtTheDeadline(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	endless := te.Loop("l", te.LoopOptions{}, []*te.Tensor{x}, carry)
	_, err := te.NewFunc("f", []*te.Tensor{x}, endless.Next...).Eval(ctx, map[string]*ndarray.NDArray{"x": floats(1)})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
