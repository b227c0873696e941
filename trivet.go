// Package trivet runs compiled tensor programs on the CPU and on AMD, NVIDIA and Vulkan GPUs, with no Python, no
// compiler and no cgo.
//
//	model, err := trivet.Open("minilm.trivet")
//	defer model.Close()
//	outputs, err := model.Run(ctx, map[string]*ndarray.NDArray{"input_ids": ids, "attention_mask": mask})
//
// Modules come from the trivet command or from package compiler. A module is native code: open only those that
// you would run as programs. It runs on Linux, macOS and Windows, on amd64 and arm64; GPUs need Linux or Windows.
package trivet

import (
	"fmt"
	"io"
	"io/fs"

	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/runtime"
	_ "github.com/trivet/trivet/runtime/cpu"  // registers its device and loaders
	_ "github.com/trivet/trivet/runtime/cuda" // likewise
	"github.com/trivet/trivet/runtime/plan"
	_ "github.com/trivet/trivet/runtime/rocm"   // likewise
	_ "github.com/trivet/trivet/runtime/vulkan" // likewise
)

// Option changes how a model is opened.
type Option func(*options)

type options struct {
	device, function string
	threads          int
	noGraphs         bool
}

// WithDevice names the device to run on: "cpu", "rocm:0", "cuda:1", "vulkan:0" and so on. Without it, a model runs on the
// first GPU that it has code for, or else on the CPU; but if its code for a GPU's vendor fits none of those that
// are present, opening fails.
func WithDevice(name string) Option { return func(o *options) { o.device = name } }

// WithThreads limits each run on the CPU to n threads. Zero, the default, means all that are free in the
// process's budget, which is GOMAXPROCS.
func WithThreads(n int) Option { return func(o *options) { o.threads = n } }

// WithoutGraphs makes runs on a GPU launch their kernels one by one, where they would be captured as a graph and
// replayed. Use it if other code in the process calls HIP: while a capture lasts, HIP fails its synchronous calls.
func WithoutGraphs() Option { return func(o *options) { o.noGraphs = true } }

// WithFunction picks one of a module's functions. It is needed only if there are several.
func WithFunction(name string) Option { return func(o *options) { o.function = name } }

func gather(given []Option) (options, error) {
	var o options
	for _, option := range given {
		if option != nil {
			option(&o)
		}
	}
	if o.threads < 0 {
		return o, fmt.Errorf("cannot run on %d threads", o.threads)
	}
	return o, nil
}

// Open loads a .trivet file. The file is not needed afterwards, and may be replaced or deleted.
func Open(path string, options ...Option) (*Model, error) {
	model, err := container.ReadFile(path, func(source *io.SectionReader) (*Model, error) { return open(source, options) })
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return model, nil
}

// Load is Open for a file's contents, such as those of go:embed. It does not keep data.
func Load(data []byte, options ...Option) (*Model, error) {
	return open(container.FromBytes(data), options)
}

// OpenFS is Open for a file of a file system, such as an embed.FS.
func OpenFS(fsys fs.FS, name string, options ...Option) (*Model, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var model *Model
	source, err := container.FromFile(file)
	if err == nil {
		model, err = open(source, options)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return model, nil
}

func open(source *io.SectionReader, given []Option) (*Model, error) {
	o, err := gather(given)
	if err != nil {
		return nil, err
	}
	function, closer, err := plan.Open(source, o.function, o.device)
	if err != nil {
		return nil, err
	}
	return newModel(function, closer, o), nil
}

// FromModule returns the model for a module that was just compiled or loaded. Closing the model closes the module.
func FromModule(module *runtime.Module, options ...Option) (*Model, error) {
	o, err := gather(options)
	if err != nil {
		return nil, err
	}
	function, err := plan.Find(module, o.function, o.device)
	if err != nil {
		return nil, err
	}
	return newModel(function, module, o), nil
}
