// Package nest lowers the tensors that are scheduled by hand, for every target. A plan settles what the loops of package
// loopnest mean on the target, and a walker emits them. A machine does the few things that differ between a CPU and
// a GPU: it numbers tasks, moves memory, copies tiles and combines the sums of lanes or threads.
package nest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
)

// family begins the symbols of the kernels.
const family = "scheduled"

// Lowerer makes the kernels of one function's Scheduled tensors.
type Lowerer struct {
	fn      *ir.Func
	target  target.Target
	readers map[*ir.Tensor][]*ir.Tensor
}

// NewLowerer takes a function that has been through every pass.
func NewLowerer(fn *ir.Func, t target.Target) *Lowerer { return &Lowerer{fn: fn, target: t} }

// Plans are the variants of one tensor's schedule that the target can follow. There is at least one.
type Plans []variant

type variant struct {
	choice schedule.Schedule
	text   func() string
	// kernels has a second plan if the sums may be too long for float32.
	kernels []*plan
}

// Plan returns the ways to compute t, or why its schedule cannot be followed with any of its choices.
func (l *Lowerer) Plan(t *ir.Tensor) (plans Plans, err error) {
	if l.readers == nil {
		l.readers = l.fn.Readers()
	}
	for _, v := range t.Schedules[0].Variants {
		planned, refusal := l.planVariant(t, v)
		if err = cmp.Or(err, refusal); refusal == nil {
			plans = append(plans, planned)
		}
	}
	if len(plans) == 0 {
		return nil, err
	}
	return plans, nil
}

func (l *Lowerer) planVariant(t *ir.Tensor, v ir.Variant) (variant, error) {
	follow := func() (*loopnest.Nest, error) { return loopnest.Follow(t, &t.Schedules[0], v) }
	written, err := follow()
	if err != nil {
		return variant{}, err
	}
	planned := variant{choice: schedule.Schedule{Factors: strings.Join(ir.Map(v.Factors, strconv.Itoa), ",")}, text: written.String}
	for _, deep := range []bool{false, true} {
		n, err := follow() // a plan rearranges its own
		if err != nil {
			return variant{}, err
		}
		p, err := l.newPlan(n, deep)
		if err != nil {
			return variant{}, err
		}
		if !p.when.Is(0) {
			planned.kernels = append(planned.kernels, p)
		}
		if p.when.Is(1) {
			break
		}
	}
	return planned, nil
}

// Schedules lists the variants, in the order of their choices.
func (plans Plans) Schedules(*ir.Tensor) []schedule.Schedule {
	return ir.Map(plans, func(v variant) schedule.Schedule { return v.choice })
}

func (plans Plans) chosen(s schedule.Schedule) variant {
	return plans[slices.IndexFunc(plans, func(v variant) bool { return v.choice == s })]
}

// Lower returns the kernels of a variant. Each run launches one of them.
func (plans Plans) Lower(_ *ir.Tensor, s schedule.Schedule) []*loop.Kernel {
	return ir.Map(plans.chosen(s).kernels, (*plan).lower)
}

// Text returns the loops of a variant.
func (plans Plans) Text(s schedule.Schedule) string { return plans.chosen(s).text() }
