package gpudevice

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// kernel is a function that is ready to launch on one device.
type kernel struct {
	*signature
	device *Device
	handle KernelHandle
	layout Layout
}

// residency is what a module has put on devices.
type residency struct {
	kernels sync.Map // kernelKey to *kernel
	mutex   sync.Mutex
	code    map[codeKey]CodeHandle
}

type kernelKey struct {
	device *Device
	name   string
}

type codeKey struct {
	device *Device
	start  *byte
}

func newResidency() *residency { return &residency{code: map[codeKey]CodeHandle{}} }

// kernel loads a kernel's code on a device at its first use there. A failure is not remembered: it may be for want of memory.
func (n *Node) kernel(device *Device, name string) (*kernel, error) {
	found, _ := n.resident.kernels.Load(kernelKey{device, name})
	if k, ok := found.(*kernel); ok {
		return k, nil
	}
	signature, err := n.signature(name)
	if err != nil {
		return nil, err
	}
	location, err := n.binary.Locate(name, device)
	if err != nil {
		return nil, err
	}
	k := &kernel{signature: signature, device: device}
	if location.Layout != nil {
		k.layout = *location.Layout
		if err := k.agreesWith(k.layout.Params); err != nil {
			return nil, err
		}
	}
	if err := n.resident.load(k, location); err != nil {
		return nil, err
	}
	n.resident.kernels.Store(kernelKey{device, name}, k)
	return k, nil
}

func (r *residency) load(k *kernel, location Location) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	d, key := k.device, codeKey{k.device, &location.Code[0]}
	return d.Alone(func() (err error) {
		code, loaded := r.code[key]
		if !loaded {
			if code, err = d.context.Load(location.Code); err != nil {
				return fmt.Errorf("load %s on %v: %w", location.Label, d, err)
			}
			r.code[key] = code
		}
		if k.handle, err = d.context.Kernel(code, k.name); err != nil {
			return fmt.Errorf("find kernel %q in %s: %w", k.name, location.Label, err)
		}
		if lister, ok := d.context.(ParamLister); ok {
			if sizes, known := lister.ParamSizes(k.handle); known && !slices.Equal(sizes, k.sizes) {
				return k.disagreement(sizes)
			}
		}
		return nil
	})
}

func (r *residency) unload() (err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for key, code := range r.code {
		d := key.device
		err = errors.Join(err, d.Alone(func() error {
			// A caller's stream may still be running the code. A fault there is that caller's to see.
			for stream := range d.streams {
				_ = d.context.Synchronize(stream)
			}
			return d.context.Unload(code)
		}))
	}
	return err
}

// maxBlock is the most threads that a block has on any GPU.
const maxBlock = 1024

func (k *kernel) maxDynamicShared() int { return k.device.MaxShared - k.layout.StaticShared }

// check refuses a launch that the device or the kernel cannot take, with more to say than a driver has.
func (k *kernel) check(l *Launch) error {
	d, threads, limit := k.device, 1, maxBlock
	if k.layout.MaxBlock > 0 {
		limit = min(limit, k.layout.MaxBlock)
	}
	for axis := range l.Grid {
		if l.Grid[axis] < 1 || l.Grid[axis] > d.MaxGrid[axis] {
			return fmt.Errorf("the grid is %v blocks, and %v takes 1 to %v", l.Grid, d.id, d.MaxGrid)
		}
		threads *= min(max(l.Block[axis], 0), limit+1)
	}
	_, isNVIDIA := d.context.(TensorMapper)
	switch {
	case threads < 1 || threads > limit:
		return fmt.Errorf("the block is %v threads, and the kernel takes 1 to %d in all", l.Block, limit)
	case len(k.layout.RequiredBlock) > 0 && !slices.Equal(k.layout.RequiredBlock, l.Block[:]):
		return fmt.Errorf("the block is %v threads, and the kernel was compiled for %v", l.Block, k.layout.RequiredBlock)
	case l.Shared < 0 || l.Shared > k.maxDynamicShared():
		return fmt.Errorf("the kernel needs %d bytes of shared memory and %d more at launch, and %v has %d for a block",
			k.layout.StaticShared, l.Shared, d.id, d.MaxShared)
	case !isNVIDIA && (l.Cooperative || l.Cluster != [3]int{}):
		return fmt.Errorf("%v has no cooperative launches or clusters", d.id)
	}
	return nil
}
