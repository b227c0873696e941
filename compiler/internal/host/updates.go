package host

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// updates lists the outputs that are scatters into an input, which no step reads once the scatter has copied it.
func (f *function) updates(fn *ir.Func) (updates []program.Update) {
	firstUse, lastUse := map[buffer]int{}, map[buffer]int{}
	for number, step := range f.Steps {
		for _, arg := range step.Args {
			if arg.Map != nil {
				arg = arg.Map.Buffer
			}
			at := buffer{arg.Kind, arg.Index}
			if _, used := firstUse[at]; !used {
				firstUse[at] = number
			}
			lastUse[at] = number
		}
	}
	for output, t := range fn.Outputs {
		if t.Kind != ir.Scatter {
			continue
		}
		input := slices.Index(fn.Inputs, t.Operands[0])
		copying, isWritten := firstUse[buffer{program.ArgOutput, output}]
		if last, isRead := lastUse[buffer{program.ArgInput, input}]; isWritten && isRead && last == copying {
			updates = append(updates, program.Update{Output: output, Input: input, Copy: copying})
		}
	}
	return updates
}

type buffer struct {
	kind  program.ArgKind
	index int
}
