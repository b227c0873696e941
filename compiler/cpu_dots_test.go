package compiler

import (
	"fmt"
	"regexp"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// amxInSoftware stands in for VNNI's and AMX's instructions, as Intel's manual describes them. Tile registers are
// variables of the task that configures them.
const amxInSoftware = `
typedef struct { union { int words[16][16]; unsigned char bytes[16][64]; unsigned short halves[16][32]; }; int rows, columns; } tile;
#define tile_configure(words) tile tmm[8]; for (int t = 0; t < 8; t++) tmm[t].rows = t < 6 ? 16 : words, tmm[t].columns = t / 2 == 2 ? words : 16
#define tile_release()
#define tile_zero(t) zero(&tmm[t])
#define tile_load(t, from, pitch) move(&tmm[t], (char *)(from), pitch, 1)
#define tile_stream tile_load
#define tile_store(t, to, pitch) move(&tmm[t], (char *)(to), pitch, 0)
#define tile_dot(instruction, s, a, b) instruction(&tmm[s], &tmm[a], &tmm[b])
#define STAND_IN static __attribute__((noinline, unused))
#define EACH(s) for (int i = 0; i < s->rows; i++) for (volatile int j = 0; j < s->columns; j++)
STAND_IN void zero(tile *s) { EACH(s) s->words[i][j] = 0; }
STAND_IN void move(tile *s, char *memory, long pitch, int loads) {
  EACH(s) if (loads) s->words[i][j] = ((int *)(memory + i * pitch))[j]; else ((int *)(memory + i * pitch))[j] = s->words[i][j];
}
STAND_IN void tdpbusd(tile *s, tile *a, tile *b) {
  EACH(s) for (int k = 0; k < 4 * a->columns; k++) s->words[i][j] += a->bytes[i][k] * (signed char)b->bytes[k / 4][4 * j + k % 4];
}
STAND_IN void tdpbf16ps(tile *s, tile *a, tile *b) {
  EACH(s) for (int k = 0; k < 2 * a->columns; k++) {
    union { int bits; float value; } sum = {s->words[i][j]}, x = {a->halves[i][k] << 16}, y = {b->halves[k / 2][2 * j + k % 2] << 16};
    sum.value += x.value * y.value;
    s->words[i][j] = sum.bits;
  }
}
STAND_IN void vpdpbusd(void *s, const void *a, const void *b) {
  for (int i = 0; i < 64; i++) ((int *)s)[i / 4] += ((const unsigned char *)a)[i] * ((const signed char *)b)[i];
}
`

var (
	tileMacro      = regexp.MustCompile(`(?m)^#define tile_.*$`)
	dotInstruction = regexp.MustCompile(`__asm__\("vpdpbusd.*?\);`)
)

// checkOnStandIn runs a draw with cpu:amx's schedules and kernels, in code that any x86 processor has. It returns the source.
func (d *draw) checkOnStandIn(t *testing.T) (source string) {
	if goruntime.GOARCH != "amd64" {
		t.Skip("needs an x86 processor")
	}
	to := targetNamed(t, "cpu:amx")
	to.Name, to.CPU.FMA, to.CPU.Flags = "cpu:portable", false, []string{"-march=x86-64", "-Wno-psabi"}
	to.CPU.AllowBFloat16()
	d.edit = func(unit string) string {
		source += unit
		return amxInSoftware + dotInstruction.ReplaceAllString(tileMacro.ReplaceAllString(unit, ""), "vpdpbusd(&s, &a, &b);")
	}
	d.check(t, to, "cpu")
	return source
}

// drawDeepMatmul and drawDeepConv are large enough for tiles.
func drawDeepMatmul(d *draw) *te.Tensor {
	d.dtype, d.cpuPrecision = ndarray.Float32, "bf16"
	m, n, k := d.dim(8+d.extent(70)), te.Const(16+d.extent(70)), te.Const(24+d.extent(200))
	between := te.Const(pick(d, 24, 32, 48, 96))
	hidden := ops.Map(ops.Relu, ops.MatMul(d.input(m, k), te.Constant("w", d.array(d.dtype, te.Shape{k, between}))))
	return d.epilogue(ops.MatMul(hidden, te.Constant("w", d.array(d.dtype, te.Shape{between, n}))))
}

func drawDeepConv(d *draw) *te.Tensor {
	d.dtype, d.cpuPrecision = ndarray.Float32, "bf16"
	channels, side := pick(d, 3, 24, 32, 64, 8+d.extent(40)), te.Const(9+d.IntN(6))
	layer := func(x *te.Tensor, channels, filters int) *te.Tensor {
		return ops.Conv(x, te.Constant("w", d.array(d.dtype, te.Dims(filters, channels, 3, 3))), ops.ConvOptions{Window: ops.Window{Before: []int{1, 1}, After: []int{1, d.IntN(2)}}})
	}
	x, between := d.stored(te.Shape{d.dim(2), te.Const(channels), side, side}, 0, 2, 3, 1), pick(d, 32, 16+d.extent(30))
	return ops.Transpose(layer(ops.Map(ops.Relu, layer(x, channels, between)), between, 16+d.extent(30)), 0, 2, 3, 1)
}

func TestDrawnSchedulesOnAStandInForAMX(t *testing.T) {
	t.Parallel()
	first := testenv.Seed(t)
	for name, family := range map[string]func(*draw) *te.Tensor{
		"integer_matmul": drawIntegerMatmul, "integer_conv": drawIntegerConv, "bf16_matmul": drawDeepMatmul, "bf16_conv": drawDeepConv,
	} {
		for i := first; i < first+testenv.Draws(*gpuDraws); i++ {
			title := fmt.Sprintf("%s/%d", name, i)
			t.Run(title, func(t *testing.T) {
				t.Parallel()
				d := &draw{Rand: seeded(title), family: family, scale: 2, sizes: map[string]int{}}
				source := d.checkOnStandIn(t)
				if d.cpuPrecision == "bf16" {
					assert.True(t, strings.Contains(source, "tile_dot(tdpbf16ps"), "no kernel multiplies bfloat16 tiles")
				} else if !strings.Contains(source, "tile_dot(tdpbusd") {
					assert.True(t, strings.Contains(source, "vpdpbusd"), "no kernel has a dot instruction")
				}
			})
		}
	}
}
