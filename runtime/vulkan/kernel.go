package vulkan

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/serialize"
)

// kernel is a shader that agrees with its entry in the function table.
type kernel struct {
	*facade
	name  string
	flags vkabi.Flags
	words []uint32

	// pushSize is the bytes of push constants. The rest is for TVM's shaders, whose arguments are so many buffers,
	// then scalars that are pushed, or put in a uniform buffer of uniformSize bytes.
	pushSize    int
	handles     int
	scalars     []member
	uniformSize int
}

func (k *kernel) isGenerated() bool { return k.flags&vkabi.Generated != 0 }

// readKernels pairs each function with its shader.
func readKernels(code *serialize.DeviceCode) ([]*kernel, error) {
	shaders, err := shadermap.Parse(code.Code)
	if err != nil {
		return nil, err
	}
	byName := make(map[string]shadermap.Shader, len(shaders))
	for _, shader := range shaders {
		byName[shader.Name] = shader
	}
	kernels := make([]*kernel, len(code.Functions))
	for i, function := range code.Functions {
		shader, ok := byName[function.Name]
		if !ok {
			return nil, fmt.Errorf("function %.100q has no shader: is the function table for other code?", function.Name)
		}
		if kernels[i], err = newKernel(function, shader); err != nil {
			return nil, fmt.Errorf("shader %.100q: %w", function.Name, err)
		}
	}
	if len(shaders) != len(kernels) {
		return nil, fmt.Errorf("there are %d shaders, and the function table lists %d", len(shaders), len(kernels))
	}
	return kernels, nil
}

func newKernel(function serialize.FunctionInfo, shader shadermap.Shader) (*kernel, error) {
	declared, err := readFacade(shader.Words)
	if err != nil {
		return nil, err
	}
	k := &kernel{facade: declared, name: shader.Name, flags: vkabi.Flags(shader.Flags), words: shader.Words}
	switch {
	case !slices.Equal(k.entries, []string{k.name}):
		return nil, fmt.Errorf("want one compute entry point, of the same name; it has %.100q", k.entries[:min(len(k.entries), 4)])
	case slices.Contains(k.threads[:], 0):
		return nil, errors.New("it does not say how many threads a block has")
	case slices.Contains(function.ArgExtraTags, serialize.TensorMapTag):
		return nil, errors.New("its function takes a tensor map, which only CUDA has")
	case k.isGenerated():
		err = k.fitGenerated(function.ArgTypes)
	default:
		err = k.fitTVM(function.ArgTypes)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: is the function table for other code?", err)
	}
	return k, nil
}

func extent(members []member) (size int) {
	for _, m := range members {
		size = max(size, int(m.offset+m.size))
	}
	return size
}

func (k *kernel) fitGenerated(types []string) error {
	if slices.ContainsFunc(types, func(t string) bool { return t != "handle" && t != "int64" }) {
		return errors.New("a shader of Trivet's takes only handles and int64")
	}
	k.pushSize = 8 * vkabi.PushedWords(len(types))
	if len(k.buffers) > 0 || extent(k.pushed) != k.pushSize {
		return fmt.Errorf("it takes %d buffers and %d bytes of push constants, and its %d arguments come as %d such bytes",
			len(k.buffers), extent(k.pushed), len(types), k.pushSize)
	}
	return nil
}

// scalarTypes are those that TVM passes to a shader.
var scalarTypes = map[string]member{
	"int32": {size: 4}, "uint32": {size: 4}, "int64": {size: 8},
	"float32": {size: 4, isFloat: true}, "float64": {size: 8, isFloat: true},
}

// maxScalarBytes is the largest uniform buffer that every device takes.
const maxScalarBytes = 16 << 10

// fitTVM takes the scalars' places from the shader, since releases differ in them and the stream does not say.
func (k *kernel) fitTVM(types []string) error {
	for k.handles < len(types) && types[k.handles] == "handle" {
		k.handles++
	}
	inBuffer := k.flags&vkabi.UniformBuffer != 0
	if !inBuffer {
		k.scalars = k.pushed
	} else if len(k.pushed) > 0 {
		return errors.New("it has push constants, though its flags say that its scalars are in a uniform buffer")
	}
	for _, b := range k.buffers {
		switch {
		case b.set == 0 && b.uniform && inBuffer && int(b.binding) == k.handles:
			k.scalars = b.members
		case b.set != 0 || b.uniform || int(b.binding) >= k.handles:
			return fmt.Errorf("it uses binding %d of set %d, which is none of its function's %d buffers", b.binding, b.set, k.handles)
		}
	}
	scalars := types[k.handles:]
	if len(scalars) != len(k.scalars) {
		return fmt.Errorf("it takes %d scalars, and its function has %d arguments after its buffers", len(k.scalars), len(scalars))
	}
	for i, name := range scalars {
		want, ok := scalarTypes[name]
		if got := k.scalars[i]; !ok || got.size != want.size || got.isFloat != want.isFloat {
			return fmt.Errorf("its argument %d is not of type %.100s", k.handles+i, name)
		}
	}
	switch size := (extent(k.scalars) + 3) &^ 3; {
	case size > maxScalarBytes:
		return fmt.Errorf("its scalars take %d bytes, and the limit is %d", size, maxScalarBytes)
	case inBuffer:
		k.uniformSize = size
	default:
		k.pushSize = size
	}
	return nil
}

// image is a module's code, as a device loads it: the module's stream. All its pipelines are made at once.
type image struct{ stream func() ([]byte, error) }

func newImage(code serialize.DeviceCode) image {
	return image{sync.OnceValues(func() ([]byte, error) {
		var stream bytes.Buffer
		err := code.Write(&stream)
		return stream.Bytes(), err
	})}
}

func (image) Kernels() []string { return nil }

func (image) Layout(string) *gpudevice.Layout { return nil }

func (i image) Locate(string, *gpudevice.Device) (gpudevice.Location, error) {
	stream, err := i.stream()
	return gpudevice.Location{Code: stream, Label: "SPIR-V"}, err
}
