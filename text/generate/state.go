package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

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
	capacity        int
	inputs, outputs map[string]*ndarray.NDArray
	room            map[string][]int64 // for the values of each counted input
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
	return s, nil
}

// close frees the caches. It does nothing to a nil state.
func (s *state) close() (err error) {
	if s == nil {
		return nil
	}
	for _, c := range s.caches {
		err = errors.Join(err, s.inputs[c.past].Close())
	}
	return err
}

// feed appends some tokens, and returns the logits of the one that follows. They last until the next call.
// The limit is the context's, or zero.
func (s *state) feed(ctx context.Context, tokens []int, limit int) (logits []float32, err error) {
	if err := s.reserve(ctx, len(s.tokens)+len(tokens), limit); err != nil {
		return nil, err
	}
	for len(tokens) > 0 {
		f, r := s.prompt, run{tokens: tokens[:s.chunkOf(len(tokens))], past: len(s.tokens)}
		if len(r.tokens) == 1 {
			f = s.step
		}
		if r.window = r.past + len(r.tokens); f.pads {
			r.window = s.windowFor(r.window, limit)
		}
		if logits, err = s.run(ctx, f, r); err != nil {
			return nil, err
		}
		s.tokens, tokens = append(s.tokens, r.tokens...), tokens[len(r.tokens):]
	}
	return logits, nil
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

func (s *state) run(ctx context.Context, f *form, r run) (_ []float32, err error) {
	for name := range countedInputs { // the other form may take others
		delete(s.inputs, name)
	}
	for _, param := range f.counted {
		if s.inputs[param.Name], s.room[param.Name], err = r.input(param, s.room[param.Name][:0]); err != nil {
			return nil, err
		}
	}
	if s.inPlace {
		err = s.runInPlace(ctx, f.Model)
	} else {
		err = s.runAsExported(ctx, f.Model)
	}
	if err != nil {
		return nil, err
	}
	return lastRow(s.outputs[decoder.Logits])
}

// runInPlace has every output made once: a form gives only the logits and the caches.
func (s *state) runInPlace(ctx context.Context, model *trivet.Model) (err error) {
	if s.outputs[decoder.Logits] == nil {
		if s.outputs[decoder.Logits], err = ndarray.New(s.logits.DType, 1, 1, s.logits.Shape[2].Size); err != nil {
			return err
		}
	}
	return model.RunInto(ctx, s.inputs, s.outputs)
}

func (s *state) runAsExported(ctx context.Context, model *trivet.Model) (err error) {
	if s.outputs, err = model.Run(ctx, s.inputs); err != nil {
		return err
	}
	for _, c := range s.caches {
		if !c.isOfEncoder() || len(s.tokens) == 0 {
			s.inputs[c.past] = s.outputs[c.present]
		}
	}
	return nil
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
	if !s.inPlace || s.windowFor(length, limit) <= s.capacity {
		return nil
	}
	capacity := s.windowFor(max(length, s.capacity+s.capacity/2), limit)
	for _, c := range s.caches {
		old := s.inputs[c.past]
		grown, err := s.grown(ctx, c, old, capacity)
		if err != nil {
			return fmt.Errorf("make a cache for %d tokens: %w", capacity, err)
		}
		s.inputs[c.past], s.outputs[c.present] = grown, grown
		if err := old.Close(); err != nil {
			return err
		}
	}
	s.capacity = capacity
	return nil
}

// grown returns a cache with the rows of old. The rest are zeros: attention gives them no weight, but would spread a NaN.
func (s *state) grown(ctx context.Context, c cache, old *ndarray.NDArray, capacity int) (*ndarray.NDArray, error) {
	old, err := on(ctx, ndarray.Device{}, old)
	if err != nil {
		return nil, err
	}
	grown, err := ndarray.New(c.dtype, slices.Replace(slices.Clone(c.shape), c.axis(), c.axis()+1, capacity)...)
	if err != nil {
		return nil, err
	}
	from, fromErr := old.Bytes()
	to, toErr := grown.Bytes()
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	row := c.shape[len(c.shape)-1] * c.dtype.Size()
	for ; len(from) > 0; from, to = from[s.capacity*row:], to[capacity*row:] {
		copy(to, from[:len(s.tokens)*row])
	}
	return on(ctx, s.step.Device(), grown)
}

// on returns a, or a copy of it if it is on another device.
func on(ctx context.Context, device ndarray.Device, a *ndarray.NDArray) (*ndarray.NDArray, error) {
	if a.Device() == device {
		return a, nil
	}
	return a.To(ctx, device)
}
