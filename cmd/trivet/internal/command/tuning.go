package command

import (
	"fmt"
	"slices"
	"time"

	"github.com/trivet/trivet/compiler"
)

// SummarizeTuning returns a line for each target, and one for each distinct problem of the search.
func SummarizeTuning(choices []compiler.Choice) (summary, warnings []string) {
	for len(choices) > 0 {
		target := choices[0].Target
		var tunable, tuned, tried, candidates int
		var before, after time.Duration
		for ; len(choices) > 0 && choices[0].Target == target; choices = choices[1:] {
			c := choices[0]
			for _, problem := range c.Problems {
				if warning := fmt.Sprintf("tune for %s: %v", target, problem); !slices.Contains(warnings, warning) {
					warnings = append(warnings, warning)
				}
			}
			if c.Candidates > 1 {
				tunable, tried, candidates = tunable+1, tried+c.Tried, candidates+c.Candidates
			}
			if c.Device != "" {
				tuned++
			}
			if c.Untuned > 0 {
				before, after = before+c.Untuned, after+c.Time
			}
		}
		line := fmt.Sprintf("%s: tuned %d of %s with a choice of schedules", target, tuned, count(tunable, "kernel"))
		if after > 0 {
			line += fmt.Sprintf(", after %d of %d candidates; alone, they ran %.2f times as fast", tried, candidates, float64(before)/float64(after))
		}
		summary = append(summary, line)
	}
	return summary, warnings
}
