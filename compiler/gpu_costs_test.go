package compiler

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/compiler/internal/costfit"
	"github.com/trivet/trivet/compiler/internal/gpu"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/tune"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/te"
)

// The flags of bench/fit-gpu-costs.
var (
	timingsFile   = flag.String("timings", "", "the file of timed GPU schedules")
	timingsDevice = flag.String("timings-device", "", "the device to time them on")
	timingsTarget = flag.String("timings-target", "", "its target")
	timingsMHz    = flag.Float64("timings-mhz", 0, "its clock")
)

// gpuTimings is the content of the file.
type gpuTimings struct {
	Target   string
	MHz      float64
	Products []timedProduct
}

type timedProduct struct {
	costedProduct
	Schedules []timedSchedule
}

type timedSchedule struct {
	Schedule    schedule.Schedule
	Nanoseconds float64
}

// costedProduct is a matrix product whose schedules are timed.
type costedProduct struct {
	M, N, K int
	Half    bool
	// Fused adds a residual and takes a tanh. BIsInput means that B cannot be packed ahead.
	Fused, BIsInput bool
}

// costedProducts go from those that leave most of a GPU idle to those that overflow its cache.
func costedProducts() (all []costedProduct) {
	for i, s := range [][3]int{
		{128, 384, 1536}, {128, 1536, 384}, {512, 512, 512}, {1024, 1024, 1024}, {16, 1000, 2048}, {64, 64, 16384},
		{4096, 1536, 384}, {3136, 256, 64}, {196, 200, 2304}, {25088, 128, 1152}, {4096, 4096, 4096},
	} {
		for _, half := range []bool{true, false} {
			p := costedProduct{M: s[0], N: s[1], K: s[2], Half: half}
			all = append(all, p)
			p.Fused, p.BIsInput = i%2 == 0, i%2 == 1
			all = append(all, p)
		}
	}
	return all
}

// lower returns the product's tensor as the back end gets it, and the estimate of a schedule's cycles.
func (p costedProduct) lower(t *testing.T, to target.Target) (found lowering, cycles func(schedule.Schedule) float64) {
	dtype := ndarray.Float32
	if p.Half {
		dtype = ndarray.Float16
	}
	var inputs []*te.Tensor
	input := func(name string, shape ...int) *te.Tensor {
		inputs = append(inputs, te.Placeholder(name, dtype, te.Dims(shape...)...))
		return inputs[len(inputs)-1]
	}
	b := te.Compute("b", te.Dims(p.K, p.N), func(i []te.Expr) te.Expr {
		return i[0].Add(i[1]).Cast(ndarray.Float32).Sin().Cast(dtype)
	})
	if p.BIsInput {
		b = input("b", p.K, p.N)
	}
	y := ops.MatMul(input("a", p.M, p.K), b)
	if p.Fused {
		product, residual := y, input("residual", p.M, p.N)
		y = te.Compute("y", y.Shape(), func(i, j te.Expr) te.Expr { return product.At(i, j).Add(residual.At(i, j)).Tanh() })
	}
	funcs, err := nodesOf([]*te.Func{te.NewFunc("f", inputs, y)})
	require.NoError(t, err)
	own := &build{funcs: funcs, outcomes: map[outcomeKey]*ir.Func{}}
	own.choose = func(s lowering) schedule.Schedule {
		if model := s.lowerer.(*gpu.Lowerer).CostModel(s.tensor); model != nil {
			found, cycles = s, model
		}
		return s.candidates[0]
	}
	require.NoError(t, own.addAll(t.Context(), own.newJob(to)))
	require.NotNil(t, cycles, "%+v is no contraction", p)
	return found, cycles
}

// spread takes count schedules, more of them from among those that are thought cheapest.
func spread(candidates []schedule.Schedule, count int) (chosen []schedule.Schedule) {
	for i := range count {
		chosen = append(chosen, candidates[i*i*len(candidates)/(count*count)])
	}
	return slices.Compact(chosen)
}

// record times schedules as the tuner does, each after checking its result.
func (p costedProduct) record(t *testing.T, to target.Target, deviceName string, count int) (timedProduct, error) {
	device, err := ndarray.ParseDevice(deviceName)
	require.NoError(t, err)
	found, _ := p.lower(t, to)
	bench, err := openBench(t.Context(), found.isolate(), to, Options{}, device)
	require.NoError(t, err)
	defer bench.Close()
	schedules := spread(found.candidates, count)
	trials := compileAll(t, bench, schedules)
	timed := timedProduct{p, make([]timedSchedule, len(trials))}
	for i, trial := range trials {
		defer trial.Close()
		require.NoError(t, trial.Check(t.Context()), schedules[i])
		timed.Schedules[i] = timedSchedule{schedules[i], math.Inf(1)}
	}
	const rounds = 2 // a GPU that has been idle runs at a lower clock
	for range rounds {
		for i, trial := range trials {
			elapsed, err := trial.Time(t.Context())
			if err != nil {
				return timed, err
			}
			timed.Schedules[i].Nanoseconds = min(timed.Schedules[i].Nanoseconds, float64(elapsed))
		}
	}
	return timed, nil
}

func compileAll(t *testing.T, bench tune.Bench, schedules []schedule.Schedule) []tune.Trial {
	trials := make([]tune.Trial, len(schedules))
	var group errgroup.Group
	for i, s := range schedules {
		group.Go(func() (err error) {
			trials[i], err = bench.Compile(t.Context(), s)
			return err
		})
	}
	require.NoError(t, group.Wait())
	return trials
}

func (g gpuTimings) save(t *testing.T, path string) {
	text, err := json.MarshalIndent(g, "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o666))
}

// loadTimings returns a file's samples, and the costs that their estimates follow.
func loadTimings(t *testing.T, path string) (costs []costfit.Cost, samples []costfit.Sample) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var timings gpuTimings
	require.NoError(t, json.Unmarshal(text, &timings), path)
	to := describedGPU(t, timings.Target)
	launch := 2000.0 // the same for every schedule, so the model has no need of it
	for _, p := range timings.Products {
		found, cycles := p.lower(t, to)
		for _, s := range p.Schedules {
			require.Contains(t, found.candidates, s.Schedule, "the back end has changed: record again")
			measured := s.Nanoseconds * timings.MHz / 1000
			samples = append(samples, costfit.Sample{Measured: measured, Estimate: func() float64 { return launch + cycles(s.Schedule) }})
		}
	}
	return append(costfit.Fields(&to.GPU.Costs), costfit.Cost{Name: "(launch)", Value: &launch}), samples
}

func describedGPU(t *testing.T, name string) target.Target {
	targets, err := target.Parse([]string{name}, nil)
	require.NoError(t, err)
	require.NotNil(t, targets[0].GPU, "%s is no GPU", name)
	return targets[0]
}

func TestRecordGPUTimings(t *testing.T) {
	if *timingsFile == "" {
		t.Skip("runs from bench/fit-gpu-costs")
	}
	require.Positive(t, *timingsMHz)
	timings := gpuTimings{Target: *timingsTarget, MHz: *timingsMHz}
	for _, p := range costedProducts() {
		t.Logf("%+v", p)
		timed, err := p.record(t, describedGPU(t, timings.Target), *timingsDevice, 24)
		require.NoError(t, err)
		timings.Products = append(timings.Products, timed)
		timings.save(t, *timingsFile)
	}
}

func TestFitGPUCosts(t *testing.T) {
	if *timingsFile == "" {
		t.Skip("runs from bench/fit-gpu-costs")
	}
	costs, samples := loadTimings(t, *timingsFile)
	values, before := ir.Map(costs, func(c costfit.Cost) float64 { return *c.Value }), costfit.Error(samples)
	require.NoError(t, costfit.Fit(costs, samples))
	fmt.Printf("%-36s %10s %10s\n", fmt.Sprint(len(samples), " timings"), "now", "fitted")
	for i, c := range costs {
		fmt.Printf("%-36s %10.4g %10.4g\n", c.Name, values[i], *c.Value)
	}
	fmt.Printf("%-36s %10.3f %10.3f\n", "error (rms of log ratios)", before, costfit.Error(samples))
}

func TestKnownGPUCostsAreRecovered(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	other, random := describedGPU(t, "cuda:sm_90"), seeded("costs")
	known := &other.GPU.Costs
	known.CopyCycles, known.SplitCycles, known.Wave.SumCycles = 800, 1500, 0.7
	known.Warpgroup.CopyRowCyclesA, known.Warpgroup.Threads.StartCycles = 3, 1600
	const launch, noise = 3000, 0.01
	timings := gpuTimings{Target: other.Name, MHz: 2000}
	for _, p := range costedProducts()[:32] {
		found, cycles := p.lower(t, other)
		timed := timedProduct{costedProduct: p}
		for _, s := range spread(found.candidates, 10) {
			timed.Schedules = append(timed.Schedules, timedSchedule{s, (launch + cycles(s)) / 2 * math.Exp(noise*random.NormFloat64())})
		}
		timings.Products = append(timings.Products, timed)
	}
	path := filepath.Join(t.TempDir(), "timings.json")
	timings.save(t, path)

	costs, samples := loadTimings(t, path)
	require.Greater(t, costfit.Error(samples), 10*noise)
	require.NoError(t, costfit.Fit(costs, samples))
	assert.Less(t, costfit.Error(samples), 1.2*noise)
	fitted := map[string]float64{}
	for _, c := range costs {
		fitted[c.Name] = *c.Value
	}
	for name, want := range map[string]float64{
		"CopyCycles": 800, "SplitCycles": 1500, "Wave.SumCycles": 0.7, "Warpgroup.CopyRowCyclesA": 3, "Warpgroup.Threads.StartCycles": 1600,
	} {
		assert.InEpsilon(t, want, fitted[name], 0.1, name)
	}
}

var smallProduct = costedProduct{M: 16, N: 32, K: 64, Half: true, Fused: true}

// The emulator runs and checks a schedule, but refuses to time it.
func TestRecordingGetsAsFarAsTimingOnTheEmulator(t *testing.T) {
	t.Parallel()
	_, err := smallProduct.record(t, targetNamed(t, "rocm:gfx942"), "rocm-emu:0", 1)
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestTimingsAreRecordedOnNVIDIA(t *testing.T) {
	devices, err := cuda.Devices()
	testenv.GPU(t, err)
	timed, err := smallProduct.record(t, targetNamed(t, "cuda:"+devices[0].Arch), "cuda:0", 2)
	require.NoError(t, err)
	require.NotEmpty(t, timed.Schedules)
	for _, s := range timed.Schedules {
		assert.Positive(t, s.Nanoseconds)
	}
}
