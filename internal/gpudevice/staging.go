package gpudevice

import (
	"cmp"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/ndarray"
)

// staging is a stream's pinned memory. A device copies only pinned memory without blocking, and at
// full speed: 19 MB reach an H100 in 0.42 ms from it, and in 3.3 ms from Go's heap.
type staging struct {
	mutex   sync.Mutex
	blocks  []stagingBlock
	total   int
	pending []pendingDownload
	// events are kept for reuse. The first awaited of them are in pending.
	events  []EventHandle
	awaited int
}

type stagingBlock struct {
	Pinned
	used int // until the stream is next idle
}

type pendingDownload struct {
	dst, staged []byte
	array       *ndarray.NDArray // that dst belongs to, if it could be closed meanwhile
	arrivals    []EventHandle    // of each piece, if it comes in several
}

const (
	// maxStaging bounds a stream's pinned memory. Copies that do not fit go directly, and wait.
	maxStaging      = 256 << 20
	minStagingBlock = 64 << 10
	// One core moves memory several times slower than the bus, so a few share a large copy, in pieces.
	leastPiece, mostPieces, stagingWorkers = 512 << 10, 12, 8
	leastInPieces                          = 2 * leastPiece
)

// reserve returns pinned memory that is free until the stream is idle, or nil if there is none to be had.
func (r *streamResources) reserve(size int) []byte {
	const alignment = 256
	s := &r.staging
	i := slices.IndexFunc(s.blocks, func(b stagingBlock) bool { return size <= len(b.Bytes)-b.used })
	if i < 0 {
		capacity := max(minStagingBlock, 1<<bits.Len(uint(size-1)))
		if capacity > maxStaging-s.total {
			return nil
		}
		pinned, err := r.device.allocPinned(capacity)
		if err != nil {
			return nil
		}
		i, s.blocks, s.total = len(s.blocks), append(s.blocks, stagingBlock{Pinned: pinned}), s.total+capacity
	}
	block := &s.blocks[i]
	staged := block.Bytes[block.used:][:size]
	block.used += alignUp(size, alignment)
	return staged
}

func alignUp(n, alignment int) int { return (n + alignment - 1) / alignment * alignment }

// wait synchronises the stream and delivers its downloads. The device is current.
func (r *streamResources) wait() error {
	s := &r.staging
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var err error
	isIdle := false
	for _, download := range s.pending {
		if err == nil && !isIdle && download.arrivals == nil {
			err, isIdle = r.device.context.Synchronize(r.handle), true
		}
		if err == nil {
			err = download.deliver(r.device)
		}
	}
	if !isIdle {
		err = cmp.Or(r.device.context.Synchronize(r.handle), err)
	}
	clear(s.pending)
	s.pending, s.awaited = s.pending[:0], 0
	for i := range s.blocks {
		s.blocks[i].used = 0
	}
	return err
}

func (p pendingDownload) deliver(d *Device) error {
	if p.array != nil {
		if err := p.array.Acquire(); err != nil {
			return fmt.Errorf("finish a copy to the CPU: %w", err)
		}
		defer p.array.Release()
	}
	if len(p.dst) < leastInPieces {
		copy(p.dst, p.staged)
		return nil
	}
	return inPieces(len(p.dst), func(number, start, end int) error {
		if awaiter, ok := d.context.(Awaiter); ok && p.arrivals != nil {
			touch(p.dst[start:end])
			if err := d.Do(func() error { return awaiter.Await(p.arrivals[number]) }); err != nil {
				return err
			}
		}
		copy(p.dst[start:end], p.staged[start:end])
		return nil
	})
}

// touch has the system provide the pages of memory that is about to be overwritten.
func touch(memory []byte) {
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 0
	}
}

// pieceSize returns the bytes in each piece of a large copy, but the last.
func pieceSize(size int) int { return max(leastPiece, alignUp(size/mostPieces, os.Getpagesize())) }

// inPieces has a few goroutines take the pieces of a copy, the earliest first.
func inPieces(size int, move func(number, start, end int) error) error {
	var group errgroup.Group
	var taken atomic.Int32
	piece := pieceSize(size)
	take := func() int { return int(taken.Add(1)) - 1 }
	work := func() (err error) {
		for number := take(); err == nil && number*piece < size; number = take() {
			err = move(number, number*piece, min((number+1)*piece, size))
		}
		return err
	}
	for range min(stagingWorkers, runtime.GOMAXPROCS(0), size/piece) - 1 {
		group.Go(work)
	}
	return cmp.Or(work(), group.Wait())
}
