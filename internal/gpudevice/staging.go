package gpudevice

import (
	"cmp"
	"errors"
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
	if len(p.dst) < 2*leastPiece {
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
	work := func() (err error) {
		for number := int(taken.Add(1)) - 1; err == nil && number*piece < size; number = int(taken.Add(1)) - 1 {
			err = move(number, number*piece, min((number+1)*piece, size))
		}
		return err
	}
	for range min(stagingWorkers, runtime.GOMAXPROCS(0), size/piece) - 1 {
		group.Go(work)
	}
	return cmp.Or(work(), group.Wait())
}

// Upload queues a copy to the device. Unless src is pinned, it may change as soon as Upload returns.
func (s *Stream) Upload(dst uintptr, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	d := s.device
	return s.Do(func() error {
		if d.pinned.hold(src) {
			return d.context.Upload(Pointer(dst), src, s.handle)
		}
		s.staging.mutex.Lock()
		defer s.staging.mutex.Unlock()
		staged := s.reserve(len(src))
		switch {
		case staged == nil:
			return s.direct(src, func() error { return d.context.Upload(Pointer(dst), src, s.handle) })
		case len(src) < 2*leastPiece:
			copy(staged, src)
			return d.context.Upload(Pointer(dst), staged, s.handle)
		}
		return inPieces(len(src), func(_, start, end int) error {
			copy(staged[start:end], src[start:end])
			return d.Do(func() error { return d.context.Upload(Pointer(dst)+Pointer(start), staged[start:end], s.handle) })
		})
	})
}

// Download queues a copy from the device. Dst is filled by the next Synchronize.
func (s *Stream) Download(dst []byte, src uintptr) error { return s.download(dst, Pointer(src), nil) }

func (s *Stream) download(dst []byte, src Pointer, array *ndarray.NDArray) error {
	if len(dst) == 0 {
		return nil
	}
	d := s.device
	return s.Do(func() error {
		if d.pinned.hold(dst) {
			return d.context.Download(dst, src, s.handle)
		}
		s.staging.mutex.Lock()
		defer s.staging.mutex.Unlock()
		staged := s.reserve(len(dst))
		if staged == nil {
			return s.direct(dst, func() error { return d.context.Download(dst, src, s.handle) })
		}
		arrivals, err := s.downloadInPieces(staged, src)
		if err == nil {
			s.staging.pending = append(s.staging.pending, pendingDownload{dst, staged, array, arrivals})
		}
		return err
	})
}

// downloadInPieces follows each piece of a large download with an event, so that it can be delivered while the rest comes.
func (s *Stream) downloadInPieces(staged []byte, src Pointer) (arrivals []EventHandle, err error) {
	context, own := s.device.context, &s.staging
	awaiter, ok := context.(Awaiter)
	if !ok || len(staged) < 2*leastPiece {
		return nil, context.Download(staged, src, s.handle)
	}
	for piece := range slices.Chunk(staged, pieceSize(len(staged))) {
		if own.awaited == len(own.events) {
			event, err := awaiter.NewEvent()
			if err != nil {
				return nil, err
			}
			own.events = append(own.events, event)
		}
		event := own.events[own.awaited]
		if err := cmp.Or(context.Download(piece, src, s.handle), awaiter.Record(event, s.handle)); err != nil {
			return nil, err
		}
		arrivals, own.awaited, src = append(arrivals, event), own.awaited+1, src+Pointer(len(piece))
	}
	return arrivals, nil
}

// direct copies memory that the driver has not pinned, which must stay in place until the copy ends.
func (s *Stream) direct(host []byte, queue func() error) error {
	var pinner runtime.Pinner
	pinner.Pin(&host[0])
	defer pinner.Unpin()
	return cmp.Or(queue(), s.device.context.Synchronize(s.handle))
}

// Copy queues a copy between two arrays, on the stream's device or one of them on the CPU.
// Leave an array on the CPU alone until Synchronize.
func (s *Stream) Copy(dst, src *ndarray.NDArray) error {
	if err := dst.Acquire(); err != nil {
		return fmt.Errorf("copy: destination: %w", err)
	}
	defer dst.Release()
	if err := src.Acquire(); err != nil {
		return fmt.Errorf("copy: source: %w", err)
	}
	defer src.Release()

	switch here, host := s.Device(), (ndarray.Device{}); {
	case dst.DType() != src.DType() || !slices.Equal(dst.Shape(), src.Shape()):
		return fmt.Errorf("cannot copy %v%v to %v%v", src.DType(), src.Shape(), dst.DType(), dst.Shape())
	case dst.Device() == here && src.Device() == host:
		data, err := src.Bytes()
		if err != nil {
			return err
		}
		return s.Upload(dst.Address(), data)
	case dst.Device() == host && src.Device() == here:
		data, err := dst.Bytes()
		if err != nil {
			return err
		}
		return s.download(data, Pointer(src.Address()), dst)
	case dst.Device() != here || src.Device() != here:
		return fmt.Errorf("a stream on %v cannot copy from %v to %v: use ndarray.Copy", here, src.Device(), dst.Device())
	case dst.Overlaps(src):
		return errors.New("a stream cannot copy between arrays that overlap: use ndarray.Copy")
	case src.Len() == 0:
		return nil
	}
	return s.Do(func() error {
		return s.device.context.Copy(Pointer(dst.Address()), Pointer(src.Address()), src.ByteSize(), s.handle)
	})
}
