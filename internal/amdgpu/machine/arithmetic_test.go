package machine_test

import (
	_ "embed"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

var randomKernels = flag.Int("kernels", 60, "how many random kernels to compare with the host")

//go:embed testdata/arithmetic.h
var arithmeticHeader string

// scalar is a type of arithmetic.h.
type scalar struct {
	name     string
	bytes    int
	mantissa int // zero for an integer
}

var scalars = []scalar{
	{"i8", 1, 0}, {"u8", 1, 0}, {"i16", 2, 0}, {"u16", 2, 0}, {"i32", 4, 0}, {"u32", 4, 0}, {"i64", 8, 0}, {"u64", 8, 0},
	{"f16", 2, 10}, {"bf16", 2, 7}, {"f32", 4, 23}, {"f64", 8, 52},
}

// functions lists what arithmetic.h defines for the type, by the number of arguments less one.
func (s scalar) functions() [][]string {
	if s.mantissa == 0 {
		return [][]string{
			strings.Fields("neg invert size ones leading trailing reverse swapped"),
			strings.Fields("add sub mul least most quotient modulo both either differ left right rotate saturatedSum saturatedDifference"),
		}
	}
	return [][]string{
		strings.Fields("neg magnitude down up nearest whole root unit"),
		strings.Fields("add sub mul least most divide lowerNumber higherNumber"), {"fused"},
	}
}

func (s scalar) infinity() uint64 { return (1<<(8*s.bytes-1) - 1) >> s.mantissa << s.mantissa }

func (s scalar) isNaN(bits uint64) bool {
	return s.mantissa != 0 && bits&(1<<(8*s.bytes-1)-1) > s.infinity()
}

// draw favours the values at which arithmetic goes wrong. Its NaNs are quiet.
func (s scalar) draw(random *rand.Rand) uint64 {
	bits, top := random.Uint64(), uint64(1)<<(8*s.bytes-1)
	sign, one := bits&top, s.infinity()>>1&s.infinity()
	switch kind := random.IntN(8); {
	case kind == 0:
		bits = sign + []uint64{0, 1, top - 1, s.infinity(), s.infinity() - 1, 1 << s.mantissa}[random.IntN(6)]
	case kind < 3:
	case s.mantissa == 0:
		bits = uint64(int64(bits) >> (63 - random.IntN(8*s.bytes)))
	default: // near one, often with few bits, so that there are ties and equal values
		bits = sign | (one+bits%(12<<s.mantissa)-3<<s.mantissa)&(math.MaxUint64<<random.IntN(s.mantissa+1))
	}
	if s.isNaN(bits) {
		bits |= 1 << (s.mantissa - 1)
	}
	return bits
}

// kernel computes one or more expressions of a, b and c for each item.
type kernel struct {
	inputs      [3]scalar
	output      scalar
	expressions []string
	run         int  // consecutive items for each work-item, which the compiler may pack
	uniform     bool // one work-item for each workgroup
}

func (k kernel) source(name string) string {
	var body strings.Builder
	for i, expression := range k.expressions {
		fmt.Fprintf(&body, "for (int r = 0; r < %d; r++) { auto a = A[i][r]; auto b = B[i][r]; auto c = C[i][r]; Y[i*%d+%d][r] = %s; }\n",
			k.run, len(k.expressions), i, expression)
	}
	array := func(s scalar, name string) string { return fmt.Sprintf("%s (*__restrict %s)[%d]", s.name, name, k.run) }
	return fmt.Sprintf("KERNEL %s(%s, %s, %s, %s, long n) { EACH(i, %v) {\n%s} }\n", name,
		array(k.output, "Y"), array(k.inputs[0], "A"), array(k.inputs[1], "B"), array(k.inputs[2], "C"), k.uniform, &body)
}

var comparisons = []string{"<", "<=", "==", "!=", ">", ">="}

// systematicKernels applies each function, comparison and conversion to each type.
func systematicKernels() (kernels []kernel) {
	for _, s := range scalars {
		k := kernel{inputs: [3]scalar{s, s, s}, output: s}
		for i, names := range s.functions() {
			for _, name := range names {
				k.expressions = append(k.expressions, name+"("+"a, b, c"[:3*i+1]+")")
			}
		}
		for _, comparison := range comparisons {
			k.expressions = append(k.expressions, "pick(a "+comparison+" b, neg(c), a)")
		}
		for _, other := range scalars {
			k.expressions = append(k.expressions, fmt.Sprintf("to<%s>(to<%s>(a))", s.name, other.name))
		}
		k.run, k.uniform = 1, true
		kernels = append(kernels, k)
		k.run, k.uniform = max(1, min(2, 8/s.bytes)), false
		kernels = append(kernels, k)
	}
	return kernels
}

func choose[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomKernel(random *rand.Rand) kernel {
	family := []scalar{choose(random, scalars...), choose(random, scalars...), choose(random, scalars...)}[:1+random.IntN(3)]
	k := kernel{output: choose(random, family...), run: choose(random, 1, 2, 4), uniform: random.IntN(5) == 0}
	for i := range k.inputs {
		k.inputs[i] = choose(random, family...)
	}
	var expression func(s scalar, depth int) string
	expression = func(s scalar, depth int) string {
		switch kind := random.IntN(10); {
		case depth == 0 && kind < 3 && s.mantissa == 0:
			return fmt.Sprintf("%s(%d)", s.name, choose(random, 1, 2, 3, 7, 8, 16, 24, 64, 255, 1000, 0xffff, 0xffffff, -1, -16, -20, 1<<31, 1<<40+1))
		case depth == 0 && kind < 3:
			return fmt.Sprintf("%s(%g)", s.name, choose(random, 0.5, 1, -1, 2, -4, 0.3, 6, 1000))
		case depth == 0:
			return fmt.Sprintf("to<%s>(%s)", s.name, choose(random, "a", "b", "c"))
		case kind == 0:
			return fmt.Sprintf("to<%s>(%s)", s.name, expression(choose(random, family...), depth-1))
		case kind == 1:
			other := choose(random, family...)
			return fmt.Sprintf("pick(%s %s %s, %s, %s)", expression(other, 0), choose(random, comparisons...), expression(other, depth/2),
				expression(s, depth-1), expression(s, depth/2))
		}
		functions := s.functions()
		arity := min(choose(random, 0, 1, 1, 1, 2), len(functions)-1)
		args := tabulate(arity+1, func(int) string { return expression(s, random.IntN(depth)) })
		return choose(random, functions[arity]...) + "(" + strings.Join(args, ", ") + ")"
	}
	k.expressions = tabulate(3, func(int) string { return expression(k.output, 4) })
	return k
}

// The same source is compiled for the GPU and for the host, and must give the same bits.
func TestArithmeticMatchesTheHost(t *testing.T) {
	testenv.Slow(t)
	random := testenv.Random(t, 1, 0)
	kernels := append(systematicKernels(), tabulate(*randomKernels, func(int) kernel { return randomKernel(random) })...)
	source := arithmeticHeader
	for i, k := range kernels {
		source += k.source(fmt.Sprint("k", i))
	}
	flags := []string{"-std=c++17", "-ffp-contract=off", "-fwrapv", "-w"}
	library := filepath.Join(t.TempDir(), "host.so")
	isatest.Run(t, "clang", source, append(flags, "-x", "c++", "-O1", "-fPIC", "-shared", "-o", library, "-", "-lm")...)

	onEach(t, source, func(t *testing.T, d *device) {
		for i, k := range kernels {
			name, n, groups, items := fmt.Sprint("k", i), 1000, 8, 128
			if k.uniform {
				n, groups, items = 200, 200, 1
			}
			var inputs [3][]byte
			for j, s := range k.inputs {
				for range n * k.run {
					inputs[j] = append(inputs[j], bytesOf([]uint64{s.draw(random)})[:s.bytes]...)
				}
			}
			want := make([]byte, n*k.run*len(k.expressions)*k.output.bytes)
			got := slices.Clone(want)
			callHost(t, library, name, want, inputs, n)
			d.run(t, name, groups, items, got, inputs[0], inputs[1], inputs[2], n)
			k.compare(t, inputs, want, got)
		}
	}, flags...)
}

func (s scalar) at(data []byte, i int) uint64 {
	bits := []uint64{0}
	copy(bytesOf(bits), data[i*s.bytes:][:s.bytes])
	return bits[0]
}

func (k kernel) compare(t *testing.T, inputs [3][]byte, want, got []byte) {
	for i := range len(want) / k.output.bytes {
		if w, g := k.output.at(want, i), k.output.at(got, i); w != g && (!k.output.isNaN(w) || !k.output.isNaN(g)) {
			item := i/k.run/len(k.expressions)*k.run + i%k.run
			values := tabulate(3, func(j int) string { return fmt.Sprintf("%s %#x", k.inputs[j].name, k.inputs[j].at(inputs[j], item)) })
			t.Errorf("%s of %v is %#x, want %#x (run %d, uniform %v)", k.expressions[i/k.run%len(k.expressions)], values, g, w, k.run, k.uniform)
			return
		}
	}
}

func callHost(t *testing.T, path, name string, output []byte, inputs [3][]byte, n int) {
	library, err := dl.Open(path)
	require.NoError(t, err)
	defer library.Close()
	var kernel func(y, a, b, c *byte, n int)
	require.NoError(t, library.Bind(&kernel, name))
	kernel(&output[0], &inputs[0][0], &inputs[1][0], &inputs[2][0], n)
}
