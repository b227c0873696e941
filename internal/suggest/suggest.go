// Package suggest finds the names that a mistyped one may have meant.
package suggest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxSuggestions = 3
	maxLength      = 256 // comparing is quadratic, and nobody types a longer name
)

// nearest returns up to three candidates that are a few edits from name or contain it, nearest first.
// It ignores case.
func nearest(name string, candidates []string) []string {
	if name == "" || len(name) > maxLength {
		return nil
	}
	name = strings.ToLower(name)
	distances := map[string]int{}
	var near []string
	for _, candidate := range candidates {
		if _, seen := distances[candidate]; seen || len(candidate) > maxLength {
			continue
		}
		folded := strings.ToLower(candidate)
		d := distance(name, folded)
		if d <= min(1+len(name)/5, 4, len(name)-1) || len(name) >= 3 && strings.Contains(folded, name) {
			distances[candidate] = d
			near = append(near, candidate)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distances[a]-distances[b], cmp.Compare(a, b)) })
	return near[:min(len(near), maxSuggestions)]
}

// Hint returns text to follow name in a message, such as ` (did you mean "add"?)`, or "" if nothing is near.
func Hint(name string, candidates []string) string {
	near := nearest(name, candidates)
	if len(near) == 0 {
		return ""
	}
	for i := range near {
		near[i] = strconv.Quote(near[i])
	}
	return " (did you mean " + strings.Join(near, " or ") + "?)"
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
