package gpudevice

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"sync"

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
}

type stagingBlock struct {
	Pinned
	used int // until the stream is next idle
}

type pendingDownload struct {
	dst, staged []byte
	array       *ndarray.NDArray // that dst belongs to, if it could be closed meanwhile
}

const (
	// maxStaging bounds a stream's pinned memory. Copies that do not fit go directly, and wait.
	maxStaging      = 256 << 20
	minStagingBlock = 64 << 10
	// One core moves memory several times slower than the bus, so a few share a large copy.
	stagingChunk   = 1 << 20
	stagingWorkers = 4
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
	err := r.device.context.Synchronize(r.handle)
	for _, download := range s.pending {
		if err == nil {
			err = download.deliver()
		}
	}
	clear(s.pending)
	s.pending = s.pending[:0]
	for i := range s.blocks {
		s.blocks[i].used = 0
	}
	return err
}

func (p pendingDownload) deliver() error {
	if p.array != nil {
		if err := p.array.Acquire(); err != nil {
			return fmt.Errorf("finish a copy to the CPU: %w", err)
		}
		defer p.array.Release()
	}
	if len(p.dst) <= stagingChunk {
		copy(p.dst, p.staged)
		return nil
	}
	return inChunks(len(p.dst), func(start, end int) error {
		copy(p.dst[start:end], p.staged[start:end])
		return nil
	})
}

func inChunks(size int, move func(start, end int) error) error {
	workers := min(stagingWorkers, runtime.GOMAXPROCS(0))
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			for start := worker * stagingChunk; start < size; start += workers * stagingChunk {
				if err := move(start, min(start+stagingChunk, size)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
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
		case len(src) <= stagingChunk:
			copy(staged, src)
			return d.context.Upload(Pointer(dst), staged, s.handle)
		}
		return inChunks(len(src), func(start, end int) error {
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
		err := d.context.Download(staged, src, s.handle)
		if err == nil {
			s.staging.pending = append(s.staging.pending, pendingDownload{dst, staged, array})
		}
		return err
	})
}

// direct copies memory that the driver has not pinned, which must stay in place until the copy ends.
func (s *Stream) direct(host []byte, queue func() error) error {
	var pinner runtime.Pinner
	pinner.Pin(&host[0])
	defer pinner.Unpin()
	return firstError(queue(), s.device.context.Synchronize(s.handle))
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
