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
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestFixtures(t *testing.T) {
	for _, name := range []string{"gfx90a-v5", "gfx90a-xnack_off-v4", "gfx942-v5", "gfx942-v6"} {
		t.Run(name, func(t *testing.T) {
			code, err := os.ReadFile(testenv.Testdata(t, "amdgpu", "a-"+name+".hsaco"))
			require.NoError(t, err)
			d := load(t, name[:6], code)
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
		onBoth(t, source, func(t *testing.T, d *device) {
			y := make([]int32, 2*3*4*5*6*7)
			launch := machine.Launch{Grid: [3]int{2, 3, 4}, Block: [3]int{5, 6, 7}, DynamicLDS: 4 * 5 * 6 * 7}
			require.NoError(t, d.launch(t, "where", launch, bytesOf(y), 9))
			assert.Equal(t, tabulate(len(y), func(i int) int32 { return int32(i) + 9 }), y, flags)
		}, flags...)
	}
}

// Each kernel reverses 128 elements of one size by way of another kind of memory.
func TestMemoryOfEveryWidth(t *testing.T) {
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
	onBoth(t, source, func(t *testing.T, d *device) {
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

// Each case is an expression that every lane evaluates, and what it must give in lane l. x is 100 + l.
func TestLanes(t *testing.T) {
	or := func(ok bool, lane, otherwise int) int { return map[bool]int{true: 100 + lane, false: otherwise}[ok] }
	cases := map[string]func(l int) int{
		"B(ds_bpermute)(4 * (TX ^ 37), x)":                  func(l int) int { return 100 + (l ^ 37) },
		"B(ds_permute)(4 * (TX + 3), x)":                    func(l int) int { return 100 + (l+61)%64 },
		"B(ds_swizzle)(x, 0x401f)":                          func(l int) int { return 100 + (l ^ 16) },
		"B(ds_swizzle)(x, 0x801b)":                          func(l int) int { return 100 + (l ^ 3) },
		"B(readlane)(x, 41) + B(readfirstlane)(x)":          func(int) int { return 241 },
		"B(mbcnt_hi)(~0, B(mbcnt_lo)(~0, 5))":               func(l int) int { return l + 5 },
		"__builtin_popcountl(B(ballot_w64)(x % 3 == 0))":    func(int) int { return 21 },
		"B(update_dpp)(-1, x, 0xb1, 15, 15, false)":         func(l int) int { return 100 + (l ^ 1) },
		"B(update_dpp)(-1, x, 0x102, 15, 15, false)":        func(l int) int { return or(l%16 < 14, l+2, -1) },
		"B(update_dpp)(-1, x, 0x113, 15, 15, true)":         func(l int) int { return or(l%16 >= 3, l-3, 0) },
		"B(update_dpp)(-1, x, 0x121, 5, 3, false)":          func(l int) int { return or(l&24 == 0, l&^15+(l+15)%16, -1) },
		"B(update_dpp)(-1, x, 0x138, 15, 15, false)":        func(l int) int { return or(l > 0, l-1, -1) },
		"B(update_dpp)(-1, x, 0x140, 15, 15, false)":        func(l int) int { return 100 + (l ^ 15) },
		"B(update_dpp)(-1, x, 0x142, 10, 15, false)":        func(l int) int { return or(l&16 != 0, l&^15-1, -1) },
		"B(update_dpp)(-1, x, 0x143, 12, 15, false)":        func(l int) int { return or(l >= 32, 31, -1) },
		"x + B(update_dpp)(0, x, 0x111, 15, 15, true)":      func(l int) int { return 100 + l + or(l%16 > 0, l-1, 0) },
		"B(sdot4)(x * 0x01000001, 0xfe000003, 7, false)":    func(l int) int { return int(int8(100+l)) + 7 },
		"B(udot4)(x * 0x01000001, 0xfe000003, 7, false)":    func(l int) int { return (100+l)*257 + 7 },
		"table[x % 5][0] + primes[x % 4]":                   func(l int) int { return int("abcde"[l%5]) + []int{2, 3, 5, 7}[l%4] },
		"indexed(x, BX + 5)":                                func(l int) int { return (100+l)*5 + 1000 },
		"fibonacci(x % 10)":                                 func(l int) int { return []int{0, 1, 1, 2, 3, 5, 8, 13, 21, 34}[l%10] },
		"B(raw_buffer_load_b32)(resource(y), 4 * TX, 8, 0)": func(l int) int { return or(l < 10, l+2, 0) },

		"__builtin_roundf(__builtin_expf(__builtin_logf(x)))":              func(l int) int { return 100 + l },
		"__builtin_roundf(99 * (B(sinf)(x / 4.0f) + B(cosf)(x / 2.0f)))":   func(l int) int { return []int{99, 0, 99, -198}[l%4] },
		"B(fdot2)(half2{1, 2} * _Float16(x), half2{3, -1}, 0.5f, false)*2": func(l int) int { return 201 + 2*l },
	}
	source := prelude + `
#define B(name) __builtin_amdgcn_##name
#define DEVICE __attribute__((device))
#define resource(y) B(make_buffer_rsrc)(y, 0, 40, 0x20000)
typedef vector<_Float16, 2> half2;
DEVICE const char *table[] = {"a", "b", "c", "d", "e"};
DEVICE int primes[] = {2, 3, 5, 7};
DEVICE __attribute__((noinline)) int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
DEVICE int indexed(int x, int at) {
  vector<int, 32> v;
  for (int i = 0; i < 32; i++) v[i] = x * i;
  v[at + 1] = 1000;
  return v[at] + v[6];
}
`
	var expressions []string
	for expression := range cases {
		source += fmt.Sprintf("KERNEL k%d(int *y) { int x = y[TX]; int result = %s; SYNC(); y[TX] = result; }\n", len(expressions), expression)
		expressions = append(expressions, expression)
	}
	onBoth(t, source, func(t *testing.T, d *device) {
		for i, expression := range expressions {
			y := tabulate(64, func(l int) int32 { return int32(100 + l) })
			d.run(t, fmt.Sprint("k", i), 1, 64, bytesOf(y))
			assert.Equal(t, tabulate(64, func(l int) int32 { return int32(cases[expression](l)) }), y, expression)
		}
	})
}

func TestAtomics(t *testing.T) {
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
		onBoth(t, source, func(t *testing.T, d *device) {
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
	onBoth(t, source, func(t *testing.T, d *device) {
		y := []float32{1e-40, 1e-20, 7, 0x1p-100, 1e10, 1e-20, 3, 0x1p20}
		d.run(t, "k", 1, 4, bytesOf(y))
		assert.Equal(t, []float32{0, 0, 21, 0x1p-80, 0, 1, 7.0 / 3, 0x1p-120}, y)
	}, "-fgpu-flush-denormals-to-zero")
}

// The kernels are written from the lane layouts in AMD's matrix instruction calculator.
func TestMatrixInstructions(t *testing.T) {
	shapes := []struct {
		builtin, only   string
		size, depth     int
		element, result string
	}{
		{"f32_16x16x4f32", "", 16, 4, "float", "float"}, {"f32_32x32x2f32", "", 32, 2, "float", "float"},
		{"f32_16x16x16f16", "", 16, 16, "_Float16", "float"}, {"f32_32x32x8f16", "", 32, 8, "_Float16", "float"},
		{"f32_16x16x16bf16_1k", "", 16, 16, "__bf16", "float"}, {"f32_32x32x8bf16_1k", "", 32, 8, "__bf16", "float"},
		{"f64_16x16x4f64", "", 16, 4, "double", "double"}, {"f32_16x16x8_xf32", "gfx942", 16, 8, "float", "float"},
		{"i32_16x16x16i8", "gfx90a", 16, 16, "signed char", "int"}, {"i32_16x16x32_i8", "gfx942", 16, 32, "signed char", "int"},
	}
	source := prelude + `
template <class T, int n> struct share { T e[n];
  template <class U> __attribute__((device)) operator U() { U u; __builtin_memcpy(&u, e, sizeof u); return u; } };
#define PRODUCT(name, M, K, In, Out) KERNEL name(double *y, double *a, double *b) { \
  constexpr int n = M * K / 64; vector<Out, M * M / 64> sum = 1; \
  for (int k = n * (TX / M); k < 2 * K; k += K) { share<In, n> p, q; \
    for (int e = 0; e < n; e++) p.e[e] = a[TX % M * 2 * K + k + e], q.e[e] = b[(k + e) * M + TX % M]; \
    sum = __builtin_amdgcn_mfma_##name(p, q, sum, 0, 0, 0); } \
  for (int r = 0; r < M * M / 64; r++) \
    y[(sizeof(Out) == 8 ? 4 * r + TX / 16 : 8 * (r / 4) + 4 * (TX / M) + r % 4) * M + TX % M] = sum[r]; }
`
	for _, s := range shapes {
		line := fmt.Sprintf("PRODUCT(%s, %d, %d, %s, %s)\n", s.builtin, s.size, s.depth, s.element, s.result)
		if s.only != "" {
			line = "#ifdef __" + s.only + "__\n" + line + "#endif\n"
		}
		source += line
	}
	onBoth(t, source, func(t *testing.T, d *device) {
		random := testenv.Random(t, 1, 1)
		for _, s := range shapes {
			if !strings.HasPrefix(d.processor, s.only) {
				continue
			}
			draw := func(int) float64 { return float64(random.IntN(200) - 100) }
			a, b, y := tabulate(2*s.size*s.depth, draw), tabulate(2*s.size*s.depth, draw), make([]float64, s.size*s.size)
			d.run(t, s.builtin, 1, 64, bytesOf(y), bytesOf(a), bytesOf(b))
			var want mat.Dense
			want.Mul(mat.NewDense(s.size, 2*s.depth, a), mat.NewDense(2*s.depth, s.size, b))
			want.Apply(func(_, _ int, v float64) float64 { return v + 1 }, &want)
			assert.Equal(t, want.RawMatrix().Data, y, s.builtin)
		}
	})
}

// AMD's note "MI200 MFMA behavior specifics" says that gfx90a flushes both the inputs and the results.
// PyTorch's notes on numerical accuracy add v_dot2.
func TestMatrixInstructionsAndSubnormals(t *testing.T) {
	const source = prelude + `
#define PRODUCT(name, In, Bits, builtin) KERNEL name(float *y) { \
  vector<In, 4> a = In(y[0]), b = In(y[1]); vector<float, 4> sum = 0; \
  y[2] = __builtin_amdgcn_mfma_f32_##builtin(__builtin_bit_cast(vector<Bits, 4>, a), __builtin_bit_cast(vector<Bits, 4>, b), sum, 0, 0, 0)[0]; }
PRODUCT(f16, _Float16, _Float16, 16x16x16f16)
PRODUCT(bf16, __bf16, short, 16x16x16bf16_1k)
KERNEL dot(float *y) { vector<_Float16, 2> a = _Float16(y[0]), b = _Float16(y[1]); y[2] = 8 * __builtin_amdgcn_fdot2(a, b, 0, false); }`
	onBoth(t, source, func(t *testing.T, d *device) {
		for _, c := range []struct {
			kernel    string
			a, b      float32
			subnormal bool
		}{
			{"f16", 0x1p-15, 4, true}, {"f16", 4, -0x1p-24, true}, {"f16", 0x1p-14, 0x1p-14, false},
			{"dot", 0x1p-15, 4, true}, {"dot", 0x1p-14, 4, false},
			{"bf16", 0x1p-127, 0x1p20, true}, {"bf16", 0x1p-70, 0x1p-70, true}, {"bf16", 0x1p-126, 1, false},
		} {
			y, want := []float32{c.a, c.b, 1}, 16*c.a*c.b
			if c.subnormal && d.processor == "gfx90a" {
				want = 0
			}
			d.run(t, c.kernel, 1, 64, bytesOf(y))
			assert.Equal(t, want, y[2], "%+v", c)
		}
	})
}

func TestMixedPrecision(t *testing.T) {
	const source = prelude + `
KERNEL k(float *wide, vector<_Float16, 2> *x) {
  auto v = x[TX]; float c = wide[TX];
  wide[TX] = __builtin_fmaf(-v.x, __builtin_fabsf(v.y), c);
  x[TX] = {_Float16(__builtin_fmaf(v.y, c, v.x)), _Float16(__builtin_fmaf(v.x, 2, c))};
}`
	onBoth(t, source, func(t *testing.T, d *device) {
		wide, x := []float32{10.25}, []float16.Float16{float16.Fromfloat32(3), float16.Fromfloat32(-0.5)}
		d.run(t, "k", 1, 1, bytesOf(wide), bytesOf(x))
		assert.Equal(t, []float32{8.75, -2.125, 16.25}, []float32{wide[0], x[0].Float32(), x[1].Float32()})
	})
}
