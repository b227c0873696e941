package flow

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// control emits a Measure, a Branch or a Loop, whose operands are in memory.
func (b *block) control(t *ir.Tensor) {
	results := b.newValues(t.Results)
	switch t.Kind {
	case ir.Measure:
		b.emit(program.Op{Code: program.OpReadSize, Name: t.Name, From: []int{b.valueOf(t.Operands[0])}, Symbols: []int{b.symbolOf(place{owner: t})}})
	case ir.Branch:
		b.branch(t, results)
	default:
		b.loop(t, results)
	}
	b.stored[t] = results
}

// scalar returns a condition or a limit as a size, reading it back if it has to.
func (b *block) scalar(t *ir.Tensor) *ir.Expr {
	if size := asSize(t); size != nil {
		return size
	}
	code, symbol := program.OpReadInt, b.newSymbol(t.Name+":read")
	if t.Type == ndarray.Bool {
		code = program.OpReadBool
	}
	b.emit(program.Op{Code: code, Name: t.Name, From: []int{b.valueOf(t)}, Symbols: []int{symbol}})
	return b.Signature.Given[symbol]
}

// handOver returns the move that makes tensors the owner's results, at the positions that are live.
func (b *block) handOver(owner *ir.Tensor, results int, tensors []*ir.Tensor) program.Op {
	move := program.Op{Code: program.OpMove}
	for _, position := range b.liveResults(owner) {
		if position >= len(tensors) {
			break
		}
		move.From, move.To = append(move.From, b.valueOf(tensors[position])), append(move.To, results+position)
		for axis, extent := range tensors[position].Shape {
			if b.extents[place{owner, position, axis}] || owner.Kind == ir.Loop && b.extents[place{owner.AsLoop().Trip, position, axis}] {
				b.assign(&move, b.symbolOf(place{owner, position, axis}), extent)
			}
		}
	}
	return move
}

func (b *block) assign(move *program.Op, symbol int, size *ir.Expr) {
	move.Symbols, move.Sizes = append(move.Symbols, symbol), append(move.Sizes, b.sizes(size)...)
}

func (b *block) branch(t *ir.Tensor, results int) {
	parts := t.AsBranch()
	op := program.Op{Code: program.OpBranch, Name: t.Name, Sizes: b.sizes(b.scalar(parts.Condition))}
	for _, tensors := range [][]*ir.Tensor{parts.Then, parts.Else} {
		side := b.newBlock(b)
		side.compute(pick(tensors, b.liveResults(t)))
		side.emit(side.handOver(t, results, tensors))
		op.Blocks = append(op.Blocks, side.number)
	}
	b.emit(op)
}

// loop keeps the carried values where its results will be. What is the same in every trip is computed before the first,
// if there is one.
func (b *block) loop(t *ir.Tensor, results int) {
	l := t.AsLoop()
	limit, first := b.scalar(l.Limit), b.scalar(l.First)
	goesOn := b.newSymbol(t.Name + ":goes on")
	begin := b.handOver(t, results, l.Initial)
	b.assign(&begin, goesOn, first)

	before := b.newBlock(b)
	body := b.newBlock(before)
	body.stored[l.Trip] = results
	roots := slices.Concat(pick(tripResults(l), b.liveResults(t)), scalarNeeds(l.Continue))
	before.compute(body.invariants(roots, l.Trip))
	body.compute(roots)
	for _, position := range b.liveResults(t) {
		if position >= len(l.Carried) {
			for _, symbol := range body.join(t, results, position) {
				b.assign(&begin, symbol, ir.Int(0))
			}
		}
	}
	next := body.handOver(t, results, l.Next)
	body.assign(&next, goesOn, body.scalar(l.Continue))
	body.emit(next)

	while := b.Signature.Given[goesOn]
	before.emit(program.Op{Code: program.OpLoop, Name: t.Name, Sizes: b.sizes(limit, while), Blocks: []int{body.number}})
	b.emit(begin)
	hasTrips := ir.Min(ir.Max(limit, ir.Int(0)), while)
	b.emit(program.Op{Code: program.OpBranch, Name: t.Name, Sizes: b.sizes(hasTrips), Blocks: []int{before.number, b.newBlock(b).number}})
}

// invariants returns what a loop's body needs for the roots, and that does not change from trip to trip.
func (b *block) invariants(roots []*ir.Tensor, trip *ir.Tensor) (found []*ir.Tensor) {
	isInvariant := func(t *ir.Tensor) bool { return !variesWith(t, trip) && !isRecomputed(source(t)) }
	reached := ir.SortedBy(roots, func(t *ir.Tensor) []*ir.Tensor {
		if isInvariant(t) || b.isGiven(t) {
			return nil
		}
		return b.needs(t)
	})
	return slices.DeleteFunc(reached, func(t *ir.Tensor) bool { return !isInvariant(t) })
}

// join adds a trip's piece to one of the loop's results, and returns the symbols of that one's extents.
func (b *block) join(loop *ir.Tensor, results, position int) (extents []int) {
	piece := tripResults(loop.AsLoop())[position]
	for axis := range piece.Shape {
		extents = append(extents, b.symbolOf(place{loop, position, axis}))
	}
	b.emit(program.Op{
		Code: program.OpAppend, Name: piece.Name, From: []int{b.valueOf(piece)}, To: []int{results + position},
		Sizes: b.sizes(append([]*ir.Expr{ir.Int(piece.Type.Size())}, piece.Shape...)...), Symbols: extents,
	})
	return extents
}
