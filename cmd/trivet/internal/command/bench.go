package command

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
)

// Timing is how long a function takes on one set of inputs.
type Timing struct {
	Function string  `json:"function"`
	Device   string  `json:"device"`
	Target   string  `json:"target"`
	Threads  int     `json:"threads,omitempty"`
	Inputs   []Array `json:"inputs"`
	Runs     int     `json:"runs"`
	MinMS    float64 `json:"min_ms"`
	MedianMS float64 `json:"median_ms"`
	MaxMS    float64 `json:"max_ms"`
	*Profile
}

// Bench times f for about span, with its arguments on its device.
func Bench(ctx context.Context, f *plan.Function, inputs []*ndarray.NDArray, span time.Duration) (*Timing, error) {
	signature := f.Signature()
	// A sample of a millisecond dwarfs the cost of reading either clock.
	options := runtime.TimeOptions{Repeat: 5, MinSample: time.Millisecond, Span: span}
	measured, err := f.Time(ctx, inputs, make([]*ndarray.NDArray, len(signature.Outputs)), options)
	if err != nil {
		return nil, err
	}
	timing := &Timing{
		Function: signature.Name, Device: f.Device().String(), Target: f.Target(), Inputs: []Array{},
		Runs:  measured.Number * len(measured.Samples),
		MinMS: milliseconds(measured.Min()), MedianMS: milliseconds(measured.Median()), MaxMS: milliseconds(measured.Max()),
	}
	for i, param := range signature.Inputs {
		timing.Inputs = append(timing.Inputs, Array{Name: param.Name, DType: param.DType.String(), Shape: inputs[i].Shape()})
	}
	return timing, nil
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Print writes the timing for people.
func (t *Timing) Print(w io.Writer) error {
	if t.Profile != nil {
		if err := t.print(w); err != nil {
			return err
		}
	}
	fmt.Fprintf(w, "%s on %s (%s", printable(t.Function), t.Device, printable(t.Target))
	if t.Threads > 0 {
		fmt.Fprintf(w, ", %s", count(t.Threads, "thread"))
	}
	fmt.Fprintln(w, ")")
	for _, input := range t.Inputs {
		fmt.Fprintf(w, "  %s  %s%v\n", printable(input.Name), input.DType, input.Shape)
	}
	_, err := fmt.Fprintf(w, "min %.4g ms, median %.4g ms, max %.4g ms, over %d runs\n", t.MinMS, t.MedianMS, t.MaxMS, t.Runs)
	return err
}
