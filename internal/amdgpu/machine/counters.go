package machine

import (
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// A memory instruction takes effect at once here. On hardware it completes later, and only a wait for its counter says
// when. So each wave keeps what it has not waited for, and it is an error to touch a register that is still to be loaded.

// span is consecutive registers. Scalar ones are numbered after the vector ones.
type span struct{ first, end uint16 }

func spanOf(o isa.Operand) span {
	switch o.Place {
	case isa.VGPR, isa.AGPR:
		return span{uint16(registerNumber(o)), uint16(registerNumber(o) + o.Words)}
	case isa.SGPR:
		return span{uint16(vectorRegisters + o.Index), uint16(vectorRegisters + o.Index + o.Words)}
	}
	return span{}
}

func (s span) overlaps(other span) bool { return s.first < other.end && other.first < s.end }

func (s span) String() string {
	o := isa.Operand{Place: isa.VGPR, Index: int(s.first), Words: 1}
	if o.Index >= vectorRegisters {
		o.Place, o.Index = isa.SGPR, o.Index-vectorRegisters
	} else if o.Index >= firstAGPR {
		o.Place, o.Index = isa.AGPR, o.Index-firstAGPR
	}
	return o.String()
}

// registersOf lists the registers that an instruction needs to have been loaded. That leaves out a load's own result.
func registersOf(in *isa.Inst) (spans []span) {
	operands := append(in.Src[:], in.Carry)
	if m := in.Memory; m != nil {
		operands = append(operands, m.Base, m.Address, m.ScalarOffset)
	} else {
		operands = append(operands, in.Dst)
	}
	for _, o := range operands {
		if s := spanOf(o); s.end != 0 && !slices.Contains(spans, s) {
			spans = append(spans, s)
		}
	}
	if in.Dual != nil {
		spans = append(spans, registersOf(in.Dual)...)
	}
	return spans
}

// request is a memory instruction that may not have completed.
type request struct {
	clock  uint32
	result span
}

// counters is a wave's record of its requests.
type counters struct {
	clock    uint32                                   // counts them
	queues   [isa.Counters][]request                  // oldest first
	awaited  [vectorRegisters + scalarRegisters]uint8 // how many requests will write each register
	withData int                                      // the requests that will write any
}

func (c *counters) reset() {
	for counter := range isa.Counters {
		c.complete(counter, 0)
	}
	c.clock = 0
}

// complete leaves a counter's last requests outstanding, and no others.
func (c *counters) complete(counter isa.Counter, last int) {
	queue := c.queues[counter]
	done := max(len(queue)-last, 0)
	for _, r := range queue[:done] {
		c.expect(r.result, -1)
	}
	c.queues[counter] = slices.Delete(queue, 0, done)
}

func (c *counters) expect(s span, change int) {
	if s.end != 0 {
		c.withData += change
	}
	for register := s.first; register < s.end; register++ {
		c.awaited[register] += uint8(change)
	}
}

// completed returns a clock before which all of a counter's requests have completed.
func (c *counters) completed(counter isa.Counter) uint32 {
	if queue := c.queues[counter]; len(queue) > 0 {
		return queue[0].clock
	}
	return c.clock + 1
}

func (c *counters) awaits(s span) bool {
	for _, count := range c.awaited[s.first:s.end] {
		if count != 0 {
			return true
		}
	}
	return false
}

// requireLoaded fails if a register is still to be loaded, unless by a request of one of the given counters.
func (w *wave) requireLoaded(s span, except []isa.Counter) {
	for counter, queue := range w.queues {
		for _, r := range queue {
			if r.result.overlaps(s) && !slices.Contains(except, isa.Counter(counter)) {
				register := span{first: max(s.first, r.result.first)}
				w.hazard("%v is used before a wait on %s has shown that it is loaded", register, w.processor.CounterName(isa.Counter(counter)))
			}
		}
	}
}

// countersOf lists the counters that a memory instruction raises.
func countersOf(in *isa.Inst) []isa.Counter {
	m, vector := in.Memory, isa.VectorLoads
	onlyWrites := m.Action == isa.Store || m.Action == isa.Atomic && in.Dst.Place == isa.None || strings.HasSuffix(in.Name, "_wb")
	if onlyWrites && in.Processor.IsRDNA() {
		vector = isa.VectorStores
	}
	switch {
	case in.Encoding == isa.SMEM && m.Action == isa.Fence:
		return nil
	case in.Encoding == isa.SMEM:
		return []isa.Counter{isa.ScalarLoads}
	case in.Encoding == isa.DS:
		return []isa.Counter{isa.LDSAccesses}
	case in.Encoding == isa.Flat: // which may be in either
		return []isa.Counter{vector, isa.LDSAccesses}
	}
	return []isa.Counter{vector}
}

// counted makes the step of a memory instruction a request.
func counted(in *isa.Inst, run step) step {
	raised, result := countersOf(in), spanOf(in.Dst)
	inOrder := raised // in which a later load may overwrite an earlier one
	if in.Encoding == isa.SMEM {
		inOrder = nil
	}
	return func(w *wave) {
		if w.awaits(result) {
			w.requireLoaded(result, inOrder)
		}
		w.clock++
		run(w)
		for _, counter := range raised {
			if counter != isa.ScalarLoads || !w.checks {
				w.complete(counter, w.processor.CounterLimit(counter)-1)
			}
			w.queues[counter] = append(w.queues[counter], request{w.clock, result})
			w.expect(result, 1)
		}
	}
}

// waitStep returns nil for an instruction that waits for no counter.
func waitStep(in *isa.Inst) step {
	// Scalar loads return in any order, so only a wait for all of them says anything of one.
	waits := in.Waits()
	if waits == nil {
		return nil
	}
	waits = slices.DeleteFunc(waits, func(wait isa.Wait) bool { return wait.Counter == isa.ScalarLoads && wait.Most > 0 })
	return func(w *wave) {
		for _, wait := range waits {
			w.complete(wait.Counter, wait.Most)
		}
	}
}
