package machine_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

// encoding is a type of A or B.
type encoding struct {
	bytes  int
	lowest int // of the sixteen integers that are drawn, which every type holds
	encode func(float64) uint32
}

func float8(format ir.Float8) encoding {
	return encoding{1, -8, func(x float64) uint32 { return uint32(format.Encode(x, true)) }}
}

var (
	halves        = encoding{2, -8, func(x float64) uint32 { return uint32(float16.Fromfloat32(float32(x)).Bits()) }}
	bfloats       = encoding{2, -8, func(x float64) uint32 { return math.Float32bits(float32(x)) >> 16 }}
	signedBytes   = encoding{1, -8, func(x float64) uint32 { return uint32(int32(x)) }}
	unsignedBytes = encoding{1, 120, signedBytes.encode}
)

// laidOut returns the registers of each lane in turn.
func (e encoding) laidOut(m *mat.Dense, lanes [][]isatest.Position) (data []byte) {
	for _, elements := range lanes {
		for _, at := range elements {
			data = append(data, bytesOf([]uint32{e.encode(m.At(at.Row, at.Column))})[:e.bytes]...)
		}
	}
	return data
}

// The kernels only move registers. Their contents are laid out from the output of AMD's calculator.
func TestWMMALayoutsAreTheCalculators(t *testing.T) {
	cases := []struct {
		call, element, sum string
		a, b               encoding
		onlyGFX12          bool
	}{
		{"WMMA(f32_16x16x16_f16)(a, b, c)", "_Float16", "float", halves, halves, false},
		{"WMMA(f32_16x16x16_bf16)(a, b, c)", "short", "float", bfloats, bfloats, false},
		{"WMMA(i32_16x16x16_iu8)(true, a, false, b, c, false)", "int", "int", signedBytes, unsignedBytes, false},
		{"WMMA(i32_16x16x16_iu8)(false, a, true, b, c, true)", "int", "int", unsignedBytes, signedBytes, false},
		{"WMMA(f32_16x16x16_fp8_bf8)(a, b, c)", "int", "float", float8(ir.E4M3FN), float8(ir.E5M2), true},
	}
	source := prelude + `
#ifdef __gfx1100__
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32
#define ELEMENTS 16
#else
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32_gfx12
#define ELEMENTS 8
#endif
#define KERNEL_FOR(name, call, In, Out, bytes) KERNEL name(double *y, vector<In, ELEMENTS * bytes / sizeof(In)> *A, decltype(A) B) { \
  auto a = A[TX], b = B[TX]; vector<Out, 8> c = 1; c = call; for (int r = 0; r < 8; r++) y[8 * TX + r] = c[r]; }
`
	for i, c := range cases {
		source += fmt.Sprintf("#if !(%v && __gfx1100__)\nKERNEL_FOR(k%d, %s, %s, %s, %d)\n#endif\n", c.onlyGFX12, i, c.call, c.element, c.sum, c.a.bytes)
	}
	onThese(t, rdna, source, func(t *testing.T, d *device) {
		random := testenv.Random(t, 1, 2)
		draw := func(e encoding) *mat.Dense {
			return mat.NewDense(16, 16, tabulate(256, func(int) float64 { return float64(e.lowest + random.IntN(16)) }))
		}
		for i, c := range cases {
			if c.onlyGFX12 && d.processor == "gfx1100" {
				continue
			}
			layout, a, b, y := isatest.WMMALayout(t, d.processor, 8*c.a.bytes), draw(c.a), draw(c.b), make([]float64, 256)
			registers := c.a.laidOut(a, layout['A'])
			d.run(t, fmt.Sprint("k", i), 1, 32, bytesOf(y), registers, c.b.laidOut(b, layout['B']))
			var product mat.Dense
			product.Mul(a, b)
			want := tabulate(len(y), func(n int) float64 { return 1 + product.At(layout['D'][n/8][n%8].Row, layout['D'][n/8][n%8].Column) })
			assert.Equal(t, want, y, c.call)

			err := d.launch(t, fmt.Sprint("k", i), linear(1, 31), bytesOf(y), registers, c.b.laidOut(b, layout['B']))
			assert.ErrorContains(t, err, "WMMA needs the whole wave")
			if d.processor == "gfx1100" {
				registers[0]++
				err := d.launch(t, fmt.Sprint("k", i), linear(1, 32), bytesOf(y), registers, c.b.laidOut(b, layout['B']))
				assert.ErrorContains(t, err, "the two halves of the wave hold different values of A")
			}
		}
	})
}

// wmmaProduct is y = a·b for row-major matrices of n by n. A workgroup's four waves share tiles of 32 by 16 in LDS.
const wmmaProduct = prelude + `
KERNEL product(float *y, const _Float16 *a, const _Float16 *b, long n) {
  SHARED _Float16 left[32][16], right[16][32];
  int top = BX / (n / 32) * 32, first = BX % (n / 32) * 32;
  int down = TX / 64 * 16, across = TX / 32 % 2 * 16, lane = TX % 16, half = TX / 16 % 2;
  vector<float, 8> sums = 0;
  for (int k = 0; k < n; k += 16) {
    for (int e = TX; e < 512; e += 128) {
      left[e / 16][e % 16] = a[(top + e / 16) * n + k + e % 16];
      right[e / 32][e % 32] = b[(k + e / 32) * n + first + e % 32];
    }
    SYNC();
#ifdef __gfx1100__
    vector<_Float16, 16> p, q;
    for (int e = 0; e < 16; e++) p[e] = left[down + lane][e], q[e] = right[e][across + lane];
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(p, q, sums);
#define ROW(r) (2 * r + half)
#else
    vector<_Float16, 8> p, q;
    for (int e = 0; e < 8; e++) p[e] = left[down + lane][8 * half + e], q[e] = right[8 * half + e][across + lane];
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(p, q, sums);
#define ROW(r) (8 * half + r)
#endif
    SYNC();
  }
  for (int r = 0; r < 8; r++) y[(top + down + ROW(r)) * n + first + across + lane] = sums[r];
}`

func TestAProductWrittenInHIPWithWMMA(t *testing.T) {
	const n = 96
	onThese(t, rdna, wmmaProduct, func(t *testing.T, d *device) {
		random := testenv.Random(t, 1, 3)
		draw := func() (*mat.Dense, []byte) {
			values := tabulate(n*n, func(int) float16.Float16 { return float16.Fromfloat32(float32(random.NormFloat64())) })
			return mat.NewDense(n, n, tabulate(n*n, func(i int) float64 { return float64(values[i].Float32()) })), bytesOf(values)
		}
		a, ofA := draw()
		b, ofB := draw()
		y := make([]float32, n*n)
		d.run(t, "product", n*n/1024, 128, bytesOf(y), ofA, ofB, n)
		var want mat.Dense
		want.Mul(a, b)
		assert.InDeltaSlice(t, want.RawMatrix().Data, y, 1e-4)
	})
}

// Package onnx holds the formats of package ir to ml_dtypes. Each code is multiplied by one.
func TestMatrixInstructionsReadEachProcessorsFloat8(t *testing.T) {
	const source = prelude + `
#define KEEP(c) asm volatile("" : "+v"(c)); if (TX == 0) y[BX] = c[0]
#ifdef __gfx942__
#define ONE(name) KERNEL name(float *y, long one) { \
  auto c = __builtin_amdgcn_mfma_f32_16x16x32_##name##_##name(TX ? 0 : BX, TX ? 0 : one, vector<float, 4>(0), 0, 0, 0); KEEP(c); }
#else
#define ONE(name) KERNEL name(float *y, long one) { vector<int, 2> a = {TX ? 0 : BX, 0}, b = {TX ? 0 : int(one), 0}; \
  auto c = __builtin_amdgcn_wmma_f32_16x16x16_##name##_##name##_w32_gfx12(a, b, vector<float, 8>(0)); KEEP(c); }
#endif
ONE(fp8) ONE(bf8)`
	formats := map[string]map[string]ir.Float8{
		"gfx942": {"fp8": ir.E4M3FNUZ, "bf8": ir.E5M2FNUZ}, "gfx1201": {"fp8": ir.E4M3FN, "bf8": ir.E5M2},
	}
	onThese(t, []string{"gfx942", "gfx1201"}, source, func(t *testing.T, d *device) {
		for name, format := range formats[d.processor] {
			y := make([]float32, 256)
			d.run(t, name, len(y), d.waveSize(), bytesOf(y), int(format.Encode(1, true)))
			for code, got := range y {
				want := format.Decode(uint8(code))
				require.True(t, float64(got) == want || math.IsNaN(want) && math.IsNaN(float64(got)), "%v %#x is %v, want %v", format, code, got, want)
			}
		}
	})
}
