package native

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/testing/cctest"
)

// call is Work that calls one function.
type call struct {
	stack    *Stack
	function Function
	result   int64
	a, b     uintptr
}

//go:nosplit
//go:norace
func (c *call) RunNative() { c.stack.Call(c.function, uintptr(unsafe.Pointer(&c.result)), c.a, c.b) }

func newCall(t testing.TB, source string) *call {
	library, err := Load(cctest.Library(t, source), true)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, library.Close()) })
	c := new(call)
	c.function, err = library.Function("f")
	require.NoError(t, err)
	c.stack, err = NewStack()
	require.NoError(t, err)
	return c
}

func TestCodeFindsItsArgumentsConstantsAndZeroedData(t *testing.T) {
	c := newCall(t, `static const long primes[] = {2, 3, 5, 7}; static volatile long zeros[5000], three = 3;
		void f(long *result, long a, long b) { *result = primes[a] * b + three + zeros[4999]++; }`)
	c.a, c.b = 2, 100
	for _, want := range []int64{503, 504} {
		Run(c)
		assert.Equal(t, want, c.result)
	}
}

func TestTheLargestFrameFits(t *testing.T) {
	c := newCall(t, fmt.Sprintf(`void f(long *result, long a, long b) {
		volatile char frame[%d]; frame[a] = 20; frame[sizeof frame - 1] = 22; *result = frame[a] + frame[sizeof frame - 1]; }`, MaxFrame))
	Run(c)
	assert.EqualValues(t, 42, c.result)
}

// The function returns only after a collection, which the one processor of Go's must run meanwhile.
func TestCollectionsGoOnDuringACall(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	c := newCall(t, `void f(volatile long *state, long a, long b) { for (*state = 1; *state == 1;) {} *state = 3; }`)
	state := func() int64 { return atomic.LoadInt64(&c.result) }
	go func() {
		for state() != 1 {
			runtime.Gosched()
		}
		runtime.GC()
		atomic.StoreInt64(&c.result, 2)
	}()
	Run(c)
	assert.EqualValues(t, 3, state())
}

func TestALibraryThatDoesNotStandAloneIsRefused(t *testing.T) {
	for want, source := range map[string]string{
		`imports, such as "absent"`: `long absent(void); long f(void) { return absent(); }`,
		"relocations":               `static long x; long *pointer = &x;`,
		"constructors":              `static volatile long x; void _init(void) { x = 1; }`,
		"thread-local data":         `__thread long x = 1;`,
	} {
		_, err := Load(cctest.Library(t, source), true)
		assert.ErrorContains(t, err, "the library has "+want)
	}
}

// withSegments returns a library in which change has been made to each segment that is loaded.
func withSegments(t *testing.T, library []byte, change func(*elf.Prog64)) []byte {
	file, err := elfview.Parse(library)
	require.NoError(t, err)
	changed := slices.Clone(library)
	for i, segment := range file.Segments {
		if elf.ProgType(segment.Type) == elf.PT_LOAD {
			change(&segment.Prog64)
			_, err := binary.Encode(changed[int(file.Header.Phoff)+i*int(file.Header.Phentsize):], binary.LittleEndian, segment.Prog64)
			require.NoError(t, err)
		}
	}
	return changed
}

func TestSegmentsThatCannotBeMappedSafelyAreRefused(t *testing.T) {
	library := cctest.Library(t, `void f(void) {}`)
	for _, c := range []struct {
		want   string
		change func(*elf.Prog64)
	}{
		{"both writable and executable", func(p *elf.Prog64) { p.Flags = uint32(elf.PF_R | elf.PF_W | elf.PF_X) }},
		{"both writable and executable", func(p *elf.Prog64) { p.Vaddr = 0 }},
		{"limit of 1 GiB", func(p *elf.Prog64) { p.Memsz = 1 << 40 }},
		{"limit of 1 GiB", func(p *elf.Prog64) { p.Vaddr = 1<<64 - 1 }},
		{"larger in the file", func(p *elf.Prog64) { p.Memsz = 1 }},
		{"nothing to load", func(p *elf.Prog64) { p.Type = uint32(elf.PT_NULL) }},
	} {
		_, err := Load(withSegments(t, library, c.change), true)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestCodeForLinuxAloneRunsWhereItsRegistersAreFree(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		masked, err := admitLinuxCode(system, "amd64", false)
		assert.NoError(t, err)
		assert.False(t, masked)
	}
	for _, hasLibc := range []bool{false, true} {
		masked, err := admitLinuxCode("linux", "arm64", hasLibc)
		assert.NoError(t, err)
		assert.Equal(t, !hasLibc, masked)
	}
	for _, system := range []string{"darwin", "windows"} {
		_, err := admitLinuxCode(system, "arm64", true)
		assert.ErrorContains(t, err, "compile the model again")
	}
}

func FuzzReadImage(f *testing.F) {
	f.Add(cctest.Library(f, `long x = 1; void f(void) {}`))
	f.Fuzz(func(t *testing.T, library []byte) {
		pageSize := uint64(os.Getpagesize())
		m, err := readImage(library, pageSize)
		if err != nil {
			return
		}
		for _, segment := range m.segments {
			require.LessOrEqual(t, segment.Vaddr+uint64(len(segment.Data)), uint64(len(m.pages))*pageSize)
		}
		for _, address := range m.functions {
			require.Equal(t, elf.PF_X, m.pages[address/pageSize]&(elf.PF_X|elf.PF_W))
		}
	})
}

func BenchmarkCall(b *testing.B) {
	c := newCall(b, `void f(void) {}`)
	for b.Loop() {
		Run(c)
	}
}
