package plan

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// allocate returns size bytes on a device, and a little more, so that an empty buffer at the end has an
// address too. On the CPU they are outside Go's heap, on huge pages.
func allocate(device ndarray.Device, size int) (*ndarray.NDArray, error) {
	size += program.Alignment
	if device.Kind != ndarray.CPU {
		return ndarray.NewOn(device, ndarray.Uint8, size)
	}
	block, err := hostmem.Alloc(size)
	if err != nil {
		return nil, err
	}
	// The array and its views refer to the block through release, so the cleanup waits for all of them.
	held := &block
	cleanup := runtime.AddCleanup(held, func(block hostmem.Block) { _ = block.Free() }, block)
	release := func() error {
		cleanup.Stop()
		return held.Free()
	}
	return ndarray.FromAddress(device, block.Address(), release, ndarray.Uint8, size)
}

func align(size int) int { return (size + program.Alignment - 1) &^ (program.Alignment - 1) }

// placement is where a plan's constants are on one device.
type placement struct {
	memory  *ndarray.NDArray
	offsets []int
}

// constants are a plan's weights. Its host's mutex guards it.
type constants struct {
	data [][]byte
	// A loaded plan's data is already laid out for the CPU, in memory that it shares with the file's other plans.
	loaded *placement
	users  *atomic.Int32
	placed map[ndarray.Device]*placement
}

// place puts the constants on a device, once.
func (c *constants) place(device ndarray.Device) (*placement, error) {
	if c.loaded != nil && device.Kind == ndarray.CPU {
		return c.loaded, nil
	}
	if p := c.placed[device]; p != nil {
		return p, nil
	}
	p, size := &placement{offsets: make([]int, len(c.data))}, 0
	for i, data := range c.data {
		p.offsets[i] = size
		size += align(len(data))
	}
	var err error
	if p.memory, err = allocate(device, size); err != nil {
		return nil, err
	}
	for i, data := range c.data {
		if err := upload(p.memory, p.offsets[i], data); err != nil {
			return nil, errors.Join(err, p.memory.Close())
		}
	}
	if c.placed == nil {
		c.placed = map[ndarray.Device]*placement{}
	}
	c.placed[device] = p
	return p, nil
}

func upload(memory *ndarray.NDArray, offset int, data []byte) error {
	dst, err := memory.View(offset, ndarray.Uint8, len(data))
	if err != nil {
		return err
	}
	src, err := ndarray.FromSlice(data, len(data))
	if err != nil {
		return err
	}
	return ndarray.Copy(context.Background(), dst, src)
}

// unload gives up the copy that was read from a file. After that, only the devices that have the constants can use them.
func (c *constants) unload() error {
	loaded := c.loaded
	c.data, c.loaded = nil, nil
	if loaded != nil && c.users.Add(-1) == 0 {
		return loaded.memory.Close()
	}
	return nil
}

func (c *constants) close() error {
	err := c.unload()
	for _, p := range c.placed {
		err = errors.Join(err, p.memory.Close())
	}
	return err
}

// byteCount multiplies an element's bytes by some extents.
func byteCount(bytes int64, shape []program.Size, sizes []int64) (int, error) {
	for _, size := range shape {
		if sizes[size] <= 0 {
			return 0, nil
		}
	}
	for _, size := range shape {
		if bytes > maxScratch/sizes[size] {
			return 0, fmt.Errorf("the shape %v needs more than %d bytes of memory", extents(shape, sizes), maxScratch)
		}
		bytes *= sizes[size]
	}
	return int(bytes), nil
}
