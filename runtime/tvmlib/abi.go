package tvmlib

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
)

// cell is a TVMFFIAny. The classic ABI has the same bits, and keeps the tags in an array of their own.
type cell struct {
	tag    int32
	length uint32 // of a string short enough to be the bits
	bits   uint64
}

// byteArray is what a cell of bytes points to.
type byteArray struct {
	data *byte
	size uintptr
}

// The tags that never changed.
const (
	tagDType  = 5
	tagDevice = 6
	tagTensor = 7
)

// tags are the others. One that an ABI lacks is negative.
type tags struct {
	none, integer, boolean, float, pointer, text, bytes, shortText int32
	// sentBoolean is how a bool is sent: every classic release takes an integer, but only the last few a bool.
	sentBoolean int32
}

// abi is how the libraries of some TVM releases are called.
type abi struct {
	tags
	classic   bool   // tags travel apart from values
	prefix    string // of a function's symbol
	alignment uintptr
	bools     []dltensor.DType // the dtypes that a bool array may have to be, the likeliest first
}

var (
	classicTags = tags{none: 4, integer: 0, boolean: 15, float: 2, pointer: 3, text: 11, bytes: 12, shortText: -1, sentBoolean: 0}
	ffiTags     = tags{none: 0, integer: 1, boolean: 2, float: 3, pointer: 4, text: 8, bytes: 9, shortText: 11, sentBoolean: 2}
	newBool     = dltensor.DTypeOf(ndarray.Bool)

	// Only v0.7 to v0.9 assume 128 bytes, but a classic library does not say which it is.
	classicABI = abi{tags: classicTags, classic: true, alignment: 128, bools: []dltensor.DType{dltensor.OldBool}}
	// v0.21.
	hybridABI = abi{tags: ffiTags, alignment: 64, bools: []dltensor.DType{dltensor.OldBool}}
	// v0.22 and v0.23, which differ only in bool.
	earlyFFIABI = abi{tags: ffiTags, prefix: ffiPrefix, alignment: 64, bools: []dltensor.DType{newBool, dltensor.OldBool}}
	ffiABI      = abi{tags: ffiTags, prefix: ffiPrefix, alignment: 64, bools: []dltensor.DType{newBool}}
)

// encodeScalar converts the values that need no memory to point to.
func (a *abi) encodeScalar(v packed.Value) (cell, error) {
	switch held := v.Any().(type) {
	case nil:
		return cell{tag: a.none}, nil
	case bool:
		if held {
			return cell{tag: a.sentBoolean, bits: 1}, nil
		}
		return cell{tag: a.sentBoolean}, nil
	case int64:
		return cell{tag: a.integer, bits: uint64(held)}, nil
	case float64:
		return cell{tag: a.float, bits: math.Float64bits(held)}, nil
	case ndarray.DType:
		t := dltensor.DTypeOf(held)
		if held == ndarray.Bool {
			t = a.bools[0]
		}
		return cell{tag: tagDType, bits: uint64(t.Code) | uint64(t.Bits)<<8 | uint64(t.Lanes)<<16}, nil
	case ndarray.Device:
		d := dltensor.DeviceOf(held)
		return cell{tag: tagDevice, bits: uint64(uint32(d.Type)) | uint64(uint32(d.ID))<<32}, nil
	}
	return cell{}, fmt.Errorf("%v cannot be given to a TVM library here", v.Kind())
}

// decode converts a value from the library. Text is copied; an array is a view, to be closed after use.
func (f *frame) decode(c cell) (packed.Value, error) {
	switch a := f.library.abi; c.tag {
	case a.none:
		return packed.Value{}, nil
	case a.boolean:
		return packed.Bool(c.bits != 0), nil
	case a.integer, a.pointer:
		return packed.Int(int64(c.bits)), nil
	case a.float:
		return packed.Float(math.Float64frombits(c.bits)), nil
	case a.text:
		return packed.String(dl.String(uintptr(c.bits))), nil
	case a.shortText:
		return packed.String(string(binary.LittleEndian.AppendUint64(nil, c.bits)[:min(c.length, 7)])), nil
	case a.bytes:
		held := (*byteArray)(hostmem.Pointer(uintptr(c.bits)))
		return packed.Bytes(slices.Clone(unsafe.Slice(held.data, held.size))), nil
	case tagDType:
		dtype, err := dltensor.DType{Code: uint8(c.bits), Bits: uint8(c.bits >> 8), Lanes: uint16(c.bits >> 16)}.Element()
		return packed.DType(dtype), err
	case tagDevice:
		device, err := f.device(dltensor.Device{Type: int32(c.bits), ID: int32(c.bits >> 32)})
		return packed.Device(device), err
	case tagTensor:
		tensor := (*dltensor.Tensor)(hostmem.Pointer(uintptr(c.bits)))
		device, err := f.device(tensor.Device)
		if err != nil {
			return packed.Value{}, err
		}
		array, err := tensor.Array(device, nil)
		return packed.Array(array), err
	}
	return packed.Value{}, fmt.Errorf("a value of TVM's type %d is an object of its C++ runtime, which Go cannot hold", c.tag)
}
