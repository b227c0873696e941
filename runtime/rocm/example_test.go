package rocm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

// A kernel that hipcc compiled is launched by name. This runs it on the emulator, which the program
// imports; ndarray.ROCm in its place means a real GPU.
func Example() {
	ctx, device := context.Background(), ndarray.Device{Kind: ndarray.ROCmEmulator}

	module, err := runtime.LoadFile("../../testdata/amdgpu/ccob2.hipfb", "")
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close()
	vadd, err := module.Func("vadd") // vadd(float *c, float *a, float *b, float s, int n)
	if err != nil {
		log.Fatal(err)
	}

	values := []float32{1, 2, 3}
	host, err := ndarray.FromSlice(values, 3)
	if err != nil {
		log.Fatal(err)
	}
	x, err := host.To(ctx, device)
	if err != nil {
		log.Fatal(err)
	}
	defer x.Close()

	const grid, block = 1, 64
	if _, err := vadd.Call(x, x, x, 0.5, 3, grid, block); err != nil {
		log.Fatal(err)
	}
	if err := ndarray.Copy(ctx, host, x); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [2.5 4.5 6.5]
}
