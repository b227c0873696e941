package machine_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestFixtures(t *testing.T) {
	for _, name := range []string{"gfx90a-v5", "gfx90a-xnack_off-v4", "gfx942-v5", "gfx942-v6", "gfx1100-v5"} {
		t.Run(name, func(t *testing.T) {
			code, err := os.ReadFile(testenv.Testdata(t, "amdgpu", "a-"+name+".hsaco"))
			require.NoError(t, err)
			d := load(t, strings.Split(name, "-")[0], code)
			x, sum := tabulate(900, func(i int) float32 { return float32(i) }), make([]float32, 900)
			d.run(t, "vadd", 10, 96, bytesOf(sum), bytesOf(x), bytesOf(x), len(x)<<32|int(math.Float32bits(0.5)))
			assert.Equal(t, tabulate(900, func(i int) float32 { return 2*float32(i) + 0.5 }), sum)

			rows := make([]float32, 3)
			d.run(t, "rowsum", 3, 256, bytesOf(rows), bytesOf(x), 300)
			assert.Equal(t, []float32{44850, 134850, 224850}, rows)
		})
	}
}

func TestLaunchGeometry(t *testing.T) {
	const source = prelude + `
#define AXES(f) __builtin_amdgcn_##f##_x(), __builtin_amdgcn_##f##_y(), __builtin_amdgcn_##f##_z()
KERNEL where(int *y, long mark) {
  extern SHARED int dynamic[];
  unsigned item[] = {AXES(workitem_id)}, group[] = {AXES(workgroup_id)}, size[] = {AXES(workgroup_size)}, grid[] = {AXES(grid_size)};
  int flat = 0, local = 0;
  for (int a = 2; a >= 0; a--) flat = flat * grid[a] + group[a] * size[a] + item[a], local = local * size[a] + item[a];
  dynamic[local] = flat;
  SYNC();
  y[flat] = dynamic[local] + mark;
}`
	for _, flags := range [][]string{{"-mcode-object-version=4"}, {"-O0"}, {"-mllvm", "-amdgpu-kernarg-preload-count=2"}} {
		onEach(t, source, func(t *testing.T, d *device) {
			y := make([]int32, 2*3*4*5*6*7)
			launch := machine.Launch{Grid: [3]int{2, 3, 4}, Block: [3]int{5, 6, 7}, DynamicLDS: 4 * 5 * 6 * 7}
			require.NoError(t, d.launch(t, "where", launch, bytesOf(y), 9))
			assert.Equal(t, tabulate(len(y), func(i int) int32 { return int32(i) + 9 }), y, flags)
		}, flags...)
	}
}

// Each kernel reverses 128 elements of one size by way of another kind of memory.
func TestMemoryOfEveryWidth(t *testing.T) {
	testenv.Slow(t)
	source := prelude + `
template <int n> struct __attribute__((aligned(n & -n))) blob { char bytes[n]; };
template <class T> __attribute__((device, noinline)) void move(T *to, const T *from) { *to = *from; }
#define WIDTH(n) \
KERNEL lds##n(blob<n> *x) { SHARED blob<n> s[128]; \
  s[TX] = x[TX]; s[TX + 64] = x[TX + 64]; SYNC(); x[TX] = s[127 - TX]; x[TX + 64] = s[63 - TX]; } \
KERNEL scratch##n(blob<n> *x) { blob<n> s[130]; \
  for (int i = 0; i < 128; i++) s[(i + TX) % 130] = x[i]; \
  SYNC(); x[TX] = s[127]; x[TX + 64] = s[63]; } \
KERNEL flat##n(blob<n> *x) { SHARED blob<n> s[64]; blob<n> own; \
  move(s + TX, x + TX); move(&own, x + 127 - TX); SYNC(); move(x + TX, &own); move(x + 64 + TX, s + 63 - TX); }
WIDTH(1) WIDTH(2) WIDTH(4) WIDTH(8) WIDTH(12) WIDTH(16) WIDTH(24)`
	onEach(t, source, func(t *testing.T, d *device) {
		for _, width := range []int{1, 2, 4, 8, 12, 16, 24} {
			for _, kind := range []string{"lds", "scratch", "flat"} {
				x := tabulate(128*width, func(i int) byte { return byte(i * 7 % 251) })
				want := slices.Collect(slices.Chunk(slices.Clone(x), width))
				slices.Reverse(want)
				d.run(t, fmt.Sprint(kind, width), 1, 64, x)
				assert.Equal(t, slices.Concat(want...), x, "%s %d", kind, width)
			}
		}
	})
}

func TestAtomics(t *testing.T) {
	testenv.Slow(t)
	const source = prelude + `
#define ATOMIC(op, p, x) __atomic_##op(p, x, __ATOMIC_RELAXED)
template <class T> __attribute__((device)) void update(T *p, T x) {
  ATOMIC(fetch_add, p, x); ATOMIC(fetch_min, p + 1, x - 9); ATOMIC(fetch_max, p + 2, x - 9); ATOMIC(fetch_sub, p + 3, x);
}
template <class T> __attribute__((device)) void count(T *y) {
  SHARED T s[4];
  if (TX < 4) s[TX] = 0;
  SYNC(); update<T>(s, TX); update<T>(y, TX); SYNC();
  if (TX < 4) ATOMIC(fetch_add, y + 4 + TX, s[TX]);
}
KERNEL ints(int *y) { count(y); }
KERNEL longs(long *y) { count(y); }
KERNEL floats(float *y) { count(y); }
KERNEL doubles(double *y) { count(y); }
KERNEL tickets(unsigned *next, int *taken) { taken[ATOMIC(fetch_add, next, 1)] = 1; ATOMIC(fetch_or, next + 1, 1u << TX % 20); }
KERNEL waits(int *y) {
  SHARED int ready;
  if (TX == 0) ready = 0;
  SYNC();
  if (TX == 64) __atomic_store_n(&ready, 7, __ATOMIC_RELEASE);
  if (TX == 0) while (!(*y = __atomic_load_n(&ready, __ATOMIC_ACQUIRE))) {}
}`
	for _, flag := range []string{"-mno-unsafe-fp-atomics", "-munsafe-fp-atomics"} {
		onEach(t, source, func(t *testing.T, d *device) {
			checkAtomics[int32](t, d, "ints")
			checkAtomics[int64](t, d, "longs")
			checkAtomics[float32](t, d, "floats")
			checkAtomics[float64](t, d, "doubles")

			next, taken := make([]uint32, 2), make([]int32, 500)
			d.run(t, "tickets", 5, 100, bytesOf(next), bytesOf(taken))
			assert.Equal(t, []uint32{500, 1<<20 - 1}, next)
			assert.Equal(t, slices.Repeat([]int32{1}, 500), taken)

			d.run(t, "waits", 1, 128, bytesOf(next))
			assert.EqualValues(t, 7, next[0])
		}, flag)
	}
}

func checkAtomics[T int32 | int64 | float32 | float64](t *testing.T, d *device, name string) {
	y := make([]T, 8)
	d.run(t, name, 5, 100, bytesOf(y))
	assert.Equal(t, []T{5 * 4950, -9, 90, -5 * 4950, 5 * 4950, 5 * -9, 5 * 90, -5 * 4950}, y, name)
}

func TestFlushedDenormals(t *testing.T) {
	const source = prelude + `KERNEL k(float *y) { float a = y[TX], b = y[TX + 4]; y[TX] = a * b; y[TX + 4] = a / b; }`
	onEach(t, source, func(t *testing.T, d *device) {
		y := []float32{1e-40, 1e-20, 7, 0x1p-100, 1e10, 1e-20, 3, 0x1p20}
		d.run(t, "k", 1, 4, bytesOf(y))
		assert.Equal(t, []float32{0, 0, 21, 0x1p-80, 0, 1, 7.0 / 3, 0x1p-120}, y)
	}, "-fgpu-flush-denormals-to-zero")
}

func TestMixedPrecision(t *testing.T) {
	const source = prelude + `
KERNEL k(float *wide, vector<_Float16, 2> *x) {
  auto v = x[TX]; float c = wide[TX];
  wide[TX] = __builtin_fmaf(-v.x, __builtin_fabsf(v.y), c);
  x[TX] = {_Float16(__builtin_fmaf(v.y, c, v.x)), _Float16(__builtin_fmaf(v.x, 2, c))};
}`
	onEach(t, source, func(t *testing.T, d *device) {
		wide, x := []float32{10.25}, []float16.Float16{float16.Fromfloat32(3), float16.Fromfloat32(-0.5)}
		d.run(t, "k", 1, 1, bytesOf(wide), bytesOf(x))
		assert.Equal(t, []float32{8.75, -2.125, 16.25}, []float32{wide[0], x[0].Float32(), x[1].Float32()})
	})
}
