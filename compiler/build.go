package compiler

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/compiler/internal/cpu"
	"github.com/trivet/trivet/compiler/internal/flow"
	"github.com/trivet/trivet/compiler/internal/fold"
	"github.com/trivet/trivet/compiler/internal/forms"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/repeats"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// Build compiles functions for each target into one module, which can be called at once or saved as a .trivet file.
// The same functions, options and toolchains give the same bytes.
func Build(ctx context.Context, options Options, funcs ...*te.Func) (*runtime.Module, error) {
	parts, err := BuildParts(ctx, options, funcs...)
	if err != nil {
		return nil, err
	}
	return join(parts)
}

func join(parts []Part) (*runtime.Module, error) {
	hosts := make([]*runtime.Module, len(parts))
	for i, part := range parts {
		hosts[i] = part.Host
		for _, device := range part.Devices {
			if err := part.Host.Import(device); err != nil {
				return nil, err
			}
		}
	}
	return plan.Bundle(hosts...)
}

// Part is what one target compiles to. Host has the functions, and finds their kernels once it has imported Devices,
// or modules loaded from the files that they were saved to.
type Part struct {
	Target  string
	Host    *runtime.Module
	Devices []*runtime.Module
}

// BuildParts is Build without the last step, which joins the modules.
func BuildParts(ctx context.Context, options Options, funcs ...*te.Func) (parts []Part, err error) {
	defer reportPanic(&err)
	b := &build{Options: options, outcomes: map[outcomeKey]*ir.Func{}}
	b.folder.Heavy = foldByCompiling
	if b.funcs, err = nodesOf(funcs); err != nil {
		return nil, err
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	targets, err := options.targets(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.quantizeAll(ctx); err != nil {
		return nil, err
	}
	b.derive()
	if targets, err = b.settleVariants(ctx, targets); err != nil {
		return nil, err
	}
	if err := b.tune(ctx, targets); err != nil {
		return nil, err
	}
	jobs := make([]*job, len(targets))
	for i, t := range targets {
		if jobs[i], err = b.generate(ctx, t); err != nil {
			return nil, fmt.Errorf("compile for %s: %w", t.Name, err)
		}
		b.total += len(jobs[i].units)
	}
	b.warnOfUnusedRecords()
	finished := make([]Part, len(jobs))
	for i, j := range jobs {
		if finished[i], err = b.finish(ctx, j); err != nil {
			return nil, err
		}
	}
	return finished, nil
}

func reportPanic(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("this is a bug in Trivet's compiler, please report it: %v\n%s", fault, debug.Stack())
	}
}

// build is the state that the targets of one Build share.
type build struct {
	Options
	funcs       []*ir.Func
	flows       map[*ir.Func]*flow.Function // of those that have control flow
	forms       map[*ir.Func][]forms.Form
	outcomes    map[outcomeKey]*ir.Func
	warned      map[string]bool // of tensors that fit no family
	repeats     map[*ir.Func]map[*ir.Tensor]*repeats.Instance
	copies      cpu.Copies
	folder      fold.Folder
	done, total int                              // translation units
	choose      func(lowering) schedule.Schedule // nil takes the cost model's choice
	tuner       *tuner                           // nil without Tuning
}

type outcomeKey struct {
	of   *ir.Func
	pass string
}

// job is a target whose source has been generated.
type job struct {
	target   target.Target
	backend  backend
	assembly *host.Assembly
	units    []unit
	nests    []string // of the tensors that are scheduled by hand
}

// loops returns the loop IR of each kernel, under its symbol.
func (j *job) loops() string {
	return strings.Join(ir.Map(j.assembly.Kernels, func(k host.Kernel) string { return fmt.Sprintf("// %s\n%v", k.Symbol, k.Kernel) }), "\n")
}

func (b *build) generate(ctx context.Context, t target.Target) (*job, error) {
	if _, err := toolchain.Version(ctx, t); err != nil {
		return nil, err
	}
	j := b.newJob(t)
	if err := b.addAll(ctx, j); err != nil {
		return nil, err
	}
	if err := b.dump(fileName(t)+".loop", j.loops); err != nil {
		return nil, err
	}
	if err := b.dumpNests(j); err != nil {
		return nil, err
	}
	j.units = j.backend.units(j.assembly.Kernels)
	for i, u := range j.units {
		if err := b.dump(fmt.Sprintf("%s.%02d.%s", fileName(t), i, generators[t.Kind].extension), func() string { return u.source }); err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (b *build) newJob(t target.Target) *job {
	backend := generators[t.Kind].backend(b, t)
	return &job{target: t, backend: backend, assembly: host.New(t.Name, backend.encoder())}
}

func fileName(t target.Target) string { return strings.ReplaceAll(t.Name, ":", "-") }

// transform takes a function through a target's passes.
func (b *build) transform(ctx context.Context, t target.Target, fn *ir.Func, dumps bool) (_ *ir.Func, err error) {
	dump := func(number int, step string) error {
		if !dumps {
			return nil
		}
		return b.dump(fmt.Sprintf("%s.%s.%02d-%s.ir", fileName(t), fn.Name, number, step), fn.String)
	}
	if err := dump(0, "input"); err != nil {
		return nil, err
	}
	for i, p := range passes.For(b.forPasses(t)) {
		key := outcomeKey{fn, p.Name}
		if b.outcomes[key] == nil {
			if b.outcomes[key], err = runUntil(ctx, p, fn); err != nil {
				return nil, err
			}
		}
		fn = b.outcomes[key]
		if err := dump(i+1, p.Name); err != nil {
			return nil, err
		}
	}
	return fn, nil
}

// finish runs the toolchain, and folds the constants meanwhile.
func (b *build) finish(ctx context.Context, j *job) (Part, error) {
	part := Part{Target: j.target.Name}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		constants, err := b.folder.All(ctx, j.assembly.Constants)
		if err == nil {
			part.Host, err = plan.New(j.assembly.Plan, constants)
		}
		return err
	})
	group.Go(func() error {
		sources := ir.Map(j.units, func(u unit) string { return u.source })
		codes, err := toolchain.Compile(ctx, j.target, sources, toolchain.Options{Progress: func(int, int) {
			if b.done++; b.Progress != nil {
				b.Progress(b.done, b.total)
			}
		}})
		if err == nil {
			part.Devices, err = j.backend.modules(j.units, codes)
		}
		return err
	})
	err := group.Wait()
	return part, err
}
