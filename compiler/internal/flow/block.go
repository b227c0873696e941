package flow

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// block is a function's body, a side of a branch, or what a loop does before or in each trip.
type block struct {
	*splitter
	outer  *block
	number int
	// stored holds the value of each tensor that is in memory, and the first result's of a control tensor that has run.
	stored map[*ir.Tensor]int
}

func (s *splitter) newBlock(outer *block) *block {
	s.Flow.Blocks = append(s.Flow.Blocks, nil)
	return &block{s, outer, len(s.Flow.Blocks) - 1, map[*ir.Tensor]int{}}
}

func (b *block) emit(op program.Op) { b.Flow.Blocks[b.number] = append(b.Flow.Blocks[b.number], op) }

func (b *block) find(t *ir.Tensor) (value int, found bool) {
	if t.Kind == ir.Result {
		value, found = b.find(t.Operands[0])
		return value + t.Position, found
	}
	for at := b; at != nil && !found; at = at.outer {
		value, found = at.stored[t]
	}
	return value, found
}

func (b *block) has(t *ir.Tensor) bool {
	_, found := b.find(t)
	return found
}

func (b *block) valueOf(t *ir.Tensor) int {
	value, found := b.find(source(t))
	if !found {
		panic("nothing computes " + t.Name)
	}
	return value
}

// isGiven reports whether a part takes t as an input.
func (b *block) isGiven(t *ir.Tensor) bool { return b.has(t) && !isRecomputed(t) }

// missing returns what has yet to be computed for the roots, each after what it needs.
func (b *block) missing(roots []*ir.Tensor) []*ir.Tensor {
	return slices.DeleteFunc(ir.SortedBy(roots, func(t *ir.Tensor) []*ir.Tensor {
		if b.isGiven(t) {
			return nil
		}
		return b.needs(t)
	}), b.isGiven)
}

// stage is a part, and the control tensors that follow it. None of those needs another.
type stage struct{ outputs, controls []*ir.Tensor }

// compute emits the operations that put the roots in memory.
func (b *block) compute(roots []*ir.Tensor) {
	for _, s := range b.stages(roots) {
		b.call(s.outputs)
		for _, t := range s.controls {
			b.control(t)
		}
	}
}

// stages runs each control tensor as early as it can, which makes the fewest parts, and computes each other tensor as
// late as it can, which keeps it with its readers.
func (b *block) stages(roots []*ir.Tensor) []stage {
	order, ready, last := b.missing(roots), map[*ir.Tensor]int{}, 0 // ready is the first stage that can read a tensor
	for _, t := range order {
		for _, need := range b.needs(t) {
			ready[t] = max(ready[t], ready[need])
		}
		if t.IsControl() {
			ready[t]++
		}
		last = max(last, ready[t])
	}

	first, kept := map[*ir.Tensor]int{}, map[*ir.Tensor]bool{} // first is the earliest stage that reads a tensor
	read := func(t *ir.Tensor, stage int) {
		if earliest, known := first[t]; !known || stage < earliest {
			first[t] = stage
		}
	}
	keep := func(tensors []*ir.Tensor, stage int) {
		for _, t := range tensors {
			read(t, stage)
			kept[source(t)] = true
		}
	}
	keep(roots, last)
	for _, t := range slices.Backward(order) {
		if t.IsControl() {
			keep(b.operands(t), ready[t]-1)
			continue
		}
		for _, need := range t.Needs() {
			read(need, first[t])
		}
	}
	for _, t := range order {
		for _, need := range t.Reads() {
			if !t.IsControl() && first[need] < first[t] && !isRecomputed(source(need)) {
				kept[source(need)] = true
			}
		}
	}

	stages := make([]stage, last+1)
	for _, t := range order {
		switch {
		case t.IsControl():
			stages[ready[t]-1].controls = append(stages[ready[t]-1].controls, t)
		case kept[t] && t.Kind != ir.Result && !b.has(t):
			stages[first[t]].outputs = append(stages[first[t]].outputs, t)
		}
	}
	return stages
}

// call emits the part that computes the outputs from what is in memory.
func (b *block) call(outputs []*ir.Tensor) {
	if len(outputs) == 0 {
		return
	}
	part, given := b.newPart(outputs, b.isGiven)
	part.MayNotRun = b.outer != nil
	op := program.Op{Code: program.OpCall, Part: len(b.Parts) - 1, From: ir.Map(given, b.valueOf), Sizes: b.sizes(part.Symbols()...)}
	for _, t := range outputs {
		b.stored[t] = b.newValues(1)
		op.To = append(op.To, b.stored[t])
	}
	b.emit(op)
}
