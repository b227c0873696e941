package machine_test

import (
	"context"
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

const faulty = prelude + `
KERNEL reads(int *y, long i) { y[0] = y[i + TX]; }
KERNEL writes(int *y, long i) { y[i + TX] = 1; }
KERNEL uniform(int *__restrict y, const int *__restrict x, long i) { y[0] = x[i]; }
KERNEL lds(float *y, long i) { volatile SHARED float s[8]; s[0] = 1; y[0] = s[i]; }
KERNEL scratch(int *y, long i) { volatile int s[8]; s[i] = 1; }
KERNEL spins(long forever) { while (forever) asm volatile("s_nop 0"); }
KERNEL traps(int *y, long i) { __builtin_trap(); }
KERNEL jumps(int *y, long i) { ((void (*)())i)(); }
KERNEL unknown(int *y, long i) { if (i) asm volatile("v_cubeid_f32 v1, v1, v1, v1" ::: "v1"); }
KERNEL modifier(int *y, long i) { asm volatile("v_mad_u32_u24 v1, v1, v1, v1 clamp" ::: "v1"); }
KERNEL rounds(int *y, long i) { asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3"); }
KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64))) small(int *y) {}
`

func TestFaultsNameTheKernelAndTheInstruction(t *testing.T) {
	for _, processor := range isatest.Processors {
		d := load(t, processor, isatest.Compile(t, processor, faulty))
		for _, c := range []struct {
			kernel string
			arg    int
			want   string
		}{
			{"reads", 7, `\(global_load_(dword|b32) .*lane 3 accesses 4 bytes at offset 40 of a buffer of 40`},
			{"writes", -1, `\(global_store_(dword|b32) .*lane 0 accesses 4 bytes at offset -4 of a buffer of 40`},
			{"writes", 1 << 40, `\(global_store_(dword|b32) .*which is in no buffer`},
			{"lds", 8, `_(load|read)_(dword|b32) .*offset 32 of LDS, which has 32`},
			{"scratch", 100, `_store_(dword|b32) .*of scratch memory, which has`},
			{"traps", 0, `\(s_trap 2\): the kernel trapped`},
			{"jumps", 64, `\(s_swappc_b64 .*address 0x40, which holds no code`},
			{"unknown", 1, `instruction (d1c4|d60c)0001 04060301: VOP3 opcode 0x(1c4|20c) is not supported on ` + processor},
			{"modifier", 0, `\(v_mad_u32_u24 v1, v1, v1, v1 clamp\): the modifier clamp is not supported`},
			{"rounds", 0, `\(s_setreg_imm32_b32 .*floating-point mode`},
		} {
			err := d.launch(t, c.kernel, linear(1, 4), make([]byte, 40), c.arg)
			require.Error(t, err, c.kernel)
			assert.Regexp(t, `^kernel "`+c.kernel+`": workgroup \[0 0 0\]: wave 0 at 0x[0-9a-f]+.*(`+c.want+`)`, err.Error())
		}
		assert.ErrorContains(t, d.launch(t, "uniform", linear(1, 1), make([]byte, 4), make([]byte, 8), 2), "offset 8 of a buffer of 8")
		d.run(t, "unknown", 1, 1, make([]byte, 4), 0)

		unwritten := []float32{0}
		d.run(t, "lds", 1, 1, bytesOf(unwritten), 1)
		assert.True(t, math.IsNaN(float64(unwritten[0])))

		endless := linear(3, 128)
		endless.Budget = 100_000
		assert.Regexp(t, `"spins".*\(s_cbranch.*100000 instructions, and is taken never to end`, d.launch(t, "spins", endless, 1))
		kernel, err := d.module.Kernel("spins")
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		endless.Budget, endless.Args = math.MaxInt64, bytesOf([]int64{1})
		assert.ErrorIs(t, kernel.Launch(ctx, endless), context.DeadlineExceeded)
		cancel()

		tooMuchLDS := linear(1, 1)
		tooMuchLDS.DynamicLDS = machine.MaxLDS
		assert.ErrorContains(t, d.launch(t, "lds", tooMuchLDS, 0, 0), "32+65536 bytes of LDS")
		assert.ErrorContains(t, d.launch(t, "small", linear(1, 65), 0), "the kernel allows 64")
		assert.ErrorContains(t, d.launch(t, "small", linear(0, 1), 0), "outside the device's limits")
		assert.ErrorContains(t, d.launch(t, "small", linear(1, 1)), "takes 8 bytes of arguments, and was given 0")
	}
}

func TestMemory(t *testing.T) {
	m, err := machine.New("gfx942")
	require.NoError(t, err)
	_, err = m.Alloc(machine.MemorySize + 1)
	assert.ErrorIs(t, err, machine.ErrOutOfMemory)

	address, err := m.Alloc(10)
	require.NoError(t, err)
	_, err = m.Bytes(address+8, 3)
	assert.ErrorContains(t, err, "3 bytes at offset 8 of a buffer of 10")
	assert.Error(t, m.Free(address+1))
	require.NoError(t, m.Free(address))
	assert.Error(t, m.Free(address))
	_, err = m.Bytes(address, 1)
	assert.ErrorContains(t, err, "in no buffer")
}

func TestOtherProcessorsAreRefused(t *testing.T) {
	_, err := machine.New("gfx1030")
	assert.ErrorContains(t, err, "choose gfx942, gfx90a, gfx1100 or gfx1201")

	m, err := machine.New("gfx942")
	require.NoError(t, err)
	code, err := os.ReadFile(testenv.Testdata(t, "amdgpu", "a-gfx90a-v5.hsaco"))
	require.NoError(t, err)
	_, err = m.Load(code)
	assert.ErrorContains(t, err, "the code is for gfx90a, and the emulated device is a gfx942")
}

// FuzzRun overwrites part of a code object, which may fail to load or to run but must not panic or hang.
func FuzzRun(f *testing.F) {
	code, err := os.ReadFile(testenv.Testdata(f, "amdgpu", "a-gfx942-v5.hsaco"))
	require.NoError(f, err)
	kernel, err := load(f, "gfx942", code).module.Kernel("vadd")
	require.NoError(f, err)
	const page = 0x1000 // the linker puts the code this far after its place in the file
	for _, word := range []uint64{0x04020100_d3c50000, 0x06050600_020002f9, 0x007f0000_dc508000, 0x04020100_d1cb0000, 0xd8000000} {
		f.Add(uint16(kernel.Entry-page), bytesOf([]uint64{word}))
	}
	f.Add(uint16(int64(kernel.Entry)-kernel.Descriptor.EntryOffset+44), []byte{1, 2, 3, 4})
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		damaged := append([]byte(nil), code...)
		copy(damaged[int(at)%len(code):], patch)
		m, err := machine.New("gfx942")
		require.NoError(t, err)
		module, err := m.Load(damaged)
		if err != nil {
			return
		}
		if kernel, err := module.Kernel("vadd"); err == nil {
			launch := linear(1, 70)
			launch.Budget, launch.Args = 10_000, make([]byte, 32)
			require.NotPanics(t, func() { _ = kernel.Launch(t.Context(), launch) })
		}
	})
}
