package hiptest

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/hostmem"
)

// task is work in a stream.
type task struct {
	module *object // whose code it runs, if any
	run    func(stream *object) error
}

func (s *server) queue(handle uintptr, tasks ...task) error {
	stream := s.find("stream", handle)
	if stream.invalid {
		return errInvalidated
	}
	if stream.capturer == 0 {
		stream.work = append(stream.work, tasks...)
		return nil
	}
	insist(stream.capturer == s.thread, "another thread is capturing the stream")
	stream.captured, stream.invalid = append(stream.captured, tasks...), s.invalidate
	return nil
}

func (s *server) finish(stream *object) error {
	insist(stream.capturer == 0, "the stream is being captured")
	work := stream.work
	stream.work = nil
	for _, task := range work {
		if err := task.run(stream); err != nil {
			return err
		}
	}
	return nil
}

// finishAll waits for the whole device, as freeing does.
func (s *server) finishAll() (err error) {
	for _, o := range s.objects {
		if o.kind == "stream" && o.device == s.device {
			err = errors.Join(err, s.finish(o))
		}
	}
	return err
}

func (s *server) forbidCapture() {
	for _, o := range s.objects {
		insist(o.capturer == 0 || o.device != s.device, "a capture is in progress")
	}
}

func (s *server) destroyStream(a *arguments) error {
	insist(len(s.find("stream", a[0]).work) == 0, "the stream has work left")
	return s.destroy("stream", a[0])
}

func (s *server) memcpy(a *arguments) error {
	side := func(address, onDevice uintptr) []byte {
		if onDevice != 0 {
			return s.deviceBytes(address, a[4])
		}
		return hostBytes(address, a[4])
	}
	dst, src := side(a[0], a[1]), side(a[2], a[3])
	return s.queue(a[5], task{run: func(*object) error {
		copy(dst, src)
		return nil
	}})
}

func (s *server) record(a *arguments) error {
	event := s.find("event", a[0])
	event.parent, event.reached = s.find("stream", a[1]), false
	return s.queue(a[1], task{run: func(stream *object) error {
		event.clock, event.reached = stream.clock, true
		return nil
	}})
}

func (s *server) elapsed(a *arguments) error {
	start, stop := s.find("event", a[1]), s.find("event", a[2])
	insist(start.reached && stop.reached, "an event has not been reached")
	return store(a[0], float32(stop.clock-start.clock))
}

// load finds the image's end as HIP does, by its section table, and like HIP keeps only its address.
func (s *server) load(a *arguments) error {
	s.forbidCapture()
	header := (*elf.Header64)(hostmem.Pointer(a[1]))
	insist(string(header.Ident[:4]) == elf.ELFMAG, "the image is not a code object")
	image := hostBytes(a[1], uintptr(header.Shoff)+uintptr(header.Shnum)*unsafe.Sizeof(elf.Section64{}))
	return s.create(a[0], &object{kind: "module", module: must(s.machines[s.device].Load(image))})
}

func (s *server) unload(a *arguments) error {
	s.forbidCapture()
	module := s.find("module", a[0])
	for _, o := range s.objects {
		running := o.kind == "stream" && slices.ContainsFunc(o.work, func(t task) bool { return t.module == module })
		insist(!running, "a stream is still running the module's code")
	}
	maps.DeleteFunc(s.objects, func(_ uintptr, o *object) bool { return o == module || o.parent == module })
	return module.module.Unload()
}

func (s *server) function(a *arguments) error {
	module := s.find("module", a[1])
	kernel, err := module.module.Kernel(dl.String(a[2]))
	if err != nil {
		return errNotFound
	}
	return s.create(a[0], &object{kind: "function", kernel: kernel, parent: module})
}

func (s *server) launch(a *arguments) error {
	function := s.find("function", a[0])
	launch := machine.Launch{
		Grid: [3]int{int(a[1]), int(a[2]), int(a[3])}, Block: [3]int{int(a[4]), int(a[5]), int(a[6])},
		DynamicLDS: int(a[7]), Args: slices.Clone(hostBytes(a[9], a[10])),
	}
	for _, arg := range function.kernel.ExplicitArgs() {
		insist(arg.Offset+arg.Size <= len(launch.Args), "HIP would read past the %d bytes of arguments", len(launch.Args))
	}
	return s.queue(a[8], task{module: function.parent, run: func(stream *object) error {
		stream.clock++
		if err := function.kernel.Launch(context.Background(), launch); err != nil {
			return fmt.Errorf("%w: %w", errFault, err)
		}
		return nil
	}})
}

func (s *server) beginCapture(a *arguments) error {
	stream := s.find("stream", a[0])
	insist(stream.capturer == 0, "the stream is being captured already")
	stream.capturer = s.thread
	return nil
}

func (s *server) endCapture(a *arguments) error {
	stream := s.find("stream", a[0])
	insist(stream.capturer == s.thread, "this thread did not begin the capture")
	graph := &object{kind: "graph", work: stream.captured}
	stream.capturer, stream.captured = 0, nil
	if stream.invalid {
		return errInvalidated
	}
	return s.create(a[1], graph)
}
