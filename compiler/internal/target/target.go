// Package target describes the machines that code is compiled for.
package target

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
)

// Kind is a family of targets that share a source dialect and a toolchain: the hardware that runs them.
type Kind = ndarray.DeviceKind

// The kinds of target.
const (
	CPU    = ndarray.CPU
	ROCm   = ndarray.ROCm
	CUDA   = ndarray.CUDA
	Vulkan = ndarray.Vulkan
)

// describers turn what follows a kind's name and its colon into a target.
var describers = map[Kind]func(string) (Target, error){CPU: describeCPU, ROCm: describeAMD, CUDA: describeNVIDIA, Vulkan: describeVulkan}

// Target is one machine. Exactly one of CPU and GPU is set.
type Target struct {
	Name string // canonical, such as "cpu:avx512" or "rocm:gfx942:xnack-"
	Kind Kind
	CPU  *Processor
	GPU  *GPU
	// Optional marks a variant that a module needs only if it uses the instructions that another lacks: for a CPU, Base.
	Optional bool
	// Rows is the type, int8 or uint8, that the machine best multiplies by int8 columns. It is zero if the machine
	// multiplies either by either.
	Rows ndarray.DType
}

// Installed lists the GPUs of a kind in this machine, by the names that follow "rocm:" or "cuda:".
type Installed func(Kind) ([]string, error)

// Parse returns the distinct targets that the names stand for, in order. No names means "cpu".
// Only a bare "rocm" or "cuda" calls installed.
func Parse(names []string, installed Installed) ([]Target, error) {
	if len(names) == 0 {
		names = []string{CPU.String()}
	}
	var targets []Target
	for _, name := range names {
		expanded, err := expand(strings.ToLower(strings.TrimSpace(name)), installed)
		if err != nil {
			return nil, fmt.Errorf("target %q: %w", name, err)
		}
		for _, t := range expanded {
			switch at := slices.IndexFunc(targets, func(seen Target) bool { return seen.Name == t.Name }); {
			case at < 0:
				targets = append(targets, t)
			case t.CPU != nil && t.CPU.Arch != targets[at].CPU.Arch:
				return nil, fmt.Errorf("%s would stand for code of both architectures: write cpu:neon for this one's", t.Name)
			default:
				targets[at].Optional = targets[at].Optional && t.Optional
			}
		}
	}
	return targets, nil
}

func expand(name string, installed Installed) ([]Target, error) {
	prefix, variant, _ := strings.Cut(name, ":")
	kinds := launch.Hardware()
	at := slices.IndexFunc(kinds, func(k launch.Kind) bool { return k.Device.String() == prefix })
	if at < 0 {
		return nil, unknownKind(name)
	}
	kind := kinds[at].Device
	if archs := architectures[variant]; kind == CPU && archs != nil {
		return variantsOf(archs), nil
	}
	if kind == Vulkan && variant == "" {
		return vulkanTargets(), nil
	}
	variants := []string{variant}
	if variant == "" {
		var err error
		if variants, err = localVariants(kind, installed); err != nil {
			return nil, err
		}
	}
	targets := make([]Target, len(variants))
	for i, v := range variants {
		var err error
		if targets[i], err = describers[kind](v); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func localVariants(kind Kind, installed Installed) (variants []string, err error) {
	if installed != nil {
		variants, err = installed(kind)
	}
	advice := fmt.Sprintf("name the GPU to compile for, as in %q", launch.KindOf(kind).Example)
	if err != nil {
		return nil, fmt.Errorf("found no GPU here to compile for (%w): %s", err, advice)
	}
	if len(variants) == 0 {
		return nil, fmt.Errorf("this machine has no such GPU: %s", advice)
	}
	return variants, nil
}

func unknownKind(name string) error {
	var examples []string
	for _, kind := range launch.Hardware() {
		examples = append(examples, strconv.Quote(kind.Example))
		if kind.Processors == "" || !strings.HasPrefix(name, kind.Processors) {
			continue
		}
		prefix := kind.Device.String() + ":"
		if _, err := expand(prefix+name, nil); err != nil {
			return fmt.Errorf("no such target, and after %q: %w", prefix, err)
		}
		return fmt.Errorf("no such target: write %q", prefix+name)
	}
	last := len(examples) - 1
	return fmt.Errorf("no such target: want one like %s or %s", strings.Join(examples[:last], ", "), examples[last])
}
