package interp

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// control computes a Measure, a Branch or a Loop, and binds the sizes that it decides.
func (r *run) control(ctx context.Context, t *ir.Tensor) (_ *array, err error) {
	var results []*array
	switch t.Kind {
	case ir.Measure:
		size := r.arrays[t.Operands[0]].scalar()
		if size < 0 || size > ir.MaxSize {
			return nil, fmt.Errorf("the size is %d, want one from 0 to 2^48", size)
		}
		r.sizes[ir.DataSize(t, 0, 0)] = ir.Int(size)
		r.symbols = append(slices.Clip(r.symbols), ir.DataSize(t, 0, 0))
	case ir.Branch:
		results, err = r.branch(ctx, t.AsBranch())
	case ir.Loop:
		results, err = r.loop(ctx, t.AsLoop())
	}
	return r.decide(t, results), err
}

func (a *array) scalar() int64 { return int64(ir.ReadScalar(a.dtype, a.data, 0)) }

func (r *run) decide(owner *ir.Tensor, results []*array) *array {
	for position, a := range results {
		for axis, extent := range a.shape {
			r.sizes[ir.DataSize(owner, position, axis)] = ir.Int(extent)
		}
	}
	return &array{results: results}
}

// inside returns the run of a side or a trip, which knows only what is captured.
func (r *run) inside(captured []*ir.Tensor) *run {
	inner := &run{symbols: r.symbols, sizes: maps.Clone(r.sizes), arrays: map[*ir.Tensor]*array{}}
	for _, t := range captured {
		inner.arrays[t] = r.arrays[t]
	}
	return inner
}

func (r *run) arraysOf(tensors []*ir.Tensor) []*array {
	return ir.Map(tensors, func(t *ir.Tensor) *array { return r.arrays[t] })
}

func (r *run) branch(ctx context.Context, b ir.BranchParts) ([]*array, error) {
	chosen, inner := b.Then, r.inside(b.Captured)
	if r.arrays[b.Condition].scalar() == 0 {
		chosen = b.Else
	}
	if err := inner.computeAll(ctx, chosen); err != nil {
		return nil, err
	}
	return inner.arraysOf(chosen), nil
}

func (r *run) loop(ctx context.Context, l ir.LoopParts) ([]*array, error) {
	carried := r.arraysOf(l.Initial)
	joined := ir.Map(l.Joined, func(t *ir.Tensor) *array { return &array{dtype: t.Type, shape: make([]int, len(t.Shape))} })
	limit, goesOn := r.arrays[l.Limit].scalar(), r.arrays[l.First].scalar() != 0
	for trip := int64(0); trip < limit && goesOn; trip++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		inner := r.inside(l.Captured)
		inner.arrays[l.Trip] = inner.decide(l.Trip, carried)
		if err := inner.computeAll(ctx, slices.Concat([]*ir.Tensor{l.Continue}, l.Next, l.Joined)); err != nil {
			return nil, fmt.Errorf("trip %d: %w", trip, err)
		}
		for i, piece := range inner.arraysOf(l.Joined) {
			if err := joined[i].extend(piece); err != nil {
				return nil, fmt.Errorf("trip %d: %q %w", trip, l.Joined[i].Name, err)
			}
		}
		carried, goesOn = inner.arraysOf(l.Next), inner.arrays[l.Continue].scalar() != 0
	}
	return append(carried, joined...), nil
}

// extend concatenates piece to a, along the first axis.
func (a *array) extend(piece *array) error {
	if a.shape[0] > 0 && !slices.Equal(a.shape[1:], piece.shape[1:]) {
		return fmt.Errorf("must have the same extents in every trip, and has %v after %v", piece.shape[1:], a.shape[1:])
	}
	if len(a.data)+len(piece.data) > maxBytes {
		return fmt.Errorf("exceeds the interpreter's limit of %d bytes", maxBytes)
	}
	a.shape[0] += piece.shape[0]
	copy(a.shape[1:], piece.shape[1:])
	a.data = append(a.data, piece.data...)
	return nil
}
