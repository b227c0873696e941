package gpudevice

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/trivet/trivet/ndarray"
	modules "github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

// function is a kernel as a packed function: its arguments, then its launch sizes.
type function struct {
	*signature
	node *Node
	// forms has the ways to give launch sizes, which differ in how many there are.
	forms []modules.LaunchTags
	usage string
}

// bareForms are the launch sizes of a kernel that no function table describes.
var bareForms = [][]string{
	{"blockIdx.x", "threadIdx.x"},
	{"blockIdx.x", "threadIdx.x", "tir.use_dyn_shared_memory"},
	{"blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z"},
	{"blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z", "tir.use_dyn_shared_memory"},
}

const bareUsage = "the grid and the block (one size each, or three each), then optionally the bytes of dynamic LDS"

func (n *Node) Func(name string) (packed.Func, error) {
	info, ok := n.functions[name]
	if !ok {
		return nil, nil
	}
	signature, err := n.signature(name)
	if err != nil {
		return nil, err
	}
	f, forms := &function{signature: signature, node: n, usage: bareUsage}, bareForms
	if info != nil {
		f.usage, forms = fmt.Sprintf("the launch sizes for %v", info.LaunchTags), [][]string{info.LaunchTags}
	}
	for _, form := range forms {
		tags, err := modules.ParseLaunchTags(form)
		if err != nil {
			return nil, fmt.Errorf("kernel %q: %w", name, err)
		}
		f.forms = append(f.forms, tags)
	}
	return func(ctx context.Context, args []packed.Value) (packed.Value, error) {
		if err := f.call(ctx, args); err != nil {
			return packed.Value{}, fmt.Errorf("call %s: %w", name, err)
		}
		return packed.Value{}, nil
	}, nil
}

func (f *function) call(ctx context.Context, args []packed.Value) error {
	launch, err := f.launchFor(args)
	if err != nil {
		return err
	}
	var first *ndarray.NDArray
	for i, value := range args[:len(f.types)] {
		if value.Kind() != packed.KindArray || f.types[i] != paramHandle {
			if err := f.put(launch.Args, i, value); err != nil {
				return fmt.Errorf("argument %d: %w", i, err)
			}
			continue
		}
		array, _ := packed.As[*ndarray.NDArray](value)
		if err := array.Acquire(); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		defer array.Release()
		if first == nil {
			first = array
		} else if array.Device() != first.Device() {
			return fmt.Errorf("argument %d is on %v, but an earlier one is on %v", i, array.Device(), first.Device())
		}
		binary.LittleEndian.PutUint64(launch.Args[f.offsets[i]:], uint64(array.Address()))
	}

	device, err := f.node.vendor.Open(f.deviceFor(ctx, first))
	if err != nil {
		return err
	}
	k, err := f.node.kernel(device, f.name)
	if err != nil {
		return err
	}
	launch.Kernel = k.handle
	if err := k.check(launch); err != nil {
		return err
	}
	defer runtime.KeepAlive(f.node)
	return device.Queue(ctx, func(s *Stream) error { return device.context.Launch(ctx, launch, s.handle) })
}

// launchFor reads the launch sizes, and leaves room for the arguments.
func (f *function) launchFor(args []packed.Value) (*Launch, error) {
	for _, tags := range f.forms {
		if len(args) != len(f.types)+tags.Count() {
			continue
		}
		params, err := tags.Params(args[len(f.types):])
		launch := &Launch{
			Grid: params.Grid, Block: params.Block, Shared: params.SharedBytes,
			Args: make([]byte, f.size), Offsets: f.offsets,
			Overlap: params.Dependent, Cooperative: params.Cooperative, RequiredBlock: params.RequiredBlock,
		}
		if single := [3]int{1, 1, 1}; params.PreferredCluster != single {
			launch.Cluster, launch.PreferredCluster = params.Cluster, params.PreferredCluster
		} else if params.Cluster != single {
			launch.Cluster = params.Cluster
		}
		return launch, err
	}
	return nil, fmt.Errorf("want the kernel's %d arguments, then %s; got %d values in all", len(f.types), f.usage, len(args))
}

// deviceFor returns the device of the call's arrays or, if it has only addresses, of its stream.
func (f *function) deviceFor(ctx context.Context, array *ndarray.NDArray) ndarray.Device {
	if array != nil {
		return array.Device()
	}
	const maxDevices = 64
	for id := range maxDevices {
		for _, kind := range f.node.vendor.Devices {
			if device := (ndarray.Device{Kind: kind, ID: id}); ndarray.StreamFrom(ctx, device) != nil {
				return device
			}
		}
	}
	return ndarray.Device{Kind: f.node.vendor.Devices[0]}
}
