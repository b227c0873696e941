package cuda_test

import (
	"fmt"
	"log"

	"github.com/trivet/trivet/runtime"
)

// Loading a module that TVM saved needs no GPU. Its code goes to a device at the first call there.
func Example() {
	module, err := runtime.LoadFile("../../testdata/tvm/v0.26.0/kernels_cuda.ptx", "")
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close()
	fmt.Println(module.Kind(), module.FuncNames())
	// Output: cuda [vadd affine noop reverse]
}
