package serialize_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

func runPython(t testing.TB, python string, args ...string) []string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), python, args...)
	command.Stderr = &complaints
	output, err := command.Output()
	require.NoError(t, err, complaints.String())
	return strings.Fields(string(output))
}

// requireCounting checks that a holds 0, 1, 2 and so on.
func requireCounting(t *testing.T, a *ndarray.NDArray, name string) {
	t.Helper()
	if dtype, err := ndarray.ParseDType(name); err == nil {
		require.Equal(t, dtype, a.DType())
		require.Equal(t, []int{2, 3, 4}, a.Shape())
	}
	counting := make([]int64, a.Len())
	for i := range counting {
		counting[i] = int64(i)
	}
	want, err := ndarray.FromSlice(counting, a.Shape()...)
	require.NoError(t, err)
	want, err = want.Cast(a.DType())
	require.NoError(t, err)
	require.Equal(t, want, a, name)
}

func TestExchangeWithNumPySafetensorsAndTVM(t *testing.T) {
	if testing.Short() {
		t.Skip("starts TVM twice")
	}
	python, dir := testenv.Python(t, "numpy", "ml_dtypes", "safetensors", "tvm"), t.TempDir()
	runPython(t, python, "testdata/exchange.py", "write", dir)
	theirs, err := filepath.Glob(filepath.Join(dir, "*.*"))
	require.NoError(t, err)
	require.Len(t, theirs, 9)

	var ours []string
	for _, path := range theirs {
		loaded, err := serialize.LoadArrays(path, recentTVM)
		require.NoError(t, err)
		for name, a := range loaded {
			requireCounting(t, a, name)
		}
		extensions := []string{".safetensors", ".params"}
		if loaded["bfloat16"] == nil {
			extensions = append(extensions, ".npz")
		}
		if len(loaded) == 1 {
			extensions = append(extensions, ".npy")
		}
		for _, extension := range extensions {
			require.NoError(t, serialize.SaveArrays(path+extension, loaded, recentTVM))
			ours = append(ours, filepath.Base(path)+extension)
		}
	}
	assert.ElementsMatch(t, ours, runPython(t, python, "testdata/exchange.py", "check", dir))
	assert.Equal(t, contentsOf(t, filepath.Join(dir, "version1.npy")), contentsOf(t, filepath.Join(dir, "version3.npy.npy")))

	_, err = serialize.LoadArray(filepath.Join(dir, "other", "objects.npy"))
	assert.ErrorContains(t, err, "pickled")

	want, err := serialize.LoadArrays(filepath.Join(dir, "other", "float8.npz"))
	require.NoError(t, err)
	got, err := serialize.LoadArrays(filepath.Join(dir, "other", "float8.safetensors"))
	require.NoError(t, err)
	require.Len(t, got, 2)
	for name := range got {
		wanted, err := ndarray.Data[float16.Float16](want[name])
		require.NoError(t, err)
		widened, err := ndarray.Data[float16.Float16](got[name])
		require.NoError(t, err)
		for i, w := range wanted {
			assert.True(t, w == widened[i] || w.IsNaN() && widened[i].IsNaN(), "%s %#x", name, i)
		}
	}
}

// BenchmarkLoadGiB reads 1 GiB from the page cache into new memory, in turns with numpy.load reading the same
// arrays from .npy files. It reports the best round of each.
func BenchmarkLoadGiB(b *testing.B) {
	const size = 1 << 30
	const timeNumPy = `import glob, numpy, sys, time
paths = glob.glob(sys.argv[1] + "/*.npy")
start = time.perf_counter()
arrays = [numpy.load(path) for path in paths]
print(time.perf_counter() - start)`
	python := testenv.Python(b, "numpy")
	for _, count := range []int{1, 256} {
		dir, all := b.TempDir(), arrays{}
		part, err := ndarray.New(ndarray.Float32, size/4/count)
		require.NoError(b, err)
		for i, data := 0, bytesOf(b, part); i < len(data); i++ {
			data[i] = byte(i % 251)
		}
		for i := range count {
			all[strconv.Itoa(i)] = part
			require.NoError(b, serialize.SaveArray(filepath.Join(dir, strconv.Itoa(i)+".npy"), part))
		}
		for _, format := range []string{"safetensors", "params"} {
			path := filepath.Join(dir, "all."+format)
			require.NoError(b, serialize.SaveArrays(path, all))
			b.Run(fmt.Sprintf("%s/%d arrays", format, count), func(b *testing.B) {
				ours, numpy, allocated := time.Hour, time.Hour, uint64(0)
				for b.Loop() {
					debug.FreeOSMemory()
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					start := time.Now()
					loaded, err := serialize.LoadArrays(path)
					ours = min(ours, time.Since(start))
					runtime.ReadMemStats(&after)
					allocated = max(allocated, after.TotalAlloc-before.TotalAlloc)
					require.NoError(b, err)
					require.True(b, assert.ObjectsAreEqual(bytesOf(b, part), bytesOf(b, loaded["0"])))

					elapsed, err := time.ParseDuration(runPython(b, python, "-c", timeNumPy, dir)[0] + "s")
					require.NoError(b, err)
					numpy = min(numpy, elapsed)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ours.Seconds()*1000, "ms")
				b.ReportMetric(numpy.Seconds()*1000, "numpy-ms")
				b.ReportMetric(numpy.Seconds()/ours.Seconds(), "speed/numpy")
				b.ReportMetric(float64(allocated)/size, "memory/size")
			})
			require.NoError(b, os.Remove(path))
		}
	}
}
