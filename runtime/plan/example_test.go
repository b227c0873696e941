package plan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	_ "github.com/trivet/trivet/runtime/cpu" // a file is loaded whole, so each of its targets needs its loader
	_ "github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/plan"
	_ "github.com/trivet/trivet/runtime/rocm"
)

func Example() {
	module, err := runtime.LoadFile("../../testdata/v1/model.trivet", "")
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close()
	targets, err := plan.Describe(module)
	if err != nil {
		log.Fatal(err)
	}
	for _, target := range targets {
		fmt.Println(target.Name)
	}

	lookup, err := plan.Find(module, "lookup", "cpu")
	if err != nil {
		log.Fatal(err)
	}
	ids, _ := ndarray.FromSlice([]int64{7, 2}, 2)
	steps, err := lookup.Profile(context.Background(), []*ndarray.NDArray{ids}, 10)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("its last step computes", steps[len(steps)-1].Sources)
	// Output:
	// cpu:avx512
	// cpu:avx2
	// cpu:portable
	// cpu:neon
	// rocm:gfx942
	// cuda:sm_90
	// its last step computes [rows]
}
