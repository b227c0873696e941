// Package seed says which seed a run's random numbers come from.
package seed

import (
	"context"
	"math/rand/v2"

	"github.com/trivet/trivet/ndarray"
)

type key struct{}

// With returns a context whose runs all have the given seed.
func With(ctx context.Context, seed uint64) context.Context {
	return context.WithValue(ctx, key{}, seed)
}

// From returns the context's seed, or a fresh one if it has none.
func From(ctx context.Context) uint64 {
	if seed, ok := ctx.Value(key{}).(uint64); ok {
		return seed
	}
	return rand.Uint64()
}

// Array is From as the input that kernels read.
func Array(ctx context.Context) (*ndarray.NDArray, error) {
	return ndarray.FromSlice([]uint64{From(ctx)})
}
