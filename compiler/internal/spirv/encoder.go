// Package spirv encodes the loop IR as Vulkan's compute shaders, with no toolchain. Package vkabi says how they are called.
package spirv

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
)

// Encoder encodes kernels for one GPU, and keeps their shaders.
type Encoder struct {
	gpu     *target.GPU
	shaders map[string][]uint32 // by symbol
}

// NewEncoder returns an encoder that holds no kernel yet.
func NewEncoder(gpu *target.GPU) *Encoder { return &Encoder{gpu, map[string][]uint32{}} }

// Encode makes a kernel's shader. Its symbol is the family and a hash of the words.
func (e *Encoder) Encode(k *loop.Kernel) string {
	named := encode(e.gpu, k)
	sum := sha256.Sum256(Bytes(named("")))
	symbol := fmt.Sprintf("%s_%x", k.Family, sum[:6])
	e.shaders[symbol] = named(symbol)
	return symbol
}

// Shader returns the words of a kernel that was encoded.
func (e *Encoder) Shader(symbol string) []uint32 { return e.shaders[symbol] }

// Bytes returns a shader as a .spv file has it.
func Bytes(shader []uint32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, shader) // words always encode
	return data
}
