package machine

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// translator turns instructions into steps, for kernels that start in one floating-point mode.
type translator struct {
	processor isa.Processor
	mode      uint32
}

// step translates an instruction that does not jump. next is the address after it.
func (t translator) step(in *isa.Inst, next uint64) (step, error) {
	switch {
	case in.Memory != nil:
		run, err := memoryStep(in)
		return counted(in, run), err
	case in.Matrix != nil:
		return t.matrixStep(in), nil
	case in.Encoding > isa.SOPP:
		return t.vectorStep(in)
	}
	if run := stateStep(in, next, t.mode); run != nil {
		return run, nil
	}
	if run := scalarStep(in); run != nil {
		return run, nil
	}
	return t.vectorStep(in)
}

// block is a run of instructions in which only the last may jump, wait or end the wave.
type block struct {
	steps      []step
	addresses  []uint64 // of each step
	registers  [][]span // that each needs loaded
	start, end uint64
}

// program is a module's code, translated as waves reach it.
type program struct {
	translator
	text   window
	blocks []atomic.Pointer[block] // by the word that they start at
}

func newProgram(t translator, text window) *program {
	return &program{translator: t, text: text, blocks: make([]atomic.Pointer[block], len(text.data)/4)}
}

// blockAt returns nil for an address that holds no code.
func (p *program) blockAt(address uint64) *block {
	word := (address - p.text.base) / 4
	if word >= uint64(len(p.blocks)) || address%4 != 0 {
		return nil
	}
	b := p.blocks[word].Load()
	if b == nil { // Two goroutines may both translate it, to the same effect.
		b = p.translate(address)
		p.blocks[word].Store(b)
	}
	return b
}

func (p *program) decode(address uint64) (*isa.Inst, error) {
	return isa.Decode(p.processor, p.text.data[address-p.text.base:])
}

// translate makes an instruction that cannot be run into a step that fails, so it is an error only if it is reached.
func (p *program) translate(start uint64) *block {
	b := &block{start: start, end: start}
	var instructions []*isa.Inst // of each step
	for ends := false; !ends; {
		address := b.end
		var run step
		var registers []span
		in, err := p.decode(address)
		if err == nil {
			b.end += uint64(in.Size)
			if isIdle(in) {
				continue
			}
			run, registers = jumpStep(in, b.end), registersOf(in)
			if ends = run != nil; !ends {
				run, err = p.step(in, b.end)
			}
		}
		if err != nil {
			run, ends = func(w *wave) { w.fail("%w", err) }, true
		}
		b.steps, b.addresses, b.registers = append(b.steps, run), append(b.addresses, address), append(b.registers, registers)
		instructions = append(instructions, in)
	}
	if i := b.polling(instructions); i >= 0 {
		load := b.steps[i]
		b.steps[i] = func(w *wave) {
			w.ordersItself = true
			load(w)
		}
	}
	return b
}

// polling returns which of the block's instructions loads one address of LDS in every trip of a loop, or -1. That is
// how a wave waits for a flag: an atomic load of LDS looks like any other, and no other stays in such a loop.
func (b *block) polling(instructions []*isa.Inst) int {
	last := instructions[len(instructions)-1]
	if last == nil || branchConditions[last.Name] == nil {
		return -1
	}
	target := b.end + 4*uint64(last.Imm)
	first, _ := slices.BinarySearch(b.addresses, target)
	for i := first; i < len(instructions) && target >= b.start; i++ {
		in := instructions[i]
		if in.Encoding != isa.DS || in.Memory.Action != isa.Load {
			continue
		}
		address := spanOf(in.Memory.Address)
		moves := func(other *isa.Inst) bool {
			return spanOf(other.Dst).overlaps(address) || other.Dual != nil && spanOf(other.Dual.Dst).overlaps(address)
		}
		if !slices.ContainsFunc(instructions[first:], moves) {
			return i
		}
	}
	return -1
}

// describe names the instruction at an address, as llvm-objdump would list it.
func (k *Kernel) describe(address uint64) string {
	text := fmt.Sprintf("%#x", address-k.module.image)
	if in, err := k.program.decode(address); err == nil {
		text += " (" + in.String() + ")"
	}
	return text
}

// Supports returns nil if the machine can run an instruction.
func Supports(in *isa.Inst) error {
	if isIdle(in) || jumpStep(in, 0) != nil {
		return nil
	}
	_, err := translator{processor: in.Processor}.step(in, 0)
	return err
}
