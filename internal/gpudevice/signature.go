package gpudevice

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/serialize"
)

// paramType is how a value becomes a kernel's argument.
type paramType uint8

const (
	paramHandle paramType = iota
	paramSigned
	paramUnsigned
	paramFloat
	paramTensorMap
	paramUntyped // the code gives its size only, so the value's own kind decides
)

// tableTypes are the types that TVM lets a function table give.
var tableTypes = map[string]struct {
	kind paramType
	size int
}{
	"handle": {paramHandle, 8}, "int32": {paramSigned, 4}, "uint32": {paramUnsigned, 4},
	"int64": {paramSigned, 8}, "float32": {paramFloat, 4}, "float64": {paramFloat, 8},
}

// signature is how a kernel's arguments are laid out.
type signature struct {
	name           string
	types          []paramType
	offsets, sizes []int
	size           int
}

func (s *signature) add(kind paramType, offset, size int) {
	s.types, s.offsets, s.sizes = append(s.types, kind), append(s.offsets, offset), append(s.sizes, size)
	s.size = offset + size
}

func (n *Node) signature(name string) (*signature, error) {
	s := &signature{name: name}
	info, ok := n.functions[name]
	if !ok {
		return nil, fmt.Errorf("the %s module has no kernel %q%s", n.Kind(), name, suggest.Hint(name, n.FuncNames()))
	}
	if info == nil {
		for _, param := range n.binary.Layout(name).Params {
			kind := paramUntyped
			if param.Pointer && param.Size == 8 {
				kind = paramHandle
			}
			s.add(kind, param.Offset, param.Size)
		}
		return s, nil
	}
	for i, typeName := range info.ArgTypes {
		t, ok := tableTypes[typeName]
		if !ok {
			return nil, fmt.Errorf("argument %d of kernel %q has type %q: want handle, int32, uint32, int64, float32 or float64", i, name, typeName)
		}
		// TVM before v0.16 left no gaps, and so missed where compilers put arguments.
		offset := alignUp(s.size, t.size)
		if i < len(info.ArgExtraTags) && info.ArgExtraTags[i] == serialize.TensorMapTag {
			t.kind, t.size = paramTensorMap, TensorMapSize
		}
		s.add(t.kind, offset, t.size)
	}
	return s, nil
}

// agreesWith checks the signature against the code, which a driver would otherwise read past our arguments for.
func (s *signature) agreesWith(params []Param) error {
	var offsets, sizes []int
	for _, param := range params {
		offsets, sizes = append(offsets, param.Offset), append(sizes, param.Size)
	}
	if !slices.Equal(sizes, s.sizes) {
		return s.disagreement(sizes)
	}
	if !slices.Equal(offsets, s.offsets) {
		return fmt.Errorf("kernel %q has its arguments at bytes %v, but its function table puts them at %v", s.name, offsets, s.offsets)
	}
	return nil
}

func (s *signature) disagreement(sizes []int) error {
	return fmt.Errorf("kernel %q takes arguments of %v bytes, but its function table gives %v: is the table for other code?",
		s.name, sizes, s.sizes)
}

// put encodes a value that is not an array as argument i. Unlike TVM, it refuses an integer that does not fit.
func (s *signature) put(args []byte, i int, value packed.Value) error {
	dst, kind := args[s.offsets[i]:][:s.sizes[i]], s.types[i]
	switch {
	case kind == paramHandle && value.Kind() == packed.KindNone:
		return nil
	case kind == paramHandle && value.Kind() != packed.KindInt:
		return fmt.Errorf("want an array or a device address, got %v", value.Kind())
	case kind == paramTensorMap, kind == paramUntyped && (value.Kind() == packed.KindBytes || len(dst) > 8):
		data, ok := value.Any().([]byte)
		if !ok || len(data) != len(dst) {
			return fmt.Errorf("want %d bytes, got %v", len(dst), value)
		}
		copy(dst, data)
		return nil
	case kind == paramFloat, kind == paramUntyped && value.Kind() == packed.KindFloat:
		return putFloat(dst, value)
	case kind == paramUntyped && value.Kind() == packed.KindBool:
		if value.Any() == true {
			return putInteger(dst, kind, packed.Int(1))
		}
		return nil
	default:
		return putInteger(dst, kind, value)
	}
}

func putFloat(dst []byte, value packed.Value) error {
	number, err := packed.As[float64](value)
	switch {
	case err != nil:
		return err
	case len(dst) == 4:
		binary.LittleEndian.PutUint32(dst, math.Float32bits(float32(number)))
	case len(dst) == 8:
		binary.LittleEndian.PutUint64(dst, math.Float64bits(number))
	default:
		return fmt.Errorf("the parameter has %d bytes, so a float does not fit it: pass an integer or bytes", len(dst))
	}
	return nil
}

func putInteger(dst []byte, kind paramType, value packed.Value) error {
	number, err := packed.As[int64](value)
	if err != nil {
		return err
	}
	if bits := 8 * len(dst); bits < 64 {
		lowest, highest := int64(-1)<<bits/2, int64(1)<<bits-1
		switch kind {
		case paramSigned:
			highest /= 2
		case paramUnsigned:
			lowest = 0
		}
		if number < lowest || number > highest {
			return fmt.Errorf("%d is outside the parameter's range, %d to %d", number, lowest, highest)
		}
	}
	for i := range dst {
		dst[i] = byte(number >> (8 * i))
	}
	return nil
}
