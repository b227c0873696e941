package vulkan

import (
	"unsafe"
)

// recording is a command buffer, with what its commands refer to. It has a pool to itself, so it needs no lock.
type recording struct {
	device       *device
	pool, buffer uintptr

	commands int
	last     stage // of the last command, if no barrier follows it yet

	arguments       []region
	descriptorPools []uintptr
	setsLeft        int // in the last pool
	buffersLeft     int
}

// stage is a part of the device that touches memory.
type stage struct{ mask, reads, writes uint32 }

var (
	computing    = stage{stageCompute, accessShaderRead, accessShaderWrite}
	transferring = stage{stageTransfer, accessTransferRead, accessTransferWrite}
	everything   = stage{
		stageCompute | stageTransfer | stageHost,
		accessShaderRead | accessTransferRead | accessHostRead,
		accessShaderWrite | accessTransferWrite | accessHostWrite,
	}
)

func (d *device) newRecording() (r *recording, err error) {
	r = &recording{device: d}
	if r.pool, err = create(d, &d.api.createCommandPool, &commandPoolCreateInfo{sType: typeCommandPool, queueFamilyIndex: d.family}); err != nil {
		return nil, err
	}
	info := commandBufferAllocateInfo{sType: typeCommandBufferAllocateInfo, commandPool: r.pool, commandBufferCount: 1}
	if err := d.api.allocateCommands.Call(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&r.buffer))); err != nil {
		r.destroy()
		return nil, err
	}
	return r, nil
}

func (r *recording) begin(usage uint32) error {
	info := commandBufferBeginInfo{sType: typeCommandBufferBeginInfo, flags: usage}
	return r.device.api.begin.Call(r.buffer, uintptr(unsafe.Pointer(&info)))
}

// next makes what follows, in the given stage, wait for the last command and see its writes. Nothing tells a driver
// which memory a kernel reaches by address, so every command needs this.
func (r *recording) next(s stage) {
	if r.last != (stage{}) {
		barrier := memoryBarrier{sType: typeMemoryBarrier, srcAccessMask: r.last.writes, dstAccessMask: s.reads | s.writes}
		r.device.api.barrier.Status(r.buffer, uintptr(r.last.mask), uintptr(s.mask), 0, 1, uintptr(unsafe.Pointer(&barrier)), 0, 0, 0, 0)
	}
	r.last = s
	r.commands++
}

// end leaves all the recording's writes visible to the host, and to whatever the queue runs next.
func (r *recording) end() error {
	r.next(everything)
	return r.device.api.end.Call(r.buffer)
}

// hold returns memory with a copy of data, which lasts as long as the commands.
func (r *recording) hold(data []byte) (region, error) {
	held, err := r.device.arguments.alloc(len(data))
	if err == nil {
		copy(held.bytes(), data)
		r.arguments = append(r.arguments, held)
	}
	return held, err
}

// newSet returns a descriptor set for a pipeline, which lasts as long as the commands.
func (r *recording) newSet(p *pipeline) (set uintptr, err error) {
	const setsInPool, buffersInPool = commandsPerSubmission, 8 * commandsPerSubmission
	d := r.device
	if r.setsLeft == 0 || r.buffersLeft < p.handles {
		buffers := max(buffersInPool, p.handles)
		sizes := []descriptorPoolSize{{descriptorStorage, uint32(buffers)}, {descriptorUniform, setsInPool}}
		pool, err := create(d, &d.api.createDescriptorPool, &descriptorPoolCreateInfo{
			sType: typeDescriptorPool, maxSets: setsInPool, poolSizeCount: uint32(len(sizes)), pPoolSizes: &sizes[0],
		})
		if err != nil {
			return 0, err
		}
		r.descriptorPools, r.setsLeft, r.buffersLeft = append(r.descriptorPools, pool), setsInPool, buffers
	}
	r.setsLeft--
	r.buffersLeft -= p.handles
	info := descriptorSetAllocateInfo{
		sType: typeDescriptorSetAllocateInfo, descriptorPool: r.descriptorPools[len(r.descriptorPools)-1],
		descriptorSetCount: 1, pSetLayouts: &p.setLayout,
	}
	err = d.api.allocateSets.Call(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&set)))
	return set, err
}

// reset makes a recording that is not running ready to begin again.
func (r *recording) reset() error {
	r.release()
	return r.device.api.resetCommandPool.Call(r.device.handle, r.pool, 0)
}

func (r *recording) destroy() {
	r.release()
	r.device.destroy(&r.device.api.destroyCommandPool, r.pool)
}

func (r *recording) release() {
	d := r.device
	for _, held := range r.arguments {
		_ = d.arguments.free(held.start) // the heap gave it
	}
	for _, pool := range r.descriptorPools {
		d.destroy(&d.api.destroyDescriptorPool, pool)
	}
	*r = recording{device: d, pool: r.pool, buffer: r.buffer}
}
