package testenv_test

import (
	"errors"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) end(outcome string) {
	r.outcome = outcome
	runtime.Goexit()
}

func (r *recorder) Fatalf(string, ...any) { r.end("failed") }
func (r *recorder) Skip(...any)           { r.end("skipped") }
func (r *recorder) Skipf(string, ...any)  { r.end("skipped") }

func outcome(t *testing.T, test func(testing.TB)) string {
	r := &recorder{TB: t, outcome: "passed"}
	done := make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	return r.outcome
}

func TestMissingToolFailsOnlyInCI(t *testing.T) {
	testenv.Python(t)
	needs := map[string]func(testing.TB){
		"program": func(t testing.TB) { testenv.Program(t, "trivet-no-such-program") },
		"library": func(t testing.TB) { testenv.Library(t, "libtrivet-no-such-library.so") },
		"module":  func(t testing.TB) { testenv.Python(t, "json", "trivet_no_such_module") },
	}
	for name, need := range needs {
		t.Setenv("CI", "true")
		assert.Equal(t, "failed", outcome(t, need), name)
		t.Setenv("CI", "")
		assert.Equal(t, "skipped", outcome(t, need), name)
	}
	assert.Equal(t, "passed", outcome(t, func(t testing.TB) { testenv.Python(t, "json") }))
}

func TestMissingGPUAlwaysSkips(t *testing.T) {
	t.Setenv("CI", "true")
	assert.Equal(t, "skipped", outcome(t, func(t testing.TB) { testenv.GPU(t, errors.New("no driver")) }))
	assert.Equal(t, "passed", outcome(t, func(t testing.TB) { testenv.GPU(t, nil) }))
}

func TestTestdata(t *testing.T) {
	assert.FileExists(t, testenv.Testdata(t, "onnx", "resnet_tiny", "model.onnx"))
}

func TestCompare(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for name, c := range map[string]struct {
		want, got []float64
		close     bool
	}{
		"small beside the largest": {[]float64{100, 0}, []float64{100, 9e-4}, true},
		"too far":                  {[]float64{100, 0}, []float64{100, 2e-3}, false},
		"same specials":            {[]float64{nan, inf, -inf}, []float64{nan, inf, -inf}, true},
		"NaN for a number":         {[]float64{1}, []float64{nan}, false},
		"number for a NaN":         {[]float64{nan}, []float64{1}, false},
		"infinity's sign":          {[]float64{inf}, []float64{-inf}, false},
		"infinity sets no scale":   {[]float64{inf, 1}, []float64{inf, 2}, false},
		"length":                   {[]float64{1, 2}, []float64{1}, false},
	} {
		assert.Equal(t, c.close, testenv.Compare(c.want, c.got, testenv.Float32) == nil, name)
	}
	assert.Error(t, testenv.Compare([]int64{1 << 62}, []int64{1<<62 + 1}, testenv.Exact))
}

func array[T ndarray.Element](t *testing.T, data []T, shape ...int) *ndarray.NDArray {
	a, err := ndarray.FromSlice(data, shape...)
	require.NoError(t, err)
	return a
}

func TestCompareArrays(t *testing.T) {
	want := array(t, []float32{100, 0}, 2)
	compare := func(want, got *ndarray.NDArray) error { return testenv.CompareArrays(want, got, testenv.Model) }
	assert.NoError(t, compare(want, array(t, []float32{100, 0.009}, 2)))
	assert.ErrorContains(t, compare(want, array(t, []float32{100, 0.011}, 2)), "the worst is [1]")
	assert.ErrorContains(t, compare(want, array(t, []float32{100, 0}, 1, 2)), "got float32[1 2]")
	assert.ErrorContains(t, compare(want, array(t, []float64{100, 0}, 2)), "got float64")
	assert.ErrorContains(t, compare(want, nil), "no array")
	assert.Error(t, compare(array(t, []int32{1000000}), array(t, []int32{1000001})), "integers get no tolerance")
}
