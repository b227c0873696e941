package compiler

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// gram returns the products of each pair of x's rows.
func gram(x *te.Tensor) *te.Tensor {
	return te.Compute("gram", te.Shape{x.Dim(0), x.Dim(0)}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Shape{x.Dim(1)}, func(k te.Expr) te.Expr { return x.At(i, k).Mul(x.At(j, k)) })
	})
}

// familiesOn returns the family of each kernel that a function has on a target, with no toolchain.
func familiesOn(t *testing.T, name string, fn *te.Func) ([]string, error) {
	b := &build{funcs: []*ir.Func{tetest.Node(fn)}, outcomes: map[outcomeKey]*ir.Func{}}
	j := b.newJob(targetNamed(t, name))
	err := b.addAll(t.Context(), j)
	var families []string
	for _, k := range j.assembly.Kernels {
		families = append(families, k.Family)
	}
	return families, err
}

func TestAScheduledTensorIsOneKernelWithItsMaps(t *testing.T) {
	for _, dtype := range []ndarray.DType{ndarray.Float32, ndarray.Float16} {
		x := te.Placeholder("x", dtype, te.Size("n"), te.Const(24))
		mapped := ops.Map(te.Expr.Exp, ops.Map(te.Expr.Neg, x))
		for name, staged := range map[string][]*te.Tensor{"nothing": nil, "the map": {mapped}, "the input": {x}} {
			arrange := func(s *te.Schedule) {
				for _, operand := range staged {
					s.Stage(operand, s.Axis(1))
				}
			}
			for on, targets := range map[te.Hardware][2]string{te.CPU: {"cpu:avx2", "rocm:gfx942"}, te.GPU: {"rocm:gfx942", "cpu:avx2"}} {
				fn := te.NewFunc("f", []*te.Tensor{x}, gram(mapped).Schedule(on, arrange).Named("y"))
				families, err := familiesOn(t, targets[0], fn)
				require.NoError(t, err)
				assert.Equal(t, []string{"scheduled"}, families, "%v on %s, staging %s", dtype, targets[0], name)

				families, err = familiesOn(t, targets[1], fn)
				require.NoError(t, err)
				automatic, err := familiesOn(t, targets[1], te.NewFunc("f", []*te.Tensor{x}, gram(mapped).Named("y")))
				require.NoError(t, err)
				assert.Equal(t, automatic, families, "the other kind of target keeps its own")
			}
		}
	}
}

func TestAScheduleThatATargetCannotFollowSaysWhereAndWhy(t *testing.T) {
	wide, open := te.Placeholder("x", ndarray.Float32, te.Dims(400, 300)...), te.Placeholder("x", ndarray.Float32, te.Const(4), te.Size("k"))
	stored := ops.Map(te.Expr.Abs, wide)
	for _, c := range []struct {
		input, operand *te.Tensor
		arrange        func(*te.Schedule)
		want           string
	}{
		{wide, wide, func(s *te.Schedule) { s.Stage(wide, s.Axis(0)) }, `\d+ bytes of shared memory, and the limit on rocm:gfx942 is 65536: stage at a loop further in`},
		{open, open, func(s *te.Schedule) { s.Stage(open, s.Axis(1)) }, "shared memory has a constant size: Split the symbolic axis"},
		{wide, wide, func(s *te.Schedule) { s.Reorder(s.ReduceAxis(0), s.Axis(1)) }, "each thread has 400 sums, and the limit is 256: Split it"},
		{wide, stored, func(s *te.Schedule) { s.Stage(stored, s.Axis(1)); s.Stage(wide, s.Axis(1)) }, `"x" is read only through`},
	} {
		fn := te.NewFunc("f", []*te.Tensor{c.input}, gram(c.operand).Schedule(te.GPU, c.arrange))
		_, err := familiesOn(t, "rocm:gfx942", fn)
		assert.Regexp(t, `by_hand_linux_test.go:\d+: the schedule of "gram": .*`+c.want, err)
	}
}

func TestTheTunerChoosesAmongASchedulesFactors(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(48, 32)...)
	withColumns := func(candidates ...int) *te.Func {
		return te.NewFunc("f", []*te.Tensor{x}, gram(x).Schedule(te.CPU, func(s *te.Schedule) {
			strip, columns := s.Split(s.Axis(1), s.Choose(candidates...))
			s.Reorder(strip, s.Axis(0), s.ReduceAxis(0), columns)
			s.Vectorize(columns)
			s.Stage(x, strip)
		}))
	}
	records := filepath.Join(t.TempDir(), "records.json")
	compile := func(fn *te.Func, budget time.Duration) (choice Choice, nest string) {
		options := Options{Targets: []string{targetNamed(t, "cpu:portable").Name}, Dump: t.TempDir()}
		options.Tuning = Tuning{Records: records, Budget: budget, Report: func(c Choice) { choice = c }}
		module, err := Build(t.Context(), options, fn)
		require.NoError(t, err)
		require.NoError(t, module.Close())
		text, err := os.ReadFile(filepath.Join(options.Dump, "cpu-portable.nest"))
		require.NoError(t, err)
		return choice, string(text)
	}

	choice, nest := compile(withColumns(1, 0, 8, 20), time.Hour)
	assert.Empty(t, choice.Problems)
	assert.Equal(t, [2]int{3, 3}, [2]int{choice.Candidates, choice.Tried}, "0 is no factor")
	assert.Contains(t, nest, fmt.Sprintf("for i1.i < %s, vectorized", strings.Trim(choice.Schedule, `{"factors:}`)))

	// Whichever won, a later build follows the record.
	text, err := os.ReadFile(records)
	require.NoError(t, err)
	require.Contains(t, string(text), choice.Schedule)
	require.NoError(t, os.WriteFile(records, bytes.ReplaceAll(text, []byte(choice.Schedule), []byte(`{"factors":"20"}`)), 0o666))
	_, nest = compile(withColumns(1, 0, 8, 20), 0)
	assert.Contains(t, nest, "for i1.i < 20, vectorized")

	_, nest = compile(withColumns(2, 8, 20), 0)
	assert.Contains(t, nest, "for i1.i < 2, vectorized", "the record is of another schedule")
}
