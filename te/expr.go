package te

import (
	"cmp"
	"math"
	"reflect"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Expr is a scalar expression: a size, an index, or an element's value.
type Expr struct {
	node *ir.Expr
	// untyped marks a constant that has not yet met a partner. Its node is int64, uint64, float64 or bool.
	untyped   bool
	overflows bool
	unitAxes  uint64 // as in ir.Tensor
	err       error
}

// Number is any type that a constant can be written in.
type Number interface {
	~bool | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Const returns a constant, which takes the type of the expression it is combined with. On its own, it is an
// int64, a float32 or a bool.
func Const[T Number](value T) Expr {
	e := Expr{untyped: true}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		e.node = ir.Int(v.Int())
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		e.node = ir.Int(int64(v.Uint()))
	case v.CanUint():
		e.node = ir.Const(ndarray.Uint64, v.Uint())
	case v.CanFloat():
		e.node = ir.Float(ndarray.Float64, v.Float())
	default:
		e.node = ir.Bool(v.Bool())
	}
	return e
}

// Size returns a symbolic size, which the shapes of the inputs decide at each call. Sizes of one name are one size.
func Size(name string) Expr {
	if name == "" {
		return Errorf("a size needs a name")
	}
	return Expr{node: ir.Size(name)}
}

// Seed returns the uint64 that a run's random numbers come from. It is fresh at each run, unless the run's context
// comes from trivet.ContextWithSeed.
func Seed() Expr { return Expr{node: ir.Load(ir.Seed)} }

func exprOf(node *ir.Expr) Expr {
	if node.Depth() > maxDepth {
		return Errorf("the expression is nested more than %d deep: split it into several tensors, or use Sum", maxDepth)
	}
	return Expr{node: node}
}

// Err returns the first mistake made in building e.
func (e Expr) Err() error {
	if e.node == nil && e.err == nil {
		return mistakef("an Expr is the zero value: make one with te.Const, te.Size or Tensor.At")
	}
	return e.err
}

// DType returns the type of e, or 0 if it carries an error.
func (e Expr) DType() ndarray.DType {
	switch {
	case e.node == nil:
		return 0
	case e.untyped && e.node.Type == ndarray.Float64:
		return ndarray.Float32
	}
	return e.node.Type
}

// Int returns the value of e, if it is an integer or bool constant.
func (e Expr) Int() (int, bool) {
	if e.node == nil {
		return 0, false
	}
	n, ok := e.node.Int()
	if !ok || n < 0 && e.node.Type == ndarray.Uint64 {
		return 0, false
	}
	return int(n), true
}

// Overflows reports whether arithmetic on int64 constants and sizes wrapped on the way to e. It is then good as a value,
// but refused as a size or as a condition on sizes.
func (e Expr) Overflows() bool { return e.overflows }

// Same reports whether e and other simplify to one expression. If not, they may still be equal at run time.
func (e Expr) Same(other Expr) bool { return e.node != nil && e.node == other.node }

func (e Expr) String() string {
	if e.node == nil {
		return "invalid"
	}
	return e.node.String()
}

// as returns e's node, with the type t if it had none yet.
func (e Expr) as(t ndarray.DType) (*ir.Expr, error) {
	if err := e.Err(); err != nil || !e.untyped || e.node.Type == t {
		return e.node, err
	}
	from := e.node.Type
	if t.IsFloat() && from != ndarray.Bool {
		return ir.Const(t, ir.Convert(from, ir.Arithmetic(t), e.node.Bits)), nil
	}
	converted := ir.Cast(t, e.node)
	exact := ir.Cast(ndarray.Float64, converted) == ir.Cast(ndarray.Float64, e.node)
	if !exact || from == ndarray.Bool {
		return nil, mistakef("the constant %v does not fit the type %v of its partner", e, t)
	}
	return converted, nil
}

func (e Expr) typed() (*ir.Expr, error) { return e.as(e.DType()) }

// unify gives two operands one type.
func unify(what string, a, b Expr) (x, y *ir.Expr, err error) {
	if err := cmp.Or(a.Err(), b.Err()); err != nil {
		return nil, nil, err
	}
	t := a.node.Type
	if a.untyped && (!b.untyped || b.node.Type.IsFloat() || b.node.Type == ndarray.Uint64 && !t.IsFloat()) {
		t = b.node.Type
	}
	x, errX := a.as(t)
	y, errY := b.as(t)
	if err := cmp.Or(errX, errY); err != nil {
		return nil, nil, err
	}
	if x.Type != y.Type {
		return nil, nil, mistakef("%s of %v and %v: Cast one operand to the other's type", what, x.Type, y.Type)
	}
	return x, y, nil
}

// Select returns a where cond is true, and b elsewhere. Only the chosen side is evaluated, so cond can guard a load.
func Select(cond, a, b Expr) Expr {
	if err := cond.Err(); err != nil {
		return Expr{err: err}
	}
	if cond.DType() != ndarray.Bool {
		return Errorf("the condition of Select is %v, want bool", cond.DType())
	}
	x, y, err := unify("Select", a, b)
	if err != nil {
		return Expr{err: err}
	}
	if a.untyped && b.untyped && x.Type.IsFloat() {
		x, y = ir.Cast(ndarray.Float32, x), ir.Cast(ndarray.Float32, y)
	}
	result := exprOf(ir.Select(cond.node, x, y))
	result.overflows = cond.overflows || a.overflows && !cond.node.Is(0) || b.overflows && !cond.node.Is(1)
	result.unitAxes = cmp.Or(cond.unitAxes, a.unitAxes, b.unitAxes)
	return result
}

// Cast converts e to another type. Floats become integers by truncating and saturating, with NaN as 0.
func (e Expr) Cast(to ndarray.DType) Expr {
	if err := e.Err(); err != nil {
		return Expr{err: err}
	}
	if to.Size() == 0 {
		return Errorf("cannot cast to %v", to)
	}
	result := exprOf(ir.Cast(to, e.node))
	result.overflows, result.unitAxes = e.overflows, e.unitAxes
	return result
}

// Bitcast reads the bits of e as another type of the same width, which is 32 or 64 bits.
func (e Expr) Bitcast(to ndarray.DType) Expr {
	node, err := e.typed()
	if err != nil {
		return Expr{err: err}
	}
	if to.Size() != node.Type.Size() || to.Size() < ndarray.Int32.Size() {
		return Errorf("cannot read the bits of %v as %v: want two types of 32 bits, or of 64", node.Type, to)
	}
	return exprOf(ir.Bitcast(to, node))
}

// Within returns the integer e as an int64, and fails the run with the message unless 0 <= e < end. It is for values
// that come from data: a condition on sizes belongs in [Tensor.Require].
func (e Expr) Within(end Expr, message string) Expr {
	nodes, err := indexNodes([]Expr{e, end})
	if err != nil {
		return Expr{err: err}
	}
	if !nodes[1].IsSize() {
		return Errorf("the end %v of Within may depend only on constants and te.Size", end)
	}
	return exprOf(ir.Check(nodes[0], nodes[1], message))
}

// Shape is the size of each axis of a tensor.
type Shape []Expr

// Dims returns a shape of constant sizes.
func Dims(sizes ...int) Shape { return ir.Map(sizes, Const) }

func (s Shape) String() string {
	return ir.ShapeString(ir.Map(s, func(e Expr) *ir.Expr { return cmp.Or(e.node, ir.Size("invalid")) }))
}

func (s Shape) nodes() ([]*ir.Expr, error) {
	if len(s) > maxRank {
		return nil, mistakef("a shape has %d axes, and the limit is %d", len(s), maxRank)
	}
	sizes, err := indexNodes(s)
	if err != nil {
		return nil, err
	}
	elements := 1.0
	for i, size := range sizes {
		if !size.IsSize() {
			return nil, mistakef("axis %d has the size %v, but a size may depend only on constants and te.Size: for one from data, use te.SizeOf", i, size)
		}
		if s[i].overflows {
			return nil, mistakef("the size of axis %d overflows 64 bits", i)
		}
		if size.Max < 0 {
			return nil, mistakef("axis %d has the negative size %v", i, size)
		}
		if elements *= max(float64(size.Min), ir.Scale(size), 1); elements > ir.MaxSize {
			return nil, mistakef("the shape %v has more than 2^48 elements", s)
		}
	}
	return sizes, nil
}

// indexNodes widens integers of any type to int64.
func indexNodes(index []Expr) ([]*ir.Expr, error) {
	nodes := make([]*ir.Expr, len(index))
	for i, e := range index {
		if err := e.Err(); err != nil {
			return nil, err
		}
		if !e.DType().IsInt() {
			return nil, mistakef("%v is %v, but a size or an index must be an integer", e, e.DType())
		}
		nodes[i] = ir.Cast(ndarray.Int64, e.node)
	}
	return nodes, nil
}

func exprsOf(nodes []*ir.Expr) []Expr {
	return ir.Map(nodes, func(node *ir.Expr) Expr { return Expr{node: node.Settled()} })
}
