package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trivet/trivet/cmd/trivet/internal/peak"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// Peak is the most that a device was measured to do.
type Peak struct {
	GFLOPS float64 `json:"gflops"`
	Method string  `json:"method"` // how GFLOPS was measured, or why it could not be
	Copies []Copy  `json:"copies"` // smallest first
}

// Copy is the speed of copying memory, counting the bytes read and the bytes written.
type Copy struct {
	Bytes int64   `json:"bytes"`
	GBPS  float64 `json:"gbps"`
}

// bandwidth returns the speed of the largest copy within bytes, so that a kernel whose data fits a cache is
// held to that cache's speed.
func (p Peak) bandwidth(bytes int64) float64 {
	speed := p.Copies[0].GBPS
	for _, c := range p.Copies {
		if c.Bytes <= bytes {
			speed = c.GBPS
		}
	}
	return speed
}

func (p Peak) String() string {
	copies := make([]string, len(p.Copies))
	for i, c := range p.Copies {
		copies[i] = fmt.Sprintf("%.0f GB/s over %s", c.GBPS, humanize.IBytes(uint64(c.Bytes)))
	}
	arithmetic := p.Method
	if p.GFLOPS > 0 {
		arithmetic = fmt.Sprintf("%.0f GFLOP/s in %s", p.GFLOPS, p.Method)
	}
	return fmt.Sprintf("measured peak: %s\ncopies: %s", arithmetic, strings.Join(copies, ", "))
}

func measurePeak(ctx context.Context, f *plan.Function, threads int) (Peak, error) {
	if f.Device().Kind == ndarray.CPU {
		p := Peak{GFLOPS: peak.Arithmetic(f.Target(), threads), Method: "float32 multiply-adds held in registers"}
		for bytes := 256 << 10; bytes <= 64<<20; bytes *= 4 {
			p.Copies = append(p.Copies, Copy{int64(bytes), peak.Bandwidth(bytes, threads)})
		}
		return p, nil
	}
	speed, err := copyOn(ctx, f.Device())
	p := Peak{Copies: []Copy{speed}, Method: "a large float16 matrix product"}
	if err != nil {
		return p, err
	}
	if p.GFLOPS, err = arithmeticOn(ctx, f.Device(), f.Target()); err != nil {
		p.Method = "arithmetic was not measured: " + err.Error() // a machine that only serves has no compiler
	}
	return p, ctx.Err()
}

var peakSamples = runtime.TimeOptions{Repeat: 10, MinSample: time.Millisecond}

func copyOn(ctx context.Context, device ndarray.Device) (_ Copy, err error) {
	const half = 512 << 20 // beyond any cache, and long enough to hide the wait after each copy
	memory, err := ndarray.NewOn(device, ndarray.Uint8, 2, half)
	if err != nil {
		return Copy{}, err
	}
	defer func() { err = errors.Join(err, memory.Close()) }()
	src, _ := memory.Slice(0, 1) // both are in range
	dst, _ := memory.Slice(1, 2)
	move := func(ctx context.Context, _ []packed.Value) (packed.Value, error) {
		return packed.Value{}, ndarray.Copy(ctx, dst, src)
	}
	options := peakSamples
	options.Device = device
	timing, err := runtime.Time(ctx, move, nil, options)
	if err != nil {
		return Copy{}, err
	}
	return Copy{2 * half, 2 * half / float64(timing.Min())}, nil
}

// arithmeticOn starts small on Vulkan, whose device may be so slow that a large product would take minutes.
func arithmeticOn(ctx context.Context, device ndarray.Device, target string) (gflops float64, err error) {
	const small, large, slowGFLOPS = 512, 4096, 200
	if device.Kind == ndarray.Vulkan {
		if gflops, err = multiplyOn(ctx, device, target, small); err != nil || gflops < slowGFLOPS {
			return gflops, err
		}
	}
	return multiplyOn(ctx, device, target, large)
}

func multiplyOn(ctx context.Context, device ndarray.Device, target string, n int) (gflops float64, err error) {
	a, b := te.Placeholder("a", ndarray.Float16, te.Dims(n, n)...), te.Placeholder("b", ndarray.Float16, te.Dims(n, n)...)
	product := te.NewFunc("product", []*te.Tensor{a, b}, ops.MatMul(a, ops.Transpose(b, 1, 0)))
	module, err := compiler.Build(ctx, compiler.Options{Targets: []string{target}}, product)
	if err != nil {
		return 0, err
	}
	defer module.Close()
	f, err := plan.Find(module, "", device.String())
	if err != nil {
		return 0, err
	}
	zeros, err := ndarray.New(ndarray.Float16, n, n) // these draw the least power, so the clock stays high
	if err != nil {
		return 0, err
	}
	timing, err := f.Time(ctx, []*ndarray.NDArray{zeros, zeros}, make([]*ndarray.NDArray, 1), peakSamples)
	if err != nil {
		return 0, err
	}
	return float64(2*n*n*n) / float64(timing.Min()), nil
}
