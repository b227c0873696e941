// Package cpu runs compiled kernels on this machine's processors. Importing it registers the CPU device and the
// loaders of its modules, module.loadfile_cpu and module.loadbinary_cpu.
//
// All models and callers share one budget of threads. A run takes one, waiting its turn if it must, and borrows
// those that are free until another caller needs them.
package cpu

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/cpuvariant"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/native"
	"github.com/trivet/trivet/internal/threads"
	"github.com/trivet/trivet/ndarray"
)

func init() { launch.Register(ndarray.CPU, driver{}) }

// SetThreads sets the process's budget of threads. Zero, the default, means GOMAXPROCS.
// Call it before opening models.
func SetThreads(n int) { threads.SetLimit(n) }

// Targets returns the variants that this machine runs, best first. The last is always "cpu:portable".
func Targets() []string {
	var targets []string
	for _, variant := range cpuvariant.Present() {
		targets = append(targets, variant.Target())
	}
	return targets
}

type driver struct{}

func (driver) Devices() ([]launch.DeviceInfo, error) {
	if err := native.Supported(); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%s, %d threads", cmp.Or(strings.TrimSpace(model()), runtime.GOARCH), threads.Limit())
	return []launch.DeviceInfo{{Name: name, Target: Targets()[0]}}, nil
}

func (driver) Pick(_ int, held []string) (int, error) {
	if err := native.Supported(); err != nil { // no other target would help
		return 0, err
	}
	for _, variant := range cpuvariant.All {
		if i := slices.Index(held, variant.Target()); i >= 0 && variant.IsPresent() {
			return i, nil
		}
	}
	return 0, fmt.Errorf("the module holds code for %v, and this %s processor runs only %v: %s", held, runtime.GOARCH, Targets(), remedy())
}

func remedy() string {
	return "compile it with --target " + Targets()[0] + ", or cpu:all for every processor"
}

func (driver) NewStream(int) (launch.Stream, error) { return launch.NewStream(ndarray.Device{}) }
