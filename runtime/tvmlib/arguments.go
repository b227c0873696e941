package tvmlib

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
)

// arguments are one call's values as the library takes them, and the memory that they point to.
type arguments struct {
	cells  []cell
	arrays []arrayArgument
	pinner runtime.Pinner
}

type arrayArgument struct {
	given  *ndarray.NDArray
	passed *ndarray.NDArray // given itself, or an aligned copy
	tensor *dltensor.Tensor
}

// pin keeps *p in place until release, and returns its address.
func pin[T any](a *arguments, p *T) uintptr {
	if p != nil {
		a.pinner.Pin(p)
	}
	return uintptr(unsafe.Pointer(p))
}

func (a *arguments) release() {
	a.pinner.Unpin()
	for _, array := range a.arrays {
		array.given.Release()
	}
}

func (a *arguments) encode(f *frame, values []packed.Value) (err error) {
	a.cells = make([]cell, len(values), len(values)+1) // never a null pointer
	for i, v := range values {
		if a.cells[i], err = a.encodeOne(f, v); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	return nil
}

func (a *arguments) encodeOne(f *frame, v packed.Value) (cell, error) {
	abi := f.library.abi
	switch held := v.Any().(type) {
	case nil:
		if abi.classic {
			return cell{}, errors.New("it is nil, which a library of the classic ABI may take for an array and read")
		}
	case *ndarray.NDArray:
		tensor, err := a.addArray(f, held)
		return cell{tag: tagTensor, bits: uint64(pin(a, tensor))}, err
	case string:
		if strings.ContainsRune(held, 0) {
			return cell{}, errors.New("a string for C cannot hold a NUL: pass bytes")
		}
		return cell{tag: abi.text, bits: uint64(pin(a, &append([]byte(held), 0)[0]))}, nil
	case []byte:
		described := &byteArray{data: unsafe.SliceData(held), size: uintptr(len(held))}
		pin(a, described.data)
		return cell{tag: abi.bytes, bits: uint64(pin(a, described))}, nil
	}
	return abi.encodeScalar(v)
}

func (a *arguments) addArray(f *frame, given *ndarray.NDArray) (*dltensor.Tensor, error) {
	if err := f.useDevice(given.Device()); err != nil {
		return nil, err
	}
	passed, err := a.acquireAligned(f, given)
	if err != nil {
		return nil, err
	}
	tensor := dltensor.Describe(passed, make([]int64, 2*passed.Rank()+1))
	if passed.DType() == ndarray.Bool {
		tensor.DType = f.library.abi.bools[0]
	}
	pin(a, tensor.Shape)
	if host, err := passed.Bytes(); err == nil && len(host) > 0 {
		pin(a, &host[0])
	}
	a.arrays = append(a.arrays, arrayArgument{given: given, passed: passed, tensor: &tensor})
	return &tensor, nil
}

// acquireAligned acquires given, and returns it or, if TVM's code would fault on its address, a copy.
func (a *arguments) acquireAligned(f *frame, given *ndarray.NDArray) (passed *ndarray.NDArray, err error) {
	if err := given.Acquire(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			given.Release()
		}
	}()
	aligned := given.Address()%f.library.abi.alignment == 0
	for _, earlier := range a.arrays {
		switch {
		case !earlier.given.Overlaps(given) || aligned && earlier.passed == earlier.given:
		case earlier.given.Address() == given.Address() && earlier.given.ByteSize() == given.ByteSize():
			return earlier.passed.View(0, given.DType(), given.Shape()...)
		default:
			return nil, errors.New("it overlaps part of another array, and one of them must be copied to align it: allocate them with ndarray.New")
		}
	}
	if aligned || given.Len() == 0 {
		return given, nil
	}
	memory, err := f.session.alloc(given.Device(), given.ByteSize())
	if err != nil {
		return nil, err
	}
	if passed, err = memory.View(0, given.DType(), given.Shape()...); err != nil {
		return nil, err
	}
	return passed, ndarray.Copy(f.ctx, passed, given)
}

// copyBack returns what the library wrote to copies. Nothing says which arrays are outputs, so on the CPU
// one that did not change is left alone: other goroutines may be reading it.
func (a *arguments) copyBack(ctx context.Context) error {
	for _, array := range a.arrays {
		if array.passed == array.given {
			continue
		}
		before, err := array.given.Bytes()
		if after, _ := array.passed.Bytes(); err == nil && bytes.Equal(before, after) {
			continue
		}
		if err := ndarray.Copy(ctx, array.given, array.passed); err != nil {
			return err
		}
	}
	return nil
}

func (a *arguments) hasBools() bool {
	return slices.ContainsFunc(a.arrays, func(array arrayArgument) bool { return array.given.DType() == ndarray.Bool })
}

func (a *arguments) spellBools(dtype dltensor.DType) {
	for _, array := range a.arrays {
		if array.given.DType() == ndarray.Bool {
			array.tensor.DType = dtype
		}
	}
}
