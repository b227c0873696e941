package machine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/testing/isatest"
)

// laneCases are expressions that every lane evaluates, and what each must give in lane l. x is 100 + l.
type laneCases map[string]func(l int) int

func or(ok bool, lane, otherwise int) int {
	return map[bool]int{true: 100 + lane, false: otherwise}[ok]
}

func TestLanesOfAnyWave(t *testing.T) {
	laneCases{
		"B(ds_swizzle)(x, 0x401f)":                       func(l int) int { return 100 + (l ^ 16) },
		"B(ds_swizzle)(x, 0x801b)":                       func(l int) int { return 100 + (l ^ 3) },
		"B(update_dpp)(-1, x, 0xb1, 15, 15, false)":      func(l int) int { return 100 + (l ^ 1) },
		"B(update_dpp)(-1, x, 0x102, 15, 15, false)":     func(l int) int { return or(l%16 < 14, l+2, -1) },
		"B(update_dpp)(-1, x, 0x113, 15, 15, true)":      func(l int) int { return or(l%16 >= 3, l-3, 0) },
		"B(update_dpp)(-1, x, 0x121, 5, 3, false)":       func(l int) int { return or(l&24 == 0, l&^15+(l+15)%16, -1) },
		"B(update_dpp)(-1, x, 0x140, 15, 15, false)":     func(l int) int { return 100 + (l ^ 15) },
		"x + B(update_dpp)(0, x, 0x111, 15, 15, true)":   func(l int) int { return 100 + l + or(l%16 > 0, l-1, 0) },
		"B(udot4)(x * 0x01000001, 0xfe000003, 7, false)": func(l int) int { return (100+l)*257 + 7 },
		"table[x % 5][0] + primes[x % 4]":                func(l int) int { return int("abcde"[l%5]) + []int{2, 3, 5, 7}[l%4] },
		"indexed(x, BX + 5)":                             func(l int) int { return (100+l)*5 + 1000 },
		"fibonacci(x % 10)":                              func(l int) int { return []int{0, 1, 1, 2, 3, 5, 8, 13, 21, 34}[l%10] },

		"__builtin_roundf(__builtin_expf(__builtin_logf(x)))":              func(l int) int { return 100 + l },
		"__builtin_roundf(99 * (B(sinf)(x / 4.0f) + B(cosf)(x / 2.0f)))":   func(l int) int { return []int{99, 0, 99, -198}[l%4] },
		"B(fdot2)(half2{1, 2} * _Float16(x), half2{3, -1}, 0.5f, false)*2": func(l int) int { return 201 + 2*l },
	}.check(t, isatest.Processors)
}

func TestLanesOfCDNA(t *testing.T) {
	laneCases{
		"B(ds_bpermute)(4 * (TX ^ 37), x)":                  func(l int) int { return 100 + (l ^ 37) },
		"B(ds_permute)(4 * (TX + 3), x)":                    func(l int) int { return 100 + (l+61)%64 },
		"B(readlane)(x, 41) + B(readfirstlane)(x)":          func(int) int { return 241 },
		"B(mbcnt_hi)(~0, B(mbcnt_lo)(~0, 5))":               func(l int) int { return l + 5 },
		"__builtin_popcountl(B(ballot_w64)(x % 3 == 0))":    func(int) int { return 21 },
		"B(update_dpp)(-1, x, 0x138, 15, 15, false)":        func(l int) int { return or(l > 0, l-1, -1) },
		"B(update_dpp)(-1, x, 0x142, 10, 15, false)":        func(l int) int { return or(l&16 != 0, l&^15-1, -1) },
		"B(update_dpp)(-1, x, 0x143, 12, 15, false)":        func(l int) int { return or(l >= 32, 31, -1) },
		"B(sdot4)(x * 0x01000001, 0xfe000003, 7, false)":    func(l int) int { return int(int8(100+l)) + 7 },
		"B(raw_buffer_load_b32)(resource(y), 4 * TX, 8, 0)": func(l int) int { return or(l < 10, l+2, 0) },
	}.check(t, cdna)
}

// The 64 work-items are two waves here.
func TestLanesOfRDNA(t *testing.T) {
	laneCases{
		"B(ds_bpermute)(4 * (TX ^ 37), x)":                             func(l int) int { return 100 + (l ^ 5) },
		"B(ds_permute)(4 * (TX + 3), x)":                               func(l int) int { return 100 + l&32 + (l+29)%32 },
		"B(readlane)(x, 9) + B(readfirstlane)(x)":                      func(l int) int { return 209 + 2*(l&32) },
		"B(mbcnt_lo)(~0, 5)":                                           func(l int) int { return l%32 + 5 },
		"__builtin_popcount(B(ballot_w32)(x % 3 == 0))":                func(l int) int { return 10 + l/32 },
		"B(update_dpp)(-1, x, 0x153, 15, 15, false)":                   func(l int) int { return 100 + l&^15 + 3 },
		"B(update_dpp)(-1, x, 0x165, 15, 15, false)":                   func(l int) int { return 100 + (l ^ 5) },
		"B(permlane16)(-1, x, 0x89abcdef, 0x01234567, false, false)":   func(l int) int { return 100 + (l ^ 15) },
		"B(permlanex16)(-1, x, 0x76543210, 0x00000000, false, false)":  func(l int) int { return 100 + (l&^15 ^ 16) + l%16*(1-l%16/8) },
		"B(sudot4)(false, x * 0x01000001, true, 0xfe000003, 7, false)": func(l int) int { return 107 + l },
		"B(sudot4)(true, x * 0x01000001, false, 0xfe000003, 7, false)": func(l int) int { return int(int8(100+l))*257 + 7 },
	}.check(t, rdna)
}

func (cases laneCases) check(t *testing.T, processors []string) {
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
	onThese(t, processors, source, func(t *testing.T, d *device) {
		for i, expression := range expressions {
			y := tabulate(64, func(l int) int32 { return int32(100 + l) })
			d.run(t, fmt.Sprint("k", i), 1, 64, bytesOf(y))
			assert.Equal(t, tabulate(64, func(l int) int32 { return int32(cases[expression](l)) }), y, expression)
		}
	})
}
