package hiptest

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"unsafe"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/hostmem"
)

// arguments are a call's, as the C side lists them. Only as many as it has may be read.
type arguments [11]uintptr

// The failures that are not misuse. Their results follow success and misuse, as in the C side's table.
var (
	errNotFound      = errors.New("not found")
	errFault         = errors.New("a kernel faulted")
	errInvalidDevice = errors.New("invalid device")
	errInvalidated   = errors.New("the capture was invalidated")
	failures         = []error{machine.ErrOutOfMemory, errNotFound, errFault, errInvalidDevice, errInvalidated}
)

type server struct {
	mutex      sync.Mutex
	archs      []string
	machines   []*machine.Machine
	objects    map[uintptr]*object // by handle or address
	lastHandle uintptr
	largest    int
	invalidate bool // each capture, after its first launch
	calls      map[string]int
	misuses    []string

	// The call being served.
	thread uintptr
	device int
}

// object is anything that HIP hands out. Its kind says which fields it uses.
type object struct {
	kind   string
	device int

	address uint64          // pinned: where kernels reach it
	module  *machine.Module // module
	kernel  *machine.Kernel // function
	parent  *object         // function: its module; event: its stream

	work     []task  // stream: not yet done; graph and executable: captured
	capturer uintptr // stream: the thread that is capturing it
	captured []task
	invalid  bool // stream: a capture of it was invalidated, which HIP never forgets
	clock    int  // stream: kernels run so far; event: its stream's, when reached
	reached  bool // event
}

func newServer(archs []string) (*server, error) {
	s := &server{archs: archs, objects: map[uintptr]*object{}, largest: math.MaxInt, calls: map[string]int{}}
	for id, arch := range archs {
		processor := "gfx942" // for its memory alone, if the device is neither
		if strings.HasPrefix(arch, "gfx90a") {
			processor = "gfx90a"
		}
		m, err := machine.New(processor)
		if err != nil {
			return nil, err
		}
		// A machine does not reuse addresses, so this keeps one device's from being valid on another.
		for range id << 16 {
			address, err := m.Alloc(0)
			if err = errors.Join(err, m.Free(address)); err != nil {
				return nil, err
			}
		}
		s.machines = append(s.machines, m)
	}
	return s, nil
}

// misuse ends the call being served.
type misuse string

func insist(holds bool, format string, args ...any) {
	if !holds {
		panic(misuse(fmt.Sprintf(format, args...)))
	}
}

func must[T any](value T, err error) T {
	insist(err == nil, "%v", err)
	return value
}

func (s *server) serve(name string, thread uintptr, device int, args *arguments) (result uintptr) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			s.misuses, result = append(s.misuses, fmt.Sprintf("%s: %v", name, cause)), 1
		}
	}()
	s.thread, s.device = thread, device
	s.calls[name]++
	err := functions[name](s, args)
	for i, failure := range failures {
		if errors.Is(err, failure) {
			return uintptr(i) + 2
		}
	}
	insist(err == nil, "%v", err)
	return 0
}

var functions = map[string]func(*server, *arguments) error{
	"misuse": func(_ *server, a *arguments) error {
		return fmt.Errorf("%s needs %s", dl.String(a[0]), dl.String(a[1]))
	},
	"hipGetDeviceCount": func(s *server, a *arguments) error { return store(a[0], int32(len(s.archs))) },
	"hipSetDevice": func(s *server, a *arguments) error {
		insist(a[0] < uintptr(len(s.archs)), "there is no device %d", a[0])
		return nil
	},
	"describe": (*server).describe,

	"hipMalloc":               (*server).malloc,
	"hipFree":                 (*server).free,
	"hipHostMalloc":           (*server).hostMalloc,
	"hipHostFree":             (*server).hostFree,
	"hipHostGetDevicePointer": func(s *server, a *arguments) error { return store(a[0], s.find("pinned", a[1]).address) },
	"hipMemcpyAsync":          (*server).memcpy,
	"standinBytes":            (*server).bytes,

	"hipStreamCreateWithFlags": func(s *server, a *arguments) error { return s.create(a[0], &object{kind: "stream"}) },
	"hipStreamSynchronize":     func(s *server, a *arguments) error { return s.finish(s.find("stream", a[0])) },
	"hipStreamDestroy":         (*server).destroyStream,
	"hipEventCreate":           func(s *server, a *arguments) error { return s.create(a[0], &object{kind: "event"}) },
	"hipEventRecord":           (*server).record,
	"hipEventSynchronize":      func(s *server, a *arguments) error { return s.finish(s.find("event", a[0]).parent) },
	"hipEventElapsedTime":      (*server).elapsed,
	"hipEventDestroy":          func(s *server, a *arguments) error { return s.destroy("event", a[0]) },

	"hipModuleLoadData":     (*server).load,
	"hipModuleUnload":       (*server).unload,
	"hipModuleGetFunction":  (*server).function,
	"hipModuleLaunchKernel": (*server).launch,

	"hipStreamBeginCapture": (*server).beginCapture,
	"hipStreamEndCapture":   (*server).endCapture,
	"hipGraphInstantiate": func(s *server, a *arguments) error {
		return s.create(a[0], &object{kind: "executable", work: s.find("graph", a[1]).work})
	},
	"hipGraphLaunch":      func(s *server, a *arguments) error { return s.queue(a[1], s.find("executable", a[0]).work...) },
	"hipGraphDestroy":     func(s *server, a *arguments) error { return s.destroy("graph", a[0]) },
	"hipGraphExecDestroy": func(s *server, a *arguments) error { return s.destroy("executable", a[0]) },
}

func store[T any](address uintptr, value T) error {
	*(*T)(hostmem.Pointer(address)) = value
	return nil
}

func hostBytes(address, size uintptr) []byte {
	return unsafe.Slice((*byte)(hostmem.Pointer(address)), size)
}

// create gives an object a handle, and stores that at out.
func (s *server) create(out uintptr, o *object) error {
	s.lastHandle++
	return s.add(out, s.lastHandle, o)
}

func (s *server) add(out, handle uintptr, o *object) error {
	o.device, s.objects[handle] = s.device, o
	return store(out, handle)
}

func (s *server) find(kind string, handle uintptr) *object {
	o := s.objects[handle]
	insist(o != nil && o.kind == kind, "%#x is not a live %s", handle, kind)
	insist(o.device == s.device, "the %s is device %d's, and this thread's device is %d", kind, o.device, s.device)
	return o
}

func (s *server) destroy(kind string, handle uintptr) error {
	s.find(kind, handle)
	delete(s.objects, handle)
	return nil
}

func (s *server) describe(a *arguments) error {
	arch := s.archs[a[0]]
	if arch == "" {
		return errInvalidDevice
	}
	copy(hostBytes(a[1], 256), fmt.Sprintf("Stand-in %d", a[0]))
	copy(hostBytes(a[2], 256), arch)
	return store(a[3], uint64(machine.MemorySize))
}

func (s *server) malloc(a *arguments) error {
	s.forbidCapture()
	if int(a[1]) > s.largest {
		return machine.ErrOutOfMemory
	}
	address, err := s.machines[s.device].Alloc(int(a[1]))
	if err != nil {
		return err
	}
	return s.add(a[0], uintptr(address), &object{kind: "memory"})
}

func (s *server) free(a *arguments) error {
	return errors.Join(s.finishAll(), s.destroy("memory", a[0]), s.machines[s.device].Free(uint64(a[0])))
}

func (s *server) hostMalloc(a *arguments) error {
	s.forbidCapture()
	address, err := s.machines[s.device].Alloc(int(a[1]))
	if err != nil {
		return err
	}
	host := uintptr(unsafe.Pointer(&s.deviceBytes(uintptr(address), a[1])[0]))
	return s.add(a[0], host, &object{kind: "pinned", address: address})
}

func (s *server) hostFree(a *arguments) error {
	address := s.find("pinned", a[0]).address
	return errors.Join(s.finishAll(), s.destroy("pinned", a[0]), s.machines[s.device].Free(address))
}

func (s *server) deviceBytes(address, size uintptr) []byte {
	return must(s.machines[s.device].Bytes(uint64(address), int(size)))
}

func (s *server) bytes(a *arguments) error {
	if err := s.finish(s.find("stream", a[3])); err != nil {
		return err
	}
	return store(a[0], uintptr(unsafe.Pointer(unsafe.SliceData(s.deviceBytes(a[1], a[2])))))
}
