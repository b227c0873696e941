package tvmlib_test

import (
	_ "embed"
	"fmt"
	"log"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/tvmlib"
)

//go:embed testdata/v0.19.0/llvm.so
var kernels []byte

func Example() {
	module, err := tvmlib.Load(kernels) // or runtime.LoadFile("kernels.so", "")
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close()
	add, err := module.Func("add")
	if err != nil {
		log.Fatal(err)
	}

	a, _ := ndarray.FromSlice([]float32{1, 2, 3}, 3)
	c, _ := ndarray.New(ndarray.Float32, 3)
	if _, err := add.Call(a, a, c); err != nil {
		log.Fatal(err)
	}
	fmt.Println(c)
	// Output: float32[3] [2 4 6]
}
