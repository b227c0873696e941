package vulkan

import (
	"context"
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/vkabi"
)

func (d *device) Launch(_ context.Context, l *gpudevice.Launch, handle gpudevice.StreamHandle) error {
	p, err := d.pipelines.get(l.Kernel)
	if err != nil {
		return err
	}
	launch := func(r *recording) error { return r.launchTVM(p, l) }
	if p.isGenerated() {
		if threads := l.Block[0] * l.Block[1] * l.Block[2]; threads != p.blockSize() || l.Grid[1] != 1 || l.Grid[2] != 1 {
			return fmt.Errorf("the launch is %v blocks of %d threads, and the kernel was compiled for one row of blocks of %d", l.Grid, threads, p.blockSize())
		}
		launch = func(r *recording) error { return r.launchGenerated(p, l.Grid[0], l.Args) }
	}
	return d.with(handle, func(s *stream) error { return s.record(launch) })
}

// launchGenerated calls a shader as package vkabi says.
func (r *recording) launchGenerated(p *pipeline, blocks int, args []byte) error {
	pushed := binary.LittleEndian.AppendUint64(make([]byte, 0, p.pushSize), uint64(blocks))
	if len(args) <= 8*vkabi.MaxPushed {
		pushed = append(pushed, args...)
	} else {
		table, err := r.hold(args)
		if err != nil {
			return err
		}
		pushed = binary.LittleEndian.AppendUint64(pushed, table.start)
	}
	rows := ceilDivide(blocks, int(r.device.limits().maxComputeWorkGroupCount[0]))
	r.dispatch(p, pushed, [3]int{ceilDivide(blocks, rows), rows, 1})
	return nil
}

func ceilDivide(a, b int) int { return (a + b - 1) / b }

// launchTVM binds each array from its address to the end of its allocation.
func (r *recording) launchTVM(p *pipeline, l *gpudevice.Launch) error {
	d := r.device
	if limit := d.limits().maxComputeWorkGroupCount[0]; l.Grid[0] > int(limit) {
		return fmt.Errorf("the grid is %d blocks wide, and the device allows a shader of TVM's %d", l.Grid[0], limit)
	}
	buffers := make([]descriptorBufferInfo, p.bindings())
	for i := range p.handles {
		var err error
		if buffers[i], err = d.describeBuffer(gpudevice.Pointer(binary.LittleEndian.Uint64(l.Args[l.Offsets[i]:]))); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	scalars := make([]byte, p.pushSize+p.uniformSize)
	for i, m := range p.scalars {
		copy(scalars[m.offset:][:m.size], l.Args[l.Offsets[p.handles+i]:])
	}
	if p.uniformSize > 0 {
		held, err := r.hold(scalars)
		if err != nil {
			return err
		}
		buffers[p.handles] = descriptorBufferInfo{held.block.buffer, held.offset(), held.size}
	}
	if err := r.bindBuffers(p, buffers); err != nil {
		return err
	}
	r.dispatch(p, scalars[:p.pushSize], l.Grid)
	return nil
}

func (d *device) describeBuffer(address gpudevice.Pointer) (descriptorBufferInfo, error) {
	at, err := d.locate(address, 1)
	switch limits := d.limits(); {
	case err != nil:
		return descriptorBufferInfo{}, err
	case at.offset()%limits.minStorageBufferOffsetAlignment != 0:
		err = fmt.Errorf("a buffer of TVM's shaders must start at a multiple of %d bytes on this device", limits.minStorageBufferOffsetAlignment)
	case at.size > uint64(limits.maxStorageBufferRange):
		err = fmt.Errorf("it has %d bytes, and a buffer of TVM's shaders may have %d on this device", at.size, limits.maxStorageBufferRange)
	}
	return descriptorBufferInfo{at.block.buffer, at.offset(), at.size}, err
}

func (r *recording) bindBuffers(p *pipeline, buffers []descriptorBufferInfo) error {
	if len(buffers) == 0 {
		return nil
	}
	set, err := r.newSet(p)
	if err != nil {
		return err
	}
	writes := make([]writeDescriptorSet, len(buffers))
	for i := range writes {
		writes[i] = writeDescriptorSet{
			sType: typeWriteDescriptorSet, dstSet: set, dstBinding: uint32(i),
			descriptorCount: 1, descriptorType: p.descriptorType(i), pBufferInfo: &buffers[i],
		}
	}
	d := r.device
	d.api.updateSets.Status(d.handle, uintptr(len(writes)), uintptr(unsafe.Pointer(&writes[0])), 0, 0)
	d.api.bindSets.Status(r.buffer, bindCompute, p.layout, 0, 1, uintptr(unsafe.Pointer(&set)), 0, 0)
	return nil
}

func (r *recording) dispatch(p *pipeline, pushed []byte, grid [3]int) {
	api := r.device.api
	r.next(computing)
	api.bindPipeline.Status(r.buffer, bindCompute, p.handle)
	if len(pushed) > 0 {
		api.pushConstants.Status(r.buffer, p.layout, shaderCompute, 0, uintptr(len(pushed)), uintptr(unsafe.Pointer(&pushed[0])))
	}
	api.dispatch.Status(r.buffer, uintptr(grid[0]), uintptr(grid[1]), uintptr(grid[2]))
}
