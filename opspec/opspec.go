// Package opspec reads operator specs: the files of MIGraphX's GPU driver, each of which names
// one operator and its shapes.
//
//	# Comments and bare words are allowed.
//	{ settings: {type: half, lens: [8, 64]},
//	  precompile_op: {name: softmax, fields: {axis: 1}, inputs: [{}, {}]} }
//
// The last of the inputs is the output. A spec need not be trusted.
package opspec

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/te"
)

// The limits on a spec.
const (
	maxBytes      = 1 << 20
	maxDepth      = 32
	maxRank       = 16
	maxElements   = 1 << 40
	maxInputs     = 256
	maxIterations = 1 << 24
	maxWarnings   = 50
)

// Spec is what one file asks for.
type Spec struct {
	// Actions holds at least one action, and at most one of each kind, in alphabetical order.
	Actions []*Action
	// Warnings describes the fields that were ignored, each with its line and column.
	Warnings []string
}

// Kind is the key of an action.
type Kind string

// The kinds of action. They differ in how they name an operator, and in how a result is printed.
const (
	CompileOp    Kind = "compile_op"
	PrecompileOp Kind = "precompile_op"
	RunOp        Kind = "run_op"
)

var kinds = []Kind{CompileOp, PrecompileOp, RunOp}

// Action is one operator, to be compiled and timed.
type Action struct {
	Kind Kind
	// Operator and Output are printed as MIGraphX prints them: "softmax[axis=1]", "half_type, {8, 64}, {64, 1}".
	Operator, Output string
	// Func computes the operator, from x0, x1, ... to y. It is named "main" or, if the spec has several
	// actions, after its Kind. Its arrays are the shapes' memory: a transposed shape has its axes in the
	// order of its strides, an axis of stride zero has length one, and any other strides make a vector.
	Func       *te.Func
	Iterations int
	// Exhaustive asks for a search of the operator's schedules.
	Exhaustive bool

	domains []interval // of each input
}

// ReadFile reads the spec at path.
func ReadFile(path string) (*Spec, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	spec, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return spec, nil
}

// Read reads a spec of up to 1 MiB, in UTF-8 or, after a byte order mark, in UTF-16.
func Read(r io.Reader) (*Spec, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("the spec is longer than the limit of %d bytes", maxBytes)
	}
	root, err := parse(string(text))
	if err != nil {
		return nil, err
	}

	var found problems
	top := found.fieldsOf(root, root.position, "a spec")
	settings := found.fieldsOf(top.find("settings"), root.position, "settings")
	present := slices.DeleteFunc(slices.Clone(kinds), func(k Kind) bool { return top.find(string(k)) == nil })
	for _, key := range top.object.keys {
		if found.err == nil && !slices.Contains(top.known, key.text) {
			found.fail(key.position, "unknown action %.60q%s: a spec holds %s", key.text, suggest.Hint(key.text, top.known), strings.Join(top.known, ", "))
		}
	}
	if len(present) == 0 {
		found.fail(root.position, "the spec has no action: add %s", PrecompileOp)
	}

	spec := new(Spec)
	for _, kind := range present {
		name := "main"
		if len(present) > 1 {
			name = string(kind)
		}
		entries := found.fieldsOf(top.find(string(kind)), root.position, string(kind))
		spec.Actions = append(spec.Actions, readAction(kind, name, entries, settings))
	}
	settings.known = append(settings.known, "iterations", "type", "lens", "strides")
	settings.warnOfUnknown("settings")
	if found.err != nil {
		return nil, found.err
	}
	spec.Warnings = found.warnings
	return spec, nil
}
