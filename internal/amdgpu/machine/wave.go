package machine

import (
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// poison fills registers and memory that nothing has written. It is NaN in every floating-point type.
const poison = 0x7ff77ff7

const (
	scalarRegisters = 128
	firstAGPR       = 256 // where the accumulation registers start in a wave's register file
	vectorRegisters = 512
)

type waveState uint8

const (
	running waveState = iota
	atBarrier
	ended
	faulted
)

// wave is the state of work-items that run in step.
type wave struct {
	*worker
	counters
	identity stamp // its workgroup and its number there
	arrival  arrival
	sgpr     [scalarRegisters]uint32
	scc      bool
	mode     uint32
	pc       uint64 // of the next block
	last     uint64 // the address of the latest instruction
	state    waveState
	fault    error
	// index is added to the register numbers of the three sources and the destination; see s_set_gpr_idx_on.
	index   [4]int
	private []byte // every lane's scratch memory, one after the other
	// vgpr has a spare row, so that the last register can be seen as a pair.
	vgpr [vectorRegisters + 1]row
}

// step is an instruction, ready to run.
type step func(*wave)

func (w *wave) fail(format string, args ...any) {
	if w.state != faulted {
		w.state, w.fault = faulted, fmt.Errorf(format, args...)
	}
}

// ErrHazard is wrapped by the error of code that ran, but whose result on hardware would depend on timing.
var ErrHazard = errors.New("hazard")

func (w *wave) hazard(format string, args ...any) {
	if w.checks {
		w.fail("%w: %s", ErrHazard, fmt.Sprintf(format, args...))
	}
}

func (w *wave) wide(register int) uint64 { return join(w.sgpr[register], w.sgpr[register+1]) }

func (w *wave) setWide(register int, x uint64) {
	w.sgpr[register], w.sgpr[register+1] = uint32(x), uint32(x>>32)
}

func (w *wave) exec() uint64 { return w.wide(isa.Exec) & w.everyLane }
func (w *wave) vcc() uint64  { return w.wide(isa.VCC) & w.everyLane }

// registerNumber places a vector or accumulation register in the register file.
func registerNumber(o isa.Operand) int {
	if o.Place == isa.AGPR {
		return firstAGPR + o.Index
	}
	return o.Index
}

// pairAt wraps around, because an indexed register number is under the kernel's control.
func (w *wave) pairAt(register int) *pair { return (*pair)(w.vgpr[register&(vectorRegisters-1):]) }

func (w *wave) rows(o isa.Operand) []row { return w.vgpr[registerNumber(o):][:o.Words] }

// scalarReader returns a function that reads an operand that is the same in every lane. No operand reads as zero.
func scalarReader(o isa.Operand) func(*wave) uint64 {
	register := o.Index
	var value uint64
	switch {
	case o.Place == isa.SGPR && o.Words == 1:
		return func(w *wave) uint64 { return uint64(w.sgpr[register]) }
	case o.Place == isa.SGPR:
		return func(w *wave) uint64 { return w.wide(register) }
	case o.Place == isa.Constant:
		value = o.Value()
	case o.Place == isa.Special && register == isa.SCC:
		return func(w *wave) uint64 { return bit(w.scc) }
	case o.Place == isa.Special && register == isa.SharedBase:
		value = sharedAperture
	case o.Place == isa.Special && register == isa.PrivateBase:
		value = privateAperture
	}
	if o.Words == 1 {
		value = uint64(uint32(value))
	}
	return func(*wave) uint64 { return value }
}

func scalarWriter(o isa.Operand) func(*wave, uint64) {
	register := o.Index
	switch {
	case o.Place != isa.SGPR:
		return func(*wave, uint64) {}
	case o.Words == 1:
		return func(w *wave, x uint64) { w.sgpr[register] = uint32(x) }
	}
	return func(w *wave, x uint64) { w.setWide(register, x) }
}
