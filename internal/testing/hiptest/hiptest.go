// Package hiptest puts a stand-in for AMD's HIP runtime behind the devices rocm:N, for one test.
//
// It is a real shared library, compiled against AMD's header, whose kernels run on the emulator. It is stricter
// than HIP: work waits in its stream until something synchronises, and a call on the wrong thread or device, or
// with a handle that is not live, fails both the call and the test. Its clock counts one millisecond for each kernel.
package hiptest

import (
	"cmp"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/hip"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	_ "github.com/trivet/trivet/runtime/rocm" // registers the driver that Install replaces
)

//go:embed testdata/standin.c
var source string

// Options says what machine to pose as.
type Options struct {
	// Major is the HIP release: 6 if zero.
	Major int
	// Archs has each device's target id: a gfx942 and a gfx90a if nil. An empty id is a device that cannot be described.
	Archs []string
}

// StandIn is an installed stand-in.
type StandIn struct {
	// Path is the library. A stand-in for a library above HIP can link to it, and reach device memory with
	//
	//	void *standinBytes(const void *pointer, size_t size, hipStream_t stream)
	Path string

	server *server
}

var (
	servers   sync.Map // by instance; kept, since a cleanup may call an old library at any time
	instances atomic.Uintptr
	// Callbacks are never freed, so all instances share one.
	callback = sync.OnceValue(func() uintptr {
		return dl.NewCallback(func(instance, name, thread, device uintptr, args *arguments) uintptr {
			found, _ := servers.Load(instance)
			s, _ := found.(*server)
			return s.serve(dl.String(name), thread, int(device), args)
		})
	})
)

// Install builds the stand-in and registers it until the test ends. Such tests cannot run in parallel.
func Install(t testing.TB, options Options) *StandIn {
	t.Helper()
	if options.Archs == nil {
		options.Archs = []string{"gfx942:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"}
	}
	server, err := newServer(options.Archs)
	require.NoError(t, err)
	s := &StandIn{Path: filepath.Join(t.TempDir(), "libhipstandin.so"), server: server}
	flags := append(gputest.HIPFlags(t), fmt.Sprintf("-DSTANDIN_MAJOR=%d", cmp.Or(options.Major, 6)),
		"-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", s.Path, "-x", "c", "-")
	command := exec.CommandContext(t.Context(), testenv.Program(t, "gcc", "clang"), flags...)
	command.Stdin = strings.NewReader(source)
	output, err := command.CombinedOutput()
	require.NoError(t, err, string(output))

	library, err := dl.Open(s.Path)
	require.NoError(t, err)
	connect, err := library.Symbol("standinConnect")
	require.NoError(t, err)
	instance := instances.Add(1)
	servers.Store(instance, server)
	dl.Call(connect, callback(), instance)

	restore := gpudevice.Register(ndarray.ROCm, &hip.Driver{Library: s.Path})
	t.Cleanup(func() {
		restore()
		require.Empty(t, s.TakeMisuses(), "HIP was misused")
	})
	return s
}

// TakeMisuses returns the misuses so far, which then no longer fail the test.
func (s *StandIn) TakeMisuses() []string {
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	misuses := s.server.misuses
	s.server.misuses = nil
	return misuses
}

// TakeCalls returns how often each function that does work has been called since the last time.
func (s *StandIn) TakeCalls() map[string]int {
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	calls := s.server.calls
	s.server.calls = map[string]int{}
	delete(calls, "hipSetDevice")
	return calls
}

// Live counts what has been made and not yet freed, by kind: "memory", "pinned", "stream", "module" and so on.
func (s *StandIn) Live() map[string]int {
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	live := map[string]int{}
	for _, object := range s.server.objects {
		live[object.kind]++
	}
	return live
}

// LimitAllocations makes hipMalloc fail for more than size bytes.
func (s *StandIn) LimitAllocations(size int) {
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	s.server.largest = size
}

// InvalidateCaptures says whether captures fail part way, as they do when another thread calls hipMemcpy.
func (s *StandIn) InvalidateCaptures(invalidate bool) {
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	s.server.invalidate = invalidate
}
