package vulkan_test

import (
	"fmt"
	"log"

	"github.com/trivet/trivet/runtime"
)

// Loading a module that TVM saved needs no GPU. Its shaders go to a device at the first call there.
func Example() {
	module, err := runtime.LoadFile("../../testdata/tvm-vulkan/v0.19.0/kernels.vulkan", "")
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close()
	fmt.Println(module.Kind(), module.FuncNames())
	// Output: vulkan [many_kernel affine_kernel myadd_kernel]
}
