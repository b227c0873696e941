package machine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/isatest"
)

const products = prelude + `
KERNEL plain(float *y, const float *a, const float *b, long n) {
  long i = (BX * 256L + TX) / n, j = (BX * 256L + TX) % n;
  float sum = 0;
  for (long k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
  y[i * n + j] = sum;
}
KERNEL tiled(float *y, const float *a, const float *b, long n) {
  SHARED vector<float, 4> p[16][16], q[16][16];
  long i = BX / (n / 64) * 64 + TX / 16 * 4, j = BX % (n / 64) * 64 + TX % 16 * 4;
  vector<float, 4> sum[4] = {};
  for (long k = 0; k < n; k += 16) {
    for (int e = 0; e < 4; e++) p[TX % 16][TX / 16][e] = a[(i + e) * n + k + TX % 16], q[TX / 16][TX % 16][e] = b[(k + TX / 16) * n + j + e];
    SYNC();
    for (int s = 0; s < 16; s++) for (int r = 0; r < 4; r++) sum[r] += p[s][TX / 16][r] * q[s][TX % 16];
    SYNC();
  }
  for (int r = 0; r < 4; r++) for (int e = 0; e < 4; e++) y[(i + r) * n + j + e] = sum[r][e];
}
KERNEL mfma(float *y, const float *a, const float *b, long n) {
  int tile = BX * 4 + TX / 64, l = TX % 64, i = tile / (n / 32) * 32, j = tile % (n / 32) * 32 + l % 32;
  vector<float, 16> sum = 0;
  for (int k = l / 32; k < n; k += 2) sum = __builtin_amdgcn_mfma_f32_32x32x2f32(a[(i + l % 32) * n + k], b[k * n + j], sum, 0, 0, 0);
  for (int r = 0; r < 16; r++) y[(i + 8 * (r / 4) + 4 * (l / 32) + r % 4) * n + j] = sum[r];
}`

// BenchmarkMatmul multiplies 256 by 256 matrices in three styles.
func BenchmarkMatmul(b *testing.B) {
	const n = 256
	d := load(b, "gfx942", isatest.Compile(b, "gfx942", products))
	x := tabulate(n*n, func(i int) float32 { return float32(i%n) + 0.5 })
	for name, groups := range map[string]int{"plain": n * n / 256, "tiled": n * n / 4096, "mfma": n * n / 4096} {
		b.Run(name, func(b *testing.B) {
			y := make([]float32, n*n)
			for b.Loop() {
				d.run(b, name, groups, 256, bytesOf(y), bytesOf(x), bytesOf(x), n)
			}
			require.InEpsilon(b, n*n/2*(n-0.5), y[n*n-1], 1e-6)
			b.ReportMetric(n*n*n*float64(b.N)/b.Elapsed().Seconds()/1e6, "M-multiply-adds/s")
		})
	}
}
