package isa

import "strings"

// Counter counts a wave's memory instructions of one kind that have not completed.
type Counter uint8

// The counters. CDNA counts stores among the loads, and only gfx12 counts scalar loads apart from LDS.
const (
	VectorLoads Counter = iota
	VectorStores
	LDSAccesses
	ScalarLoads
	Counters // how many there are
)

// Wait holds a wave until a counter has fallen to Most.
type Wait struct {
	Counter Counter
	Most    int
}

// CounterName returns the name that a counter has in the processor's assembly.
func (p Processor) CounterName(c Counter) string {
	return map[int][Counters]string{
		9:  {"vmcnt", "vmcnt", "lgkmcnt", "lgkmcnt"},
		11: {"vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"},
		12: {"loadcnt", "storecnt", "dscnt", "kmcnt"},
	}[generations[p].major][c]
}

// CounterLimit returns the most that a counter holds. A wave stalls before it would pass that.
func (p Processor) CounterLimit(c Counter) int {
	switch {
	case c >= LDSAccesses && !p.IsRDNA():
		return 15
	case c == ScalarLoads && p == GFX1201:
		return 31
	}
	return 63
}

// waitFields takes apart the operand of s_waitcnt.
func (in *Inst) waitFields() (vector, export, lds int) {
	imm := int(uint16(in.Imm))
	if in.Processor.IsRDNA() {
		return imm >> 10, imm & 7, imm >> 4 & 63
	}
	return imm&15 | imm>>14<<4, imm >> 4 & 7, imm >> 8 & 15
}

var waitedCounters = map[string]Counter{
	"s_waitcnt_vscnt": VectorStores, "s_wait_loadcnt": VectorLoads, "s_wait_storecnt": VectorStores,
	"s_wait_dscnt": LDSAccesses, "s_wait_kmcnt": ScalarLoads,
}

// Waits returns what the instruction waits for.
func (in *Inst) Waits() []Wait {
	imm := int(uint16(in.Imm))
	if in.Name == "s_waitcnt" {
		vector, _, lds := in.waitFields()
		return []Wait{{VectorLoads, vector}, {LDSAccesses, lds}, {ScalarLoads, lds}}
	}
	if counter, ok := waitedCounters[in.Name]; ok {
		return []Wait{{counter, imm & in.Processor.CounterLimit(counter)}}
	}
	if counter, ok := waitedCounters[strings.TrimSuffix(in.Name, "_dscnt")]; ok {
		return []Wait{{counter, imm >> 8 & 63}, {LDSAccesses, imm & 63}}
	}
	return nil
}
