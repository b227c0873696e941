package quantize

import (
	"fmt"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Range holds zero and every value that samples gave a tensor.
type Range struct{ Low, High float64 }

func (r Range) peak() float64 { return max(-r.Low, r.High, smallestPeak) }

// Probe returns a function with the same inputs, whose outputs are for Widen: the least and the greatest element of
// each of Calibrated.
func (p *Plan) Probe() *ir.Func {
	probe := *p.fn
	probe.Outputs = nil
	for i, t := range p.Calibrated {
		for _, extreme := range []ir.Reducer{ir.Minimum, ir.Maximum} {
			probe.Outputs = append(probe.Outputs, ir.NewCompute(fmt.Sprint(extreme, i), nil, func([]*ir.Expr) *ir.Expr {
				all := ir.NewAxes("k", t.Shape)
				return ir.Binary(extreme.Op(), ir.Reduce(extreme, element(t, all), all...), single(0))
			}))
		}
	}
	return &probe
}

// Widen makes the ranges hold what the probe found in one sample.
func (p *Plan) Widen(ranges []Range, found []*ndarray.NDArray) error {
	for i, array := range found {
		values, err := ndarray.Data[float32](array)
		if err != nil {
			return err
		}
		r, extreme := &ranges[i/2], values[0]
		if !isFinite(extreme) {
			return fmt.Errorf("it puts %v in %q, which then has no range: leave the sample out", extreme, p.Calibrated[i/2].Name)
		}
		r.Low, r.High = min(r.Low, float64(extreme)), max(r.High, float64(extreme))
	}
	return nil
}
