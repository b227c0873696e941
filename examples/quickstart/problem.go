package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/trivet/trivet/ndarray"
)

// problem is a layer's numbers, as arrays and as the slices behind them.
type problem struct {
	image, weights, biases *ndarray.NDArray
	x, w, b                []float32
}

func newProblem() (*problem, error) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(count int) []float32 {
		values := make([]float32, count)
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		return values
	}
	p := &problem{x: draw(channels * size * size), w: draw(channels * channels * window * window), b: draw(channels)}
	var errs [3]error
	p.image, errs[0] = ndarray.FromSlice(p.x, 1, channels, size, size)
	p.weights, errs[1] = ndarray.FromSlice(p.w, channels, channels, window, window)
	p.biases, errs[2] = ndarray.FromSlice(p.b, channels)
	return p, errors.Join(errs[:]...)
}

// check returns the largest error in y, as a fraction of the largest value, unless that is too large.
func (p *problem) check(y *ndarray.NDArray) (float64, error) {
	got, err := ndarray.Data[float32](y)
	if err != nil {
		return 0, err
	}
	largest, gap := 0.0, 0.0
	for at, value := range got {
		want := p.want(at/(size*size), at/size%size, at%size)
		largest, gap = max(largest, want), max(gap, math.Abs(want-float64(value)))
	}
	if !(gap <= 1e-4*largest) {
		return 0, fmt.Errorf("the result is off by %g, where the largest value is %g", gap, largest)
	}
	return gap / largest, nil
}

func (p *problem) want(k, i, j int) float64 {
	sum := float64(p.b[k])
	for r := max(0, 1-i); r < min(window, size+1-i); r++ {
		for s := max(0, 1-j); s < min(window, size+1-j); s++ {
			for c := range channels {
				sum += float64(p.x[(c*size+i+r-1)*size+j+s-1]) * float64(p.w[((k*channels+c)*window+r)*window+s])
			}
		}
	}
	return max(sum, 0)
}
