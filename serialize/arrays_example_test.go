package serialize_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

func ExampleLoadArrays() {
	params, err := serialize.LoadArrays("../testdata/tvm/v0.26.0/model.params", serialize.WithTVMRelease("v0.26.0"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(params["dense.weight"])
	// Output:
	// float32[3 2]
	// [[    26 17.875]
	//  [ -23.5  24.25]
	//  [ -5.25   46.5]]
}

func ExampleOpenArrays() {
	ids, _ := ndarray.FromSlice([]int64{101, 7592, 102}, 1, 3)
	var data bytes.Buffer
	if err := serialize.WriteArrays(&data, serialize.NPZ, map[string]*ndarray.NDArray{"ids": ids}); err != nil {
		log.Fatal(err)
	}

	file, err := serialize.OpenArrays(bytes.NewReader(data.Bytes()), int64(data.Len()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Format(), file.Arrays())
	// Output: npz [{ids int64 [1 3]}]
}
