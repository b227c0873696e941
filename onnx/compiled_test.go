package onnx

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	_ "github.com/trivet/trivet/runtime/rocm/emulator" // the device rocm-emu
	"github.com/trivet/trivet/te"
)

var (
	everyCase = flag.Bool("all", os.Getenv("CI") == "true", "compile every case for -target, not a sample")
	target    = flag.String("target", "cpu:native", "what to compile the cases for")
	device    = flag.String("device", "cpu", "where to run them, such as rocm-emu with -target rocm:gfx942")
	precision = flag.String("precision", "", "let GPU code multiply in f16, bf16 or tf32, and loosen the tolerance to match")
	dump      = flag.String("dump", "", "a `folder` for the compiler's IR and source")
)

// place is what cases are compiled for, and where they run.
type place struct{ target, device string }

// compileAndCheck runs the cases on -device: one in every few, or all of them if flags say so.
func compileAndCheck(t *testing.T, cases []*testCase, every uint32) {
	testenv.Program(t, "cc")
	if *everyCase && !testing.Short() || *caseFilter != "" {
		every = 1
	}
	place{*target, *device}.check(t, sampleOf(cases, every))
}

// emulateAndCheck runs one case in every few as AMD machine code. The processors take turns.
func emulateAndCheck(t *testing.T, cases []*testCase, every uint32) {
	testenv.Slow(t)
	testenv.Program(t, "clang-19")
	sample := sampleOf(cases, every)
	for id, processor := range isatest.Processors {
		var share []*testCase
		for i := id; i < len(sample); i += len(isatest.Processors) {
			share = append(share, sample[i])
		}
		place{"rocm:" + processor, fmt.Sprint("rocm-emu:", id)}.check(t, share)
	}
}

// sampleOf returns one in every few of the cases that were imported.
func sampleOf(cases []*testCase, every uint32) []*testCase {
	if isShortRun() {
		every *= 2
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c *testCase) bool { return c.fn == nil || !isAmong(c.name, every) })
}

// check holds cases to their outputs. Many share a module, since each run of a toolchain costs.
func (p place) check(t *testing.T, cases []*testCase) {
	const perModule = 100
	for batch := range slices.Chunk(cases, perModule) {
		p.checkModule(t, batch)
	}
}

func (p place) checkModule(t *testing.T, cases []*testCase) {
	funcs := make([]*te.Func, len(cases))
	for i, c := range cases {
		funcs[i] = te.NewFunc(c.name, c.fn.Inputs(), c.fn.Outputs()...).Typical(typicalSizes(c.fn.Inputs()))
	}
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{p.target}, Precision: *precision, Dump: *dump}, funcs...)
	if err != nil && len(cases) > 1 { // find out whose fault it is
		p.checkModule(t, cases[:len(cases)/2])
		p.checkModule(t, cases[len(cases)/2:])
		return
	}
	if !assert.NoError(t, err, cases[0].name) {
		return
	}
	defer module.Close()
	isatest.CheckModule(t, module)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			model, err := trivet.FromModule(module, trivet.WithFunction(c.name), trivet.WithDevice(p.device))
			require.NoError(t, err)
			loosened := *c
			if *precision != "" {
				loosened.tolerance.OfLargest = float64(testenv.BFloat16)
			}
			if err := loosened.check(t.Context(), model.Run); err != nil {
				t.Error(err)
			}
		})
	}
}
