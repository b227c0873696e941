package machine

import (
	"slices"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// maxWaves is the most in a workgroup.
const maxWaves = MaxBlockSize / 32

// kind is a kind of access, which completes in order with the others of its wave and kind.
type kind uint8

const (
	ldsAccess kind = iota
	globalRead
	globalWrite
	anyIssued // stands for all that a wave has begun
	kinds
)

// horizon has, for each kind of access, the clock before which a wave's were complete when it reached a barrier.
type horizon [kinds]uint32

// arrival is a wave's at a barrier that has not let it go.
type arrival struct {
	address uint64 // zero for none
	horizon horizon
}

// signal says that the wave has reached the barrier at an address.
func (w *wave) signal(address uint64) {
	issued := w.clock + 1
	h := horizon{ldsAccess: w.completed(isa.LDSAccesses), globalRead: issued, globalWrite: issued, anyIssued: issued}
	if w.dispatch.spansTwoCaches() {
		h[globalRead], h[globalWrite] = w.completed(isa.VectorLoads), w.completed(isa.VectorStores)
	}
	w.arrival = arrival{address, h}
}

// spansTwoCaches reports whether a workgroup's waves may be on both compute units of a pair. On one, they share a
// cache that takes their accesses in order.
func (d *dispatch) spansTwoCaches() bool {
	const wgpMode = 1 << 29
	return d.kernel.program.processor.IsRDNA() && d.kernel.Descriptor.Rsrc1&wgpMode != 0
}

func (w *wave) awaitBarrier() {
	if w.arrival.address == 0 {
		w.fail("the wave waits at a barrier that it has not signalled")
		return
	}
	w.state = atBarrier
}

// passBarrier lets the waves go on, once each is at a barrier or has ended.
func (w *worker) passBarrier() {
	first := w.waves[slices.IndexFunc(w.waves, func(other *wave) bool { return other.state == atBarrier })]
	barrier := first.arrival.address
	for i, other := range w.waves {
		switch other.arrival.address {
		case barrier:
		case 0:
			first.hazard("not every wave reaches this barrier: wave %d has ended", i)
		default:
			first.hazard("not every wave reaches this barrier: wave %d is at another, at %s", i, w.dispatch.kernel.describe(other.last))
		}
		w.horizons[i], other.arrival = other.arrival.horizon, arrival{}
		if other.state == atBarrier {
			other.state = running
		}
	}
}
