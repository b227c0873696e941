package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// span is where an argument is.
type span struct {
	kind       ndarray.DeviceKind
	start, end uintptr
	position   int
}

// checkOverlaps refuses an output that shares memory with another argument, unless it updates that in place.
// A decoder has hundreds of arguments, so it sorts them and does not try every pair.
func (l *lane) checkOverlaps() error {
	l.spans = l.spans[:0]
	for position, a := range l.args {
		if a != nil && a.Len() > 0 {
			l.spans = append(l.spans, span{a.Device().Kind, a.Address(), a.Address() + uintptr(a.ByteSize()), position})
		}
	}
	slices.SortFunc(l.spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.start, b.start)) })
	for i, first := range l.spans {
		for _, second := range l.spans[i+1:] {
			if second.kind != first.kind || second.start >= first.end {
				break
			}
			earlier, later := min(first.position, second.position), max(first.position, second.position)
			if later >= len(l.code.Inputs) && (first.start != second.start || !l.updates(later, earlier)) {
				return fmt.Errorf("%s shares memory with %s: give it an array of its own", l.label(later), l.label(earlier))
			}
		}
	}
	return nil
}

// updates reports whether one argument is an output that may be the other.
func (l *lane) updates(output, input int) bool {
	return slices.ContainsFunc(l.code.Updates, func(u program.Update) bool { return len(l.code.Inputs)+u.Output == output && u.Input == input })
}
