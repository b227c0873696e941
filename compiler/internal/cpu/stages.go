package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/serial"
	"github.com/trivet/trivet/internal/ir"
)

// largestHeap is the most positions that one thread sorts alone. Beyond it a heap leaves the cache.
const largestHeap = 1 << 16

func (l *Lowerer) stagesOf(t *ir.Tensor) []serial.Stage {
	if t.Kind == ir.Sort {
		if most := l.positionsRead(t); most <= largestHeap {
			return []serial.Stage{serial.Leaders(t, most)}
		}
	}
	return serial.Stages(t)
}

// positionsRead returns a bound, at least 1, on how far along its axis the sort t is read.
func (l *Lowerer) positionsRead(t *ir.Tensor) int64 {
	length, most := max(t.Shape[t.Axis].Max, 1), int64(1)
	for _, reader := range l.readers[t] {
		if reader == nil || slices.Contains(reader.Operands, t) {
			return length
		}
		for _, load := range ir.Find(ir.OpLoad, reader.Exprs()...) {
			if load.Tensor == t {
				most = max(most, min(load.Args[t.Axis].Max, length-1)+1)
			}
		}
	}
	return most
}

func (l *Lowerer) stage(s serial.Stage) *loop.Kernel {
	const cyclesPerStep = 4
	k, cycles, last := l.newKernel(s.Family), cyclesPerStep*l.typical(s.Steps), len(s.Shape)-1
	k.Kernel().When = s.When
	if !s.Adjacent {
		k.parallel(s.Shape, cycles, func(index []*ir.Expr) { s.Body(k.Builder, index) })
		return k.Kernel()
	}
	lanes := fitLanes(l.cpu.Lanes, s.Shape[last])
	k.parallel(append(slices.Clip(s.Shape[:last]), ir.CeilDiv(s.Shape[last], ir.Int(lanes))), cycles, func(index []*ir.Expr) {
		start := ir.Mul(index[last], ir.Int(lanes))
		k.vector(start, s.Shape[last], lanes, func(lane *ir.Expr) { s.Body(k.Builder, append(slices.Clip(index[:last]), ir.Add(start, lane))) })
	})
	return k.Kernel()
}
