package machine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/testing/isatest"
)

const hazardous = prelude + `
#define MAYBE_SYNC() if (synchronises) SYNC()
KERNEL reverses(int *y, long synchronises) { int x = y[127 - TX]; MAYBE_SYNC(); y[TX] = x; }
KERNEL reuses(int *y, long synchronises) {
  SHARED int s[128];
  s[TX] = y[TX]; SYNC(); y[TX] = s[0]; MAYBE_SYNC(); s[127 - TX] = -TX; SYNC(); y[TX] += s[TX];
}
KERNEL leaves(int *y, long synchronises) { if (!synchronises && TX >= 64) return; SYNC(); y[TX] = 1; }
KERNEL parts(int *y, long synchronises) {
  if (synchronises || __builtin_amdgcn_readfirstlane(TX) < 64) { asm volatile("s_nop 1"); SYNC(); asm volatile("s_nop 1"); }
  else { asm volatile("s_nop 2"); SYNC(); asm volatile("s_nop 2"); }
}
KERNEL neighbours(int *y, long apart) { y[BX * 128 * apart + TX] += 1; }
KERNEL bytes(volatile char *y, long apart) { __attribute__((address_space(1))) char *p = (decltype(p))y; p[TX * 2 + BX * apart] += 1; }
KERNEL agree(int *y, long same) { y[0] = same ? 7 : TX; }
KERNEL last(int *y, long counts) {
  if (TX) return;
  y[1 + BX] = 5;
  if (!counts || __atomic_fetch_add(y, 1, __ATOMIC_ACQ_REL) == 1) y[3 + BX] = y[1] + y[2];
}`

// Each kernel is right if its last argument is 1, and lacks something if that is 0.
func TestHazardsAreReportedOnlyWhereTheyAre(t *testing.T) {
	onEach(t, hazardous, func(t *testing.T, d *device) {
		for _, c := range []struct {
			kernel string
			groups int
			want   string
		}{
			{"reverses", 1, `a race: lane \d+ reads offset \d+ of a buffer of 1024, which wave \d wrote with no barrier since`},
			{"reuses", 1, `a race: lane \d+ writes offset 0 of LDS, which another wave read with no barrier since`},
			{"leaves", 1, `\(s_barrier.*not every wave reaches this barrier: wave \d has ended`},
			{"parts", 1, `\(s_barrier.*not every wave reaches this barrier: wave \d is at another, at 0x`},
			{"neighbours", 2, `a race: .* which another workgroup (read|wrote)`},
			{"bytes", 2, `a race: .* which another workgroup (read|wrote)`},
			{"agree", 1, `a race: lane 0 writes offset 0 of a buffer of 1024, which wave 0 wrote`},
			{"last", 2, `a race: .* which another workgroup (read|wrote)`},
		} {
			d.IgnoresHazards = false
			d.run(t, c.kernel, c.groups, 128, make([]byte, 1024), 1)
			err := d.launch(t, c.kernel, linear(c.groups, 128), make([]byte, 1024), 0)
			require.ErrorIs(t, err, machine.ErrHazard, c.kernel)
			assert.Regexp(t, c.want, err.Error())

			d.IgnoresHazards = true
			d.run(t, c.kernel, c.groups, 128, make([]byte, 1024), 0)
		}
	})
}

// On RDNA a workgroup's waves may have different caches, so a store must be waited for too.
func TestAStoreThatIsNotAwaitedBeforeABarrier(t *testing.T) {
	const source = prelude + `KERNEL k(int *y) { y[TX] = TX; SYNC(); y[128 + TX] = y[127 - TX]; }`
	for _, processor := range rdna {
		code := isatest.Compile(t, processor, source)
		load(t, processor, code).run(t, "k", 1, 128, make([]byte, 1024))
		code = isatest.Without(t, code, isatest.Matching(`^s_wait(cnt_vscnt|_storecnt)`))
		err := load(t, processor, code).launch(t, "k", linear(1, 128), make([]byte, 1024))
		assert.ErrorContains(t, err, "of a buffer of 1024, which wave 3 wrote without a wait on its counter before the barrier")
	}
}
