package codeobject_test

import (
	"fmt"
	"log"
	"os"

	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// Which of a bundle's code would an MI250 run?
func Example() {
	data, err := os.ReadFile("../../../testdata/amdgpu/plain.hipfb")
	if err != nil {
		log.Fatal(err)
	}
	fat, err := codeobject.Read(data)
	if err != nil {
		log.Fatal(err)
	}
	device, err := codeobject.ParseTarget("gfx90a:sramecc+:xnack-")
	if err != nil {
		log.Fatal(err)
	}
	best := fat.Bundles[0].Best(device)
	fmt.Println(fat.Targets())
	fmt.Println(best.Target, best.Kernel("rowsum").LDSSize)
	// Output:
	// [gfx1100 gfx90a:xnack+ gfx90a:xnack-]
	// gfx90a:xnack- 1024
}
