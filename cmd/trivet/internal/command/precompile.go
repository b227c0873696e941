package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/opspec"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// SingleTargets replaces each name that could stand for several targets with the one that its first device runs.
// With no names it returns the target of the device or, for "", of this machine's first GPU or else its CPU.
func SingleTargets(names []string, device string) ([]string, error) {
	if len(names) == 0 {
		target, err := TargetFor(cmp.Or(device, bestDevice()))
		return []string{target}, err
	}
	return ir.Map(names, func(name string) string {
		vendor := strings.ToLower(strings.TrimSpace(name))
		isBare := slices.ContainsFunc(launch.Hardware(), func(k launch.Kind) bool { return k.Device.String() == vendor })
		if target, err := TargetFor(vendor); err == nil && isBare {
			return target
		}
		return name // the compiler says what is wrong with it
	}), nil
}

func bestDevice() string {
	for _, gpu := range launch.GPUs() {
		if devices, _ := devicesOf(gpu.Device); len(devices) > 0 && devices[0].PassedOver() == "" {
			return gpu.Device.String()
		}
	}
	return "cpu"
}

// Compiled is an action of a spec, compiled for one target.
type Compiled struct {
	*opspec.Action
	Module                  *runtime.Module
	Precision, CPUPrecision string
	Choices                 []compiler.Choice
}

// Measure describes the code and, if there is a device for it, checks and times it. The device "" means any that fits.
func (c Compiled) Measure(ctx context.Context, device string) (*Measurement, error) {
	m, err := c.describe()
	if err != nil {
		return nil, err
	}
	if device == "" {
		if device = deviceRunning(m.Target); device == "" {
			m.NotTimed = "this machine has no device for " + m.Target
			return m, nil
		}
	}
	f, err := plan.Find(c.Module, "", device)
	if err != nil {
		return nil, err
	}
	m.Device = f.Device().String()
	named, err := c.RandomInputs()
	if err != nil {
		return nil, err
	}
	inputs := ir.Map(f.Signature().Inputs, func(p plan.Param) *ndarray.NDArray { return named[p.Name] })
	outputs := make([]*ndarray.NDArray, 1)
	if err := f.Run(ctx, inputs, outputs); err != nil {
		return nil, err
	}
	if m.Check, err = c.check(ctx, named, outputs[0], f.Device()); err != nil {
		return nil, err
	}
	if f.Device().Kind == ndarray.ROCmEmulator {
		m.NotTimed = "the emulator gives no timings"
		return m, nil
	}
	timing, err := timeBatches(ctx, f, inputs, outputs, c.Iterations)
	if err != nil {
		return nil, err
	}
	nanoseconds := float64(max(timing.Median(), 1))
	m.Speed = &Speed{
		MedianMS: milliseconds(timing.Median()), MinMS: milliseconds(timing.Min()), MaxMS: milliseconds(timing.Max()),
		Runs: timing.Number * len(timing.Samples), GFLOPS: float64(m.Flops) / nanoseconds, GBPS: float64(m.Bytes) / nanoseconds,
	}
	return m, nil
}

// deviceRunning returns "" if no real device runs the target.
func deviceRunning(target string) string {
	vendor, _, _ := strings.Cut(target, ":")
	device, err := ndarray.ParseDevice(vendor)
	if err != nil {
		return ""
	}
	driver, err := launch.DriverFor(device.Kind)
	if err != nil {
		return ""
	}
	devices, _ := driver.Devices() // trivet devices says why there is none
	for device.ID = range devices {
		if _, err := driver.Pick(device.ID, []string{target}); err == nil {
			return device.String()
		}
	}
	return ""
}

func (c Compiled) check(ctx context.Context, inputs map[string]*ndarray.NDArray, got *ndarray.NDArray, device ndarray.Device) (*Checked, error) {
	fn, err := (*ir.Handle)(c.Func).Func()
	if err != nil {
		return nil, err
	}
	reference, err := verify.NewReference(ctx, fn, inputs)
	if err != nil {
		return nil, fmt.Errorf("the interpreter: %w", err)
	}
	difference, err := reference.Compare(got)
	if err != nil {
		return nil, err
	}
	if device.Kind == ndarray.CPU {
		c.Precision = c.CPUPrecision
	}
	if difference.Error > verify.Tolerance(c.Precision, got.DType()) {
		return nil, fmt.Errorf("the result differs from the interpreter's: %v", difference)
	}
	return &Checked{Elements: reference.Len(), Of: got.Len(), Error: difference.Error}, nil
}

// timeBatches times ten batches of iterations launches. A slow operator gets shorter batches, which add up to
// at least iterations.
func timeBatches(ctx context.Context, f *plan.Function, inputs, outputs []*ndarray.NDArray, iterations int) (runtime.Timing, error) {
	const batches, longestBatch = 10, 50 * time.Millisecond
	once, err := f.Time(ctx, inputs, outputs, runtime.TimeOptions{Repeat: 1, Number: 1})
	if err != nil {
		return once, err
	}
	number := min(int(longestBatch/max(once.Min(), 1))+1, iterations)
	return f.Time(ctx, inputs, outputs, runtime.TimeOptions{Number: number, Repeat: max(min(batches, iterations), (iterations+number-1)/number)})
}

// describe fills in what needs no device.
func (c Compiled) describe() (*Measurement, error) {
	m := &Measurement{Action: c.Kind, Operator: c.Operator, Output: c.Output, Schedules: []Schedule{}}
	for _, module := range c.Module.Tree() {
		var err error
		switch node := module.Node().(type) {
		case interface{ Plan() *program.Plan }:
			err = m.addPlan(node.Plan())
		case interface{ Code() cpu.Code }:
			m.CodeBytes += len(node.Code().Library)
		case *gpudevice.Node:
			err = m.addCode(node.DeviceCode().Format, node.DeviceCode().Code)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, choice := range c.Choices {
		m.Schedules = append(m.Schedules, Schedule{
			Kernel: choice.Kernel, Schedule: json.RawMessage(choice.Schedule), Tried: choice.Tried, Candidates: choice.Candidates,
		})
	}
	return m, nil
}

func (m *Measurement) addPlan(p *program.Plan) error {
	f := &p.Functions[0]
	sizes, err := f.Evaluate(nil)
	if err != nil {
		return err
	}
	m.Target = p.Target
	for _, step := range f.Steps {
		l := Launch{Name: step.Name, Blocks: 1, Threads: 1, LocalBytes: sizes[step.Local]}
		for axis, blocks := range step.Grid {
			l.Blocks, l.Threads = l.Blocks*sizes[blocks], l.Threads*max(step.Block[axis], 1)
		}
		if step.Extern || l.Blocks > 0 && sizes[step.When] != 0 {
			m.Launches, m.Flops = append(m.Launches, l), m.Flops+sizes[step.Flops]
		}
	}
	if len(m.Launches) == 0 {
		return errors.New("the operator lowers to no kernel, so there is nothing to time: give it an output that has elements")
	}
	for _, param := range slices.Concat(f.Inputs, f.Outputs) {
		bytes := int64(param.DType.Size())
		for _, extent := range param.Shape {
			bytes *= sizes[extent]
		}
		m.Bytes += bytes
	}
	return nil
}

func (m *Measurement) addCode(format string, code []byte) error {
	if m.CodeBytes += len(code); format != "hsaco" {
		return nil
	}
	fat, err := codeobject.Read(code)
	if err == nil {
		m.CodeObjects = append(m.CodeObjects, describeCode(fat)...)
	}
	return err
}
