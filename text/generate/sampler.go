package generate

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// sampler picks tokens by their logits.
type sampler struct {
	Options
	random     *rand.Rand
	candidates []candidate
}

type candidate struct {
	token  int
	weight float64 // its logit, and then its probability over the likeliest token's
}

func newSampler(o Options) *sampler {
	return &sampler{Options: o, random: rand.New(rand.NewPCG(o.Seed, 0))}
}

// prediction is what a model says of the next token.
type prediction struct {
	likeliest int       // as decoder.Likeliest
	logits    []float32 // nil unless they were asked for
}

func predictionOf(logits []float32) prediction {
	best, peak := 0, float32(math.Inf(-1))
	for token, logit := range logits {
		if !(logit <= peak) { // a NaN too
			if best, peak = token, logit; math.IsNaN(float64(logit)) {
				break
			}
		}
	}
	if math.IsNaN(float64(peak)) || math.IsInf(float64(peak), 0) {
		best = -1
	}
	return prediction{best, logits}
}

// draws reports whether the sampler needs the logits.
func (s *sampler) draws() bool { return s.Temperature > 0 }

func (s *sampler) choose(p prediction) (int, error) {
	if p.likeliest < 0 {
		return 0, errors.New("the model's logits are not finite: if it runs in float16, try bfloat16 or float32")
	}
	if !s.draws() {
		return p.likeliest, nil
	}
	logits, peak := p.logits, p.logits[p.likeliest]
	candidates := s.likeliest(logits)
	for i, c := range candidates {
		candidates[i].weight = math.Exp((c.weight - float64(peak)) / s.Temperature)
	}
	if s.TopP > 0 && s.TopP < 1 {
		candidates = nucleus(candidates, s.TopP)
	}
	goal := (1 - s.random.Float64()) * totalOf(candidates) // above zero, so no candidate without weight reaches it
	return candidates[reaching(candidates, goal)].token, nil
}

func likelierFirst(a, b candidate) int {
	switch {
	case a.weight > b.weight:
		return -1
	case a.weight < b.weight:
		return 1
	}
	return a.token - b.token
}

// likeliest returns the TopK tokens, or all. It sorts only those that pass the worst of the best so far.
func (s *sampler) likeliest(logits []float32) []candidate {
	most := min(cmp.Or(s.TopK, len(logits)), len(logits))
	kept, floor := s.candidates[:0], float32(math.Inf(-1))
	for token := nextAbove(logits, 0, floor); token < len(logits); token = nextAbove(logits, token+1, floor) {
		if kept = append(kept, candidate{token, float64(logits[token])}); len(kept) == 2*most {
			slices.SortFunc(kept, likelierFirst)
			kept, floor = kept[:most], float32(kept[most-1].weight)
		}
	}
	if len(kept) > most {
		slices.SortFunc(kept, likelierFirst)
		kept = kept[:most]
	}
	s.candidates = kept
	return kept
}

// nextAbove returns the first token from start whose logit is above a floor, or else their number.
func nextAbove(logits []float32, start int, floor float32) int {
	for i, logit := range logits[start:] {
		if logit > floor {
			return start + i
		}
	}
	return len(logits)
}

// nucleus returns the fewest candidates that have a share of the weight.
func nucleus(candidates []candidate, share float64) []candidate {
	total := totalOf(candidates)
	slight := (1 - share) * total / float64(len(candidates)) // all those below it together are less than what is left out
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.weight < min(slight, 1) })
	slices.SortFunc(candidates, likelierFirst)
	return candidates[:reaching(candidates, share*total)+1]
}

func totalOf(candidates []candidate) (total float64) {
	for _, c := range candidates {
		total += c.weight
	}
	return total
}

// reaching returns the candidate with which the sum of the weights comes to a goal, or else the last.
func reaching(candidates []candidate, goal float64) int {
	sum := 0.0
	for i, c := range candidates {
		if sum += c.weight; sum >= goal {
			return i
		}
	}
	return len(candidates) - 1
}
