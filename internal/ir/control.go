package ir

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Control flow is part of the one graph of tensors. A Measure, a Branch, a Loop or a Trip has no elements: its values
// are its Results, and the sizes that DataSize names. What a branch or a loop computes inside is whatever its sides or
// its body need beyond the tensors that it captures.

// IsControl reports whether t decides sizes or Results, and has no elements of its own.
func (t *Tensor) IsControl() bool { return t.Kind >= Measure && t.Kind <= Trip }

// HasControl reports whether t depends on a branch, a loop or a size from data.
func (t *Tensor) HasControl() bool { return t.controlled }

// HasControl reports whether f has a branch, a loop or a size from data.
func (f *Func) HasControl() bool { return slices.ContainsFunc(f.Outputs, (*Tensor).HasControl) }

// Trips returns the Trip of each loop that t is inside of, and so varies with.
func (t *Tensor) Trips() []*Tensor { return t.trips }

// Needs returns what t reads, and what decides its sizes.
func (t *Tensor) Needs() []*Tensor { return t.needs }

// Prerequisites returns what must be known before t is begun: Needs, without the inside of a branch or a loop.
func (t *Tensor) Prerequisites() []*Tensor {
	switch t.Kind {
	case Branch:
		b := t.AsBranch()
		return append([]*Tensor{b.Condition}, b.Captured...)
	case Loop:
		l := t.AsLoop()
		return slices.Concat([]*Tensor{l.Limit, l.First}, l.Initial, l.Captured)
	}
	return t.needs
}

// deriveControl fills in what follows from a tensor's reads and sizes.
func (t *Tensor) deriveControl() {
	t.needs, t.trips, t.controlled = t.reads, nil, t.IsControl()
	for _, size := range t.DataSizes() {
		if t.symbolic = true; !slices.Contains(t.needs, size.Tensor) {
			t.needs = append(slices.Clip(t.needs), size.Tensor)
		}
	}
	if t.Kind == Trip {
		t.trips = []*Tensor{t}
	}
	for _, need := range t.needs {
		t.controlled = t.controlled || need.controlled
		for _, trip := range need.trips {
			if ends := t.Kind == Loop && trip == t.Operands[0]; !ends && !slices.Contains(t.trips, trip) {
				t.trips = append(t.trips, trip)
			}
		}
	}
}

// axisBits is the room for an axis in the Bits of a size from data.
const axisBits = 8

// DataSize returns the extent of an axis of one of owner's Results. A Measure has one size, at position 0 and axis 0.
func DataSize(owner *Tensor, position, axis int) *Expr {
	name := owner.Name
	if owner.Kind != Measure {
		name = fmt.Sprintf("%s:%d[%d]", name, position, axis)
	}
	return intern(Expr{Op: OpSize, Type: ndarray.Int64, Name: name, Tensor: owner, Bits: uint64(position+1)<<axisBits | uint64(axis)})
}

// Place returns the position and the axis that DataSize was given.
func (e *Expr) Place() (position, axis int) {
	return int(e.Bits>>axisBits) - 1, int(e.Bits % (1 << axisBits))
}

// HasDataSize reports whether e depends on a size from data.
func (e *Expr) HasDataSize() bool { return e.has&hasDataSize != 0 }

// DataSizes returns the sizes from data that t mentions.
func (t *Tensor) DataSizes() []*Expr {
	mentions := slices.ContainsFunc(slices.Concat(t.Shape, t.Axes, t.Exprs()), (*Expr).HasDataSize) ||
		slices.ContainsFunc(t.Guards, func(g Guard) bool { return g.Holds.HasDataSize() }) ||
		slices.ContainsFunc(t.Args, func(a ExternArg) bool { return a.Scalar != nil && a.Scalar.HasDataSize() })
	if !mentions {
		return nil
	}
	return slices.DeleteFunc(Find(OpSize, t.Sizes()...), func(size *Expr) bool { return size.Tensor == nil })
}

// NewMeasure returns the size that an int64 scalar holds.
func NewMeasure(name string, scalar *Tensor) *Expr {
	return DataSize(Seal(Tensor{Kind: Measure, Name: name, Type: ndarray.Bool, Operands: []*Tensor{scalar}}), 0, 0)
}

// NewTrip returns what stands for any one trip of a loop. Its Results are the carried values.
func NewTrip(name string) *Tensor { return Seal(Tensor{Kind: Trip, Name: name, Type: ndarray.Bool}) }

// NewResult returns one of owner's Results. It has the type of like, and its extents where fixed says so.
func NewResult(owner *Tensor, position int, like *Tensor, fixed func(axis int) bool) *Tensor {
	shape := slices.Clone(like.Shape)
	for axis := range shape {
		if !fixed(axis) {
			shape[axis] = DataSize(owner, position, axis)
		}
	}
	name := fmt.Sprintf("%s:%d", owner.Name, position)
	return Seal(Tensor{Kind: Result, Name: name, Type: like.Type, Shape: shape, Operands: []*Tensor{owner}, Position: position})
}

// BranchParts are the operands of a Branch. Its Results are those of Then if the bool scalar Condition holds, or of Else.
type BranchParts struct {
	Condition  *Tensor
	Then, Else []*Tensor
	Captured   []*Tensor
}

// NewBranch returns a Branch whose sides were built since the given moment.
func NewBranch(name string, b BranchParts, since Moment) *Tensor {
	inside := slices.Concat(b.Then, b.Else)
	operands := slices.Concat([]*Tensor{b.Condition}, inside, since.captures(inside))
	return Seal(Tensor{Kind: Branch, Name: name, Type: ndarray.Bool, Operands: operands, Results: len(b.Then)})
}

// AsBranch sorts the operands of a Branch.
func (t *Tensor) AsBranch() BranchParts {
	n, rest := t.Results, t.Operands[1:]
	return BranchParts{t.Operands[0], rest[:n], rest[n : 2*n], rest[2*n:]}
}

// LoopParts are the operands of a Loop. Its Results are the last values of Carried, and then, for each of Joined, its
// values in all trips, concatenated along the first axis.
type LoopParts struct {
	Trip            *Tensor
	Limit           *Tensor // the most trips, an int64 scalar
	First, Continue *Tensor // bool scalars: whether to make the first trip, and another after this one
	// Carried are the Results of Trip: Initial in the first, and afterwards the Next of the trip before.
	Initial, Carried, Next []*Tensor
	Joined                 []*Tensor
	Captured               []*Tensor
}

// NewLoop returns a Loop whose body was built since the given moment.
func NewLoop(name string, l LoopParts, since Moment) *Tensor {
	captured := since.captures(slices.Concat([]*Tensor{l.Continue}, l.Next, l.Joined))
	operands := slices.Concat([]*Tensor{l.Trip, l.Limit, l.First, l.Continue}, l.Initial, l.Carried, l.Next, l.Joined, captured)
	return Seal(Tensor{
		Kind: Loop, Name: name, Type: ndarray.Bool, Operands: operands, Position: len(l.Next), Results: len(l.Next) + len(l.Joined),
	})
}

// AsLoop sorts the operands of a Loop.
func (t *Tensor) AsLoop() LoopParts {
	o, n := t.Operands, t.Position
	rest := o[4+3*n:]
	return LoopParts{o[0], o[1], o[2], o[3], o[4 : 4+n], o[4+n : 4+2*n], o[4+2*n : 4+3*n], rest[:t.Results-n], rest[t.Results-n:]}
}

// Moment divides the tensors that were made before it from those made after.
type Moment uint64

// Now returns the present moment.
func Now() Moment { return Moment(created.Add(1)) }

// Knows reports whether a size was already decided at the moment.
func (m Moment) Knows(size *Expr) bool {
	return !slices.ContainsFunc(Find(OpSize, size), func(s *Expr) bool { return s.Tensor != nil && s.Tensor.order > uint64(m) })
}

// captures returns the inputs and the older tensors that the roots need. Static ones are left out, as anyone can compute them.
func (m Moment) captures(roots []*Tensor) []*Tensor {
	isOuter := func(t *Tensor) bool { return t.Kind == Input || t.variable && t.order < uint64(m) }
	reached := SortedBy(roots, func(t *Tensor) []*Tensor {
		if isOuter(t) || !t.variable && !t.controlled {
			return nil
		}
		return t.needs
	})
	return slices.DeleteFunc(reached, func(t *Tensor) bool { return !isOuter(t) })
}

// controlString describes a tensor that IsControl, or a Result.
func (t *Tensor) controlString() string {
	names := func(tensors ...*Tensor) []string { return Map(tensors, func(t *Tensor) string { return t.Name }) }
	switch t.Kind {
	case Measure:
		return fmt.Sprintf("%s: the size in %s", t.Name, t.Operands[0].Name)
	case Branch:
		b := t.AsBranch()
		return fmt.Sprintf("%s: if %s then %v else %v", t.Name, b.Condition.Name, names(b.Then...), names(b.Else...))
	case Loop:
		l := t.AsLoop()
		return fmt.Sprintf("%s: loop up to %s if %s, while %s, carrying %v from %v to %v, joining %v", t.Name, l.Limit.Name, l.First.Name,
			l.Continue.Name, names(l.Carried...), names(l.Initial...), names(l.Next...), names(l.Joined...))
	case Trip:
		return t.Name + ": a trip"
	}
	return fmt.Sprintf("%s: %v%s result %d of %s", t.Name, t.Type, ShapeString(t.Shape), t.Position, t.Operands[0].Name)
}
