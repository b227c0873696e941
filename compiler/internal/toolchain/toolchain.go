// Package toolchain turns generated source into machine code with cc, clang or NVRTC.
package toolchain

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/compiler/internal/target"
)

// Code is one loadable file.
type Code struct {
	Format string // "so", "hsaco", "cubin", "ptx" or "spv"
	Binary []byte
	// IR is LLVM IR, for ROCm. Assembly is AMD assembly, or PTX.
	IR, Assembly string
}

// Options adjust Compile. The zero value uses the user's cache and reports nothing.
type Options struct {
	CacheDir string // "" means trivet in the user's cache directory
	NoCache  bool
	// Progress is called after each unit, by one goroutine at a time.
	Progress func(done, total int)
}

// tool compiles one translation unit for one target.
type tool interface {
	version() string
	// recipe holds everything but the source that decides the result.
	recipe() []string
	compile(ctx context.Context, source string) (Code, error)
}

// builtIn is the tool of a target whose units are code already.
type builtIn struct{}

func (builtIn) version() string  { return "built in" }
func (builtIn) recipe() []string { return nil }

func (builtIn) compile(_ context.Context, unit string) (Code, error) {
	return Code{Format: "spv", Binary: []byte(unit)}, nil
}

func find(ctx context.Context, t target.Target) (tool, error) {
	switch t.Kind {
	case target.ROCm:
		return findHIP(ctx, t.GPU)
	case target.CUDA:
		return findNVRTC(t.GPU)
	case target.Vulkan:
		return builtIn{}, nil
	default:
		return findCC(ctx, t.CPU)
	}
}

// Version names the toolchain that compiles for t. If there is none, the error says what to install.
func Version(ctx context.Context, t target.Target) (string, error) {
	tool, err := find(ctx, t)
	if err != nil {
		return "", err
	}
	return tool.version(), nil
}

// Compile compiles translation units in parallel. For a CPU it returns one shared library that holds
// them all; for a GPU, one code object for each unit. The same input gives the same bytes.
func Compile(ctx context.Context, t target.Target, units []string, options Options) ([]Code, error) {
	codes, err := compile(ctx, t, units, options)
	if err != nil {
		return nil, fmt.Errorf("compile for %s: %w", t.Name, err)
	}
	return codes, nil
}

func compile(ctx context.Context, t target.Target, units []string, options Options) ([]Code, error) {
	tool, err := find(ctx, t)
	if err != nil {
		return nil, err
	}
	options.NoCache = options.NoCache || tool == builtIn{}
	cache := openCache(options)
	defer cache.trim()
	codes, err := compileUnits(ctx, tool, cache, units, options.Progress)
	if err != nil {
		return nil, err
	}
	cc, links := tool.(*cCompiler)
	if !links {
		return codes, nil
	}
	library, err := cache.get(keyOf(cc.recipe(), cc.linkFlags, units), func() (Code, error) { return cc.link(ctx, codes) })
	return []Code{library}, err
}

// slots bounds the compilers running in the whole process, however many builds there are.
var slots = make(chan struct{}, runtime.GOMAXPROCS(0))

func compileUnits(ctx context.Context, tool tool, cache *cache, units []string, progress func(done, total int)) ([]Code, error) {
	codes := make([]Code, len(units))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cap(slots))
	var reporting sync.Mutex
	done := 0
	for i, source := range units {
		group.Go(func() (err error) {
			if err := ctx.Err(); err != nil {
				return err
			}
			codes[i], err = cache.get(keyOf(tool.recipe(), []string{source}), func() (Code, error) {
				select {
				case slots <- struct{}{}:
					defer func() { <-slots }()
					return tool.compile(ctx, source)
				case <-ctx.Done():
					return Code{}, ctx.Err()
				}
			})
			if err == nil && progress != nil {
				reporting.Lock()
				defer reporting.Unlock()
				done++
				progress(done, len(units))
			}
			return err
		})
	}
	return codes, group.Wait()
}
