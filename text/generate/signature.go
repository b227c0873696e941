package generate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/ndarray"
)

// signature sorts a decoder's inputs by who supplies them.
type signature struct {
	caches []cache
	given  []trivet.Param // the caller's
	logits trivet.Param
	// inPlace says that the caches have a capacity, and stay where they are. Otherwise each run returns longer ones.
	inPlace bool
	// isMerged says that the model has a branch for the first tokens, and another for one more.
	isMerged bool
}

// form is the model, or one of its forms.
type form struct {
	*trivet.Model
	counted []trivet.Param // the inputs that follow from the tokens
	// pads says that it takes the length as data, so that runs of several lengths can have the same sizes.
	pads bool
}

func newForm(model *trivet.Model, isForm bool) *form {
	counted := slices.DeleteFunc(model.Inputs(), func(p trivet.Param) bool { return countedInputs[p.Name].rank == 0 })
	_, hasRoom := find(counted, decoder.PastRoom)
	_, hasLength := find(counted, decoder.PastLength)
	return &form{model, counted, isForm && (hasLength || !hasRoom)}
}

type cache struct {
	past, present string
	dtype         ndarray.DType
	shape         []int // when it is empty
}

// axis returns the one along which the tokens lie.
func (c cache) axis() int { return len(c.shape) - 2 }

// isOfEncoder reports whether the first run fills it, from the encoder's output.
func (c cache) isOfEncoder() bool { return strings.Contains(c.past, ".encoder.") }

func find(params []trivet.Param, name string) (trivet.Param, bool) {
	if i := slices.IndexFunc(params, func(p trivet.Param) bool { return p.Name == name }); i >= 0 {
		return params[i], true
	}
	return trivet.Param{}, false
}

func readSignature(model *trivet.Model, isForm bool) (signature, error) {
	inputs, outputs := model.Inputs(), model.Outputs()
	s := signature{inPlace: isForm}
	ids, found := find(inputs, decoder.IDs)
	if !found || len(ids.Shape) != 2 {
		return s, errors.New("it has no input_ids [batch, tokens], so it is no decoder")
	}
	if batch, tokens := ids.Shape[0], ids.Shape[1]; batch.Name == "" && batch.Size != 1 || tokens.Name == "" {
		return s, fmt.Errorf("its input_ids are %s: compile it with the tokens symbolic, and the batch symbolic or 1", ids.Type())
	}
	if s.logits, _ = find(outputs, decoder.Logits); !s.logits.DType.IsFloat() || len(s.logits.Shape) != 3 {
		return s, errors.New("it gives no logits [batch, tokens, vocabulary]: export it for text generation")
	}
	for _, input := range inputs {
		name, isCache := decoder.PresentOf(input.Name)
		present, isContinued := find(outputs, name)
		rule, isCounted := countedInputs[input.Name]
		switch {
		case isCounted && len(input.Shape) != rule.rank:
			return s, fmt.Errorf("its %s is %s: want %d axes", input.Name, input.Type(), rule.rank)
		case isCounted:
		case isCache && isContinued && len(input.Shape) >= 3 && len(present.Shape) == len(input.Shape):
			s.caches = append(s.caches, cache{input.Name, name, input.DType, emptyShape(input, present)})
		default:
			s.given = append(s.given, input)
		}
	}
	if len(s.caches) == 0 {
		return s, errors.New("it has no past_key_values with a present for each: export it with its cache, as optimum's tasks that end in -with-past do")
	}
	_, s.isMerged = find(inputs, decoder.UsesCache)
	return s, nil
}

// emptyShape takes an extent that the input leaves open from the output.
func emptyShape(past, present trivet.Param) []int {
	shape := make([]int, len(past.Shape))
	for axis, dim := range past.Shape {
		if shape[axis] = dim.Size; dim.Name != "" {
			shape[axis] = present.Shape[axis].Size
		}
	}
	if past.Shape[0].Name != "" {
		shape[0] = 1
	}
	shape[len(shape)-2] = 0
	return shape
}

// checkGiven makes sure that the caller supplies what nothing else does, and no more.
func (s signature) checkGiven(inputs map[string]*ndarray.NDArray) error {
	for _, param := range s.given {
		if inputs[param.Name] == nil {
			return fmt.Errorf("the model also takes %q, %s: give it with Options.Inputs", param.Name, param.Type())
		}
	}
	for name := range inputs {
		if _, found := find(s.given, name); !found {
			return fmt.Errorf("the model has no use for %q: leave it out of Options.Inputs", name)
		}
	}
	return nil
}
