package compiler

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/compiler/internal/tune"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
)

// Tuning makes Build choose schedules by measuring them. With the zero value, a cost model chooses.
type Tuning struct {
	// Records names a text file of the best schedules found so far, which Build follows for any target, with or
	// without its device. A search adds to the file as it goes, and takes up where the last one stopped.
	Records string
	// Budget is how long to search, for all kernels together; zero means not at all. Each device of this machine
	// searches for the target that it would run. A candidate whose result is not the interpreter's is dropped.
	Budget time.Duration
	// Progress is called as the search goes through its candidates. The budget may end it sooner.
	Progress func(done, total int)
	// Report is called for each distinct kernel of each target, once its schedule is settled.
	Report func(Choice)
}

// Choice is the schedule of one kernel.
type Choice struct {
	Target string
	// Kernel is the name, type and shape of what it computes.
	Kernel string
	// Schedule is a JSON object, whose fields differ between targets and releases.
	Schedule string
	// Tried is how many of the Candidates a search has been through, in this build or an earlier one.
	Tried, Candidates int
	// Device measured the Time of Schedule, and the Untuned time of the cost model's choice. It is "" if none did.
	Device        string
	Time, Untuned time.Duration
	// Problems says why this build's search dropped candidates, or could not run.
	Problems []error
}

// tuner is the state of Tuning in one Build.
type tuner struct {
	Tuning
	records  *tune.Records
	machines map[string]tune.Machine // by target
	tasks    map[taskKey]*tune.Task
	reported map[taskKey]bool
	matched  bool // some kernel has a record
	warnf    func(format string, args ...any)
}

type taskKey struct{ target, kernel string }

// tune searches if asked to, and has the build choose from the records.
func (b *build) tune(ctx context.Context, targets []target.Target) (err error) {
	if b.Tuning.Budget < 0 {
		return fmt.Errorf("the tuning budget is %v, and cannot be negative", b.Tuning.Budget)
	}
	if b.Tuning.Records == "" && b.Tuning.Budget == 0 && b.Tuning.Report == nil {
		return nil
	}
	u := &tuner{
		Tuning: b.Tuning, warnf: b.warnf,
		machines: map[string]tune.Machine{}, tasks: map[taskKey]*tune.Task{}, reported: map[taskKey]bool{},
	}
	if u.records, err = tune.Open(u.Records, u.Budget > 0); err != nil {
		return err
	}
	for _, warning := range u.records.Warnings {
		u.warnf("%s: %s", u.Records, warning)
	}
	b.choose, b.tuner = u.choose, u

	var runnable []*tune.Task
	for _, t := range targets {
		version, err := toolchain.Version(ctx, t)
		if err != nil {
			return fmt.Errorf("compile for %s: %w", t.Name, err)
		}
		device, name, absent := deviceFor(t, targets)
		u.machines[t.Name] = tune.Machine{Target: t.Name, Device: name, Compiler: "trivet " + release() + ", " + version}
		if u.Budget == 0 {
			continue
		}
		tasks, err := u.gather(ctx, b, t, device)
		if err != nil {
			return fmt.Errorf("compile for %s: %w", t.Name, err)
		}
		for _, task := range tasks {
			if absent != nil {
				task.Dropped = []error{absent}
			} else {
				runnable = append(runnable, task)
			}
		}
	}
	if u.Progress == nil {
		u.Progress = func(int, int) {}
	}
	return tune.Search(ctx, u.records, runnable, u.Budget, u.Progress)
}

// gather returns a task for each distinct kernel that has a choice of schedules.
func (u *tuner) gather(ctx context.Context, b *build, t target.Target, device ndarray.Device) (tasks []*tune.Task, err error) {
	j := b.newJob(t)
	collect := &build{Options: b.Options, funcs: b.funcs, flows: b.flows, forms: b.forms, outcomes: b.outcomes}
	collect.Warn = nil // generating goes over the same functions again
	collect.choose = func(s lowering) schedule.Schedule {
		if len(s.candidates) == 1 || !s.own[s.tensor] {
			return s.candidates[0]
		}
		kernel := s.isolate()
		key := taskKey{t.Name, kernelKey(kernel, b.precisionOn(t))}
		if u.tasks[key] == nil {
			u.tasks[key] = &tune.Task{
				Kernel: key.kernel, Note: s.note(), Machine: u.machines[t.Name], Candidates: s.candidates,
				Open: func(ctx context.Context) (tune.Bench, error) {
					return openBench(ctx, kernel, t, b.Options, device)
				},
			}
			tasks = append(tasks, u.tasks[key])
		}
		u.tasks[key].Work += tune.Work(kernel)
		return s.candidates[0]
	}
	err = collect.addAll(ctx, j)
	return tasks, err
}

// choose follows the records.
func (u *tuner) choose(s lowering) schedule.Schedule {
	if !s.own[s.tensor] {
		return s.candidates[0]
	}
	key := taskKey{s.target.Name, kernelKey(s.isolate(), s.precision)}
	record, position := u.records.Choose(key.kernel, u.machines[key.target], s.candidates)
	if u.reported[key] {
		return s.candidates[position]
	}
	u.reported[key] = true
	ignored := u.records.Ignored(key.kernel, u.machines[key.target], s.candidates)
	if ignored != nil {
		u.warnf("%s: ignored the tuning record of %q for %s, since the kernel cannot have the schedule %.200q: tune again",
			u.Records, s.note(), key.target, ignored.Schedule)
	}
	if ignored != nil || record.Kernel != "" {
		u.matched = true
	}
	if u.Report != nil {
		choice := Choice{
			Target: key.target, Kernel: s.note(), Schedule: s.candidates[position].String(),
			Tried: record.Tried, Candidates: len(s.candidates),
			Device: record.Device, Time: time.Duration(record.Time), Untuned: time.Duration(record.Untuned),
		}
		if task := u.tasks[key]; task != nil {
			choice.Problems = task.Dropped
		}
		u.Report(choice)
	}
	return s.candidates[position]
}

// warnOfUnusedRecords follows the choice of every schedule. Models and targets may share a file, so only one that
// serves no kernel at all is a mistake.
func (b *build) warnOfUnusedRecords() {
	if u := b.tuner; u != nil && u.Budget == 0 && u.records.Len() > 0 && !u.matched {
		u.warnf("%s: ignored every tuning record, since each is for another target, model, shape or precision: tune again", u.Records)
	}
}

// kernelKey adds the precision, since tf32 changes a GPU's kernels and none of their types.
func kernelKey(kernel *ir.Func, precision string) string {
	if precision == "" || precision == "f32" {
		return tune.Key(kernel)
	}
	return tune.Key(kernel) + "-" + precision
}

// isolate returns the tensor's kernel as a function.
func (s lowering) isolate() *ir.Func {
	var absorbed []*ir.Tensor
	for _, k := range s.lowerer.Lower(s.tensor, s.candidates[0]) {
		absorbed = append(absorbed, k.Absorbed...)
	}
	return tune.Isolate(s.fn, s.tensor, absorbed)
}

func (s lowering) note() string {
	return fmt.Sprintf("%s: %v%s", s.tensor.Name, s.tensor.Type, ir.ShapeString(s.tensor.Shape))
}

// deviceFor returns the first device that, given all the targets, would run t.
func deviceFor(t target.Target, all []target.Target) (device ndarray.Device, name string, err error) {
	rivals := slices.DeleteFunc(slices.Clone(all), func(other target.Target) bool { return other.Kind != t.Kind })
	names := ir.Map(rivals, func(t target.Target) string { return t.Name })
	if driver, err := launch.DriverFor(t.Kind); err == nil {
		devices, _ := driver.Devices() // trivet devices says why there is none
		for id, info := range devices {
			if best, err := driver.Pick(id, names); err == nil && names[best] == t.Name {
				return ndarray.Device{Kind: t.Kind, ID: id}, info.Name, nil
			}
		}
	}
	return device, "", errors.New("not searched: no device here would run this target")
}

// release returns the version of Trivet that is linked into this program.
func release() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/trivet/trivet" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
