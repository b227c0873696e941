package vulkan

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

// bounceSize is the bytes of each of the two buffers that memory passes through if it is not pinned.
const bounceSize = 4 << 20

func (s *stream) transfer(dst, src region, size int) error {
	return s.record(func(r *recording) error {
		r.next(transferring)
		extent := bufferCopy{srcOffset: src.offset(), dstOffset: dst.offset(), size: uint64(size)}
		s.device.api.copyBuffer.Status(r.buffer, src.block.buffer, dst.block.buffer, 1, uintptr(unsafe.Pointer(&extent)))
		return nil
	})
}

func (r region) from(offset int) region {
	return region{span{r.start + uint64(offset), r.size - uint64(offset)}, r.block}
}

// bounce calls move with a pair of pinned buffers, so that the host can copy one while the device copies the other.
// It returns when the stream is idle.
func (s *stream) bounce(size int, move func(buffers [2]region) error) error {
	size = min(size, bounceSize)
	both, err := s.device.pinned.alloc(2 * size)
	if err != nil {
		return err
	}
	err = move([2]region{both, both.from(size)})
	s.drain()
	return errors.Join(err, s.failure, s.device.pinned.free(both.start))
}

func (d *device) Upload(dst gpudevice.Pointer, src []byte, handle gpudevice.StreamHandle) error {
	to, err := d.locate(dst, len(src))
	if err != nil {
		return err
	}
	return d.with(handle, func(s *stream) error {
		if from, isPinned := d.pinned.findHost(src); isPinned {
			return s.transfer(to, from, len(src))
		}
		return s.bounce(len(src), func(buffers [2]region) error {
			for at := 0; at < len(src) && s.failure == nil; at += bounceSize {
				buffer, previous := buffers[at/bounceSize%2], s.submitted
				size := copy(buffer.bytes(), src[at:min(at+bounceSize, len(src))])
				if err := s.transfer(to.from(at), buffer, size); err != nil {
					return err
				}
				s.submit()
				s.await(previous)
			}
			return nil
		})
	})
}

func (d *device) Download(dst []byte, src gpudevice.Pointer, handle gpudevice.StreamHandle) error {
	from, err := d.locate(src, len(dst))
	if err != nil {
		return err
	}
	return d.with(handle, func(s *stream) error {
		if to, isPinned := d.pinned.findHost(dst); isPinned {
			return s.transfer(to, from, len(dst))
		}
		return s.bounce(len(dst), func(buffers [2]region) error {
			var waiting, arrived []byte // the part of dst that the last submission is for, and where it lands
			for at := 0; at < len(dst) && s.failure == nil; at += bounceSize {
				buffer, previous, size := buffers[at/bounceSize%2], s.submitted, min(bounceSize, len(dst)-at)
				if err := s.transfer(buffer, from.from(at), size); err != nil {
					return err
				}
				s.submit()
				s.await(previous)
				copy(waiting, arrived)
				waiting, arrived = dst[at:at+size], buffer.bytes()
			}
			s.await(s.submitted)
			copy(waiting, arrived)
			return nil
		})
	})
}

func (d *device) Copy(dst, src gpudevice.Pointer, size int, handle gpudevice.StreamHandle) error {
	to, toErr := d.locate(dst, size)
	from, fromErr := d.locate(src, size)
	if err := errors.Join(toErr, fromErr); err != nil {
		return err
	}
	return d.with(handle, func(s *stream) error {
		done := 0
		if size >= minKernelCopy && (dst|src)%copierVector == 0 && d.features.core.features.shaderInt64 != 0 {
			copier, err := d.copier()
			if err != nil {
				return err
			}
			blocks := size / copierBlock
			args := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(dst)), uint64(src))
			if err := s.record(func(r *recording) error { return r.launchGenerated(copier, blocks, args) }); err != nil {
				return err
			}
			done = blocks * copierBlock
		}
		if done == size {
			return nil
		}
		return s.transfer(to.from(done), from.from(done), size-done)
	})
}
