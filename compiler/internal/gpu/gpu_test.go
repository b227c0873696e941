package gpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

func input(name string, dtype ndarray.DType, shape ...int) *ir.Tensor {
	return ir.Seal(ir.Tensor{Kind: ir.Input, Name: name, Type: dtype, Shape: ir.Map(shape, ir.Int)})
}

// printed returns the loop IR of a tensor's one kernel under a schedule.
func printed(t *testing.T, to string, y *ir.Tensor, s schedule.Schedule) string {
	targets, err := target.Parse([]string{to}, nil)
	require.NoError(t, err)
	l := NewLowerer(&ir.Func{Name: "f", Inputs: y.Reads(), Outputs: []*ir.Tensor{y}}, targets[0].GPU, Precision{})
	kernels := l.Lower(y, s)
	require.Len(t, kernels, 1)
	require.NoError(t, kernels[0].Verify())
	return kernels[0].String()
}

func TestAMapMovesSixteenBytesAtOnce(t *testing.T) {
	x := input("x", ndarray.Uint32, 512)
	y := ir.NewCompute("y", x.Shape, func(i []*ir.Expr) *ir.Expr { return ir.Mul(ir.Load(x, i...), ir.Load(x, i...)) })
	assert.Equal(t, `map(m0 = "x", m1 = "y") grid 1 block 128
  v0 int32 = thread_idx
  v1 int32 = block_idx
  v2 int32 = mul v0, 4
  v3 uint32x4 = load m0, v2
  v4 uint32 = extract v3
  v5 uint32 = extract<1> v3
  v6 uint32 = extract<2> v3
  v7 uint32 = extract<3> v3
  v8 uint32 = mul v4, v4
  v9 uint32 = mul v5, v5
  v10 uint32 = mul v6, v6
  v11 uint32 = mul v7, v7
  v12 uint32x4 = pack v8, v9, v10, v11
  store m1, v2, v12
`, printed(t, "cuda:sm_80", y, schedule.Schedule{TileM: 1, TileN: 1, TileK: 4, Threads: 128}))
}

func TestARowIsSummedByShuffles(t *testing.T) {
	x, k := input("x", ndarray.Uint32, 32, 17), ir.NewAxis("k", ir.Int(17))
	y := ir.NewCompute("y", x.Shape[:1], func(i []*ir.Expr) *ir.Expr { return ir.Reduce(ir.Sum, ir.Load(x, i[0], k), k) })
	text := printed(t, "cuda:sm_80", y, schedule.Schedule{Threads: 128, RowThreads: 32})
	assert.Equal(t, 5, strings.Count(text, loop.ShuffleXor.String()), "one for each bit of a lane's number")
	assert.NotContains(t, text, loop.Barrier.String())
}

// outline keeps the loops of printed IR and its calls, by name. A line that repeats is kept once, and conditions
// show only as indentation.
func outline(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" <(,\n", r) })
		indent := strings.Repeat(" ", len(line)-len(strings.TrimLeft(line, " ")))
		if words[0] == "for" || slices.ContainsFunc(outlined, func(i loop.Intrinsic) bool { return i.String() == words[0] }) {
			lines = append(lines, indent+words[0])
		}
	}
	return "\n" + strings.Join(slices.Compact(lines), "\n")
}

var outlined = []loop.Intrinsic{
	loop.Barrier, loop.MMA, loop.CopyAsync, loop.CopyAsyncCommit, loop.CopyAsyncWait, loop.FenceProxyAsync,
	loop.MbarrierInit, loop.MbarrierWait, loop.MbarrierArrive, loop.MbarrierExpectTx, loop.TMATile, loop.TMABulk,
	loop.WGMMAFence, loop.WGMMA, loop.WGMMACommit, loop.WGMMAWait,
}

func TestEachMultiplierAndFeederOrdersItsMainLoop(t *testing.T) {
	const m, n, depth = 64, 32, 1024
	a, b, k := input("a", ndarray.Float16, m, depth), input("b", ndarray.Float16, n, depth), ir.NewAxis("k", ir.Int(depth))
	y := ir.NewCompute("y", []*ir.Expr{ir.Int(m), ir.Int(n)}, func(i []*ir.Expr) *ir.Expr {
		left, right := ir.Cast(ndarray.Float32, ir.Load(a, i[0], k)), ir.Cast(ndarray.Float32, ir.Load(b, i[1], k))
		return ir.Reduce(ir.Sum, ir.Mul(left, right), k)
	})
	for _, c := range []struct {
		name, target string
		tma          bool
		want         string
	}{
		{"plain, through registers", "rocm:gfx1030", false, `
  barrier
  for
    for
    barrier`},
		{"MFMA, through registers", "rocm:gfx942", false, `
  barrier
  for
    mma
    barrier`},
		{"mma.sync, by cp.async", "cuda:sm_80", false, `
  cp_async
  cp_async_commit_group
  for
    cp_async_wait_group
    barrier
      cp_async
    cp_async_commit_group
    mma`},
		{"wgmma, by cp.async", "cuda:sm_90", false, `
  cp_async
  cp_async_commit_group
  for
    cp_async_wait_group
    fence_proxy_async
    barrier
    wgmma_fence
    wgmma
    wgmma_commit_group
      cp_async
    cp_async_commit_group
    wgmma_wait_group`},
		{"wgmma, by TMA", "cuda:sm_90", true, `
      mbarrier_init
      fence_proxy_async
  barrier
    for
      mbarrier_wait
      wgmma_fence
      wgmma
      wgmma_commit_group
      wgmma_wait_group
        mbarrier_arrive
    wgmma_wait_group
      for
        mbarrier_wait
        mbarrier_expect_tx
        cp_async_bulk_tensor`},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := schedule.Schedule{TileM: m, TileN: n, Threads: 128, Stages: 2, Split: 1, TMA: c.tma}
			assert.Equal(t, c.want, outline(printed(t, c.target, y, s)))
		})
	}
}
