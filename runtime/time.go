package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
)

// TimeOptions says how [Time] measures. Its zero value suits most functions on the CPU.
type TimeOptions struct {
	// Device is where the function runs. On a GPU it is timed with events, on the context's stream or a new one.
	Device ndarray.Device
	// Repeat is the least number of samples: 10 if zero.
	Repeat int
	// Span keeps sampling going until this much time has passed.
	Span time.Duration
	// Number is the calls in each sample: if zero, enough to take MinSample.
	Number int
	// MinSample is 10 ms if zero.
	MinSample time.Duration
}

// Timing is what [Time] measured.
type Timing struct {
	Number  int             // calls in each sample
	Samples []time.Duration // the mean time of a call in each, fastest first
}

// Min returns the fastest sample.
func (t Timing) Min() time.Duration { return t.sample(0) }

// Max returns the slowest sample.
func (t Timing) Max() time.Duration { return t.sample(len(t.Samples) - 1) }

// Median returns the middle sample, or the mean of the middle two.
func (t Timing) Median() time.Duration {
	return (t.sample((len(t.Samples)-1)/2) + t.sample(len(t.Samples)/2)) / 2
}

func (t Timing) sample(i int) time.Duration {
	if len(t.Samples) == 0 { // as comes with an error
		return 0
	}
	return t.Samples[i]
}

// Time is the time evaluator: it calls f once to warm it up, then measures repeated calls.
func Time(ctx context.Context, f packed.Func, args []packed.Value, options TimeOptions) (_ Timing, err error) {
	if options.Repeat < 0 || options.Number < 0 || options.MinSample < 0 || options.Span < 0 {
		return Timing{}, fmt.Errorf("time options %+v: none may be negative", options)
	}
	stream, given := ndarray.StreamFrom(ctx, options.Device).(launch.Stream)
	if !given {
		if stream, err = launch.NewStream(options.Device); err != nil {
			return Timing{}, err
		}
		defer func() { err = errors.Join(err, stream.Close()) }()
		ctx = ndarray.WithStream(ctx, stream)
	}
	sample := func(calls int) (time.Duration, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return stream.Time(func() error {
			for range calls {
				if _, err := f.Invoke(ctx, args); err != nil {
					return err
				}
			}
			return nil
		})
	}

	if _, err := sample(1); err != nil {
		return Timing{}, err
	}
	timing := Timing{Number: options.Number}
	if timing.Number == 0 {
		if timing.Number, err = callsToFill(cmp.Or(options.MinSample, 10*time.Millisecond), sample); err != nil {
			return Timing{}, err
		}
	}
	for start := time.Now(); len(timing.Samples) < cmp.Or(options.Repeat, 10) || time.Since(start) < options.Span; {
		elapsed, err := sample(timing.Number)
		if err != nil {
			return Timing{}, err
		}
		timing.Samples = append(timing.Samples, elapsed/time.Duration(timing.Number))
	}
	slices.Sort(timing.Samples)
	return timing, nil
}

func callsToFill(span time.Duration, sample func(calls int) (time.Duration, error)) (int, error) {
	const most = 1 << 24 // a function that queues nothing takes no time on a GPU's clock
	for calls := 1; ; calls *= 2 {
		if elapsed, err := sample(calls); err != nil || elapsed >= span || calls == most {
			return calls, err
		}
	}
}
