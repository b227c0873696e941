package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/launch"
)

// Toolchain says whether this machine can compile for one kind of target.
type Toolchain struct {
	Kind    string // "cpu", "rocm", "cuda" or "vulkan"
	Target  string // a common target of that kind, such as "rocm:gfx942"
	Version string // the compiler that Build would use
	Err     error  // if there is none, what to install
}

// Toolchains looks for the compiler of each kind of target. It needs no GPU.
func Toolchains(ctx context.Context) []Toolchain {
	var found []Toolchain
	for _, kind := range launch.Hardware() {
		t := Toolchain{Kind: kind.Device.String(), Target: kind.Example}
		t.Version, t.Err = toolchainFor(ctx, t.Target)
		found = append(found, t)
	}
	return found
}

// toolchainFor returns the version of the compiler for a target's name, or says what to install.
func toolchainFor(ctx context.Context, name string) (string, error) {
	targets, err := target.Parse([]string{name}, nil)
	if err != nil {
		return "", err
	}
	return toolchain.Version(ctx, targets[0])
}

// buildableGPUs says what a bare "rocm" or "cuda" stands for. It leaves out the GPUs that the toolchains here do not
// know, unless that is all of them: then building says what to install.
func buildableGPUs(ctx context.Context) target.Installed {
	return func(kind target.Kind) ([]string, error) {
		names, err := installedGPUs(kind)
		buildable := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			_, err := toolchainFor(ctx, kind.String()+":"+name)
			return err != nil
		})
		if len(buildable) == 0 {
			return names, err
		}
		return buildable, nil
	}
}

// installedGPUs lists the GPUs that have a target. If none has, the error says why.
func installedGPUs(kind target.Kind) (names []string, err error) {
	driver, err := launch.DriverFor(kind)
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
