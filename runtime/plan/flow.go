package plan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// flow runs a function's branches and loops for one lane. Its parts share the lane's stream and scratch memory.
type flow struct {
	lane   *lane
	code   *program.Flow
	parts  []part
	values []value
	inputs []buffer
	// dependents has the sizes that follow from each symbol that has ever been set.
	dependents [][]program.Size

	// The rest belongs to the current run.
	now     schedule // only its symbols and sizes
	changed []int    // the symbols that have been set since the sizes were worked out
	outputs []*ndarray.NDArray
	moving  []*buffer
	word    [8]byte
	queued  int                                // trips since a GPU was last waited for
	observe func(context.Context, *lane) error // for a profile, sees each part just before it runs
}

func newFlow(l *lane) *flow {
	code := l.code.Flow
	f := &flow{
		lane: l, code: code, parts: make([]part, len(l.parts)), values: make([]value, code.Values),
		inputs: make([]buffer, len(l.code.Inputs)), dependents: make([][]program.Size, len(l.symbols)),
	}
	for i, function := range l.parts {
		f.parts[i].init(function, l)
	}
	return f
}

// serve is the rest of [Function.with]. The outputs are made, or checked, once their shapes are known.
func (f *flow) serve(ctx context.Context, inputs, outputs []*ndarray.NDArray, action func(*lane, context.Context) error) error {
	l := f.lane
	if err := l.bind(inputs, nil); err != nil {
		return err
	}
	for i, output := range outputs {
		if output != nil {
			if err := l.checkType(len(inputs)+i, output); err != nil {
				return err
			}
		}
	}
	f.outputs = append(f.outputs[:0], outputs...)
	defer clear(f.outputs)
	defer clear(f.inputs)
	err := l.session(ctx, func(l *lane, ctx context.Context) error {
		if err := action(l, ctx); err != nil {
			return err
		}
		return f.deliver(ctx)
	})
	copy(outputs, l.args[len(inputs):])
	return err
}

func (f *flow) run(ctx context.Context) error {
	l := f.lane
	f.now.symbols, f.now.sizes = append(f.now.symbols[:0], l.symbols...), append(f.now.sizes[:0], l.schedule.sizes...)
	f.changed, f.queued = f.changed[:0], 0
	for i := range f.values {
		f.values[i].hold(nil)
	}
	for i := range f.inputs {
		if l.args[i].Len() > 0 {
			memory, offset, _ := l.locate(&program.Arg{Kind: program.ArgInput, Index: i})
			f.inputs[i] = buffer{memory: memory, offset: offset, address: l.bases[launch.BaseParams+i]}
			f.values[i].hold(&f.inputs[i])
		}
	}
	return f.runBlock(ctx, 0)
}

func (f *flow) deliver(ctx context.Context) error {
	l := f.lane
	if err := errors.Join(l.fault(ctx), f.refresh()); err != nil {
		return err
	}
	l.schedule = &f.now
	for i, output := range f.outputs {
		position := len(l.args)
		if err := l.bindOutput(position, output); err != nil {
			return err
		}
		if err := f.copyOut(ctx, l.args[position], f.values[f.code.Outputs[i]].buffer); err != nil {
			return fmt.Errorf("copy %s: %w", l.label(position), err)
		}
	}
	return nil
}

// refresh brings the sizes up to date with the symbols. A trip pays only for those that it changes.
func (f *flow) refresh() error {
	if len(f.changed) == 0 {
		return nil
	}
	return f.update()
}

func (f *flow) update() (err error) {
	code, changed := f.lane.code, f.changed
	f.changed = changed[:0]
	for _, symbol := range changed {
		if f.dependents[symbol] == nil {
			f.dependents[symbol] = code.Dependents(symbol)
		}
		if !code.Update(f.now.sizes, f.now.symbols, f.dependents[symbol]) { // perhaps only beside another symbol's old value
			f.now.sizes, err = code.EvaluateInto(f.now.sizes, f.now.symbols)
			return err
		}
	}
	return nil
}

func (f *flow) set(symbol int, value int64) {
	if f.now.symbols[symbol] != value {
		f.now.symbols[symbol], f.changed = value, append(f.changed, symbol)
	}
}

func (f *flow) runBlock(ctx context.Context, number int) error {
	block := f.code.Blocks[number]
	for i := range block {
		err := f.refresh()
		if err != nil {
			return err
		}
		switch op := &block[i]; op.Code {
		case program.OpCall:
			err = f.call(ctx, op)
		case program.OpMove:
			f.move(op)
		case program.OpAppend:
			err = f.join(ctx, op)
		case program.OpBranch:
			err = f.branch(ctx, op)
		case program.OpLoop:
			err = f.loop(ctx, op)
		default:
			err = f.read(ctx, op)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *flow) branch(ctx context.Context, op *program.Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if f.now.sizes[op.Sizes[0]] != 0 {
		return f.runBlock(ctx, op.Blocks[0])
	}
	return f.runBlock(ctx, op.Blocks[1])
}

// maxQueuedTrips bounds how far the host runs ahead of a GPU, and so how late a deadline or a fault is noticed.
const maxQueuedTrips = 16

func (f *flow) loop(ctx context.Context, op *program.Op) error {
	for trip, limit := int64(0), f.now.sizes[op.Sizes[0]]; trip < limit && f.now.sizes[op.Sizes[1]] != 0; trip++ {
		err := ctx.Err()
		if err == nil {
			err = f.runBlock(ctx, op.Blocks[0])
		}
		if f.queued++; err == nil && f.queued >= maxQueuedTrips {
			err = f.wait(ctx)
		}
		if err == nil {
			err = f.refresh()
		}
		if err != nil {
			return fmt.Errorf("in the loop %q: %w", op.Name, err)
		}
	}
	return nil
}

// wait returns once the device has done all that it was given, with any fault that it met.
func (f *flow) wait(ctx context.Context) error {
	f.queued = 0
	if err := f.lane.stream.Synchronize(); err != nil {
		return err
	}
	return f.lane.fault(ctx)
}

func (f *flow) read(ctx context.Context, op *program.Op) error {
	f.word = [8]byte{}
	word := f.word[:]
	if op.Code == program.OpReadBool {
		word = word[:1]
	}
	if err := f.lane.stream.Download(word, f.addressOf(op.From[0])); err != nil {
		return err
	}
	if err := f.wait(ctx); err != nil {
		return err
	}
	number := int64(binary.LittleEndian.Uint64(f.word[:]))
	if op.Code == program.OpReadSize && (number < 0 || number > program.MaxExtent) {
		return fmt.Errorf("the data makes the size %q %d, want one from 0 to 2^48", op.Name, number)
	}
	f.set(op.Symbols[0], number)
	return nil
}

func (f *flow) move(op *program.Op) {
	f.moving = f.moving[:0]
	for _, from := range op.From {
		f.moving = append(f.moving, f.values[from].buffer)
	}
	for i, to := range op.To {
		f.values[to].hold(f.moving[i])
	}
	for i, symbol := range op.Symbols {
		f.set(symbol, f.now.sizes[op.Sizes[i]])
	}
}

func (f *flow) close() (err error) {
	if f == nil {
		return nil
	}
	for i := range f.parts {
		err = errors.Join(err, closeSchedules(f.parts[i].schedules))
	}
	for _, v := range f.values {
		for _, b := range v.own {
			err = errors.Join(err, b.memory.Close())
		}
	}
	return err
}
