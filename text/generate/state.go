package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/ndarray"
)

// pace is how a kind of device takes a text.
type pace struct {
	// chunk is the most tokens in a run: enough rows for its products, and few enough to bound attention's scores.
	chunk int
	// The keys that a step reads grow by windowStep. In between its sizes stay the same, so it reuses its table of kernels or its graph.
	windowStep int
}

func paceOn(device ndarray.Device) pace {
	if device.Kind == ndarray.CPU {
		return pace{chunk: 128, windowStep: 32}
	}
	return pace{chunk: 512, windowStep: 256}
}

// state is the caches of one sequence, and the arguments of its runs.
type state struct {
	*Generator
	pace
	tokens          []int // those in the caches
	wantsLogits     bool
	stores          *stores // nil unless the caches are updated in place
	inputs, outputs map[string]*ndarray.NDArray
	room            map[string][]int64 // for the values of each counted input
	likeliest       [1]int64
	hostLogits      []float32
}

func newState(g *Generator, given map[string]*ndarray.NDArray) (s *state, err error) {
	s = &state{Generator: g, pace: paceOn(g.step.Device()), room: map[string][]int64{}}
	s.inputs, s.outputs = map[string]*ndarray.NDArray{}, map[string]*ndarray.NDArray{}
	maps.Copy(s.inputs, given)
	for _, c := range g.caches {
		if s.inputs[c.past], err = ndarray.New(c.dtype, c.shape...); err != nil {
			return nil, err
		}
	}
	s.outputs[decoder.Likeliest], err = ndarray.FromSlice(s.likeliest[:], 1)
	return s, err
}

// close frees the caches. It does nothing to a nil state.
func (s *state) close() error {
	if s == nil {
		return nil
	}
	return s.stores.close()
}

// feed appends some tokens, and predicts the one that follows. The logits last until the next call. The limit is the
// context's, or zero.
func (s *state) feed(ctx context.Context, tokens []int, limit int) (p prediction, err error) {
	if err := s.reserve(ctx, len(s.tokens)+len(tokens), limit); err != nil {
		return p, err
	}
	for len(tokens) > 0 {
		f, r := s.prompt, run{tokens: tokens[:s.chunkOf(len(tokens))], past: len(s.tokens)}
		if len(r.tokens) == 1 {
			f = s.step
		}
		if r.window = r.past + len(r.tokens); f.pads {
			r.window = s.windowFor(r.window, limit)
		}
		if p, err = s.run(ctx, f, r); err != nil {
			return p, err
		}
		s.tokens, tokens = append(s.tokens, r.tokens...), tokens[len(r.tokens):]
	}
	return p, nil
}

// chunkOf returns how many of the tokens that wait the next run takes.
func (s *state) chunkOf(waiting int) int {
	switch {
	case !s.isMerged:
		return min(waiting, s.chunk)
	case len(s.tokens) == 0:
		return waiting
	}
	return 1
}

// windowFor rounds a length up, but not past the limit, where a model's tables end.
func (s *state) windowFor(length, limit int) int {
	return min((length+s.windowStep-1)/s.windowStep*s.windowStep, cmp.Or(limit, math.MaxInt))
}

func (s *state) run(ctx context.Context, f *form, r run) (p prediction, err error) {
	for name := range countedInputs { // the other form may take others
		delete(s.inputs, name)
	}
	for _, param := range f.counted {
		if s.inputs[param.Name], s.room[param.Name], err = r.input(param, s.room[param.Name][:0]); err != nil {
			return p, err
		}
	}
	if s.inPlace {
		return s.runInPlace(ctx, f.Model)
	}
	return s.runAsExported(ctx, f.Model)
}

// runInPlace leaves the logits on the device, unless they are wanted.
func (s *state) runInPlace(ctx context.Context, model *trivet.Model) (p prediction, err error) {
	s.outputs[decoder.Logits] = s.stores.logits
	if s.wantsLogits {
		if s.hostLogits == nil {
			s.hostLogits = make([]float32, s.stores.logits.Len())
		}
		p.logits = s.hostLogits
		if s.outputs[decoder.Logits], err = ndarray.FromSlice(p.logits, s.stores.logits.Shape()...); err != nil {
			return p, err
		}
	}
	err = model.RunInto(ctx, s.inputs, s.outputs)
	p.likeliest = int(max(s.likeliest[0], -1))
	return p, err
}

func (s *state) runAsExported(ctx context.Context, model *trivet.Model) (p prediction, err error) {
	if s.outputs, err = model.Run(ctx, s.inputs); err != nil {
		return p, err
	}
	for _, c := range s.caches {
		if !c.isOfEncoder() || len(s.tokens) == 0 {
			s.inputs[c.past] = s.outputs[c.present]
		}
	}
	logits, err := lastRow(s.outputs[decoder.Logits])
	return predictionOf(logits), err
}

func lastRow(logits *ndarray.NDArray) (_ []float32, err error) {
	if logits.Len() == 0 {
		return nil, fmt.Errorf("the model gave no logits: their shape is %v", logits.Shape())
	}
	if logits.DType() != ndarray.Float32 {
		if logits, err = logits.Cast(ndarray.Float32); err != nil {
			return nil, err
		}
	}
	values, err := ndarray.Data[float32](logits)
	if err != nil {
		return nil, err
	}
	return values[len(values)-logits.Dim(2):], nil
}

// reserve gives the caches room for so many tokens. They grow by half, so that moving them costs little for each token.
func (s *state) reserve(ctx context.Context, length, limit int) error {
	old, capacity := s.stores, 0
	if old != nil {
		capacity = old.capacity
	}
	if !s.inPlace || s.windowFor(length, limit) <= capacity {
		return nil
	}
	capacity = s.windowFor(max(length, capacity+capacity/2), limit)
	grown, err := s.newStores(ctx, capacity)
	if err == nil && old != nil {
		err = grown.copyRows(ctx, old, len(s.tokens))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("make a cache for %d tokens: %w", capacity, err), grown.close())
	}
	s.stores = grown
	for i, c := range s.caches {
		s.inputs[c.past], s.outputs[c.present] = grown.caches[i], grown.caches[i]
	}
	return old.close()
}
