package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

// A driver allocates slowly, and may allow only 4,096 allocations. So memory is taken in blocks of these sizes, and
// whatever is larger than half a block has one to itself.
const (
	arrayBlock    = 64 << 20
	pinnedBlock   = 32 << 20
	argumentBlock = 1 << 20

	// alignment is that of every address. No device asks more of a descriptor's offset.
	alignment = 256
)

func alignUp(n uint64) uint64 { return (n + alignment - 1) &^ (alignment - 1) }

// span is a range of device addresses.
type span struct{ start, size uint64 }

func (s span) end() uint64 { return s.start + s.size }

func spanAt(s span, address uint64) int {
	if address >= s.start && address < s.end() {
		return 0
	}
	return cmp.Compare(s.start, address)
}

// block is one allocation of the driver's, with one buffer over all of it.
type block struct {
	span
	memory, buffer uintptr
	host           []byte // nil unless it is mapped
	free, used     []span // each in order
}

// take finds room for size bytes in the first gap that has it.
func (b *block) take(size uint64) (span, bool) {
	at := slices.IndexFunc(b.free, func(gap span) bool { return gap.size >= size })
	if at < 0 {
		return span{}, false
	}
	taken := span{b.free[at].start, size}
	if b.free[at] = (span{taken.end(), b.free[at].size - size}); b.free[at].size == 0 {
		b.free = slices.Delete(b.free, at, at+1)
	}
	at, _ = slices.BinarySearchFunc(b.used, taken.start, spanAt)
	b.used = slices.Insert(b.used, at, taken)
	return taken, true
}

// give is the reverse of take. It joins the gaps on either side.
func (b *block) give(address uint64) bool {
	at, found := slices.BinarySearchFunc(b.used, address, spanAt)
	if !found || b.used[at].start != address {
		return false
	}
	gap := b.used[at]
	b.used = slices.Delete(b.used, at, at+1)
	first, _ := slices.BinarySearchFunc(b.free, address, spanAt)
	last := first
	if last < len(b.free) && b.free[last].start == gap.end() {
		gap.size += b.free[last].size
		last++
	}
	if first > 0 && b.free[first-1].end() == gap.start {
		first--
		gap = span{b.free[first].start, b.free[first].size + gap.size}
	}
	b.free = slices.Replace(b.free, first, last, gap)
	return true
}

// region is the memory from an address to the end of its allocation.
type region struct {
	span
	block *block
}

func (r region) offset() uint64 { return r.start - r.block.start }

func (r region) bytes() []byte { return r.block.host[r.offset():][:r.size:r.size] }

// heap hands out one kind of memory.
type heap struct {
	device    *device
	blockSize uint64
	kinds     []uint32 // the properties that its memory may have, best first

	mutex  sync.RWMutex
	blocks []*block // in order of address
}

func (h *heap) init(d *device, blockSize uint64, kinds ...uint32) {
	h.device, h.blockSize, h.kinds = d, blockSize, kinds
}

func (h *heap) alloc(bytes int) (region, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	size := alignUp(uint64(bytes))
	shares := size <= h.blockSize/2
	for i := 0; shares && i < len(h.blocks); i++ {
		if taken, ok := h.blocks[i].take(size); ok {
			return region{taken, h.blocks[i]}, nil
		}
	}
	capacity := size
	if shares {
		capacity = h.blockSize
	}
	b, err := h.newBlock(capacity)
	if errors.Is(err, gpudevice.ErrOutOfMemory) && shares {
		b, err = h.newBlock(size)
	}
	if err != nil {
		return region{}, err
	}
	at, _ := h.search(b.start)
	h.blocks = slices.Insert(h.blocks, at, b)
	taken, _ := b.take(size)
	return region{taken, b}, nil
}

func (h *heap) search(address uint64) (int, bool) {
	return slices.BinarySearchFunc(h.blocks, address, func(b *block, address uint64) int { return spanAt(b.span, address) })
}

// free keeps one empty block, so that a loop which allocates and frees does not reach the driver.
func (h *heap) free(address uint64) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	at, found := h.search(address)
	if !found || !h.blocks[at].give(address) {
		return fmt.Errorf("address %#x is not the start of an allocation", address)
	}
	b := h.blocks[at]
	isSpare := func(other *block) bool { return other != b && len(other.used) == 0 }
	if len(b.used) == 0 && (b.free[0].size != h.blockSize || slices.ContainsFunc(h.blocks, isSpare)) {
		h.blocks = slices.Delete(h.blocks, at, at+1)
		h.device.destroyBlock(b)
	}
	return nil
}

// find returns the region at a device address.
func (h *heap) find(address uint64) (region, bool) {
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	at, found := h.search(address)
	if !found {
		return region{}, false
	}
	b := h.blocks[at]
	if at, found = slices.BinarySearchFunc(b.used, address, spanAt); !found {
		return region{}, false
	}
	return region{span{address, b.used[at].end() - address}, b}, true
}

// findHost returns the region of data, if that is this heap's memory.
func (h *heap) findHost(data []byte) (region, bool) {
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	for _, b := range h.blocks {
		offset := uint64(uintptr(unsafe.Pointer(&data[0])) - uintptr(unsafe.Pointer(&b.host[0])))
		if offset < b.size && uint64(len(data)) <= b.size-offset {
			return region{span{b.start + offset, uint64(len(data))}, b}, true
		}
	}
	return region{}, false
}

func (h *heap) newBlock(capacity uint64) (*block, error) {
	d := h.device
	size := capacity + alignment // the buffer's own address may be less aligned
	if limit := min(d.v11.maxMemoryAllocationSize, d.v13.maxBufferSize); size > limit {
		return nil, fmt.Errorf("the driver allocates at most %d bytes at once: %w", limit-alignment, gpudevice.ErrOutOfMemory)
	}
	b := &block{span: span{size: size}}
	if err := h.back(b); err != nil {
		d.destroyBlock(b)
		return nil, err
	}
	info := bufferDeviceAddressInfo{sType: typeBufferDeviceAddressInfo, buffer: b.buffer}
	b.start = uint64(d.api.bufferAddress.Value(d.handle, uintptr(unsafe.Pointer(&info))))
	b.free = []span{{alignUp(b.start), capacity}}
	return b, nil
}

// back gives a block its buffer and its memory.
func (h *heap) back(b *block) (err error) {
	d := h.device
	const usage = usageSource | usageDestination | usageUniform | usageStorage | usageAddress
	if b.buffer, err = create(d, &d.api.createBuffer, &bufferCreateInfo{sType: typeBuffer, size: b.size, usage: usage}); err != nil {
		return err
	}
	var needs memoryRequirements
	d.api.requirements.Status(d.handle, b.buffer, uintptr(unsafe.Pointer(&needs)))
	for _, kind := range h.kinds {
		if b.memory, err = d.allocate(needs, kind); err == nil {
			break
		}
	}
	if err == nil {
		err = d.api.bindMemory.Call(d.handle, b.buffer, b.memory, 0)
	}
	if err != nil || h.kinds[0]&memoryVisible == 0 {
		return err
	}
	var host *byte
	if err = d.api.mapMemory.Call(d.handle, b.memory, 0, uintptr(b.size), 0, uintptr(unsafe.Pointer(&host))); err == nil {
		b.host = unsafe.Slice(host, b.size)
	}
	return err
}

// allocate takes the first type of memory that has the properties. Drivers list the plainest first.
func (d *device) allocate(needs memoryRequirements, properties uint32) (uintptr, error) {
	for index, t := range d.memory.memoryTypes[:d.memory.memoryTypeCount] {
		if needs.memoryTypeBits>>index&1 == 0 || t.propertyFlags&properties != properties {
			continue
		}
		if needs.size > d.memory.memoryHeaps[t.heapIndex].size {
			return 0, gpudevice.ErrOutOfMemory
		}
		return create(d, &d.api.allocateMemory, &memoryAllocateInfo{
			sType: typeMemoryAllocateInfo, allocationSize: needs.size, memoryTypeIndex: uint32(index),
			pNext: unsafe.Pointer(&memoryAllocateFlagsInfo{sType: typeMemoryAllocateFlagsInfo, flags: allocateAddress}),
		})
	}
	return 0, fmt.Errorf("the device has no memory with the properties %#x", properties)
}

func (d *device) destroyBlock(b *block) {
	d.destroy(&d.api.destroyBuffer, b.buffer)
	d.destroy(&d.api.freeMemory, b.memory)
}

// locate returns the region at an address, which must have size bytes.
func (d *device) locate(address gpudevice.Pointer, size int) (region, error) {
	r, found := d.local.find(uint64(address))
	if !found {
		r, found = d.pinned.find(uint64(address))
	}
	if !found || r.size < uint64(size) {
		return region{}, fmt.Errorf("no array of this device holds addresses %#x to %#x", address, address+gpudevice.Pointer(size-1))
	}
	return r, nil
}

func (d *device) Alloc(size int) (gpudevice.Pointer, error) {
	r, err := d.local.alloc(size)
	return gpudevice.Pointer(r.start), err
}

func (d *device) Free(address gpudevice.Pointer) error {
	d.finish()
	return d.local.free(uint64(address))
}

func (d *device) AllocPinned(size int) (gpudevice.Pinned, error) {
	r, err := d.pinned.alloc(size)
	if err != nil {
		return gpudevice.Pinned{}, err
	}
	return gpudevice.Pinned{Bytes: r.bytes()[:size], Address: gpudevice.Pointer(r.start)}, nil
}

func (d *device) FreePinned(pinned gpudevice.Pinned) error {
	d.finish()
	return d.pinned.free(uint64(pinned.Address))
}
