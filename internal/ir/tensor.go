package ir

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/trivet/trivet/ndarray"
)

// Kind says how a tensor gets its values.
type Kind uint8

// The kinds of tensor.
const (
	Input     Kind = iota
	Constant       // Data
	Compute        // Body at each point of Axes
	Scan           // the same, in order along Axis; Body may read earlier results
	Sort           // the positions that stably sort Operands[0] along Axis, NaN being greatest
	Scatter        // Operands[0], then Body stored at Destination for each point of Axes in order
	Extern         // what the packed function Function writes, called with Args
	Measure        // the size that the int64 scalar Operands[0] holds; see control.go for this and the rest
	Branch         // see BranchParts
	Loop           // see LoopParts
	Trip           // any one trip of a loop
	Result         // the value at Position among those of the Branch, Loop or Trip Operands[0]
	Scheduled      // a Compute whose loops follow its one entry in Schedules; see schedule.go
)

// Tensor is a named array of values. It does not change once sealed.
type Tensor struct {
	Kind  Kind
	Name  string
	Type  ndarray.DType
	Shape []*Expr

	Data        []byte // compact and row-major
	Axes        []*Expr
	Body        *Expr
	Destination []*Expr
	Operands    []*Tensor
	Axis        int
	Descending  bool
	Function    string
	Args        []ExternArg
	Position    int // of a Result; of a Loop's first Result that is not carried
	Results     int // how many a Branch or a Loop has

	Guards      []Guard
	Materialize bool     // keeps the tensor in a kernel of its own
	Fused       []string // the names of the tensors inlined into this one

	Schedules []HandSchedule
	Reduced   []*Expr // the axes of the reductions that Schedules arrange
	UnitAxes  uint64  // a bit for each axis that the reduction was written with, and lost for having at most one point
	Wraps     bool    // it is what te's Named, Require or Materialize made of the tensor that it copies

	order    uint64
	reads    []*Tensor
	variable bool // depends on an input or an extern
	symbolic bool // depends on a symbolic size
	known    *knownElements

	needs      []*Tensor
	trips      []*Tensor
	controlled bool
}

type knownElements struct {
	once     sync.Once
	elements []*Expr
}

// ExternArg is one argument of an extern call.
type ExternArg struct {
	Kind    ExternArgKind
	Operand int // a position in Operands
	Scalar  *Expr
	Text    string
}

// ExternArgKind says which field of an ExternArg counts.
type ExternArgKind uint8

// The kinds of extern argument.
const (
	ArgOperand ExternArgKind = iota
	ArgResult
	ArgScalar
	ArgText
)

// Guard is a condition on sizes that every call must meet.
type Guard struct {
	Holds   *Expr
	Message string
}

// Seal returns the finished tensor that t describes. To change one, seal a copy.
func Seal(t Tensor) *Tensor {
	t.order = created.Add(1)
	t.reads, t.known = nil, new(knownElements)
	seen := map[*Tensor]bool{}
	loaded := Map(Find(OpLoad, t.Exprs()...), func(load *Expr) *Tensor { return load.Tensor })
	for _, r := range slices.Concat(t.Operands, loaded) {
		if !seen[r] {
			seen[r], t.reads = true, append(t.reads, r)
		}
	}
	t.variable = t.Kind == Input || t.Kind == Extern || t.IsControl()
	t.symbolic = slices.ContainsFunc(slices.Concat(t.Shape, t.Axes, t.Exprs()), (*Expr).HasSize)
	for _, r := range t.reads {
		t.variable, t.symbolic = t.variable || r.variable, t.symbolic || r.symbolic
	}
	t.deriveControl()
	return &t
}

// NewCompute returns the tensor whose element at each index is body(index).
func NewCompute(name string, shape []*Expr, body func(index []*Expr) *Expr) *Tensor {
	axes := NewAxes("i", shape)
	value := body(Map(axes, (*Expr).Settled))
	return Seal(Tensor{Kind: Compute, Name: name, Type: value.Type, Shape: shape, Axes: axes, Body: value})
}

// Alias returns a new tensor with the values of t, after edit has set its other fields.
func (t *Tensor) Alias(edit func(alias *Tensor)) *Tensor {
	axes := NewAxes("i", t.Shape)
	alias := Tensor{Kind: Compute, Name: t.Name, Type: t.Type, Shape: t.Shape, Axes: axes, Body: Load(t, axes...)}
	edit(&alias)
	return Seal(alias)
}

// Aliased returns the tensor that t merely copies, or nil.
func (t *Tensor) Aliased() *Tensor {
	if t.Kind == Compute && t.Body.Op == OpLoad && slices.Equal(t.Body.Tensor.Shape, t.Shape) &&
		slices.Equal(t.Body.Args, Map(t.Axes, (*Expr).Settled)) {
		return t.Body.Tensor
	}
	return nil
}

// Exprs returns the expressions that are evaluated at each point of Axes.
func (t *Tensor) Exprs() []*Expr {
	if t.Body == nil {
		return nil
	}
	return append([]*Expr{t.Body}, t.Destination...)
}

// Reads returns the distinct tensors that t is computed from.
func (t *Tensor) Reads() []*Tensor { return t.reads }

// IsStatic reports whether sizes and constants alone decide t's values.
func (t *Tensor) IsStatic() bool { return !t.variable }

// IsConstant reports whether constants alone decide t's values.
func (t *Tensor) IsConstant() bool { return !t.variable && !t.symbolic }

// Len returns the number of elements.
func (t *Tensor) Len() *Expr { return Product(t.Shape) }

// At returns a computed tensor's body at the given indices, with the precision that storing it would keep or more.
func (t *Tensor) At(index []*Expr) *Expr { return Substitute(t.Body, Bind(t.Axes, index)) }

// position returns where constant indices point, if they are in range.
func (t *Tensor) position(index []*Expr) (at int, ok bool) {
	for i, x := range index {
		if x.Min < 0 || x.Min >= t.Shape[i].Min {
			return 0, false
		}
		at = at*int(t.Shape[i].Min) + int(x.Min)
	}
	return at, true
}

// ReadScalar returns element i of an array's bytes.
func ReadScalar(t ndarray.DType, data []byte, i int) Scalar {
	switch t.Size() {
	case 1:
		return Decode(t, uint64(data[i]))
	case 2:
		return Decode(t, uint64(binary.LittleEndian.Uint16(data[2*i:])))
	case 4:
		return Decode(t, uint64(binary.LittleEndian.Uint32(data[4*i:])))
	}
	return binary.LittleEndian.Uint64(data[8*i:])
}

// WriteScalar sets element i of an array's bytes.
func WriteScalar(t ndarray.DType, data []byte, i int, x Scalar) {
	switch x = Encode(t, x); t.Size() {
	case 1:
		data[i] = byte(x)
	case 2:
		binary.LittleEndian.PutUint16(data[2*i:], uint16(x))
	case 4:
		binary.LittleEndian.PutUint32(data[4*i:], uint32(x))
	default:
		binary.LittleEndian.PutUint64(data[8*i:], x)
	}
}

// Sorted returns the tensors that the roots need, each after those that it needs.
func Sorted(roots ...*Tensor) []*Tensor { return SortedBy(roots, (*Tensor).Needs) }

// SortedBy is Sorted with another idea of what a tensor needs.
func SortedBy(roots []*Tensor, needs func(*Tensor) []*Tensor) (sorted []*Tensor) {
	seen := map[*Tensor]bool{}
	var visit func(*Tensor)
	visit = func(t *Tensor) {
		if !seen[t] {
			seen[t] = true
			for _, r := range needs(t) {
				visit(r)
			}
			sorted = append(sorted, t)
		}
	}
	for _, t := range roots {
		visit(t)
	}
	return sorted
}

// Rewritten returns t with its expressions and operands replaced, or t itself if none changes.
func (t *Tensor) Rewritten(expr func(*Expr) *Expr, operand func(*Tensor) *Tensor) *Tensor {
	changed := false
	rewrite := func(e *Expr) *Expr {
		if e == nil {
			return nil
		}
		result := expr(e)
		changed = changed || result != e
		return result
	}
	c := *t
	c.Shape, c.Axes, c.Body, c.Destination = Map(t.Shape, rewrite), Map(t.Axes, rewrite), rewrite(t.Body), Map(t.Destination, rewrite)
	c.Guards = Map(t.Guards, func(g Guard) Guard { return Guard{rewrite(g.Holds), g.Message} })
	c.Args = Map(t.Args, func(a ExternArg) ExternArg { a.Scalar = rewrite(a.Scalar); return a })
	c.Operands, c.Reduced = Map(t.Operands, operand), Map(t.Reduced, rewrite)
	if !changed && slices.Equal(c.Operands, t.Operands) {
		return t
	}
	return Seal(c)
}

// Redirected returns t reading other tensors, of the same shapes and types.
func (t *Tensor) Redirected(to func(read *Tensor) *Tensor) *Tensor {
	return t.Rewritten(Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		switch {
		case !e.HasLoad():
			return e
		case e.Op == OpLoad:
			return Load(to(e.Tensor), Map(e.Args, rewrite)...)
		}
		return nil
	}), to)
}

// Sizes returns expressions that hold every symbolic size that t mentions.
func (t *Tensor) Sizes() []*Expr {
	sizes := slices.Concat(t.Shape, Extents(t.Axes), t.Exprs(), Map(t.Guards, func(g Guard) *Expr { return g.Holds }))
	for _, reduce := range Find(OpReduce, t.Exprs()...) {
		sizes = append(sizes, Extents(reduce.Args[1:])...)
	}
	for _, a := range t.Args {
		if a.Scalar != nil {
			sizes = append(sizes, a.Scalar)
		}
	}
	return sizes
}

// ComputeOver returns the tensor of e at each point of the axes.
func ComputeOver(name string, axes []*Expr, e *Expr) *Tensor {
	return NewCompute(name, Extents(axes), func(index []*Expr) *Expr { return Substitute(e, Bind(axes, index)) })
}

// Address returns the row-major offset that a load reads.
func Address(load *Expr) *Expr { return Flatten(load.Args, load.Tensor.Shape) }
