package trivet_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
)

// The module's function "lookup" picks rows of a table, whose row i is [i, i+0.25, i+0.5, i+0.75].
func Example() {
	model, err := trivet.Open("testdata/v1/model.trivet", trivet.WithFunction("lookup"), trivet.WithDevice("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	fmt.Println(model.Inputs()[0].Type(), "to", model.Outputs()[0].Type())

	ids, _ := ndarray.FromSlice([]int64{7, 2}, 2)
	outputs, err := model.Run(context.Background(), map[string]*ndarray.NDArray{"ids": ids})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ndarray.Data[float32](outputs["rows"]))
	// Output:
	// int64[n] to float32[n, 4]
	// [7 7.25 7.5 7.75 2 2.25 2.5 2.75] <nil>
}

func ExampleModel_RunInto() {
	model, err := trivet.Open("testdata/v1/model.trivet", trivet.WithFunction("lookup"), trivet.WithDevice("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	id, row := make([]int64, 1), make([]float32, 4)
	ids, _ := ndarray.FromSlice(id, 1) // the arrays are the slices, not copies
	rows, _ := ndarray.FromSlice(row, 1, 4)
	inputs, outputs := map[string]*ndarray.NDArray{"ids": ids}, map[string]*ndarray.NDArray{"rows": rows}
	for id[0] = range int64(2) {
		if err := model.RunInto(context.Background(), inputs, outputs); err != nil {
			log.Fatal(err)
		}
		fmt.Println(row)
	}
	// Output:
	// [0 0.25 0.5 0.75]
	// [1 1.25 1.5 1.75]
}
