package quantize

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// statistics are what the samples showed of one tensor.
type statistics struct {
	tensor *ir.Tensor
	rows   rows // each is a channel
	runs   int
	// The range holds zero and every value.
	low, high float64
	sums      []float64 // of each channel's mean in each run
}

func newStatistics(t *ir.Tensor, channels []int) *statistics {
	r := rowsOf(t, channels)
	r.across, r.along = r.along, r.across
	return &statistics{tensor: t, rows: r, sums: make([]float64, ir.Product(r.row(t.Shape)).Min)}
}

func (s *statistics) peak() float64 { return max(-s.low, s.high, smallestPeak) }

// means returns a constant with the mean of each channel.
func (s *statistics) means() *ir.Tensor {
	data := make([]byte, len(s.sums)*ndarray.Float32.Size())
	for i, sum := range s.sums {
		ir.WriteScalar(ndarray.Float32, data, i, ir.FloatScalar(ndarray.Float32, sum/float64(s.runs)))
	}
	return ir.Seal(ir.Tensor{Kind: ir.Constant, Name: s.tensor.Name + ".mean", Type: ndarray.Float32, Shape: s.rows.row(s.tensor.Shape), Data: data})
}

// probed lists the outputs that the probe has for each tensor.
var probed = [...]ir.Reducer{ir.Minimum, ir.Maximum, ir.Sum}

// Probe returns a function with the same inputs, whose outputs are for Observe. It is nil if nothing needs samples.
func (p *Plan) Probe() *ir.Func {
	if len(p.observed) == 0 {
		return nil
	}
	probe := *p.fn
	probe.Outputs = nil
	for i, s := range p.observed {
		for _, reducer := range probed {
			probe.Outputs = append(probe.Outputs, s.reduced(fmt.Sprint(reducer, i), reducer))
		}
	}
	return &probe
}

// reduced returns the mean of each channel for a sum, and otherwise its extreme or zero.
func (s *statistics) reduced(name string, reducer ir.Reducer) *ir.Tensor {
	return ir.NewCompute(name, s.rows.row(s.tensor.Shape), func(channel []*ir.Expr) *ir.Expr {
		place := ir.NewAxes("k", s.rows.place(s.tensor.Shape))
		total := ir.Reduce(reducer, element(s.tensor, s.rows.index(channel, place)), place...)
		if reducer == ir.Sum {
			return ir.Div(total, ir.Cast(ndarray.Float32, ir.Max(family.Size(place), ir.Int(1))))
		}
		return ir.Binary(reducer.Op(), total, single(0))
	})
}

// Observe takes in the probe's outputs for one sample.
func (p *Plan) Observe(outputs []*ndarray.NDArray) error {
	for i, array := range outputs {
		values, err := ndarray.Data[float32](array)
		if err != nil {
			return err
		}
		s := p.observed[i/len(probed)]
		if at := slices.IndexFunc(values, func(x float32) bool { return !isFinite(x) }); at >= 0 {
			return fmt.Errorf("it puts %v in %q, which then has no range: leave the sample out", values[at], s.tensor.Name)
		}
		s.add(probed[i%len(probed)], values)
	}
	return nil
}

func (s *statistics) add(reducer ir.Reducer, values []float32) {
	if reducer == ir.Sum {
		s.runs++
	}
	for channel, x := range values {
		if reducer == ir.Sum {
			s.sums[channel] += float64(x)
		} else {
			s.low, s.high = min(s.low, float64(x)), max(s.high, float64(x))
		}
	}
}
