package onnx_test

import (
	"fmt"
	"log"

	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The function goes to compiler.Build. Sizes that the model leaves open stay symbolic, unless they are fixed here.
func Example() {
	fn, err := onnx.ReadFile("../testdata/onnx/bert_tiny/model.onnx", onnx.WithShape("input_ids", 1, -1))
	if err != nil {
		log.Fatal(err)
	}
	for _, t := range append(fn.Inputs(), fn.Outputs()...) {
		fmt.Println(t.Name(), t.DType(), t.Shape())
	}
	// Output:
	// input_ids int64 [1, sequence]
	// attention_mask int64 [1, sequence]
	// token_type_ids int64 [1, sequence]
	// last_hidden_state float32 [1, sequence, 64]
	// pooler_output float32 [1, 64]
}

// Go code around a model is compiled with it.
func Example_wrapping() {
	model, err := onnx.ReadFile("../testdata/onnx/resnet_tiny/model.onnx")
	if err != nil {
		log.Fatal(err)
	}
	odds, classes := ops.TopK(ops.Softmax(model.Outputs()[0], -1), te.Const(3), -1, ops.TopKOptions{})
	top := te.NewFunc("top", model.Inputs(), odds.Named("odds"), classes.Named("classes"))
	for _, t := range top.Outputs() {
		fmt.Println(t.Name(), t.DType(), t.Shape())
	}
	// Output:
	// odds float32 [1, 3]
	// classes int64 [1, 3]
}

// An operator that Trivet lacks is a Go function over tensor expressions. This one replaces the model's Tanh.
func ExampleWithOperator() {
	clipped := onnx.WithOperator("Tanh", func(n onnx.Node) ([]*te.Tensor, error) {
		fmt.Println(n.Inputs[0].Shape())
		y := ops.Map(func(x te.Expr) te.Expr { return x.Max(te.Const(-1)).Min(te.Const(1)) }, n.Inputs[0])
		return []*te.Tensor{y}, nil
	})
	if _, err := onnx.ReadFile("../testdata/onnx/bert_tiny/model.onnx", clipped); err != nil {
		log.Fatal(err)
	}
	// Output: [batch, 64]
}
