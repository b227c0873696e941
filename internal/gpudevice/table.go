package gpudevice

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	modules "github.com/trivet/trivet/runtime"
)

// table runs a stretch of a plan. A graph fixes its addresses, and capturing one costs several
// runs, so a set of addresses is launched kernel by kernel once, and captured if it comes again.
type table struct {
	nodes   []*Node // that hold its kernels
	device  *Device
	steps   []step
	used    []int // the bases that the steps refer to
	graphs  *graphCache
	cleanup runtime.Cleanup
}

type step struct {
	kernel *kernel
	launch Launch
	args   []launch.Arg
}

func (n *Node) NewTable(id ndarray.Device, launches []launch.Launch) (launch.Table, error) {
	device, err := n.vendor.Open(id)
	if err != nil {
		return nil, err
	}
	t := &table{device: device, steps: make([]step, len(launches))}
	for i, l := range launches {
		holder := n
		if other, ok := l.Library.(*Node); ok {
			holder = other
		}
		if !slices.Contains(t.nodes, holder) {
			t.nodes = append(t.nodes, holder)
		}
		if t.steps[i], err = holder.newStep(device, l); err != nil {
			return nil, fmt.Errorf("launch %s: %w", l.Kernel, err)
		}
		for _, arg := range l.Args {
			t.used = append(t.used, arg.Base)
		}
	}
	slices.Sort(t.used)
	t.used = slices.Clone(slices.Compact(t.used))
	if capturer, ok := device.context.(Capturer); ok && len(launches) > 1 {
		t.graphs = &graphCache{device: device, capturer: capturer}
		t.cleanup = runtime.AddCleanup(t, func(graphs *graphCache) { _ = graphs.close() }, t.graphs)
	}
	return t, nil
}

func (n *Node) newStep(device *Device, l launch.Launch) (step, error) {
	if !n.guard.Enter() {
		return step{}, modules.ErrClosed
	}
	defer n.guard.Leave()
	k, err := n.kernel(device, l.Kernel)
	if err != nil {
		return step{}, err
	}
	sizes := make([]int, len(l.Args))
	for i, arg := range l.Args {
		sizes[i] = 8
		if arg.Map != nil {
			sizes[i] = TensorMapSize
		}
	}
	if !slices.Equal(sizes, k.sizes) {
		return step{}, fmt.Errorf("the plan passes arguments of %v bytes, and the kernel takes %v: were they compiled together?", sizes, k.sizes)
	}
	s := step{kernel: k, args: l.Args, launch: Launch{
		Kernel: k.handle, Grid: [3]int{int(l.Grid[0]), int(l.Grid[1]), int(l.Grid[2])}, Block: l.Block,
		Shared: int(l.Local), Args: make([]byte, k.size), Offsets: k.offsets, Overlap: l.Overlap,
	}}
	err = k.check(&s.launch)
	if err != nil && s.launch.Shared > k.maxDynamicShared() { // the module was compiled for a larger GPU of this generation
		err = fmt.Errorf("%w: %s", err, n.vendor.describe(device.id, device.Info).Remedy())
	}
	return s, err
}

func (t *table) Run(ctx context.Context, bases []uintptr) error {
	for i, n := range t.nodes {
		if !n.guard.Enter() {
			leave(t.nodes[:i])
			return modules.ErrClosed
		}
	}
	defer leave(t.nodes)
	return t.device.Queue(ctx, func(s *Stream) error {
		if t.graphs == nil || s.handle == 0 || !launch.UsesGraphs(ctx) { // a caller's default stream cannot be captured
			return t.launchEach(ctx, bases, s.handle)
		}
		graph, err := t.graphs.graphFor(bases, t.used, func(stream StreamHandle) error { return t.launchEach(ctx, bases, stream) })
		if err != nil {
			return err
		}
		if graph == 0 {
			return t.launchEach(ctx, bases, s.handle)
		}
		return t.graphs.capturer.LaunchGraph(graph, s.handle)
	})
}

func leave(nodes []*Node) {
	for _, n := range nodes {
		n.guard.Leave()
	}
}

func (t *table) launchEach(ctx context.Context, bases []uintptr, stream StreamHandle) error {
	for i := range t.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		s := &t.steps[i]
		err := s.bind(bases)
		if err == nil {
			err = t.device.context.Launch(ctx, &s.launch, stream)
		}
		if err != nil {
			return fmt.Errorf("launch %s: %w", s.kernel.name, err)
		}
	}
	return nil
}

// bind fills in the step's arguments for one run.
func (s *step) bind(bases []uintptr) error {
	for i, arg := range s.args {
		dst, m := s.launch.Args[s.launch.Offsets[i]:], arg.Map
		if m == nil {
			binary.LittleEndian.PutUint64(dst, arg.Resolve(bases))
			continue
		}
		mapper, ok := s.kernel.device.context.(TensorMapper)
		if !ok {
			return fmt.Errorf("%v has no tensor maps", s.kernel.device.id)
		}
		encoded, err := mapper.EncodeTensorMap(&TensorMap{Address: Pointer(arg.Resolve(bases)), TensorMap: *m})
		if err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		copy(dst, encoded[:])
	}
	return nil
}

func (t *table) Close() error {
	if t.graphs == nil {
		return nil
	}
	t.cleanup.Stop()
	return t.graphs.close()
}
