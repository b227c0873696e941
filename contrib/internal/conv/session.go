package conv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
)

// handle is the library's state for one stream. It and its plans are used with their device current,
// by one goroutine at a time.
type handle interface {
	describe(problem) (plan, error)
	close()
}

// plan is a problem that was described to the library.
type plan interface {
	searchBytes() (int, error)
	// search times the library's algorithms and returns those that work, fastest first. It overwrites y.
	search(buffers) ([]choice, error)
	forward(b buffers, algorithm int) error
	forget()
}

// buffers holds addresses on the device.
type buffers struct {
	x, w, y, workspace uintptr
	workspaceBytes     int
}

type choice struct{ algorithm, workspaceBytes int }

// fastest stands for whichever algorithm the search puts first.
const fastest = -1

// maxProblems bounds what a stream remembers of a model whose sizes keep changing.
const maxProblems = 4096

// session is all that is kept for one stream. Searches belong here because MIOpen remembers
// them in the handle, and refuses to run a problem that the same handle has not searched.
type session struct {
	device    *gpudevice.Device
	mutex     sync.Mutex
	handle    handle
	problems  map[problem]*searched
	workspace *ndarray.NDArray // a stream's work runs in order, so its problems share one
}

type searched struct {
	plan    plan
	choices []choice
}

// run queues the convolution on ctx's stream, and returns the algorithm that it used.
func (l *Library) run(ctx context.Context, id ndarray.Device, p problem, b buffers, algorithm int) (int, error) {
	device, err := gpudevice.Open(id)
	if err != nil {
		return 0, err
	}
	err = device.Queue(ctx, func(stream *gpudevice.Stream) error {
		attached, err := stream.Attach(l, func() (io.Closer, error) { return l.newSession(device, stream.Handle()) })
		if s, ok := attached.(*session); ok && err == nil {
			algorithm, err = s.run(stream, p, b, algorithm)
		}
		return err
	})
	return algorithm, err
}

func (l *Library) newSession(device *gpudevice.Device, stream uintptr) (*session, error) {
	s := &session{device: device, problems: map[problem]*searched{}}
	err := device.Alone(func() (err error) {
		s.handle, err = l.open(stream)
		return err
	})
	return s, err
}

func (s *session) run(stream *gpudevice.Stream, p problem, b buffers, algorithm int) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	known := s.problems[p]
	if known == nil {
		var err error
		if known, err = s.search(p, b); err != nil {
			return 0, err
		}
	}
	chosen, err := known.choose(algorithm)
	if err != nil {
		return 0, err
	}
	if chosen.workspaceBytes > 0 {
		if err := s.reserve(stream, chosen.workspaceBytes); err != nil {
			return 0, err
		}
		b.workspace, b.workspaceBytes = s.workspace.Address(), s.workspace.ByteSize()
	}
	return chosen.algorithm, known.plan.forward(b, chosen.algorithm)
}

func (s *session) search(p problem, b buffers) (*searched, error) {
	if len(s.problems) >= maxProblems {
		s.forgetProblems()
	}
	described, err := s.handle.describe(p)
	if err != nil {
		return nil, err
	}
	choices, err := s.timeAlgorithms(described, b)
	if err == nil && len(choices) == 0 {
		err = errors.New("the library has no algorithm for this convolution")
	}
	if err != nil {
		described.forget()
		return nil, err
	}
	s.problems[p] = &searched{described, choices}
	return s.problems[p], nil
}

// timeAlgorithms searches in a workspace of its own, which the hungriest algorithm sizes and which is not kept.
func (s *session) timeAlgorithms(p plan, b buffers) (choices []choice, err error) {
	if b.workspaceBytes, err = p.searchBytes(); err != nil {
		return nil, err
	}
	if b.workspaceBytes > 0 {
		workspace, err := ndarray.NewOn(s.device.ID(), ndarray.Uint8, b.workspaceBytes)
		if err != nil {
			return nil, fmt.Errorf("workspace for the search: %w", err)
		}
		defer workspace.Close()
		b.workspace = workspace.Address()
	}
	err = s.device.Alone(func() error {
		choices, err = p.search(b)
		return err
	})
	return choices, err
}

func (known *searched) choose(algorithm int) (choice, error) {
	for _, c := range known.choices {
		if algorithm == fastest || algorithm == c.algorithm {
			return c, nil
		}
	}
	offered := make([]int, len(known.choices))
	for i, c := range known.choices {
		offered[i] = c.algorithm
	}
	return choice{}, fmt.Errorf("algorithm %d cannot run this convolution on this device: want one of %v, or -1 for the fastest",
		algorithm, offered)
}

// reserve grows the workspace to at least bytes.
func (s *session) reserve(stream *gpudevice.Stream, bytes int) error {
	if s.workspace != nil && s.workspace.ByteSize() >= bytes {
		return nil
	}
	if err := stream.Synchronize(); err != nil { // queued work may still use the old one
		return err
	}
	larger, err := ndarray.NewOn(s.device.ID(), ndarray.Uint8, bytes)
	if err != nil {
		return fmt.Errorf("workspace: %w", err)
	}
	old := s.workspace
	s.workspace = larger
	return old.Close()
}

func (s *session) forgetProblems() {
	for _, known := range s.problems {
		known.plan.forget()
	}
	clear(s.problems)
}

func (s *session) Close() error {
	s.forgetProblems()
	return errors.Join(s.workspace.Close(), s.device.Alone(func() error {
		s.handle.close()
		return nil
	}))
}
