package opspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trivet/trivet/te"
)

// call is what an operator is built from: its fields and its operands.
type call struct {
	*fields
	x       []*te.Tensor
	output  shape
	domains []interval // of each operand; an operator narrows those in which it is defined
}

// operator is an entry of the table of operators.
type operator struct {
	least, most int // operands, without the output
	// build reads every field, in the order in which they print. After a mistake it may return nil.
	build func(*call) *te.Tensor
}

// sourceKeys are the options of MIGraphX's kernel generators that hold C++.
var sourceKeys = []string{"lambda", "preamble", "reduction", "init", "read", "write"}

// readAction returns nil after an error.
func readAction(kind Kind, function string, entries, settings *fields) *Action {
	options := entries // compile_op has them beside its name
	if kind != CompileOp {
		options = entries.fieldsOf(entries.find("fields"), entries.object.position, "fields")
	}
	for _, key := range options.object.keys {
		if slices.Contains(sourceKeys, key.text) {
			entries.fail(key.position, "%s holds C++ text, which Trivet does not compile: name an operator, or write the kernel with package te", key.text)
		}
	}
	name, op := lookUp(entries)
	shapes := readShapes(entries, settings)

	a := &Action{Kind: kind, Exhaustive: entries.flag("exhaustive")}
	entries.fallback = settings
	if a.Iterations = entries.integer("iterations", 1, 100); a.Iterations > maxIterations {
		entries.refuse("iterations", "iterations is %d, and the limit is %d", a.Iterations, maxIterations)
	}
	entries.fallback, entries.printed = nil, nil
	if operands := len(shapes) - 1; operands < op.least || operands > op.most {
		entries.refuse("inputs", "%s takes %s and then its output, but inputs has %d shapes in all", name, op.operands(), len(shapes))
	}
	if entries.err != nil {
		return nil
	}

	c := &call{fields: options, output: shapes[len(shapes)-1]}
	inputs := make([]*te.Tensor, len(shapes)-1)
	for i := range inputs {
		input, seen := shapes[i].parameter(fmt.Sprint("x", i))
		inputs[i], c.x, c.domains = input, append(c.x, seen), append(c.domains, usualDomain(input.DType()))
	}
	y := op.build(c)
	if c.check(name, y, entries); entries.err != nil {
		return nil
	}
	a.Func, a.Output, a.domains = te.NewFunc(function, inputs, c.output.store(y).Named("y")), c.output.String(), c.domains
	if err := a.Func.Err(); err != nil {
		entries.fail(entries.object.position, "%s: %w", name, err)
	}

	if a.Operator = name; kind == RunOp && !strings.Contains(name, "::") {
		a.Operator = "gpu::" + name
	}
	if len(options.printed) > 0 {
		a.Operator += "[" + strings.Join(options.printed, ",") + "]"
	}
	entries.ignore("is ignored: the schedule decides the launch sizes", "global", "local")
	if options.warnOfUnknown(name); options != entries {
		entries.ignore("is ignored here: it belongs in fields", options.known...)
		entries.warnOfUnknown(string(kind))
	}
	return a
}

func (op operator) operands() string {
	switch {
	case op.most == 1:
		return "1 operand"
	case op.least == op.most:
		return fmt.Sprint(op.least, " operands")
	}
	return fmt.Sprint(op.least, " to ", op.most, " operands")
}

func lookUp(entries *fields) (string, operator) {
	name := entries.findKind("name", textKind)
	if name == nil {
		entries.refuse("name", "the action has no name of an operator")
		return "", operator{}
	}
	table, bare := operators(), strings.TrimPrefix(name.text, "gpu::")
	op, ok := table[bare]
	switch {
	case bare == "pointwise" || bare == "simple_reduce":
		entries.fail(name.position, "%s is defined by C++ text, which Trivet does not compile: name an operator, such as add or reduce_sum", bare)
	case !ok:
		entries.fail(name.position, "unknown operator %.60q%s", name.text, hint(bare, slices.Sorted(maps.Keys(table))))
	}
	return name.text, op
}

func readShapes(entries, settings *fields) (shapes []shape) {
	list := entries.findKind("inputs", listKind)
	switch {
	case list == nil:
		entries.refuse("inputs", "the action has no inputs: list the shape of each operand, then that of the output")
		return nil
	case len(list.items) > maxInputs:
		entries.fail(list.position, "there are %d inputs, and the limit is %d", len(list.items), maxInputs)
		return nil
	}
	for _, item := range list.items {
		f := entries.fieldsOf(item, list.position, "a shape")
		f.fallback = settings
		shapes = append(shapes, f.shape())
	}
	return shapes
}

// check compares an operator's result with the output that the spec gives.
func (c *call) check(name string, y *te.Tensor, entries *fields) {
	switch output := c.output; {
	case c.err != nil:
	case y.Err() != nil:
		entries.refuse("inputs", "%s does not fit its inputs: %w", name, y.Err())
	case y.DType() != output.dtype || !slices.Equal(lensOf(y), output.lens):
		c.fail(output.position, "the last of inputs is the output, and %s gives %s, not %s",
			name, spelled(y.DType(), lensOf(y)), spelled(output.dtype, output.lens))
	case output.overlaps():
		c.fail(output.position, "the output's strides %s make its elements overlap: leave them out for a packed result", braced(output.strides))
	}
}
