package ops_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func constant(values []float32, shape ...int) *te.Tensor {
	array, err := ndarray.FromSlice(values, shape...)
	if err != nil {
		return te.Failed(err)
	}
	return te.Constant("constant", array)
}

// A dense layer for any number of rows. Pass it to compiler.Build, or try it in the interpreter.
func Example() {
	x := te.Placeholder("x", ndarray.Float32, te.Size("rows"), te.Const(2))
	weights, bias := constant([]float32{1, 0, -1, 0, 1, -1}, 2, 3), constant([]float32{0, 0, 5}, 3)
	y := ops.Map(ops.Relu, ops.Map(te.Expr.Add, ops.MatMul(x, weights), bias))
	dense := te.NewFunc("dense", []*te.Tensor{x}, y.Named("y"))

	rows, err := ndarray.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := dense.Eval(context.Background(), map[string]*ndarray.NDArray{"x": rows})
	if err != nil {
		log.Fatal(err)
	}
	values, _ := ndarray.Data[float32](outputs["y"])
	fmt.Println(y.Shape(), values)
	// Output: [rows, 3] [1 2 2 3 4 0]
}

func ExampleConv() {
	images := te.Placeholder("images", ndarray.Float32, te.Size("n"), te.Const(3), te.Size("h"), te.Const(224))
	weights := te.Placeholder("weights", ndarray.Float32, te.Dims(64, 3, 7, 7)...)
	window := ops.Window{Strides: []int{2, 2}, Before: []int{3, 3}, After: []int{3, 3}}
	fmt.Println(ops.Conv(images, weights, ops.ConvOptions{Window: window}).Shape())
	// Output: [n, 64, (h + 1) // 2, 112]
}

func ExampleNonMaxSuppression() {
	boxes := constant([]float32{0, 0, 10, 10, 1, 1, 10, 10, 20, 20, 30, 30}, 1, 3, 4)
	scores := constant([]float32{0.8, 0.9, 0.7}, 1, 3)
	picks, _ := ops.NonMaxSuppression(boxes, scores, 4, ops.SuppressionOptions{Overlap: 0.5}).Elements()
	fmt.Println(picks)
	// Output: [1 2 -1 -1]
}

// Weights in four bits, with a scale for each block of two. They stay packed in a compiled module.
func ExampleQuantize() {
	weights := constant([]float32{0.7, -0.32, 14, -5.2}, 1, 4)
	q := ops.Quantization{Scale: constant([]float32{0.125, 2}, 1, 2), Axis: 1, Block: 2, Type: ndarray.Int8, Bits: 4}
	stored, _ := ops.Pack(ops.Quantize(weights, q), 4).Array()

	codes := ops.Unpack(te.Constant("weights", stored), 4, ndarray.Int8, te.Const(4))
	values, _ := ops.Dequantize(codes, q).Elements()
	fmt.Println(stored.DType(), stored.Shape(), values)
	// Output: uint8 [1 2] [0.75 -0.375 14 -6]
}
