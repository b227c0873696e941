package ir

import (
	"fmt"
	"slices"
	"strings"
)

// Hardware is the kind of target that a schedule is written for.
type Hardware uint8

// The kinds of target.
const (
	CPU Hardware = iota + 1
	GPU
)

func (h Hardware) String() string { return [...]string{CPU: "cpu", GPU: "gpu"}[h] }

// HandSchedule is how a user arranged a tensor's loops for one kind of target. Package loopnest follows it.
type HandSchedule struct {
	Hardware Hardware
	Variants []Variant
	// Staged is how many of the tensor's Operands are this schedule's. They come after those of the schedules before it.
	Staged int
}

// Variant is a schedule with each of its open factors chosen.
type Variant struct {
	Factors    []int
	Directives []Directive
}

// Directive is one step of a schedule. It names loops by number: the tensor's Axes, then Reduced, and then each loop
// that an earlier directive made.
type Directive struct {
	Verb  Verb
	Loops []int
	// N is the factor of a Split, the dimension of a Bind, or the position among the schedule's operands of a Stage.
	N     int
	Place string // the file and line that gave it
}

// Verb says what a Directive does.
type Verb uint8

// The verbs. Tuning keys hash their names.
const (
	DoSplit Verb = iota
	DoFuse
	DoReorder
	DoBind
	DoParallel
	DoVectorize
	DoUnroll
	DoStage
)

func (v Verb) String() string {
	return [...]string{"Split", "Fuse", "Reorder", "Bind", "Parallel", "Vectorize", "Unroll", "Stage"}[v]
}

// Key returns all that decides the schedule's kernels, and so none of its places.
func (s HandSchedule) Key() string {
	var key strings.Builder
	for _, v := range s.Variants {
		fmt.Fprintln(&key, v.Factors)
		for _, d := range v.Directives {
			fmt.Fprintln(&key, d.Verb, d.Loops, d.N)
		}
	}
	return key.String()
}

// ScheduleFor returns t's schedule for a kind of target, or nil.
func (t *Tensor) ScheduleFor(h Hardware) *HandSchedule {
	if at := slices.IndexFunc(t.Schedules, func(s HandSchedule) bool { return s.Hardware == h }); at >= 0 {
		return &t.Schedules[at]
	}
	return nil
}

// StagedBy returns the operands of one of t's schedules.
func (t *Tensor) StagedBy(s *HandSchedule) []*Tensor {
	rest := t.Operands
	for i := 0; t.Schedules[i].Hardware != s.Hardware; i++ {
		rest = rest[t.Schedules[i].Staged:]
	}
	return slices.Clip(rest[:s.Staged])
}

// IsMap reports whether t is computed with no reduction, and may be inlined.
func (t *Tensor) IsMap() bool { return t.Kind == Compute && !t.Materialize && !t.Body.HasReduce() }

// ReadThroughMaps returns the tensors that t would read at some point while its maps were being inlined.
func (t *Tensor) ReadThroughMaps() []*Tensor {
	return SortedBy(t.reads, func(read *Tensor) []*Tensor {
		if !read.IsMap() {
			return nil
		}
		return read.reads
	})
}

// UnitAxes returns a bit for each of the axes that Reduce drops.
func UnitAxes(axes []*Expr) (bits uint64) {
	for i, v := range axes {
		if v.Extent.Is(0) {
			return 1<<len(axes) - 1
		} else if v.Extent.Is(1) {
			bits |= 1 << i
		}
	}
	return bits
}
