package codeobject

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// Kernel is one entry point of a code object: its metadata and its descriptor.
type Kernel struct {
	Name   string `msgpack:".name"`
	Symbol string `msgpack:".symbol"` // of the descriptor
	// Args has the explicit arguments, then the hidden ones that the runtime fills.
	Args         []Arg `msgpack:".args"`
	KernargSize  int   `msgpack:".kernarg_segment_size"`
	KernargAlign int   `msgpack:".kernarg_segment_align"`
	LDSSize      int   `msgpack:".group_segment_fixed_size"`   // static bytes for each workgroup
	ScratchSize  int   `msgpack:".private_segment_fixed_size"` // bytes for each work-item
	MaxBlockSize int   `msgpack:".max_flat_workgroup_size"`
	// RequiredBlock is the only workgroup size that the kernel accepts, if there is one.
	RequiredBlock []int `msgpack:".reqd_workgroup_size"`
	WaveSize      int   `msgpack:".wavefront_size"`
	SGPRs         int   `msgpack:".sgpr_count"`
	VGPRs         int   `msgpack:".vgpr_count"`
	AGPRs         int   `msgpack:".agpr_count"`
	SGPRSpills    int   `msgpack:".sgpr_spill_count"`
	VGPRSpills    int   `msgpack:".vgpr_spill_count"`

	Descriptor Descriptor `msgpack:"-"`
	// Entry is the address of the first instruction, in the code object's own address space.
	Entry uint64 `msgpack:"-"`
}

// Arg is one kernel argument. The metadata has no types: a float and an int look alike.
type Arg struct {
	Name   string `msgpack:".name"` // often empty
	Offset int    `msgpack:".offset"`
	Size   int    `msgpack:".size"`
	Kind   string `msgpack:".value_kind"` // "by_value", "global_buffer", "hidden_block_count_x"...
}

// Hidden reports whether the runtime fills the argument, not the caller.
func (a Arg) Hidden() bool { return strings.HasPrefix(a.Kind, "hidden_") }

// ExplicitArgs returns the arguments that a caller passes.
func (k *Kernel) ExplicitArgs() []Arg {
	return slices.DeleteFunc(slices.Clone(k.Args), Arg.Hidden)
}

// maxKernargSize is far above the 4 KiB that HIP allows.
const maxKernargSize = 1 << 20

func (k *Kernel) checkArgs() error {
	if k.KernargSize < 0 || k.KernargSize > maxKernargSize {
		return fmt.Errorf("its arguments take %d bytes, and the limit is %d", k.KernargSize, maxKernargSize)
	}
	end := 0
	for i, arg := range k.Args {
		if arg.Offset < end || arg.Size < 0 || arg.Offset > k.KernargSize || arg.Size > k.KernargSize-arg.Offset {
			return fmt.Errorf("argument %d (%d bytes at %d) overlaps another or is outside the %d bytes of arguments",
				i, arg.Size, arg.Offset, k.KernargSize)
		}
		end = arg.Offset + arg.Size
	}
	return nil
}

const descriptorSize = 64

// Descriptor is the record from which the hardware starts a kernel's waves.
type Descriptor struct {
	LDSSize, ScratchSize, KernargSize uint32
	// EntryOffset leads from the descriptor to the first instruction.
	EntryOffset int64
	// Rsrc1, Rsrc2 and Rsrc3 are the COMPUTE_PGM_RSRC registers.
	Rsrc1, Rsrc2, Rsrc3 uint32
	Properties          Properties
	// PreloadLength dwords of the arguments, from dword PreloadOffset, arrive in SGPRs.
	PreloadLength, PreloadOffset int
}

// Properties are a descriptor's flags. The first seven each ask for user SGPRs, which come in this order.
type Properties uint16

// The properties.
const (
	ScratchBuffer   Properties = 1 << iota // 4 SGPRs
	DispatchPointer                        // 2
	QueuePointer                           // 2
	KernargPointer                         // 2
	DispatchID                             // 2
	FlatScratchInit                        // 2
	ScratchSize                            // 1

	Wave32       Properties = 1 << 10
	DynamicStack Properties = 1 << 11
)

func decodeDescriptor(data []byte) Descriptor {
	le := binary.LittleEndian
	preload := int(le.Uint16(data[58:]))
	return Descriptor{
		LDSSize:       le.Uint32(data),
		ScratchSize:   le.Uint32(data[4:]),
		KernargSize:   le.Uint32(data[8:]),
		EntryOffset:   int64(le.Uint64(data[16:])),
		Rsrc3:         le.Uint32(data[44:]),
		Rsrc1:         le.Uint32(data[48:]),
		Rsrc2:         le.Uint32(data[52:]),
		Properties:    Properties(le.Uint16(data[56:])),
		PreloadLength: preload & 0x7f,
		PreloadOffset: preload >> 7,
	}
}

// UsesScratch reports whether waves get private memory.
func (d *Descriptor) UsesScratch() bool { return d.Rsrc2&1 != 0 }

// UserSGPRs returns the number of SGPRs that come before the workgroup ids.
func (d *Descriptor) UserSGPRs() int { return int(d.Rsrc2 >> 1 & 0x1f) }

// WorkgroupID reports whether the workgroup's id along an axis, 0 to 2, arrives in an SGPR.
func (d *Descriptor) WorkgroupID(axis int) bool { return d.Rsrc2>>(7+axis)&1 != 0 }

// WorkgroupInfo reports whether an SGPR describing the wave follows the workgroup ids.
func (d *Descriptor) WorkgroupInfo() bool { return d.Rsrc2>>10&1 != 0 }

// WorkitemAxes returns how many axes of the work-item's id arrive in VGPRs.
func (d *Descriptor) WorkitemAxes() int { return int(d.Rsrc2>>11&3) + 1 }

// AccumOffset returns where the accumulation registers start, on gfx90a and gfx942.
func (d *Descriptor) AccumOffset() int { return (int(d.Rsrc3&0x3f) + 1) * 4 }
