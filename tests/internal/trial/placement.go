package trial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Placement is where in memory a call's arrays lie.
type Placement string

// The placements. Guard bytes show a stray write, and a stray read that reaches a result. A fence shows any access:
// it is a page that faults on the CPU, and the end of an allocation on the AMD emulator.
const (
	Guarded     Placement = "between guard bytes"
	Misaligned  Placement = "misaligned, between guard bytes"
	BeforeFence Placement = "just before a fence"
	AfterFence  Placement = "just after a fence"
)

// Placements lists them all.
var Placements = []Placement{Guarded, BeforeFence, Misaligned, AfterFence}

const (
	guardSize = 4096
	// filler is NaN in every float type. Outputs start as it too, so an element that is not written shows.
	filler = 0xff
)

// placed is an array inside a larger block of a device's memory.
type placed struct {
	name        string
	isInput     bool
	block, view *ndarray.NDArray
	offset      int
	before      []byte // what the block held
	unmap       func() error
}

func (p Placement) place(ctx context.Context, device ndarray.Device, name string, like *ndarray.NDArray, isInput bool) (*placed, error) {
	a := &placed{name: name, isInput: isInput, unmap: func() error { return nil }}
	a.offset = map[Placement]int{Guarded: guardSize, Misaligned: guardSize + like.DType().Size()}[p]
	a.before = bytes.Repeat([]byte{filler}, like.ByteSize()+2*a.offset)
	data, err := like.Bytes()
	if err != nil {
		return nil, err
	}
	if isInput {
		copy(a.before[a.offset:], data)
	}
	contents, err := ndarray.FromSlice(a.before, len(a.before))
	if err != nil {
		return nil, err
	}

	if device.Kind == ndarray.CPU && a.offset == 0 {
		var memory []byte
		if memory, a.unmap, err = fenced(len(a.before), p == BeforeFence); err == nil {
			a.block, err = ndarray.FromSlice(memory, len(memory))
		}
	} else {
		a.block, err = ndarray.NewOn(device, ndarray.Uint8, len(a.before))
	}
	if err != nil {
		return nil, err
	}
	if a.view, err = a.block.View(a.offset, like.DType(), like.Shape()...); err != nil {
		return nil, err
	}
	return a, ndarray.Copy(ctx, a.block, contents)
}

// read returns the array's elements, or an error if anything changed that must not.
func (a *placed) read(ctx context.Context) (*ndarray.NDArray, error) {
	host, err := a.block.To(ctx, ndarray.Device{})
	if err != nil {
		return nil, err
	}
	after, err := host.Bytes()
	if err != nil {
		return nil, err
	}
	for i := range after {
		if at := i - a.offset; after[i] != a.before[i] && (a.isInput || at < 0 || at >= a.view.ByteSize()) {
			return nil, fmt.Errorf("byte %d was overwritten; the array has %d", at, a.view.ByteSize())
		}
	}
	elements := slices.Clone(after[a.offset:][:a.view.ByteSize()])
	if a.view.DType() == ndarray.Bool && slices.ContainsFunc(elements, func(b byte) bool { return b > 1 && b != filler }) {
		return nil, errors.New("a bool is neither 0 nor 1")
	}
	return ndarray.FromBytes(a.view.DType(), elements, a.view.Shape()...)
}

func (a *placed) close() error { return errors.Join(a.block.Close(), a.unmap()) }
