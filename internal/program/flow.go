package program

// Flow is what a function with branches, loops or sizes from data has in place of steps. It needs format version 2.
//
// Its operations work on numbered values, which are buffers with no shape of their own, and on the function's symbols.
// The first values are the function's inputs. A size always has the value that the symbols give it at the time.
type Flow struct {
	// Parts have steps and no flow. They are told their symbols, and their kernels report the whole function's Faults.
	Parts  []Function
	Values int
	// Blocks[0] is the function's body. A block names only later ones.
	Blocks  [][]Op
	Outputs []int // the value of each
}

// OpCode says what an operation of a flow does.
type OpCode uint8

// The operations.
const (
	// OpCall runs Parts[Part] with Sizes for its symbols, on the values From, and gives the values To new contents.
	OpCall OpCode = iota + 1
	// OpReadBool and OpReadInt wait for the bool or int64 in From[0], and set Symbols[0] to it. So does OpReadSize, for
	// an int64 that must be from 0 to MaxExtent.
	OpReadBool
	OpReadInt
	OpReadSize
	// OpMove makes the values To be those From, without a copy, and sets Symbols to Sizes, all at once.
	OpMove
	// OpAppend adds From[0], whose element's bytes and then extents are Sizes, to the end of To[0], whose extents are
	// Symbols. If Symbols[0] is zero, To[0] begins anew; otherwise the other extents must agree.
	OpAppend
	// OpBranch runs Blocks[0] unless Sizes[0] is zero, and then Blocks[1].
	OpBranch
	// OpLoop runs Blocks[0] while Sizes[1] is not zero, at most as often as Sizes[0] says at the start.
	OpLoop
)

// MaxExtent bounds a size from data, or from a float.
const MaxExtent = 1 << 48

// Op is one operation of a flow.
type Op struct {
	Code     OpCode
	Name     string // for messages
	Part     int
	From, To []int
	Sizes    []Size
	Symbols  []int
	Blocks   []int
}

// WithSteps returns the function's parts, or else the function itself.
func (f *Function) WithSteps() []*Function {
	if f.Flow == nil {
		return []*Function{f}
	}
	parts := make([]*Function, len(f.Flow.Parts))
	for i := range parts {
		parts[i] = &f.Flow.Parts[i]
	}
	return parts
}

// maxValues is far above what any model needs, and keeps a damaged count from being allocated.
const maxValues = 1 << 20

func (v *validator) flow() {
	flow := v.Flow
	switch {
	case v.isPart || len(v.Steps) > 0:
		v.fail("it has both steps and a flow")
	case flow.Values < len(v.Inputs) || flow.Values > maxValues || len(flow.Blocks) == 0 || len(flow.Outputs) != len(v.Outputs):
		v.fail("its flow has %d values, %d blocks and %d outputs", flow.Values, len(flow.Blocks), len(flow.Outputs))
	}
	for i := 0; i < len(flow.Parts) && v.err == nil; i++ {
		part := validator{Function: &flow.Parts[i], constants: v.constants, isPart: true}
		if part.function(); part.err != nil {
			v.fail("part %d: %w", i, part.err)
		}
	}
	v.indices("value", flow.Outputs, flow.Values)
	for number, block := range flow.Blocks {
		for i := range block {
			v.op(&block[i], number)
		}
	}
}

func (v *validator) indices(what string, indices []int, count int) {
	for _, index := range indices {
		v.index(what, int64(index), count)
	}
}

// arity is how many operands of each kind an operation has.
type arity struct{ from, to, sizes, symbols, blocks int }

func (v *validator) op(op *Op, block int) {
	v.indices("value", op.From, v.Flow.Values)
	v.indices("value", op.To, v.Flow.Values)
	v.indices("symbol", op.Symbols, len(v.Symbols))
	v.indices("block", op.Blocks, len(v.Flow.Blocks))
	v.sizes(op.Sizes...)
	for _, inner := range op.Blocks {
		if inner <= block {
			v.fail("block %d runs block %d, which is not a later one", block, inner)
		}
	}
	if got := (arity{len(op.From), len(op.To), len(op.Sizes), len(op.Symbols), len(op.Blocks)}); got != v.arityOf(op) {
		v.fail("an operation of kind %d in block %d has the wrong operands", op.Code, block)
	}
}

func (v *validator) arityOf(op *Op) arity {
	switch op.Code {
	case OpCall:
		if v.index("part", int64(op.Part), len(v.Flow.Parts)) {
			part := &v.Flow.Parts[op.Part]
			return arity{from: len(part.Inputs), to: len(part.Outputs), sizes: len(part.Symbols)}
		}
	case OpReadBool, OpReadInt, OpReadSize:
		return arity{from: 1, symbols: 1}
	case OpMove:
		return arity{from: len(op.To), to: len(op.To), sizes: len(op.Symbols), symbols: len(op.Symbols)}
	case OpAppend:
		rank := max(len(op.Symbols), 1)
		return arity{from: 1, to: 1, sizes: 1 + rank, symbols: rank}
	case OpBranch:
		return arity{sizes: 1, blocks: 2}
	case OpLoop:
		return arity{sizes: 2, blocks: 1}
	default:
		v.fail("unknown flow operation %d", op.Code)
	}
	return arity{}
}
