package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
)

// truncation says where a long text is cut, and which of a pair gives way.
type truncation struct {
	MaxTokens int    `json:"max_length"`
	Strategy  string `json:"strategy"`
	Direction string `json:"direction"`
}

func (t *truncation) check() error {
	if !slices.Contains([]string{"", "LongestFirst", "OnlyFirst", "OnlySecond"}, t.Strategy) {
		return fmt.Errorf("the truncation's strategy %q is not supported: want LongestFirst, OnlyFirst or OnlySecond", t.Strategy)
	}
	if !slices.Contains([]string{"", "Left", "Right"}, t.Direction) {
		return fmt.Errorf("the truncation's direction %q is not supported: want Left or Right", t.Direction)
	}
	return nil
}

// apply shortens one text or two, and returns how many tokens that took.
func (t *truncation) apply(texts [][]token, maxTokens, specials int) (cut int, err error) {
	maxTokens = cmp.Or(maxTokens, t.MaxTokens)
	var lengths [2]int
	for i, text := range texts {
		lengths[i] = len(text)
	}
	room := maxTokens - specials
	if cut = lengths[0] + lengths[1] - room; maxTokens <= 0 || cut <= 0 {
		return 0, nil
	}
	switch t.Strategy {
	case "OnlyFirst":
		lengths[0] -= cut
	case "OnlySecond":
		lengths[1] -= cut
	default: // the longer gives way, until both are half
		shorter := map[bool]int{true: 1}[lengths[0] > lengths[1]]
		lengths[shorter] = min(lengths[shorter], room/2)
		lengths[1-shorter] = room - lengths[shorter]
	}
	if min(lengths[0], lengths[1]) < 0 {
		return 0, fmt.Errorf("the text cannot be cut to %d tokens, of which %d are special, by the strategy %s: raise MaxTokens",
			maxTokens, specials, cmp.Or(t.Strategy, "LongestFirst"))
	}
	for i, text := range texts {
		if texts[i] = text[:lengths[i]]; t.Direction == "Left" {
			texts[i] = text[len(text)-lengths[i]:]
		}
	}
	return cut, nil
}
