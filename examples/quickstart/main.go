// Command quickstart takes one layer of a network all the way: it writes convolution + bias + ReLU as tensor
// expressions, compiles them for every target that this machine has a toolchain for, saves the module, loads it
// through the registry, runs it on the best device, checks it against plain Go, and times it.
//
//	go run ./examples/quickstart
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/te"
)

// A layer from ResNet's first stage.
const channels, size, window = 64, 56, 3

// layer returns y = max(conv2d(x, weights) + bias, 0), for any number of images.
func layer(weights, biases *ndarray.NDArray) *te.Func {
	x := te.Placeholder("x", ndarray.Float32, te.Size("batch"), te.Const(channels), te.Const(size), te.Const(size))
	w, b := te.Constant("w", weights), te.Constant("b", biases)
	zero, one := te.Const(0), te.Const(1)

	shape := te.Shape{x.Dim(0), x.Dim(1), te.Const(size + 2), te.Const(size + 2)}
	padded := te.Compute("padded", shape, func(n, c, i, j te.Expr) te.Expr {
		inside := i.Ge(one).And(i.Le(te.Const(size))).And(j.Ge(one)).And(j.Le(te.Const(size)))
		return te.Select(inside, x.At(n, c, i.Sub(one), j.Sub(one)), zero)
	})
	y := te.Compute("y", x.Shape(), func(n, k, i, j te.Expr) te.Expr {
		sum := te.Sum(te.Dims(channels, window, window), func(c, r, s te.Expr) te.Expr {
			return padded.At(n, c, i.Add(r), j.Add(s)).Mul(w.At(k, c, r, s))
		})
		return sum.Add(b.At(k)).Max(zero)
	})
	return te.NewFunc("conv2d", []*te.Tensor{x}, y).Typical(map[string]int{"batch": 1})
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	folder, err := os.MkdirTemp("", "quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder) //nolint:errcheck // a stray temporary folder does no harm
	path := filepath.Join(folder, "conv2d.trivet")

	p, err := newProblem()
	if err != nil {
		return err
	}
	if err := build(ctx, out, layer(p.weights, p.biases), path); err != nil {
		return err
	}
	module, err := load(path)
	if err != nil {
		return err
	}
	defer module.Close()

	model, err := trivet.FromModule(module)
	if err != nil {
		return err
	}
	outputs, err := model.Run(ctx, map[string]*ndarray.NDArray{"x": p.image})
	if err != nil {
		return err
	}
	largest, err := p.check(outputs["y"])
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "ran on %v with the code for %s: it matches plain Go within %.1e\n", model.Device(), model.Target(), largest)
	return measure(ctx, out, module, model.Device(), p.image)
}

// build compiles fn for every kind of target that it can, and saves the module. No GPU is needed for that.
func build(ctx context.Context, out io.Writer, fn *te.Func, path string) error {
	var targets []string
	for _, toolchain := range compiler.Toolchains(ctx) {
		if toolchain.Err != nil && toolchain.Kind != "cpu" {
			fmt.Fprintf(out, "leaving out %s: %v\n", toolchain.Kind, toolchain.Err)
			continue
		}
		targets = append(targets, toolchain.Target)
	}
	module, err := compiler.Build(ctx, compiler.Options{Targets: targets}, fn)
	if err != nil {
		return err
	}
	defer module.Close()
	fmt.Fprintf(out, "compiled conv2d + bias + ReLU for %s\n", strings.Join(targets, ", "))
	return module.SaveToFile(path, "")
}

// load does what runtime.LoadFile does, the long way: a loader is a packed function like any other.
func load(path string) (*runtime.Module, error) {
	loader, err := registry.Get("module.loadfile_trivet")
	if err != nil {
		return nil, err
	}
	result, err := loader.Call(path)
	if err != nil {
		return nil, err
	}
	return packed.As[*runtime.Module](result)
}

// measure times the module's packed function, which takes its input and then its output, both on the device.
func measure(ctx context.Context, out io.Writer, module *runtime.Module, device ndarray.Device, image *ndarray.NDArray) error {
	conv2d, err := module.Func("conv2d")
	if err != nil {
		return err
	}
	x, err := image.To(ctx, device)
	if err != nil {
		return err
	}
	defer x.Close()
	y, err := ndarray.NewOn(device, ndarray.Float32, image.Shape()...)
	if err != nil {
		return err
	}
	defer y.Close()
	timing, err := runtime.Time(ctx, conv2d, []packed.Value{packed.Array(x), packed.Array(y)}, runtime.TimeOptions{Device: device})
	if err != nil {
		return err
	}
	const flops = 2 * channels * channels * window * window * size * size
	_, err = fmt.Fprintf(out, "%.3f ms a call, %.0f GFLOP/s\n", timing.Min().Seconds()*1e3, flops/timing.Min().Seconds()/1e9)
	return err
}
