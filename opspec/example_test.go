package opspec_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/trivet/trivet/opspec"
)

func Example() {
	spec, err := opspec.Read(strings.NewReader(`
		# Bare words need no quotes, and {} is the shape in settings.
		{ settings: {type: half, lens: [8, 64]},
		  precompile_op: {name: softmax, fields: {axsi: 0}, inputs: [{}, {}]} }`))
	if err != nil {
		log.Fatal(err)
	}
	action := spec.Actions[0]
	fmt.Println(action.Operator, "->", action.Output)
	fmt.Println(action.Func.Inputs()[0].Name(), "to", action.Func.Outputs()[0].Name()) // Func goes to compiler.Build
	fmt.Println(spec.Warnings[0])
	// Output:
	// softmax[axis=1] -> half_type, {8, 64}, {64, 1}
	// x0 to y
	// line 4, column 45: softmax has no field "axsi" (did you mean "axis"?), so it is ignored
}
