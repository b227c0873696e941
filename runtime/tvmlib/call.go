package tvmlib

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"unsafe"

	"github.com/trivet/trivet/runtime/packed"
)

// call runs the library's function at address. Its GPU work is complete on return, unless ctx carries a stream.
func (l *library) call(ctx context.Context, address uintptr, values []packed.Value) (result packed.Value, err error) {
	f := &frame{library: l, ctx: ctx}
	leave, err := f.admit()
	if err != nil {
		return result, err
	}
	defer leave()
	var args arguments
	defer args.release()
	f.session = l.beginSession(ctx)
	defer func() {
		f.releaseThread() // before waiting for a GPU
		err = cmp.Or(err, l.endSession(f.session))
	}()

	if err := args.encode(f, values); err != nil {
		return result, err
	}
	returned, err := f.invoke(address, &args)
	// Arguments are checked before anything is done, so another spelling of bool is safe to try.
	for _, dtype := range l.abi.bools[1:] {
		if err != nil && !f.served && args.hasBools() && strings.Contains(err.Error(), "dtype") {
			args.spellBools(dtype)
			if second, secondErr := f.invoke(address, &args); secondErr == nil || f.served {
				returned, err = second, secondErr
			}
		}
	}
	if err != nil {
		return result, err
	}
	if err := args.copyBack(f.ctx); err != nil {
		return result, err
	}
	if returned.tag == tagTensor {
		return result, errors.New("it returned a tensor whose memory nothing owns: pass the output as an argument")
	}
	return f.decode(returned)
}

func (f *frame) invoke(address uintptr, args *arguments) (cell, error) {
	count, returned := uintptr(len(args.cells)), &cell{tag: f.library.abi.none}
	if !f.library.abi.classic {
		err := f.run(address, 0, pin(args, unsafe.SliceData(args.cells)), count, pin(args, returned))
		return *returned, err
	}
	bits, tags := make([]uint64, count+1), make([]int32, count+1)
	for i, c := range args.cells {
		bits[i], tags[i] = c.bits, c.tag
	}
	err := f.run(address, pin(args, &bits[0]), pin(args, &tags[0]), count, pin(args, &returned.bits), pin(args, &returned.tag), 0)
	return *returned, err
}
