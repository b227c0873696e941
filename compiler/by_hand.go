package compiler

import (
	"strings"

	"github.com/trivet/trivet/compiler/internal/nest"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// lowererOf returns what lowers t, or why the target cannot follow the schedule that t was given.
func lowererOf(t *ir.Tensor, automatic lowerer, byHand *nest.Lowerer) (lowerer, error) {
	if t.Kind != ir.Scheduled {
		return automatic, nil
	}
	return byHand.Plan(t)
}

// noteNest keeps the loops of a tensor that is scheduled by hand, for dumpNests.
func (j *job) noteNest(l lowerer, chosen schedule.Schedule) {
	if plans, byHand := l.(nest.Plans); byHand {
		j.nests = append(j.nests, plans.Text(chosen))
	}
}

func (b *build) dumpNests(j *job) error {
	if len(j.nests) == 0 {
		return nil
	}
	return b.dump(fileName(j.target)+".nest", func() string { return strings.Join(j.nests, "\n") })
}
