// Package vkabi is what the compiler and the runtime agree on for Vulkan: the variants that a module holds, and how a
// generated shader is called.
package vkabi

import (
	"fmt"
	"slices"
	"strings"
)

// Variant is a class of devices that run the same shaders.
type Variant struct {
	// Wave is the threads that exchange values. A device's subgroups must be at least that large, and exactly so for matrices.
	Wave int
	// Matrix is M, N and K of a cooperative product of float16 with float32 sums, or zero for none.
	Matrix [3]int
}

// Variants lists them all, best first.
var Variants = []Variant{
	{32, [3]int{16, 16, 16}}, // NVIDIA from Turing, RDNA 3 and 4
	{8, [3]int{8, 8, 8}},     // lavapipe
	{Wave: 32},
	{Wave: 8},
}

// Defaults are what the target "vulkan" stands for. The last runs on every device.
var Defaults = []Variant{Variants[0], Variants[2], Variants[3]}

// HasMatrices reports whether the variant may use cooperative matrices.
func (v Variant) HasMatrices() bool { return v.Matrix != [3]int{} }

// SharedBytes returns the most shared memory that a block of the variant uses.
func (v Variant) SharedBytes() int {
	if v == Variants[0] {
		return 48 << 10
	}
	return 32 << 10
}

// Target returns a name such as "vulkan:wave8" or "vulkan:wave32-16x16x16".
func (v Variant) Target() string {
	name := fmt.Sprint("vulkan:wave", v.Wave)
	if v.HasMatrices() {
		name += fmt.Sprintf("-%dx%dx%d", v.Matrix[0], v.Matrix[1], v.Matrix[2])
	}
	return name
}

// Parse is the reverse of Target.
func Parse(target string) (Variant, error) {
	var names []string
	for _, v := range Variants {
		names = append(names, v.Target())
	}
	if at := slices.Index(names, target); at >= 0 {
		return Variants[at], nil
	}
	return Variant{}, fmt.Errorf("no such Vulkan variant: want vulkan, or one of %s", strings.Join(names, ", "))
}
