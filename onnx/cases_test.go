package onnx

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

var (
	caseFolder = flag.String("cases", "", "a `folder` of cases to use, in place of generating them")
	caseFilter = flag.String("case", "", "run only the cases whose names match this `regexp`")
)

type arrays = map[string]*ndarray.NDArray

// testCase is a model with inputs and the outputs that another implementation gave. See testdata/cases.py.
type testCase struct {
	name, path string
	operator   string   // if the model is one node
	fn         *te.Func // nil if it was refused
	refusal    error
	sets       []dataSet
	tolerance  struct{ Relative, Absolute, OfLargest float64 }
}

type dataSet struct{ inputs, outputs arrays }

// generatedCases runs a script of testdata, and imports the cases that it writes.
func generatedCases(t *testing.T, script string, modules ...string) []*testCase {
	t.Helper()
	if *caseFolder != "" {
		return casesIn(t, *caseFolder)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	return casesIn(t, runScript(t, script, modules, filepath.Join(cache, "trivet-tests")))
}

// runScript returns what a script of testdata prints.
func runScript(t *testing.T, script string, modules []string, args ...string) string {
	t.Helper()
	python := testenv.Python(t, append(modules, "onnx", "onnxruntime")...)
	command := exec.CommandContext(t.Context(), python, append([]string{"-B", filepath.Join("testdata", script)}, args...)...)
	command.Stderr = t.Output()
	output, err := command.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(output))
}

func casesIn(t *testing.T, root string) []*testCase {
	t.Helper()
	folders, err := os.ReadDir(root)
	require.NoError(t, err)
	wanted, err := regexp.Compile(*caseFilter)
	require.NoError(t, err)
	var cases []*testCase
	for _, folder := range folders {
		if wanted.MatchString(folder.Name()) && (!isShortRun() || isAmong(folder.Name()+" short", 8)) {
			cases = append(cases, loadCase(t, filepath.Join(root, folder.Name())))
		}
	}
	return cases
}

// isShortRun reports whether -short leaves cases out, as it does unless -case chooses them.
func isShortRun() bool { return testing.Short() && *caseFilter == "" }

// isAmong reports whether a name is in a fixed sample of one in every few.
func isAmong(name string, every uint32) bool { return crc32.ChecksumIEEE([]byte(name))%every == 0 }

func loadCase(t *testing.T, folder string) *testCase {
	t.Helper()
	read := func(path ...string) []byte {
		data, err := os.ReadFile(filepath.Join(path...))
		require.NoError(t, err)
		return data
	}
	values := func(set, prefix string, infos []*proto.ValueInfo) arrays {
		found := arrays{}
		for i, info := range infos {
			if _, err := info.Type.DType(); err == nil {
				tensor, err := proto.DecodeTensor(read(set, fmt.Sprintf("%s_%d.pb", prefix, i)))
				require.NoError(t, err)
				found[info.Name], err = tensor.Array(nil)
				require.NoError(t, err)
			}
		}
		return found
	}
	c := &testCase{name: filepath.Base(folder), path: filepath.Join(folder, "model.onnx")}
	model := c.decode(t)
	require.NoError(t, json.Unmarshal(read(folder, "tolerance.json"), &c.tolerance))
	sets, err := filepath.Glob(filepath.Join(folder, "[0-9]"))
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	for _, set := range sets {
		c.sets = append(c.sets, dataSet{values(set, "input", model.Graph.Inputs), values(set, "output", model.Graph.Outputs)})
	}
	if nodes := model.Graph.Nodes; len(nodes) == 1 && !c.isExpanded() {
		c.operator = nodes[0].Operator.String()
	}
	c.importBinding(func(options ...Option) (*te.Func, error) { return ReadFile(c.path, options...) })
	return c
}

func (c *testCase) decode(t *testing.T) *proto.Model {
	t.Helper()
	data, err := os.ReadFile(c.path)
	require.NoError(t, err)
	model, err := proto.DecodeModel(data)
	require.NoError(t, err, c.name)
	return model
}

func (c *testCase) isBound(input string) bool {
	return !slices.ContainsFunc(c.fn.Inputs(), func(x *te.Tensor) bool { return x.Name() == input })
}

// isExpanded reports whether the case is an operator spelled out in simpler ones.
func (c *testCase) isExpanded() bool { return strings.Contains(c.name, "_expanded") }

// importBinding imports the model, binding to constants just those inputs that the importer says decide a shape.
func (c *testCase) importBinding(read func(...Option) (*te.Func, error)) {
	var options []Option
	for {
		c.fn, c.refusal = read(options...)
		unbound, ok := errors.AsType[*unboundError](c.refusal)
		if !ok || len(unbound.inputs) == 0 || len(c.sets) > 1 {
			return
		}
		for _, name := range unbound.inputs {
			options = append(options, WithConstant(name, c.sets[0].inputs[name]))
		}
	}
}

// refusedByName reports whether every problem is an operator or a type that is named as unsupported.
func (c *testCase) refusedByName() bool {
	all, ok := errors.AsType[problems](c.refusal)
	return ok && !slices.ContainsFunc(all, func(p problem) bool {
		return !errors.Is(p.err, errOperator) && !errors.Is(p.err, proto.ErrType)
	})
}

// check gives run each set of inputs, and compares its outputs.
func (c *testCase) check(ctx context.Context, run func(context.Context, arrays) (arrays, error)) error {
	for i, set := range c.sets {
		unbound := arrays{}
		for _, in := range c.fn.Inputs() {
			unbound[in.Name()] = set.inputs[in.Name()]
		}
		outputs, err := run(ctx, unbound)
		if err != nil {
			return fmt.Errorf("data set %d: %w", i, err)
		}
		for name, want := range set.outputs {
			if err := c.compare(want, outputs[name]); err != nil {
				return fmt.Errorf("data set %d, output %s: %w", i, name, err)
			}
		}
	}
	return nil
}

// compare allows the case's own tolerance. Unless that is meant to catch small values being lost, it adds a few
// roundings at the scale of the largest element: the expected values round after every step, in an order of their own.
// Spelled out, such a case loses those values in ONNX's own evaluator too.
func (c *testCase) compare(wantArray, gotArray *ndarray.NDArray) error {
	if strings.HasPrefix(c.name, "bernoulli") && gotArray != nil { // its expected values are one draw of another generator
		return compareCoins(wantArray, gotArray)
	}
	if gotArray == nil || !wantArray.DType().IsFloat() || gotArray.DType() != wantArray.DType() ||
		!slices.Equal(gotArray.Shape(), wantArray.Shape()) {
		return testenv.CompareArrays(wantArray, gotArray, testenv.Exact)
	}
	want, errWant := floats(wantArray)
	got, errGot := floats(gotArray)
	if err := errors.Join(errWant, errGot); err != nil {
		return err
	}
	largest, ofLargest := 0.0, c.tolerance.OfLargest
	for _, w := range want {
		if !math.IsInf(w, 0) && !math.IsNaN(w) {
			largest = max(largest, math.Abs(w))
		}
	}
	if c.tolerance.Absolute > 0 || c.isExpanded() {
		ofLargest += roundings[wantArray.DType()]
	}
	for i, w := range want {
		allowed := c.tolerance.Absolute + c.tolerance.Relative*math.Abs(w) + ofLargest*largest
		near := !math.IsInf(w, 0) && math.Abs(got[i]-w) <= allowed
		if bothNaN := math.IsNaN(w) && math.IsNaN(got[i]); got[i] != w && !near && !bothNaN {
			return fmt.Errorf("element %d is %v, want %v; the largest is %v", i, got[i], w, largest)
		}
	}
	return nil
}

func compareCoins(want, got *ndarray.NDArray) error {
	coins, err := floats(got)
	isCoin := !slices.ContainsFunc(coins, func(x float64) bool { return x != 0 && x != 1 })
	if err != nil || !isCoin || got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return errors.Join(err, fmt.Errorf("got %v, want zeros and ones like %v", got, want))
	}
	return nil
}

var roundings = map[ndarray.DType]float64{
	ndarray.Float16: 0x1p-9, ndarray.BFloat16: 0x1p-6, ndarray.Float32: 0x1p-20, ndarray.Float64: 0x1p-49,
}

func floats(a *ndarray.NDArray) ([]float64, error) {
	wide, err := a.Cast(ndarray.Float64)
	if err != nil {
		return nil, err
	}
	return ndarray.Data[float64](wide)
}

// interpret holds every case to its outputs, or to a refusal by name.
func interpret(t *testing.T, cases []*testCase) {
	t.Helper()
	for _, c := range cases {
		err := c.refusal
		if err == nil {
			err = c.check(t.Context(), c.fn.Eval)
		}
		if err != nil && !c.refusedByName() {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}
