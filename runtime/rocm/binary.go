package rocm

import (
	"fmt"
	"os"
	"strings"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/catalog"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// fatBinary is a module's code, indexed by kernel.
type fatBinary struct {
	names []string
	// holders has, for each kernel, a bundle of all the code objects that hold it.
	holders map[string]*codeobject.Bundle
}

func newBinary(fat *codeobject.FatBinary) (*fatBinary, error) {
	objects := fat.Objects()
	if len(objects) == 0 {
		var ids []string
		for _, entry := range fat.Bundles[0].Entries {
			ids = append(ids, entry.ID)
		}
		return nil, fmt.Errorf("the bundle holds %q, and no AMD machine code: compile it with --offload-arch=gfx942 or the like", ids)
	}
	b := &fatBinary{holders: map[string]*codeobject.Bundle{}}
	for _, object := range objects {
		for i := range object.Kernels {
			name := object.Kernels[i].Name
			if b.holders[name] == nil {
				b.names, b.holders[name] = append(b.names, name), new(codeobject.Bundle)
			}
			b.holders[name].Entries = append(b.holders[name].Entries, codeobject.Entry{Object: object})
		}
	}
	return b, nil
}

func (b *fatBinary) Kernels() []string { return b.names }

func (b *fatBinary) Layout(kernel string) *gpudevice.Layout {
	return layoutOf(b.holders[kernel].Entries[0].Object.Kernel(kernel))
}

func layoutOf(kernel *codeobject.Kernel) *gpudevice.Layout {
	layout := &gpudevice.Layout{MaxBlock: kernel.MaxBlockSize, RequiredBlock: kernel.RequiredBlock, StaticShared: int(kernel.Descriptor.LDSSize)}
	for _, arg := range kernel.ExplicitArgs() {
		layout.Params = append(layout.Params, gpudevice.Param{Offset: arg.Offset, Size: arg.Size, Pointer: arg.Kind == "global_buffer"})
	}
	return layout
}

// Locate picks the code itself. Given code that does not fit, HIP says only "no binary for GPU", or aborts.
func (b *fatBinary) Locate(kernel string, device *gpudevice.Device) (gpudevice.Location, error) {
	target, err := codeobject.ParseTarget(device.Arch)
	if err != nil {
		return gpudevice.Location{}, fmt.Errorf("%v is not supported: %w", device, err)
	}
	holders := b.holders[kernel]
	object := holders.Best(target)
	if object == nil {
		held := (&codeobject.FatBinary{Bundles: []codeobject.Bundle{*holders}}).Targets()
		return gpudevice.Location{}, vendor.Mismatch(held, device.ID(), device.Info)
	}
	label := fmt.Sprintf("code object v%d for %v", object.Version, object.Target)
	if len(object.Undefined) > 0 {
		return gpudevice.Location{}, fmt.Errorf("the %s uses %q, which it does not define: link it with the library that does", label, object.Undefined)
	}
	return gpudevice.Location{Code: object.Data, Label: label, Layout: layoutOf(object.Kernel(kernel))}, nil
}

func targetFor(device gpudevice.Info) string {
	processor, _, _ := strings.Cut(device.Arch, ":")
	if _, known := catalog.AMD[processor]; !known {
		return ""
	}
	return "rocm:" + processor
}

func pick(device gpudevice.Info, targets []string) int {
	want, err := codeobject.ParseTarget(device.Arch)
	if err != nil {
		return -1
	}
	candidates := make([]codeobject.Target, len(targets))
	for i, target := range targets {
		candidates[i], _ = codeobject.ParseTarget(strings.TrimPrefix(target, "rocm:")) // the zero target fits nothing
	}
	return want.Pick(candidates)
}

func overrideNote(device ndarray.Device) string {
	const name = "HSA_OVERRIDE_GFX_VERSION"
	if version := os.Getenv(name); version != "" && device.Kind == ndarray.ROCm {
		return fmt.Sprintf("%s=%s is set, so the GPU may be posing as another: unset it to see the real one", name, version)
	}
	return ""
}
