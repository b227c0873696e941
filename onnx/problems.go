package onnx

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	errNoShape  = errors.New("the model declares no shape for it: give one with WithShape")
	errTooLarge = errors.New("it is over 2 GiB, which no ONNX file is: save the weights as external data")
	errOperator = errors.New("unsupported operator")
	errInternal = errors.New("internal error, which is a bug in Trivet")
)

// problem is one reason that a model cannot be imported.
type problem struct {
	where  string // such as `node "/fc/Gemm"`
	err    error
	misfit bool // other shapes might not have it
}

// problems is all that keeps a model from being imported.
type problems []problem

// Error has a line for each distinct reason, with the first few places that it applies to.
func (ps problems) Error() string {
	const shown = 3
	var reasons []string
	places := map[string][]string{}
	for _, p := range ps {
		reason := p.err.Error()
		if places[reason] == nil {
			reasons = append(reasons, reason)
		}
		places[reason] = append(places[reason], p.where)
	}
	lines := make([]string, len(reasons))
	for i, reason := range reasons {
		where := strings.Join(places[reason][:min(shown, len(places[reason]))], ", ")
		if more := len(places[reason]) - shown; more > 0 {
			where += fmt.Sprintf(" and %d more", more)
		}
		lines[i] = where + ": " + reason
	}
	if len(lines) == 1 {
		return lines[0]
	}
	return fmt.Sprintf("%d problems:\n  %s", len(lines), strings.Join(lines, "\n  "))
}

func (ps problems) Unwrap() []error {
	errs := make([]error, len(ps))
	for i, p := range ps {
		errs[i] = p.err
	}
	return errs
}

// unboundError says that a value decides a shape, but is known only when the model runs.
type unboundError struct {
	what   string
	inputs []string // the graph inputs that it depends on
}

func (e *unboundError) Error() string {
	if len(e.inputs) == 0 {
		return e.what + " must be known before the model runs, but is computed from its sizes (fix them with WithShape) " +
			"or from too many values"
	}
	return fmt.Sprintf("%s must be known before the model runs, but depends on the values in input %q: "+
		"if those never change, bind them with WithConstant", e.what, e.inputs)
}

// decidingInputs lists the graph inputs whose elements v depends on. It remembers each answer, so that a graph
// full of such problems is still walked once.
func (v *value) decidingInputs() []string {
	const enough = 8
	if v.deciders != nil {
		return v.deciders
	}
	v.deciders = []string{}
	if v.input != "" {
		v.deciders = append(v.deciders, v.input)
	}
	for _, source := range v.sources {
		for _, name := range source.decidingInputs() {
			if len(v.deciders) < enough && !slices.Contains(v.deciders, name) {
				v.deciders = append(v.deciders, name)
			}
		}
	}
	return v.deciders
}
