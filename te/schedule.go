package te

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
)

// Hardware is the kind of target that a schedule is written for.
type Hardware int

// The kinds of target.
const (
	CPU = Hardware(ir.CPU)
	GPU = Hardware(ir.GPU) // of any vendor
)

// Binding is a dimension of a GPU's launch.
type Binding int

// The dimensions of the grid, and of a block. Neighbouring threads differ in X.
const (
	BlockX Binding = iota + 1
	BlockY
	BlockZ
	ThreadX
	ThreadY
	ThreadZ
)

// maxVariants bounds the combinations of a schedule's choices.
const maxVariants = 1024

// Axis is one loop of the [Schedule] that returned it.
type Axis struct {
	schedule *Schedule
	number   int
}

// Schedule arranges the loops that compute one tensor. At first there is a loop for each of its axes, and inside
// those one for each axis of its reduction. No arrangement changes a result, beyond the order of sums. After a directive
// that cannot be followed the rest do nothing, and the tensor carries the error.
type Schedule struct {
	draft   *draft
	nest    *loopnest.Nest
	variant ir.Variant
	// picks has the position of the candidate to take at each Choose, and counts how many there were.
	picks, counts []int
	err           error
}

// draft is what the variants of a schedule share.
type draft struct {
	tensor      *ir.Tensor
	noReduction error // why the tensor's reductions have no axes to arrange
	readable    []*ir.Tensor
	staged      []*ir.Tensor
}

// Schedule returns t, computed on one kind of target by the loops that arrange leaves. There it is a kernel of its own,
// and it and the tensors that it reads are row-major; maps that nothing else reads are inlined into it. A target of the
// other kind keeps its automatic schedule, unless it is given one too. t must come from [Compute].
//
// arrange is called before Schedule returns: once, or once for each combination of what it gives [Schedule.Choose].
func (t *Tensor) Schedule(on Hardware, arrange func(s *Schedule)) *Tensor {
	node, err := t.node()
	switch {
	case err != nil:
		return t
	case on != CPU && on != GPU:
		return failf("the schedule of %q is for the unknown hardware %d: want te.CPU or te.GPU", node.Name, on)
	case arrange == nil:
		return failf("the schedule of %q needs a function", node.Name)
	}
	tensor := definitionOf(node)
	if tensor.Kind != ir.Compute {
		return failf("%q has no loops to schedule: only a tensor from Compute has", node.Name)
	}
	if tensor.ScheduleFor(ir.Hardware(on)) != nil {
		return failf("%q already has a schedule for this hardware: write all its directives in one function", node.Name)
	}
	d := &draft{tensor: &tensor, readable: tensor.ReadThroughMaps()}
	d.noReduction = prepare(&tensor)
	variants, err := d.variants(ir.Hardware(on), arrange)
	tensor.Operands = slices.Concat(tensor.Operands, d.staged)
	tensor.Schedules = append(slices.Clip(tensor.Schedules), ir.HandSchedule{Hardware: ir.Hardware(on), Variants: variants, Staged: len(d.staged)})
	return define(tensor, err)
}

// prepare finds the axes of a tensor's reduction, unless an earlier schedule has.
func prepare(t *ir.Tensor) error {
	if len(t.Reduced) > 0 {
		return nil
	}
	return loopnest.Prepare(t)
}

// definitionOf looks through Named, Require and Materialize, and returns a copy of what they stand for, with their effects.
func definitionOf(t *ir.Tensor) ir.Tensor {
	source := t.Aliased()
	if source == nil || len(t.Schedules) > 0 || !t.Wraps || source.Kind != ir.Compute {
		return *t
	}
	defined := definitionOf(source)
	defined.Name, defined.Guards = t.Name, slices.Concat(defined.Guards, t.Guards)
	defined.Materialize = defined.Materialize || t.Materialize
	return defined
}

// variants calls arrange for each combination of its choices, and keeps those that can be followed.
func (d *draft) variants(on ir.Hardware, arrange func(*Schedule)) (kept []ir.Variant, err error) {
	var picks []int
	for tried := 0; tried == 0 || picks != nil; tried++ {
		if tried == maxVariants {
			return nil, mistakef("the schedule of %q has more than %d combinations of choices: give Choose fewer candidates", d.tensor.Name, maxVariants)
		}
		s := &Schedule{draft: d, nest: loopnest.New(d.tensor, on), picks: picks}
		arrange(s)
		repeats := slices.ContainsFunc(kept, func(v ir.Variant) bool { return slices.Equal(v.Factors, s.variant.Factors) })
		if err = cmp.Or(err, s.err); s.err == nil && !repeats {
			kept = append(kept, s.variant)
		}
		picks = s.nextPicks()
	}
	if len(kept) == 0 {
		return nil, err
	}
	return kept, nil
}

// nextPicks counts on from s's combination, the last choice moving fastest. It returns nil after the last.
func (s *Schedule) nextPicks() []int {
	for i, count := range slices.Backward(s.counts) {
		if s.picks[i]+1 < count {
			return append(slices.Clone(s.picks[:i]), s.picks[i]+1)
		}
	}
	return nil
}

// Choose leaves a factor open. The tuner tries each candidate, and records the best; without it the first is taken.
// Combinations that cannot be followed, as for having too many threads, are left out.
func (s *Schedule) Choose(candidates ...int) int {
	if len(candidates) == 0 {
		s.failf("Choose needs at least one candidate")
		return 1
	}
	if len(s.picks) == len(s.counts) {
		s.picks = append(s.picks, 0)
	}
	chosen := candidates[min(s.picks[len(s.counts)], len(candidates)-1)]
	s.counts, s.variant.Factors = append(s.counts, len(candidates)), append(s.variant.Factors, chosen)
	return chosen
}

func (s *Schedule) failf(format string, args ...any) {
	switch {
	case s.nest == nil:
		s.err = mistakef("a Schedule is the zero value: use the one that Tensor.Schedule passes")
	case s.err == nil:
		s.err = s.nest.Errorf(caller(), format, args...)
	}
}

// tensor returns what s computes.
func (s *Schedule) tensor() *ir.Tensor {
	if s.draft == nil {
		return &ir.Tensor{}
	}
	return s.draft.tensor
}

// Axis returns the loop over axis i of the tensor.
func (s *Schedule) Axis(i int) Axis {
	if rank := len(s.tensor().Axes); i < 0 || i >= rank {
		s.failf("there is no axis %d: its rank is %d", i, rank)
	}
	return Axis{s, i}
}

// ReduceAxis returns the loop over axis i of the tensor's outermost reduction. Directly nested reductions of one kind
// count as one, and those side by side over one shape share their loops.
func (s *Schedule) ReduceAxis(i int) Axis {
	switch count := len(s.tensor().Reduced); {
	case s.draft != nil && s.draft.noReduction != nil:
		s.failf("ReduceAxis: %w", s.draft.noReduction)
	case count == 0:
		s.failf("ReduceAxis: it has no reduction: use Axis, or schedule the tensor that holds the reduction")
	case i < 0 || i >= count:
		s.failf("there is no reduction axis %d: the reduction has %d", i, count)
	}
	return Axis{s, len(s.tensor().Axes) + i}
}

// apply follows a directive, and returns the first loop that it made.
func (s *Schedule) apply(verb ir.Verb, n int, axes ...Axis) Axis {
	if s.nest == nil || slices.ContainsFunc(axes, func(a Axis) bool { return a.schedule != s }) {
		s.failf("%v: an axis is not of this schedule: get each from its Axis, ReduceAxis, Split or Fuse", verb)
	}
	if s.err != nil {
		return Axis{schedule: s}
	}
	made := Axis{s, s.nest.Count()}
	d := ir.Directive{Verb: verb, Loops: ir.Map(axes, func(a Axis) int { return a.number }), N: n, Place: caller()}
	s.variant.Directives, s.err = append(s.variant.Directives, d), s.nest.Apply(d, s.draft.staged)
	return made
}

// Split replaces a loop with two, the inner of which has factor turns. The factor need not divide the size, which may
// be symbolic: turns past the end are skipped.
func (s *Schedule) Split(a Axis, factor int) (outer, inner Axis) {
	outer = s.apply(ir.DoSplit, factor, a)
	return outer, Axis{s, outer.number + 1}
}

// Fuse replaces a loop and the one directly inside it with one loop. Both or neither must be a reduction's.
func (s *Schedule) Fuse(outer, inner Axis) Axis { return s.apply(ir.DoFuse, 0, outer, inner) }

// Reorder puts loops in the given order, outermost first, in the places that they have between them. Where a loop of
// the result is inside one of the reduction, each of its turns has a sum of its own, which lives in a register.
func (s *Schedule) Reorder(axes ...Axis) { s.apply(ir.DoReorder, 0, axes...) }

// Bind makes a loop's turns the blocks or the threads of a GPU. A block has a constant number of threads, at most 1024.
// A reduction's loop can be bound to threads, which then combine their sums.
func (s *Schedule) Bind(a Axis, to Binding) {
	if to < BlockX || to > ThreadZ {
		s.failf("Bind: there is no binding %d: want one from te.BlockX to te.ThreadZ", to)
	}
	s.apply(ir.DoBind, int(loopnest.BlockX)+int(to-BlockX), a)
}

// Parallel shares a loop's turns between a CPU's threads. It cannot be a reduction's.
func (s *Schedule) Parallel(a Axis) { s.apply(ir.DoParallel, 0, a) }

// Vectorize makes a loop's turns the lanes of vectors, as many as the target needs for them; on a GPU they are one
// thread's, and share wide loads and stores. One loop can be vectorized, and it runs innermost.
func (s *Schedule) Vectorize(a Axis) { s.apply(ir.DoVectorize, 0, a) }

// Unroll writes out each turn of a loop of constant size.
func (s *Schedule) Unroll(a Axis) { s.apply(ir.DoUnroll, 0, a) }

// Stage copies, at each turn of a loop, the tile of an operand that the loops inside read: to shared memory on a GPU,
// whose threads copy it together, and to a thread's own memory on the CPU. The tile is laid out in the order of those
// loops. An operand that is a map is computed straight into it.
func (s *Schedule) Stage(operand *Tensor, at Axis) {
	node, err := operand.node()
	switch {
	case err != nil:
		s.failf("Stage: %w", err)
	case s.draft == nil || !slices.Contains(s.draft.readable, node):
		s.failf("Stage: it does not read %q: stage a tensor that it reads, directly or through maps", node.Name)
	default:
		if !slices.Contains(s.draft.staged, node) {
			s.draft.staged = append(s.draft.staged, node)
		}
		s.apply(ir.DoStage, slices.Index(s.draft.staged, node), at)
	}
}

// String returns the loops so far as indented text, or the first mistake.
func (s *Schedule) String() string {
	if s.nest == nil {
		s.failf("")
	}
	if s.err != nil {
		return "invalid: " + s.err.Error()
	}
	return s.nest.String()
}

// LoopNest returns, as indented text, the loops of t's schedule for one kind of target, with the first of its choices.
// It is "" if t has no such schedule.
func (t *Tensor) LoopNest(on Hardware) string {
	node, err := t.node()
	if err != nil {
		return "invalid: " + err.Error()
	}
	tensor := definitionOf(node)
	s := tensor.ScheduleFor(ir.Hardware(on))
	if s == nil {
		return ""
	}
	nest, err := loopnest.Follow(&tensor, s, s.Variants[0])
	if err != nil {
		return "invalid: " + err.Error()
	}
	return nest.String()
}
