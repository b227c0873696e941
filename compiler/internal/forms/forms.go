// Package forms derives from a decoder the functions that generation runs. See package decoder for what they take.
package forms

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/internal/ir"
)

// Form is another way to run a function, over the same weights.
type Form struct {
	Name string
	Func *ir.Func
}

// The sizes that schedules are chosen for.
const typicalPrompt, typicalPast = 128, 256

// Of returns a decoder's forms, or none if it is not one or keeps its caches in a way that is not known.
func Of(fn *ir.Func) []Form {
	ids, logits := named(fn.Inputs, decoder.IDs), named(fn.Outputs, decoder.Logits)
	if ids == nil || logits == nil || len(ids.Shape) != 2 || len(logits.Shape) != 3 || fn.HasControl() {
		return nil
	}
	batch, tokens := ids.Shape[0], ids.Shape[1]
	if batch.Op != ir.OpSize && !batch.Is(1) || tokens.Op != ir.OpSize || tokens == batch || logits.Shape[1] != tokens || logits.Shape[2].Op != ir.OpConst {
		return nil
	}
	single := passes.WithSizes(fn, oneSequence(fn, batch))
	caches := cachesOf(single, tokens)
	if caches == nil {
		return nil
	}
	prompt := withLastLogits(withScalesOutside(inPlace(single, caches)), caches)
	past, oneToken := caches[0].length(), ir.Bindings{tokens: ir.Int(1)}
	prompt.Metadata, prompt.Typical = nil, typicalSizes(single, past, tokens)
	var step *ir.Func
	if countsItsMask(prompt, caches, tokens) && takesAnyLength(prompt, past) {
		prompt = passes.WithSizes(prompt, ir.Bindings{past: maskLength(prompt)})
		step = passes.WithSizes(prompt, oneToken)
	} else {
		prompt = withPastAsSize(prompt, past, tokens)
		step = passes.WithSizes(prompt, oneToken)
		if padded := withPastAsData(step, past); takesAnyLength(padded, past) {
			step = padded
		}
	}
	forms := []Form{{decoder.PromptForm, prompt}, {decoder.StepForm, step}}
	for _, form := range forms {
		form.Func.Name = fn.Name + "." + form.Name
		if _, err := passes.Check(form.Func); err != nil { // the model takes no such sizes
			return nil
		}
	}
	return forms
}

func named(tensors []*ir.Tensor, name string) *ir.Tensor {
	if i := slices.IndexFunc(tensors, func(t *ir.Tensor) bool { return t.Name == name }); i >= 0 {
		return tensors[i]
	}
	return nil
}

// oneSequence fixes the batch, and each extent that a cache leaves open though its continuation does not.
func oneSequence(fn *ir.Func, batch *ir.Expr) ir.Bindings {
	sizes := ir.Bindings{batch: ir.Int(1)}
	for _, past := range fn.Inputs {
		name, isCache := decoder.PresentOf(past.Name)
		if present := named(fn.Outputs, name); isCache && present != nil && len(present.Shape) == len(past.Shape) {
			for axis, extent := range past.Shape {
				if extent.Op == ir.OpSize && present.Shape[axis].Op == ir.OpConst {
					sizes[extent] = present.Shape[axis]
				}
			}
		}
	}
	return sizes
}

// WithTypicalMask gives a decoder's mask, unless it has one, the typical length of the past and the new tokens together.
// The model refuses a shorter one, so the tuner could not run it. Any other function is returned as it is.
func WithTypicalMask(fn *ir.Func) *ir.Func {
	ids, whole := named(fn.Inputs, decoder.IDs), maskLength(fn)
	first := slices.IndexFunc(fn.Inputs, func(t *ir.Tensor) bool {
		_, isCache := decoder.PresentOf(t.Name)
		return isCache && len(t.Shape) >= 2
	})
	if ids == nil || len(ids.Shape) != 2 || whole == nil || first < 0 {
		return fn
	}
	shape := fn.Inputs[first].Shape
	past, tokens := shape[len(shape)-2], ids.Shape[1]
	if _, isGiven := fn.Typical[whole.Name]; isGiven || whole == past || whole == tokens {
		return fn
	}
	result := *fn
	result.Typical = map[string]int64{whole.Name: fn.Estimate(ir.Add(past, tokens))}
	maps.Copy(result.Typical, fn.Typical)
	return &result
}

// typicalSizes makes the tokens, the past and the whole agree, as the tuner runs the form with them.
func typicalSizes(fn *ir.Func, past, tokens *ir.Expr) map[string]int64 {
	typical := map[string]int64{}
	maps.Copy(typical, fn.Typical)
	typical[tokens.Name], typical[past.Name], typical[capacity.Name] = typicalPrompt, typicalPast, typicalPrompt+typicalPast
	if whole := maskLength(fn); whole != nil {
		typical[whole.Name] = typicalPrompt + typicalPast
	}
	return typical
}

// withLastLogits keeps only the outputs that generation needs.
func withLastLogits(fn *ir.Func, caches []cache) *ir.Func {
	result := *fn
	logits := asSingles(lastRow(named(fn.Outputs, decoder.Logits)))
	result.Outputs = []*ir.Tensor{logits, likeliest(logits)}
	for _, c := range caches {
		result.Outputs = append(result.Outputs, fn.Outputs[c.output])
	}
	return &result
}
