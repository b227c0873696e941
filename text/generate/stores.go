package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// stores is what a form writes in place, in one allocation on its device: a GPU is slow to make many.
type stores struct {
	memory   *ndarray.NDArray
	capacity int // in tokens
	caches   []*ndarray.NDArray
	logits   *ndarray.NDArray
}

// newStores fills the caches with zeros: attention gives the rows past the last token no weight, but would spread a NaN.
// After an error, close what it returns.
func (g *Generator) newStores(ctx context.Context, capacity int) (s *stores, err error) {
	const alignment = 256
	type array struct {
		offset int
		dtype  ndarray.DType
		shape  []int
	}
	arrays := []array{{dtype: g.logits.DType, shape: []int{1, 1, g.logits.Shape[2].Size}}}
	for _, c := range g.caches {
		shape := slices.Clone(c.shape)
		shape[c.axis()] = capacity
		arrays = append(arrays, array{dtype: c.dtype, shape: shape})
	}
	end := 0
	for i, a := range arrays {
		bytes, err := ndarray.ByteSize(a.dtype, a.shape...)
		if err != nil {
			return nil, err
		}
		arrays[i].offset, end = end, end+(bytes+alignment-1)/alignment*alignment
	}
	s = &stores{capacity: capacity}
	if s.memory, err = ndarray.NewOn(g.step.Device(), ndarray.Uint8, end); err != nil {
		return nil, err
	}
	views := make([]*ndarray.NDArray, len(arrays))
	for i, a := range arrays {
		if views[i], err = s.memory.View(a.offset, a.dtype, a.shape...); err != nil {
			return s, err
		}
	}
	s.logits, s.caches = views[0], views[1:]
	return s, s.clear(ctx)
}

// clear sends a GPU a few zeros, and has it double them until they fill the memory.
func (s *stores) clear(ctx context.Context) error {
	const sent = 256 << 10
	if s.memory.Device().Kind == ndarray.CPU {
		return nil
	}
	size := s.memory.ByteSize()
	zeros, err := ndarray.New(ndarray.Uint8, min(sent, size))
	if err == nil {
		err = copyBytes(ctx, s.memory, 0, zeros, 0, zeros.Len())
	}
	for done := sent; done < size && err == nil; done *= 2 {
		err = copyBytes(ctx, s.memory, done, s.memory, 0, min(done, size-done))
	}
	return err
}

// copyRows takes those of the first tokens from smaller caches.
func (s *stores) copyRows(ctx context.Context, old *stores, tokens int) error {
	for i, from := range old.caches {
		row := from.Dim(from.Rank()-1) * from.DType().Size()
		for head := 0; head*old.capacity*row < from.ByteSize(); head++ {
			if err := copyBytes(ctx, s.caches[i], head*s.capacity*row, from, head*old.capacity*row, tokens*row); err != nil {
				return err
			}
		}
	}
	return nil
}

func copyBytes(ctx context.Context, dst *ndarray.NDArray, to int, src *ndarray.NDArray, from, count int) error {
	dst, dstErr := dst.View(to, ndarray.Uint8, count)
	src, srcErr := src.View(from, ndarray.Uint8, count)
	if err := errors.Join(dstErr, srcErr); err != nil {
		return err
	}
	return ndarray.Copy(ctx, dst, src)
}

// close does nothing to nil.
func (s *stores) close() error {
	if s == nil {
		return nil
	}
	return s.memory.Close()
}
