// Package forms derives from a decoder the functions that generation runs. See package decoder for what they take.
package forms

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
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
	single := bound(fn, oneSequence(fn, batch))
	caches := cachesOf(single, tokens)
	if caches == nil {
		return nil
	}
	prompt := withLength(withScalesOutside(inPlace(single, caches)), caches, tokens)
	outputs := []*ir.Tensor{lastRow(named(prompt.Outputs, decoder.Logits))}
	for _, c := range caches {
		outputs = append(outputs, prompt.Outputs[c.output])
	}
	prompt.Outputs = outputs
	prompt.Metadata, prompt.Typical = nil, typicalSizes(fn, prompt, tokens)
	forms := []Form{{decoder.PromptForm, prompt}, {decoder.StepForm, bound(prompt, ir.Bindings{tokens: ir.Int(1)})}}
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

// bound returns fn with other values for some of its sizes.
func bound(fn *ir.Func, sizes ir.Bindings) *ir.Func {
	all := ir.Transform(slices.Concat(fn.Inputs, fn.Outputs), sizes, func(_, t *ir.Tensor) *ir.Tensor { return t })
	result := *fn
	result.Inputs, result.Outputs = slices.Clip(all[:len(fn.Inputs)]), all[len(fn.Inputs):]
	return &result
}

// withLength gives fn a way to learn how full its caches are, which their shapes no longer say.
func withLength(fn *ir.Func, caches []cache, tokens *ir.Expr) *ir.Func {
	past := caches[0].length()
	if mask := named(fn.Inputs, decoder.Mask); mask != nil && len(mask.Shape) == 2 && mask.Shape[1].Op == ir.OpSize {
		window := mask.Shape[1]
		hasPlaceFromData := !slices.ContainsFunc(caches, func(c cache) bool { return !c.start.HasLoad() })
		if hasPlaceFromData && onlyBounds(fn, tokens, past, window) {
			return bound(fn, ir.Bindings{past: window})
		}
	}
	length := ir.Seal(ir.Tensor{Kind: ir.Input, Name: decoder.PastLength, Type: ndarray.Bool, Shape: []*ir.Expr{past, ir.Int(0)}})
	result := *fn
	result.Inputs = slices.Concat([]*ir.Tensor{length}, fn.Inputs) // first, since a seed must stay last
	return &result
}

// onlyBounds reports whether no value depends on the sizes, which may then be larger than they need be. They may limit an
// index. They may also be compared with the count of new tokens: if that equals an upper bound on all tokens, it equals them.
func onlyBounds(fn *ir.Func, tokens *ir.Expr, sizes ...*ir.Expr) bool {
	only := true
	var visit func(*ir.Expr) bool
	visit = func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpCheck:
			ir.Visit(visit, e.Args[0])
			return false
		case e.Op == ir.OpEq && e.IsSize() && slices.Contains(e.Args, tokens):
			return false
		}
		only = only && !slices.Contains(sizes, e)
		return e.HasSize()
	}
	for _, t := range ir.Sorted(fn.Outputs...) {
		ir.Visit(visit, t.Exprs()...)
	}
	return only
}

// typicalSizes makes the tokens, the past and the whole agree, as the tuner runs the form with them.
func typicalSizes(original, prompt *ir.Func, tokens *ir.Expr) map[string]int64 {
	typical := map[string]int64{}
	maps.Copy(typical, original.Typical)
	typical[tokens.Name], typical[capacity.Name] = typicalPrompt, typicalPrompt+typicalPast
	if length := named(prompt.Inputs, decoder.PastLength); length != nil {
		typical[length.Shape[0].Name] = typicalPast
	}
	if mask := named(prompt.Inputs, decoder.Mask); mask != nil && len(mask.Shape) == 2 && mask.Shape[1].Op == ir.OpSize {
		typical[mask.Shape[1].Name] = typicalPrompt + typicalPast
	}
	return typical
}
