package ir

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Seed is the input that random numbers come from. No function lists it: each run supplies it.
var Seed = Seal(Tensor{Kind: Input, Name: "(seed)", Type: ndarray.Uint64})

// Seeded returns f with Seed as its last input, if it reads that. The compiler then needs no rule for it.
func (f *Func) Seeded() *Func {
	if slices.Contains(f.Inputs, Seed) || !slices.Contains(Sorted(f.Outputs...), Seed) {
		return f
	}
	g := *f
	g.Inputs = append(slices.Clip(f.Inputs), Seed)
	return &g
}
