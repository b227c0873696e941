package compiler

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/launch"
)

// Toolchain says whether this machine can compile for one kind of target.
type Toolchain struct {
	Kind    string // "cpu", "rocm" or "cuda"
	Target  string // a common target of that kind, such as "rocm:gfx942"
	Version string // the compiler that Build would use
	Err     error  // if there is none, what to install
}

// Toolchains looks for the compiler of each kind of target. It needs no GPU.
func Toolchains(ctx context.Context) []Toolchain {
	var found []Toolchain
	for _, kind := range []target.Kind{target.CPU, target.ROCm, target.CUDA} {
		t := Toolchain{Kind: string(kind), Target: kind.Example()}
		var targets []target.Target
		if targets, t.Err = target.Parse([]string{t.Target}, installedGPUs); t.Err == nil {
			t.Version, t.Err = toolchain.Version(ctx, targets[0])
		}
		found = append(found, t)
	}
	return found
}

// installedGPUs says what a bare "rocm" or "cuda" stands for. It leaves out a GPU that no target fits, unless that
// leaves none.
func installedGPUs(kind target.Kind) (names []string, err error) {
	driver, err := launch.DriverFor(deviceKinds[kind])
	if err != nil {
		return nil, err
	}
	devices, err := driver.Devices()
	unknown := []error{err}
	for id, device := range devices {
		if _, name, known := strings.Cut(device.Target, ":"); known {
			names = append(names, name)
		} else {
			unknown = append(unknown, fmt.Errorf("%s:%d: %s", kind, id, device.Remedy()))
		}
	}
	if len(names) == 0 {
		return nil, errors.Join(unknown...)
	}
	return names, nil
}
