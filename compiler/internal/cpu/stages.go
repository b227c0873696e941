package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/serial"
	"github.com/trivet/trivet/internal/ir"
)

// lowerSerial returns the kernels of a scan, a sort or a scatter.
func (l *Lowerer) lowerSerial(t *ir.Tensor) []*loop.Kernel {
	const largestHeap, heapShare = 1 << 16, 4 // with more of a line, merging is faster
	last := len(t.Shape) - 1
	switch {
	case t.Kind == ir.Scan && t.Axis < last && t.Shape[last].Max > int64(4*l.cpu.Lanes) && t.Type == ir.Arithmetic(t.Type):
		return []*loop.Kernel{l.scanAcross(t)}
	case t.Kind != ir.Sort:
		return ir.Map(serial.Stages(t), l.stage)
	}
	if most := l.positionsRead(t); most <= min(largestHeap, t.Shape[t.Axis].Max/heapShare) {
		return []*loop.Kernel{l.stage(serial.Leaders(t, most))}
	}
	return ir.Map(serial.InRuns(t), l.stage)
}

// scanAcross takes many lines of a scan side by side, so that each step reads and writes a long stretch of memory.
func (l *Lowerer) scanAcross(t *ir.Tensor) *loop.Kernel {
	const mostColumns, cyclesPerVector = 4096, 8
	last := len(t.Shape) - 1
	k, lanes, extent := l.newKernel("scan"), l.lanesFor(t.Axes[last], t.Body), t.Shape[last]
	k.Output(t)
	shape := append(slices.Delete(slices.Clone(t.Shape[:last]), t.Axis, t.Axis+1), ir.CeilDiv(extent, ir.Int(mostColumns)))
	cycles := cyclesPerVector * l.typical(t.Shape[t.Axis]) * ceilDiv(min(l.typical(extent), mostColumns), lanes)
	k.parallel(shape, cycles, func(index []*ir.Expr) {
		outer, first := slices.Clip(index[:len(index)-1]), ir.Mul(index[len(index)-1], ir.Int(mostColumns))
		vectors := ir.CeilDiv(ir.Min(ir.Sub(extent, first), ir.Int(mostColumns)), ir.Int(lanes))
		k.For(t.Shape[t.Axis], func(i *ir.Expr) {
			k.Range(ir.Int(0), vectors, ir.Int(mostColumns/lanes), 0, func(j *ir.Expr) {
				start := ir.MulAdd(j, lanes, first)
				k.vector(start, extent, lanes, func(lane *ir.Expr) {
					element, offset := serial.ScanStep(t, append(outer, ir.Add(start, lane)), i, nil)
					k.Store(t, offset, element)
				})
			})
		})
	})
	return k.Kernel()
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
