package tvmlib

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
)

// session is the workspace and the streams of one call, kept for a later one. TVM's code frees nothing
// when it fails, so the end of a call takes everything back. Parallel tasks use a session together.
type session struct {
	mutex   sync.Mutex
	caller  context.Context
	blocks  []block
	streams map[ndarray.Device]launch.Stream
	pending []ndarray.Stream // those to wait for before the call ends
}

type block struct {
	memory *ndarray.NDArray
	inUse  bool
}

func (l *library) beginSession(ctx context.Context) (s *session) {
	select {
	case s = <-l.idle:
	default:
		s = &session{streams: map[ndarray.Device]launch.Stream{}}
	}
	s.caller = ctx
	return s
}

func (l *library) endSession(s *session) error {
	if err := s.synchronize(); err != nil {
		_ = s.close() // it would only repeat the fault
		return err
	}
	s.caller = nil
	for i := range s.blocks {
		s.blocks[i].inUse = false
	}
	select {
	case l.idle <- s:
		return nil
	default:
		return s.close()
	}
}

func (s *session) synchronize() (err error) {
	for _, stream := range s.pending {
		err = errors.Join(err, stream.Synchronize())
	}
	s.pending = slices.Delete(s.pending, 0, len(s.pending))
	return err
}

func (s *session) close() (err error) {
	for _, stream := range s.streams {
		err = errors.Join(err, stream.Close())
	}
	for _, b := range s.blocks {
		err = errors.Join(err, b.memory.Close())
	}
	return err
}

func (s *session) waitFor(stream ndarray.Stream) {
	if stream != nil && !slices.Contains(s.pending, stream) {
		s.pending = append(s.pending, stream)
	}
}

// stream returns the caller's stream on device, or else the session's own, which the call then waits for.
func (s *session) stream(device ndarray.Device) (ndarray.Stream, error) {
	if stream := ndarray.StreamFrom(s.caller, device); stream != nil {
		return stream, nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.streams[device] == nil {
		stream, err := launch.NewStream(device)
		if err != nil {
			return nil, err
		}
		s.streams[device] = stream
	}
	s.waitFor(s.streams[device])
	return s.streams[device], nil
}

// alloc lends at least size bytes on device, aligned for any release.
func (s *session) alloc(device ndarray.Device, size int) (*ndarray.NDArray, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// Memory is not lent to the next call while this one's kernels may still use it.
	s.waitFor(ndarray.StreamFrom(s.caller, device))

	var best, tooSmall *block
	for i := range s.blocks {
		switch b := &s.blocks[i]; {
		case b.inUse || b.memory.Device() != device:
		case b.memory.Len() < size:
			tooSmall = b
		case best == nil || b.memory.Len() < best.memory.Len():
			best = b
		}
	}
	if best != nil {
		best.inUse = true
		return best.memory, nil
	}
	memory, err := ndarray.NewOn(device, ndarray.Uint8, max(size, 1))
	if err != nil {
		return nil, fmt.Errorf("workspace: %w", err)
	}
	if tooSmall == nil {
		s.blocks = append(s.blocks, block{memory: memory, inUse: true})
		return memory, nil
	}
	// Replacing a block keeps their number at the most that were ever in use at once.
	old := tooSmall.memory
	*tooSmall = block{memory: memory, inUse: true}
	for _, stream := range s.pending {
		err = errors.Join(err, stream.Synchronize())
	}
	return memory, errors.Join(err, old.Close())
}

func (s *session) free(device ndarray.Device, address uintptr) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for i, b := range s.blocks {
		if b.inUse && b.memory.Address() == address && b.memory.Device() == device {
			s.blocks[i].inUse = false
			return nil
		}
	}
	return fmt.Errorf("the library freed %#x, which is not its workspace", address)
}
