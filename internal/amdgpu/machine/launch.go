package machine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// DefaultBudget is how many instructions a workgroup may run before it is taken never to end.
const DefaultBudget = 1 << 29

// Launch is one call of a kernel.
type Launch struct {
	Grid, Block [3]int // in workgroups, and in work-items
	DynamicLDS  int    // bytes
	Args        []byte // the explicit arguments, laid out as the kernel's metadata says
	Budget      int64  // zero means DefaultBudget
}

// dispatch is a launch in progress.
type dispatch struct {
	Launch
	kernel  *Kernel
	threads int                     // in a workgroup
	scratch int                     // bytes for each work-item
	initial [scalarRegisters]uint32 // what every wave starts with, before its workgroup's id
	shadows shadows
}

// dynamicStack is the scratch memory added for a kernel that cannot tell how much it needs.
const dynamicStack = 16 << 10

// Launch runs the kernel to its end. After an error, memory holds whatever had been written by then.
func (k *Kernel) Launch(ctx context.Context, launch Launch) error {
	if err := k.launch(ctx, launch); err != nil {
		return fmt.Errorf("kernel %q: %w", k.Name, err)
	}
	return nil
}

func (k *Kernel) launch(ctx context.Context, launch Launch) error {
	d := &dispatch{Launch: launch, kernel: k, scratch: int(k.Descriptor.ScratchSize)}
	d.threads, d.Budget = d.Block[0]*d.Block[1]*d.Block[2], cmp.Or(d.Budget, DefaultBudget)
	if err := d.check(); err != nil {
		return err
	}
	if k.Descriptor.Properties&codeobject.DynamicStack != 0 {
		d.scratch += dynamicStack
	}
	m := k.module.machine
	packet, err := m.Alloc(packetSize + k.KernargSize)
	if err != nil {
		return err
	}
	defer func() { _ = m.Free(packet) }() // just allocated
	if err := d.prepare(m.allocationAt(packet)); err != nil {
		return err
	}

	d.shadows.bySlot = map[uint64]*shadow{}
	defer func() {
		for _, s := range d.shadows.bySlot {
			s.forget()
		}
	}()
	total := int64(d.Grid[0]) * int64(d.Grid[1]) * int64(d.Grid[2])
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(total, int64(runtime.GOMAXPROCS(0))) {
		group.Go(func() error {
			w := newWorker(d)
			defer w.release()
			for n := next.Add(1) - 1; n < total; n = next.Add(1) - 1 {
				plane := n / int64(d.Grid[0])
				id := [3]int{int(n % int64(d.Grid[0])), int(plane % int64(d.Grid[1])), int(plane / int64(d.Grid[1]))}
				if err := w.runGroup(ctx, id, n); err != nil {
					return fmt.Errorf("workgroup %v: %w", id, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// MaxGrid is the most workgroups along each axis.
var MaxGrid = [3]int{math.MaxInt32, 1 << 16, 1 << 16}

func (d *dispatch) check() error {
	k := d.kernel
	for axis, limit := range MaxGrid {
		if d.Block[axis] < 1 || d.Block[axis] > MaxBlockSize || d.Grid[axis] < 1 || d.Grid[axis] > limit ||
			int64(d.Grid[axis])*int64(d.Block[axis]) > math.MaxUint32 {
			return fmt.Errorf("a grid of %v workgroups of %v work-items is outside the device's limits", d.Grid, d.Block)
		}
	}
	explicit := 0
	for _, arg := range k.ExplicitArgs() {
		explicit = arg.Offset + arg.Size
	}
	switch limit := min(cmp.Or(k.MaxBlockSize, MaxBlockSize), MaxBlockSize); {
	case d.threads > limit:
		return fmt.Errorf("a workgroup has %d work-items, and the kernel allows %d", d.threads, limit)
	case len(k.RequiredBlock) > 0 && !slices.Equal(k.RequiredBlock, d.Block[:]):
		return fmt.Errorf("a workgroup is %v, and the kernel requires %v", d.Block, k.RequiredBlock)
	case d.DynamicLDS < 0 || int64(d.DynamicLDS) > MaxLDS-int64(k.Descriptor.LDSSize):
		return fmt.Errorf("it needs %d+%d bytes of LDS, and the device has %d", k.Descriptor.LDSSize, d.DynamicLDS, MaxLDS)
	case k.Descriptor.ScratchSize > maxScratch:
		return fmt.Errorf("it needs %d bytes of scratch memory for each work-item, and the limit is %d", k.Descriptor.ScratchSize, maxScratch)
	case len(d.Args) < explicit:
		return fmt.Errorf("it takes %d bytes of arguments, and was given %d", explicit, len(d.Args))
	}
	return nil
}

// packetSize is the size of an HSA dispatch packet. The arguments follow it.
const packetSize = 64

// prepare writes the dispatch packet and the arguments, and works out the user SGPRs.
func (d *dispatch) prepare(memory window) error {
	clear(memory.data)
	packet, args := memory.data[:packetSize], memory.data[packetSize:]
	dimensions := 1
	hidden := map[string]int{"dynamic_lds_size": d.DynamicLDS, "shared_base": sharedAperture >> 32, "private_base": privateAperture >> 32}
	for axis, letter := range "xyz" {
		little.PutUint16(packet[4+2*axis:], uint16(d.Block[axis]))
		little.PutUint32(packet[12+4*axis:], uint32(d.Grid[axis]*d.Block[axis]))
		hidden["block_count_"+string(letter)], hidden["group_size_"+string(letter)] = d.Grid[axis], d.Block[axis]
		if d.Grid[axis]*d.Block[axis] > 1 {
			dimensions = axis + 1
		}
	}
	hidden["grid_dims"] = dimensions
	little.PutUint16(packet[2:], uint16(dimensions))
	little.PutUint32(packet[24:], uint32(d.scratch))
	little.PutUint32(packet[28:], uint32(d.ldsSize()))
	little.PutUint64(packet[40:], memory.base+packetSize)
	for _, arg := range d.kernel.Args {
		if name, isHidden := strings.CutPrefix(arg.Kind, "hidden_"); isHidden {
			copy(args[arg.Offset:][:arg.Size], little.AppendUint64(nil, uint64(hidden[name])))
		} else {
			copy(args[arg.Offset:][:arg.Size], d.Args[arg.Offset:])
		}
	}
	return d.setUserSGPRs(memory.base, args)
}

func (d *dispatch) ldsSize() int { return int(d.kernel.Descriptor.LDSSize) + d.DynamicLDS }

func (d *dispatch) setUserSGPRs(packet uint64, args []byte) error {
	descriptor := &d.kernel.Descriptor
	pointer := func(address uint64) []uint32 { return []uint32{uint32(address), uint32(address >> 32)} }
	var user []uint32
	for property, values := range [][]uint32{ // in the order of the descriptor's property bits
		{0, 0, 0, addsLaneID}, pointer(packet), pointer(0), pointer(packet + packetSize), {0, 0}, {0, 0}, {uint32(d.scratch)},
	} {
		if descriptor.Properties>>property&1 != 0 {
			user = append(user, values...)
		}
	}
	for i := range descriptor.PreloadLength {
		var word [4]byte
		copy(word[:], args[min(4*(descriptor.PreloadOffset+i), len(args)):])
		user = append(user, little.Uint32(word[:]))
	}
	if len(user) > descriptor.UserSGPRs() {
		return fmt.Errorf("its descriptor is damaged: it asks for %d user SGPRs and has room for %d", len(user), descriptor.UserSGPRs())
	}
	for i := range d.initial {
		d.initial[i] = poison
	}
	copy(d.initial[:], user)
	return nil
}
