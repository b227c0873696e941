package gpudevice

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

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
		case len(src) < leastInPieces:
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
	if !ok || len(staged) < leastInPieces {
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
