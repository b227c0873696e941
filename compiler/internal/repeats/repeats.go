// Package repeats finds the tensors that an unrolled loop repeats, so that one kernel is lowered and compiled for them all.
// They are alike but for what they read, and for the constants that are added to their offsets and sizes.
package repeats

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// A shared kernel knows less than a tensor's own would, so it takes this many tensors, or this many kernels saved.
const fewestRepeats, fewestKinds = 64, 8

// Find returns how each repeated tensor of a function follows from a template.
func Find(fn *ir.Func) map[*ir.Tensor]*Instance {
	var groups [][]outline
	numbers := map[string]int{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		if t.Kind != ir.Compute || t.IsConstant() {
			continue
		}
		o := outlineOf(t)
		number, isKnown := numbers[string(o.text)]
		if !isKnown {
			number = len(groups)
			numbers[string(o.text)], groups = number, append(groups, nil)
		}
		groups[number] = append(groups[number], o)
	}
	instances := map[*ir.Tensor]*Instance{}
	for _, group := range groups {
		isAttention := family.AsAttention(group[0].tensor, func(*ir.Tensor) bool { return true }) != nil // whose kernel takes in others
		if (len(group) >= fewestRepeats || kindsIn(group) >= fewestKinds) && !isAttention {
			for i, instance := range instancesOf(group) {
				instances[group[i].tensor] = instance
			}
		}
	}
	return instances
}

func kindsIn(group []outline) int {
	kinds := map[string]bool{}
	for _, o := range group {
		kinds[textOf(ir.Map(o.slots, func(s slot) int64 { return s.value.Min }))] = true
	}
	return len(kinds)
}

func textOf(numbers []int64) string {
	var text []byte
	for _, n := range numbers {
		text = binary.AppendVarint(text, n)
	}
	return string(text)
}

// outline is a tensor's structure as text, and what that leaves out.
type outline struct {
	tensor *ir.Tensor
	text   []byte
	slots  []slot
	seen   map[*ir.Expr]int
}

// slot is a constant that may differ between repeats: an operand of an expression.
type slot struct {
	of      *ir.Expr
	operand int
	value   *ir.Expr
}

func outlineOf(t *ir.Tensor) outline {
	o := outline{tensor: t, seen: map[*ir.Expr]int{}}
	o.write(int64(t.Type), int64(len(t.Axes)))
	for _, e := range append(slices.Clip(t.Axes), t.Body) {
		o.add(e, false)
	}
	for _, read := range t.Reads() {
		o.write(int64(read.Type), int64(len(read.Shape)))
		o.text = strconv.AppendBool(o.text, read.IsConstant())
		for _, extent := range read.Shape {
			o.add(extent, false)
		}
	}
	o.seen = nil
	return o
}

func (o *outline) write(numbers ...int64) { o.text = append(o.text, textOf(numbers)...) }

// These stand in an outline where an opcode would: for an expression that it has already, and for a slot.
const seenMark, slotMark = -1, -2

// add appends an expression. isOffset says that it indexes a tensor that is not constant.
func (o *outline) add(e *ir.Expr, isOffset bool) {
	if number, isSeen := o.seen[e]; isSeen {
		o.write(seenMark, int64(number))
		return
	}
	o.seen[e] = len(o.seen)
	o.write(int64(e.Op), int64(e.Type), int64(len(e.Args)), int64(slices.Index(o.tensor.Reads(), e.Tensor)))
	if e.Op == ir.OpVar {
		o.add(e.Extent, false)
		return
	}
	o.write(int64(e.Bits), int64(len(e.Name)))
	o.text = append(o.text, e.Name...)
	readsData := e.Op == ir.OpLoad && !e.Tensor.IsConstant()
	for i, operand := range e.Args {
		if operand.Op == ir.OpConst && (readsData || e.Op == ir.OpAdd && e.IsIndex() && (isOffset || e.HasSize())) {
			o.write(slotMark)
			o.slots = append(o.slots, slot{e, i, operand})
		} else {
			o.add(operand, readsData)
		}
	}
}
