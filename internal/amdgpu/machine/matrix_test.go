package machine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/internal/testing/testenv"
)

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
	onThese(t, cdna, source, func(t *testing.T, d *device) {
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
	onThese(t, cdna, source, func(t *testing.T, d *device) {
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
