// Package loopnest follows the directives of a schedule written by hand, checks them, and prints the loops that they
// leave. It knows nothing of targets beyond their kind: the compiler's package nest lowers the result.
//
// Every directive keeps one property: the points of the loops at which all Guards hold are the points of the tensor's
// axes and of its reduction's, once each. So the loops may run in any order.
package loopnest

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Limits on a schedule, above real use.
const (
	MaxThreads = 1024 // in a block, on every GPU
	// MaxStride bounds the points of an axis that one turn of a loop covers, and so how far a tile reaches past the end.
	MaxStride = 1 << 22
	// MaxUnrolled bounds the copies of the body that unrolling makes.
	MaxUnrolled   = 4096
	maxDirectives = 256
)

// Mode says how a loop's turns are run.
type Mode uint8

// The modes. Those from BlockX on bind the loop to a dimension of a GPU's launch.
const (
	Serial Mode = iota
	Parallel
	Vectorized
	Unrolled
	BlockX
	BlockY
	BlockZ
	ThreadX
	ThreadY
	ThreadZ
)

func (m Mode) String() string {
	return [...]string{"serial", "parallel", "vectorized", "unrolled", "BlockX", "BlockY", "BlockZ", "ThreadX", "ThreadY", "ThreadZ"}[m]
}

// IsThread reports whether the turns are the threads of a block.
func (m Mode) IsThread() bool { return m >= ThreadX }

// IsTask reports whether the turns share nothing: they are blocks, or a CPU's tasks.
func (m Mode) IsTask() bool { return m == Parallel || m >= BlockX && m <= BlockZ }

// Loop is one loop of a nest.
type Loop struct {
	Name    string
	Var     *ir.Expr // an axis
	Reduces bool
	Mode    Mode
	Stages  []Stage
	// Place is where the schedule last said something of the loop.
	Place string

	stride   int64  // as in MaxStride
	guarded  bool   // a turn past its last would fail a guard
	padded   bool   // it may have more turns than the axes that it comes from have points
	consumed string // the directive that replaced the loop
}

// Extent returns the number of turns.
func (l *Loop) Extent() *ir.Expr { return l.Var.Extent }

// Stage asks for the tile of an operand that one turn of a loop reads.
type Stage struct {
	Operand *ir.Tensor
	Place   string
}

// Guard is the condition Index < Limit, which a factor that does not divide leaves.
type Guard struct{ Index, Limit *ir.Expr }

// Nest is the loops that compute a tensor.
type Nest struct {
	Tensor   *ir.Tensor
	Hardware ir.Hardware
	Loops    []*Loop // outermost first
	// Index has the value, in the loops' variables, of each of the tensor's Axes and then each of its Reduced.
	Index  []*ir.Expr
	Guards []Guard
	// Overreaches says that a loop of symbolic size may have many times more turns than the tensor has points.
	Overreaches bool

	numbered   []*Loop // every loop that there has been
	directives int
}

// New returns the plain loops of t: one for each axis, and inside them one for each axis of its reduction.
func New(t *ir.Tensor, hardware ir.Hardware) *Nest {
	n := &Nest{Tensor: t, Hardware: hardware}
	for i, axis := range slices.Concat(t.Axes, t.Reduced) {
		l := &Loop{Name: fmt.Sprint("i", i), Reduces: i >= len(t.Axes), stride: 1}
		if l.Reduces {
			l.Name = fmt.Sprint("k", i-len(t.Axes))
		}
		n.Loops, n.Index = append(n.Loops, n.add(l, axis.Extent)), append(n.Index, l.Var.Settled())
	}
	return n
}

// Follow returns the loops of one variant of one of t's schedules.
func Follow(t *ir.Tensor, s *ir.HandSchedule, v ir.Variant) (*Nest, error) {
	n := New(t, s.Hardware)
	for _, d := range v.Directives {
		if err := n.Apply(d, t.StagedBy(s)); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// Count returns how many loops have a number.
func (n *Nest) Count() int { return len(n.numbered) }

func (n *Nest) add(l *Loop, extent *ir.Expr) *Loop {
	l.Var = ir.NewAxis(l.Name, extent)
	n.numbered = append(n.numbered, l)
	return l
}

// Errorf returns a mistake in the schedule, made at the given place.
func (n *Nest) Errorf(place, format string, args ...any) error {
	return fmt.Errorf("%s: the schedule of %q: %w", place, n.Tensor.Name, fmt.Errorf(format, args...))
}

// Apply follows one directive, or says why it cannot. staged has the schedule's operands.
func (n *Nest) Apply(d ir.Directive, staged []*ir.Tensor) error {
	if err := n.apply(d, staged); err != nil {
		return n.Errorf(d.Place, "%v: %w", d.Verb, err)
	}
	return nil
}

func (n *Nest) apply(d ir.Directive, staged []*ir.Tensor) error {
	if n.directives++; n.directives > maxDirectives {
		return fmt.Errorf("a schedule may have at most %d directives", maxDirectives)
	}
	loops := ir.Map(d.Loops, func(number int) *Loop { return n.numbered[number] })
	for i, l := range loops {
		if l.consumed != "" {
			return fmt.Errorf("the axis %s is gone, since the %s: use what that returned", l.Name, l.consumed)
		}
		if slices.Contains(loops[:i], l) {
			return fmt.Errorf("the axis %s is given twice: name each one once", l.Name)
		}
		if l.Place == "" {
			l.Place = d.Place
		}
	}
	switch d.Verb {
	case ir.DoSplit:
		return n.split(loops[0], d.N, d.Place)
	case ir.DoFuse:
		return n.fuse(loops[0], loops[1], d.Place)
	case ir.DoReorder:
		n.reorder(loops)
		return nil
	case ir.DoStage:
		return n.stage(loops[0], Stage{staged[d.N], d.Place})
	}
	mode := map[ir.Verb]Mode{ir.DoBind: Mode(d.N), ir.DoParallel: Parallel, ir.DoVectorize: Vectorized, ir.DoUnroll: Unrolled}[d.Verb]
	return n.mark(loops[0], mode, d.Place)
}

// checkBare reports why a loop cannot be replaced by others.
func checkBare(l *Loop) error {
	switch {
	case l.Mode != Serial:
		return fmt.Errorf("the axis %s is already %s, at %s: split and fuse first", l.Name, l.Mode.description(), l.Place)
	case len(l.Stages) > 0:
		return fmt.Errorf("the axis %s already stages %q, at %s: split and fuse first", l.Name, l.Stages[0].Operand.Name, l.Stages[0].Place)
	}
	return nil
}

func (n *Nest) split(l *Loop, factor int, place string) error {
	if err := checkBare(l); err != nil {
		return err
	}
	if most := MaxStride / l.stride; factor < 1 || int64(factor) > most {
		return fmt.Errorf("the factor is %d, want one from 1 to %d", factor, most)
	}
	n.Split(l, factor, place)
	return nil
}

// Split replaces a loop with two, the inner of which has factor turns.
func (n *Nest) Split(l *Loop, factor int, place string) (outer, inner *Loop) {
	part := func(suffix string, extent *ir.Expr, stride int64) *Loop {
		return n.add(&Loop{Name: l.Name + suffix, Reduces: l.Reduces, Place: place, stride: stride, padded: l.padded}, extent)
	}
	outer = part(".o", ir.CeilDiv(l.Extent(), ir.Int(factor)), l.stride*int64(factor))
	inner = part(".i", ir.Int(factor), l.stride)
	divides := ir.Mod(l.Extent(), ir.Int(factor)).Is(0)
	inner.padded = l.padded || !divides
	whole := ir.MulAdd(outer.Var, factor, inner.Var)
	l.consumed = "Split at " + place
	outer.guarded = l.guarded && slices.ContainsFunc(n.Guards, func(g Guard) bool { return g.Index.Uses(l.Var) })
	n.replace([]*Loop{l}, []*ir.Expr{whole}, outer, inner)
	if !outer.guarded && !divides {
		outer.guarded, n.Guards = true, append(n.Guards, Guard{whole, l.Extent()})
	}
	return outer, inner
}

func (n *Nest) fuse(outer, inner *Loop, place string) error {
	for _, l := range []*Loop{outer, inner} {
		if err := checkBare(l); err != nil {
			return err
		}
	}
	switch {
	case outer.Reduces != inner.Reduces:
		return fmt.Errorf("only one of %s and %s is a reduction's axis: fuse two of a kind", outer.Name, inner.Name)
	case slices.Index(n.Loops, inner) != slices.Index(n.Loops, outer)+1:
		return fmt.Errorf("the axis %s is not directly inside %s: Reorder them first", inner.Name, outer.Name)
	case float64(outer.Extent().Min)*float64(inner.Extent().Min) > ir.MaxSize:
		return fmt.Errorf("together %s and %s have more than 2^48 turns: split by smaller factors", outer.Name, inner.Name)
	}
	fused := n.add(&Loop{
		Name: fmt.Sprint("f", len(n.numbered)), Reduces: outer.Reduces, Place: place, stride: max(outer.stride, inner.stride),
		padded: outer.padded || inner.padded,
	}, ir.Mul(outer.Extent(), inner.Extent()))
	n.Overreaches = n.Overreaches || fused.padded && fused.Extent().HasSize()
	outer.consumed, inner.consumed = "Fuse at "+place, "Fuse at "+place
	n.replace([]*Loop{outer, inner}, ir.Unflatten(fused.Var, []*ir.Expr{outer.Extent(), inner.Extent()}), fused)
	return nil
}

// replace puts other loops in the place of neighbouring ones, whose variables then have the given values.
func (n *Nest) replace(old []*Loop, values []*ir.Expr, with ...*Loop) {
	at := slices.Index(n.Loops, old[0])
	n.Loops = slices.Replace(n.Loops, at, at+len(old), with...)
	rewrite := ir.Bind(Vars(old), values).Rewriter()
	n.Index = ir.Map(n.Index, rewrite)
	n.Guards = ir.Map(n.Guards, func(g Guard) Guard { return Guard{rewrite(g.Index), g.Limit} })
}

// reorder deals the loops out, in order, to the places that they have between them.
func (n *Nest) reorder(loops []*Loop) {
	next := 0
	for i, l := range n.Loops {
		if slices.Contains(loops, l) {
			n.Loops[i] = loops[next]
			next++
		}
	}
}

func (n *Nest) stage(at *Loop, s Stage) error {
	if at.Mode == Vectorized {
		return fmt.Errorf("the axis %s is vectorized, so it has no turns: stage at a loop outside it", at.Name)
	}
	for _, l := range n.Loops {
		for _, earlier := range l.Stages {
			if earlier.Operand == s.Operand {
				return fmt.Errorf("%q is already staged, at %s: stage it once", s.Operand.Name, earlier.Place)
			}
		}
	}
	at.Stages = append(at.Stages, s)
	return nil
}

func (n *Nest) mark(l *Loop, mode Mode, place string) error {
	bound := mode >= BlockX
	rival := slices.IndexFunc(n.Loops, func(other *Loop) bool { return other.Mode == mode })
	switch {
	case bound && n.Hardware == ir.CPU:
		return fmt.Errorf("a CPU has no %v: use Parallel, or write this schedule for te.GPU", mode)
	case mode == Parallel && n.Hardware == ir.GPU:
		return fmt.Errorf("a GPU has blocks and threads: Bind %s to them, or write this schedule for te.CPU", l.Name)
	case l.Mode != Serial:
		return fmt.Errorf("the axis %s is already %s, at %s: Split it, and use a part for each", l.Name, l.Mode.description(), l.Place)
	case l.Reduces && mode == Parallel:
		return fmt.Errorf("%s is a reduction's axis, and parallel tasks cannot share a sum: choose an axis of the result, "+
			"or compute partial sums as a tensor of their own", l.Name)
	case l.Reduces && mode.IsTask():
		return fmt.Errorf("%s is a reduction's axis, and blocks cannot share a sum: bind it to threads, "+
			"or compute partial sums as a tensor of their own", l.Name)
	case rival >= 0 && (bound || mode == Vectorized):
		other := n.Loops[rival]
		return fmt.Errorf("the axis %s is already %s, at %s, and only one can be: Fuse the two", other.Name, mode.description(), other.Place)
	case l.Extent().HasSize() && (mode == Unrolled || mode.IsThread()):
		return fmt.Errorf("the axis %s has the symbolic size %v, so it cannot be %s: Split it, and use the inner part",
			l.Name, l.Extent(), mode.description())
	case mode == Vectorized && len(l.Stages) > 0:
		return fmt.Errorf("the axis %s stages %q at each turn: stage at a loop outside it", l.Name, l.Stages[0].Operand.Name)
	}
	l.Mode, l.Place = mode, place
	if threads := n.turns(Mode.IsThread); threads > MaxThreads {
		return fmt.Errorf("a block would have %.0f threads, and the limit is %d: Split by a smaller factor", threads, MaxThreads)
	}
	if copies := n.turns(func(m Mode) bool { return m == Unrolled }); copies > MaxUnrolled {
		return fmt.Errorf("the body would be written out %.0f times, and the limit is %d: Split %s, and unroll the inner part",
			copies, MaxUnrolled, l.Name)
	}
	return nil
}

// turns multiplies the extents of the loops of some modes, which are constant.
func (n *Nest) turns(counts func(Mode) bool) float64 {
	product := 1.0
	for _, l := range n.Loops {
		if counts(l.Mode) {
			product *= float64(max(l.Extent().Min, 1))
		}
	}
	return product
}

// Vars returns each loop's variable.
func Vars(loops []*Loop) []*ir.Expr { return ir.Map(loops, func(l *Loop) *ir.Expr { return l.Var }) }
