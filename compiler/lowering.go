package compiler

import (
	"context"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/nest"
	"github.com/trivet/trivet/compiler/internal/repeats"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// lowering is a tensor that is about to be lowered.
type lowering struct {
	target     target.Target
	precision  string
	fn         *ir.Func
	own        map[*ir.Tensor]bool // fn's tensors; a copy that the lowerer made cannot be isolated
	lowerer    lowerer
	tensor     *ir.Tensor
	candidates []schedule.Schedule
}

func (b *build) lower(ctx context.Context, j *job, fn *ir.Func) error {
	return j.assembly.Add(ctx, fn, b.kernelsOf(j, fn))
}

// kernelsOf returns what chooses each tensor's schedule, and lowers it.
func (b *build) kernelsOf(j *job, fn *ir.Func) host.Lower {
	automatic, byHand, own := j.backend.lowerer(fn), nest.NewLowerer(fn, j.target), map[*ir.Tensor]bool{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		own[t] = true
	}
	lower := func(t *ir.Tensor) ([]*loop.Kernel, error) {
		lowerer, err := lowererOf(t, automatic, byHand)
		if err != nil {
			return nil, err
		}
		if kernels := lowerBySize(lowerer, fn, t); kernels != nil {
			return kernels, nil
		}
		b.warnIfUnmatched(fn, t)
		candidates := lowerer.Schedules(t)
		chosen := candidates[0]
		if b.choose != nil {
			chosen = b.choose(lowering{j.target, b.precisionOn(j.target), fn, own, lowerer, t, candidates})
		}
		j.noteNest(lowerer, chosen)
		return withDeepVariant(lowerer, t, lowerer.Lower(t, chosen)), nil
	}
	if j.target.CPU == nil || b.choose != nil { // a GPU's kernels depend on their neighbours, and the tuner knows real tensors only
		return lower
	}
	return b.sharingKernels(fn, lower)
}

// sharingKernels lowers the tensors that fn repeats only once.
func (b *build) sharingKernels(fn *ir.Func, lower host.Lower) host.Lower {
	if b.repeats == nil {
		b.repeats = map[*ir.Func]map[*ir.Tensor]*repeats.Instance{}
	}
	if b.repeats[fn] == nil { // targets share the instances, and so their constants
		b.repeats[fn] = repeats.Find(fn)
	}
	templates := map[*ir.Tensor][]*loop.Kernel{}
	return func(t *ir.Tensor) (_ []*loop.Kernel, err error) {
		instance := b.repeats[fn][t]
		if instance == nil {
			return lower(t)
		}
		if templates[instance.Template] == nil {
			templates[instance.Template], err = lower(instance.Template)
		}
		return ir.Map(templates[instance.Template], instance.Kernel), err
	}
}

func (b *build) warnIfUnmatched(fn *ir.Func, t *ir.Tensor) {
	if terms := family.Unmatched(fn, t); terms > 0 && !t.IsConstant() && !b.warned[t.Name] {
		if b.warned == nil {
			b.warned = map[string]bool{}
		}
		b.warned[t.Name] = true
		b.warnf("%q reduces about %.0e terms in a way that fits no fast kernel, so it will be slow: make each term a product or a distance "+
			"of two tensors' elements, materialising those if need be, or give it a schedule by hand", t.Name, terms)
	}
}
