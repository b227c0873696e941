package compiler

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

var replayFolder = flag.String("replay", "", "write what the corpus of scripts/replay compiles to into this folder")

// replayTargets has one target for each way in which code is generated.
var replayTargets = []string{
	"cpu:avx512", "cpu:avx2", "cpu:portable", "cpu:neon", "rocm:gfx942", "rocm:gfx90a", "rocm:gfx1100", "rocm:gfx1201", "cuda:sm_90", "cuda:sm_80", "cuda:sm_75",
	"vulkan:wave32-16x16x16", "vulkan:wave8",
}

// replayCase is one function of the corpus.
type replayCase struct {
	name, precision string
	fn              *te.Func
	drawsSchedules  bool
}

// TestReplay is the half of scripts/replay that runs at each commit. It needs no toolchain.
func TestReplay(t *testing.T) {
	if *replayFolder == "" {
		t.Skip("runs from scripts/replay")
	}
	corpus := slices.Concat(replayNetworks(t), replayShapes(), replayDraws())
	for _, name := range replayTargets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			targets, err := target.Parse([]string{name}, nil)
			require.NoError(t, err)
			for _, c := range corpus {
				c.write(t, targets[0], filepath.Join(*replayFolder, fileName(targets[0]), c.name))
			}
		})
	}
}

func TestTheSameFunctionReplaysAlike(t *testing.T) {
	testenv.Slow(t)
	targets, err := target.Parse([]string{"cuda:sm_90"}, nil)
	require.NoError(t, err)
	c := replayNetworks(t)[0]
	c.drawsSchedules = true
	first := c.generate(t, targets[0])
	require.Greater(t, len(first), 3)
	require.Equal(t, first, c.generate(t, targets[0]))
}

func (c replayCase) write(t *testing.T, to target.Target, folder string) {
	require.NoError(t, os.MkdirAll(folder, 0o777))
	for name, text := range c.generate(t, to) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
	}
}

// generate returns files: one for each kernel, the plan, and digests of the lists of schedules and of the constants.
func (c replayCase) generate(t *testing.T, to target.Target) map[string]string {
	funcs, err := nodesOf([]*te.Func{c.fn})
	require.NoError(t, err, c.name)
	var schedules, constants strings.Builder
	random := seeded(c.name + to.Name)
	b := &build{Options: Options{Precision: c.precision}, funcs: funcs, outcomes: map[outcomeKey]*ir.Func{}}
	b.choose = func(s lowering) schedule.Schedule {
		fmt.Fprintf(&schedules, "%s: %v, first of %d, %x\n", s.note(), s.candidates[0], len(s.candidates), sha256.Sum256(fmt.Append(nil, s.candidates)))
		if c.drawsSchedules {
			return drawSchedule(random, s.candidates)
		}
		return s.candidates[0]
	}
	j := b.newJob(to)
	require.NoError(t, b.addAll(t.Context(), j), c.name)

	// Packing is the same rule at any size, and folding large constants would take most of the time.
	const largestFolded = 1 << 13
	small := slices.DeleteFunc(j.assembly.Constants, func(constant *ir.Tensor) bool { return constant.Len().Min > largestFolded })
	folded, err := b.folder.All(t.Context(), small)
	require.NoError(t, err)
	for i, data := range folded {
		fmt.Fprintf(&constants, "%s: %x\n", small[i].Name, sha256.Sum256(data))
	}
	plan, err := json.MarshalIndent(j.assembly.Plan, "", " ")
	require.NoError(t, err)
	files := map[string]string{"plan": string(plan), "schedules": schedules.String(), "constants": constants.String()}
	for i, k := range j.assembly.Kernels {
		files[fmt.Sprintf("%03d-%s", i, k.Family)] = j.backend.units(j.assembly.Kernels[i : i+1])[0].source
	}
	return files
}

func seeded(title string) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(title))), 1))
}

func replayNetworks(t *testing.T) (cases []replayCase) {
	for _, name := range []string{"bert_tiny", "mobilenet_tiny", "resnet_tiny", "vit_tiny", "yolo_tiny"} {
		fn, err := onnx.ReadFile(testenv.Testdata(t, "onnx", name, "model.onnx"))
		require.NoError(t, err)
		cases = append(cases, replayCase{name: name + "-f16", precision: "f16", fn: fn})
		if name == "bert_tiny" || name == "resnet_tiny" {
			cases = append(cases, replayCase{name: name, fn: fn})
		}
	}
	return cases
}

// replayShapes has the shapes of bench/workloads.py and bench/gpu.py.
func replayShapes() (cases []replayCase) {
	add := func(name string, shape te.Shape, layer func(x *te.Tensor) *te.Tensor) {
		x := te.Placeholder("x", ndarray.Float32, shape...)
		cases = append(cases, replayCase{name: name, precision: "f16", fn: te.NewFunc("f", []*te.Tensor{x}, layer(x))})
	}
	weights := func(shape ...int) *te.Tensor {
		return te.Compute("w", te.Dims(shape...), func(i []te.Expr) te.Expr { return i[0].Cast(ndarray.Float32) })
	}
	for _, s := range [][3]int{
		{4096, 4096, 4096}, {1024, 1024, 1024}, {128, 1536, 384}, {128, 384, 1536}, {4096, 1536, 384}, {4096, 3072, 768},
		{509, 251, 127}, {1, 1000, 2048}, {4096, 1, 1024}, {2048, 2048, 7}, {13, 17, 32771},
	} {
		add(fmt.Sprintf("mm_%dx%dx%d", s[0], s[1], s[2]), te.Dims(s[0], s[2]), func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, weights(s[2], s[1])) })
	}
	for name, c := range map[string]struct{ image, inputs, outputs, kernel, stride, groups int }{
		"stem": {224, 3, 64, 7, 2, 1}, "c2_3x3": {56, 64, 64, 3, 1, 1}, "c2_expand": {56, 64, 256, 1, 1, 1}, "c3_down": {56, 128, 128, 3, 2, 1},
		"c4_3x3": {14, 256, 256, 3, 1, 1}, "c4_reduce": {14, 1024, 256, 1, 1, 1}, "c5_3x3": {7, 512, 512, 3, 1, 1}, "dw": {56, 144, 144, 3, 1, 144},
		"conv_primes": {37, 19, 53, 3, 1, 1}, "dw_primes": {29, 67, 67, 5, 2, 67},
	} {
		pads := []int{c.kernel / 2, c.kernel / 2}
		window := ops.Window{Strides: []int{c.stride, c.stride}, Before: pads, After: pads}
		for _, batch := range []int{1, 32} {
			add(fmt.Sprint(name, "-", batch), te.Dims(batch, c.image, c.image, c.inputs), func(x *te.Tensor) *te.Tensor {
				filters := weights(c.outputs, c.inputs/c.groups, c.kernel, c.kernel)
				y := ops.Conv(ops.Transpose(x, 0, 3, 1, 2), filters, ops.ConvOptions{Window: window, Groups: c.groups, Bias: weights(c.outputs)})
				return ops.Transpose(ops.Map(ops.Relu, y), 0, 2, 3, 1)
			})
		}
	}
	for _, half := range []ndarray.DType{ndarray.Float16, ndarray.BFloat16} {
		a, b := te.Placeholder("a", half, te.Dims(1024, 512)...), te.Placeholder("b", half, te.Dims(512, 512)...)
		for name, right := range map[string]*te.Tensor{"plain": b, "transposed": ops.Transpose(b, 1, 0)} {
			cases = append(cases, replayCase{name: fmt.Sprint("mm_", half, "_", name), fn: te.NewFunc("f", []*te.Tensor{a, b}, ops.MatMul(a, right))})
		}
	}
	add("long_sum", te.Dims(4, 30001), func(x *te.Tensor) *te.Tensor { return ops.Sum(x, 1) })
	add("softmax", te.Dims(65536, 1024), func(x *te.Tensor) *te.Tensor { return ops.Softmax(x, 1) })
	add("layer_norm", te.Dims(128, 384), func(x *te.Tensor) *te.Tensor { return ops.LayerNorm(x, 1, ops.NormOptions{Scale: weights(384)}) })
	add("max_pool", te.Dims(1, 64, 112, 112), func(x *te.Tensor) *te.Tensor { return ops.MaxPool(x, []int{3, 3}, ops.Window{Strides: []int{2, 2}}) })
	return cases
}

// replayDraws has most of the products, whose schedules are the most varied.
func replayDraws() (cases []replayCase) {
	for _, name := range slices.Sorted(maps.Keys(families)) {
		for i := range max(map[string]int{"matmul": 16, "conv": 16, "attention": 6}[name], 3) {
			title := fmt.Sprint(name, "-", i)
			d := &draw{Rand: seeded(title), family: families[name], scale: 1 + i%3, sizes: map[string]int{}}
			y := d.family(d)
			cases = append(cases, replayCase{title, d.precision, te.NewFunc("f", d.inputs, y).Typical(d.typical()), true})
		}
	}
	return cases
}
