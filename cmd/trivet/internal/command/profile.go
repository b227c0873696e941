package command

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/plan"
)

// Profile is where a run's time goes.
type Profile struct {
	Kernels []KernelProfile `json:"kernels"`
	Peak    Peak            `json:"peak"`
}

// KernelProfile is one step of a run.
type KernelProfile struct {
	Name    string   `json:"name"`
	Sources []string `json:"sources"`
	MS      float64  `json:"ms"`
	Share   float64  `json:"share"`
	GFLOPS  float64  `json:"gflops"`
	GBPS    float64  `json:"gbps"`
	// OfPeak is the larger of its fractions of the peak arithmetic and the peak bandwidth, and Bound says which.
	OfPeak float64 `json:"of_peak"`
	Bound  string  `json:"bound"`
}

// NewProfile times each step of f, rounds times over, and sets it beside what the device can do at best.
func NewProfile(ctx context.Context, f *plan.Function, inputs []*ndarray.NDArray, rounds, threads int) (*Profile, error) {
	steps, err := f.Profile(ctx, inputs, rounds)
	if err != nil {
		return nil, err
	}
	peak, err := measurePeak(ctx, f, threads)
	if err != nil {
		return nil, fmt.Errorf("measure the peak of %v: %w", f.Device(), err)
	}
	return newProfile(steps, peak), nil
}

func newProfile(steps []plan.StepProfile, peak Peak) *Profile {
	var total time.Duration
	for _, step := range steps {
		total += max(step.Time, 1)
	}
	p := &Profile{Peak: peak, Kernels: []KernelProfile{}}
	for _, step := range steps {
		nanoseconds := float64(max(step.Time, 1))
		k := KernelProfile{
			Name: step.Name, Sources: append([]string{}, step.Sources...), MS: milliseconds(step.Time), Share: nanoseconds / float64(total),
			GFLOPS: float64(step.Flops) / nanoseconds, GBPS: float64(step.Bytes) / nanoseconds,
		}
		k.OfPeak, k.Bound = k.GBPS/peak.bandwidth(step.Bytes), "memory"
		if peak.GFLOPS > 0 && k.GFLOPS/peak.GFLOPS > k.OfPeak {
			k.OfPeak, k.Bound = k.GFLOPS/peak.GFLOPS, "compute"
		}
		p.Kernels = append(p.Kernels, k)
	}
	return p
}

func (p *Profile) print(w io.Writer) error {
	table := newTable(w)
	fmt.Fprintln(table, "kernel\tms\tshare\tGFLOP/s\tGB/s\tof peak\tsources")
	total := 0.0
	for _, k := range p.Kernels {
		total += k.MS
		fmt.Fprintf(table, "%s\t%.4f\t%4.1f%%\t%.1f\t%.1f\t%3.0f%% %s\t%s\n",
			printable(k.Name), k.MS, 100*k.Share, k.GFLOPS, k.GBPS, 100*k.OfPeak, k.Bound, abridge(k.Sources))
	}
	fmt.Fprintf(table, "%s\t%.4f\n", count(len(p.Kernels), "step"), total)
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%v\n\n", p.Peak)
	return err
}

// abridge keeps a table's rows short. JSON has all the names.
func abridge(names []string) string {
	const most = 6
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, printable(name))
	}
	if len(names) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(shown, ", ")
}
