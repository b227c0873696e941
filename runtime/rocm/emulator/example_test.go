package emulator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
	_ "github.com/trivet/trivet/runtime/rocm/emulator"
)

// A test runs the machine code that an MI300 would, on a machine with no GPU.
func Example() {
	model, err := trivet.Open("../../../testdata/v1/model.trivet", trivet.WithFunction("lookup"), trivet.WithDevice("rocm-emu"))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	ids, _ := ndarray.FromSlice([]int64{7}, 1)
	outputs, err := model.Run(context.Background(), map[string]*ndarray.NDArray{"ids": ids})
	if err != nil {
		log.Fatal(err)
	}
	row, _ := ndarray.Data[float32](outputs["rows"])
	fmt.Println(model.Target(), row)
	// Output: rocm:gfx942 [7 7.25 7.5 7.75]
}
