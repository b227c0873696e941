package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/quantize"
	"github.com/trivet/trivet/internal/cpuvariant"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/verify"
)

// Calibration gives [Options.Quantize] inputs like those that the module will get. They run on this machine's CPU,
// whatever the targets are.
type Calibration struct {
	// Samples give convolutions, and with "fp8" matmuls too, the ranges of their inputs. If there are several functions,
	// each takes the samples that have its inputs' names.
	Samples []Sample
	// Report, if set, is told how far each output is from the unquantised function's on the samples.
	Report func(Deviation)
}

// Deviation is how far a quantised function's output is from the original's.
type Deviation struct {
	Function, Output string
	// Runs counts the runs that it was measured over.
	Runs int
	// RMS is the root mean square of the differences, as a fraction of that of the original's values. Largest is the
	// largest difference, as a fraction of their largest magnitude. Both are infinite if the shapes differ, or if NaNs
	// and infinities are not in the same places.
	RMS, Largest float64
}

func (o Options) checkQuantize() error {
	switch formats := []quantize.Format{"", quantize.Int8, quantize.Int4, quantize.FP8}; {
	case !slices.Contains(formats, quantize.Format(o.Quantize)):
		return fmt.Errorf("unknown type %q for Options.Quantize: want int8, int4 or fp8", o.Quantize)
	case o.Quantize == "" && len(o.Calibration.Samples) > 0:
		return errors.New("the samples of Options.Calibration serve only to quantise: choose int8, int4 or fp8 with Options.Quantize")
	}
	return nil
}

// quantizeAll replaces each function with its quantised one.
func (b *build) quantizeAll(ctx context.Context) error {
	if b.Quantize == "" {
		return nil
	}
	runs, err := runsOf(b.funcs, b.Calibration.Samples)
	if err != nil {
		return err
	}
	for i, fn := range b.funcs {
		if b.funcs[i], err = b.quantize(ctx, fn, runs[fn]); err != nil {
			return fmt.Errorf("quantise %q: %w", fn.Name, err)
		}
	}
	return nil
}

func (b *build) quantize(ctx context.Context, fn *ir.Func, runs []run) (*ir.Func, error) {
	p := quantize.New(fn, quantize.Format(b.Quantize), len(runs) > 0)
	if err := b.accountForLeft(p, len(runs) > 0); err != nil {
		return nil, err
	}
	if err := calibrate(ctx, p, runs); err != nil {
		return nil, err
	}
	outcome, err := p.Apply(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range outcome.NonFinite {
		b.warnf("the weights %q hold a NaN or an infinity, and stay in floats", name)
	}
	if outcome.Weights == 0 {
		b.warnf("Options.Quantize changes nothing in %q: it has no matmul, convolution or embedding with float weights to quantise", fn.Name)
	}
	if b.Calibration.Report != nil && len(runs) > 0 {
		err = measure(ctx, fn, outcome.Func, runs, b.Calibration.Report)
	}
	return outcome.Func, err
}

// accountForLeft warns of convolutions that have no range. If they are most of the work, and samples would help, it refuses.
func (b *build) accountForLeft(p *quantize.Plan, hasSamples bool) error {
	const most = 0.5
	const remedy = "give some real inputs with Options.Calibration"
	if len(p.Left) == 0 {
		return nil
	}
	left := fmt.Sprintf("%d, with %.2g%% of the multiplications", len(p.Left), 100*p.LeftShare)
	switch {
	case hasSamples:
		b.warnf("convolutions inside a branch or a loop cannot be calibrated, and stay in floats (%s)", left)
	case p.LeftShare > most:
		return errors.New("its convolutions need the ranges of their inputs: " + remedy)
	default:
		b.warnf("convolutions stay in floats (%s), as they need the ranges of their inputs: %s", left, remedy)
	}
	return nil
}

// calibrate runs the portable variant, so that the module's bytes do not depend on the processor that compiled it.
func calibrate(ctx context.Context, p *quantize.Plan, runs []run) error {
	fn := p.Probe()
	if fn == nil {
		return nil
	}
	probe, err := newSampler(ctx, fn, cpuvariant.Portable)
	if err != nil {
		return err
	}
	defer probe.close()
	for _, r := range runs {
		found, err := r.on(ctx, probe)
		if err == nil {
			err = p.Observe(found)
		}
		if err != nil {
			return r.failed(err)
		}
	}
	return nil
}

// measure reports the deviation of each output.
func measure(ctx context.Context, original, quantised *ir.Func, runs []run, report func(Deviation)) error {
	reference, err := newSampler(ctx, original, "native")
	if err != nil {
		return err
	}
	defer reference.close()
	subject, err := newSampler(ctx, quantised, "native")
	if err != nil {
		return err
	}
	defer subject.close()
	distances := make([]verify.Distance, len(original.Outputs))
	for _, r := range runs {
		want, err := r.on(ctx, reference)
		if err != nil {
			return r.failed(err)
		}
		got, err := r.on(ctx, subject)
		for i := 0; err == nil && i < len(got); i++ {
			err = distances[i].Add(want[i], got[i])
		}
		if err != nil {
			return r.failed(err)
		}
	}
	for i, d := range distances {
		report(Deviation{original.Name, original.Outputs[i].Name, len(runs), d.RMS(), d.Largest()})
	}
	return nil
}

// newSampler compiles a function that is to run on the samples.
func newSampler(ctx context.Context, fn *ir.Func, variant string) (localFunc, error) {
	sampler, err := buildLocal(ctx, fn, "cpu:"+variant)
	if err != nil {
		return localFunc{}, fmt.Errorf("to run the samples: %w", err)
	}
	return sampler, nil
}
