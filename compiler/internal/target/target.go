// Package target describes the machines that code is compiled for.
package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/gpudevice/catalog"
)

// Kind is a family of targets that share a source dialect and a toolchain.
type Kind string

// The kinds of target.
const (
	CPU  Kind = "cpu"
	ROCm Kind = "rocm"
	CUDA Kind = "cuda"
)

// Target is one machine. Exactly one of CPU and GPU is set.
type Target struct {
	Name string // canonical, such as "cpu:avx512" or "rocm:gfx942:xnack-"
	Kind Kind
	CPU  *Processor
	GPU  *GPU
}

// Installed lists the GPUs of a kind in this machine, by the names that follow "rocm:" or "cuda:".
type Installed func(Kind) ([]string, error)

// Parse returns the distinct targets that the names stand for, in order. No names means "cpu".
// Only a bare "rocm" or "cuda" calls installed.
func Parse(names []string, installed Installed) ([]Target, error) {
	if len(names) == 0 {
		names = []string{string(CPU)}
	}
	var targets []Target
	for _, name := range names {
		expanded, err := expand(strings.ToLower(strings.TrimSpace(name)), installed)
		if err != nil {
			return nil, fmt.Errorf("target %q: %w", name, err)
		}
		for _, t := range expanded {
			if !slices.ContainsFunc(targets, func(seen Target) bool { return seen.Name == t.Name }) {
				targets = append(targets, t)
			}
		}
	}
	return targets, nil
}

// Example names a common target of the kind, for messages.
func (k Kind) Example() string {
	return cmp.Or(catalog.Examples[string(k)], string(k))
}

func expand(name string, installed Installed) ([]Target, error) {
	prefix, variant, _ := strings.Cut(name, ":")
	kind := Kind(prefix)
	describe, known := map[Kind]func(string) (Target, error){CPU: describeCPU, ROCm: describeAMD, CUDA: describeNVIDIA}[kind]
	if !known {
		return nil, unknownKind(name)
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
		if targets[i], err = describe(v); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func localVariants(kind Kind, installed Installed) (variants []string, err error) {
	if kind == CPU {
		return hostVariants(), nil
	}
	if installed != nil {
		variants, err = installed(kind)
	}
	advice := fmt.Sprintf("name the GPU to compile for, as in %q", kind.Example())
	if err != nil {
		return nil, fmt.Errorf("found no GPU here to compile for (%w): %s", err, advice)
	}
	if len(variants) == 0 {
		return nil, fmt.Errorf("this machine has no such GPU: %s", advice)
	}
	return variants, nil
}

func unknownKind(name string) error {
	for prefix, kind := range map[string]Kind{"gfx": ROCm, "sm_": CUDA} {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		meant := string(kind) + ":" + name
		if _, err := expand(meant, nil); err != nil {
			return fmt.Errorf("no such target, and after %q: %w", kind+":", err)
		}
		return fmt.Errorf("no such target: write %q", meant)
	}
	return fmt.Errorf("no such target: want one like %q, %q or %q", CPU.Example(), ROCm.Example(), CUDA.Example())
}
