package tvmlib

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/dltensor"
)

// services are the functions of TVM's runtime that compiled code calls, each with its C signature.
var services = map[string]any{
	"TVMBackendAllocWorkspace":      allocWorkspace,
	"TVMBackendFreeWorkspace":       freeWorkspace,
	"TVMBackendParallelLaunch":      parallelLaunch,
	"TVMBackendParallelBarrier":     parallelBarrier,
	"TVMBackendGetFuncFromEnv":      lookupFunction,
	"TVMFFIEnvModLookupFromImports": lookupFunction,
	"TVMFFIHandleInitOnce":          initHandleOnce,
	"TVMFuncCall":                   callClassic,
	"TVMFFIFunctionCall":            callFFI,
	"TVMAPISetLastError":            raiseMessage,
	"TVMFFIErrorSetRaisedFromCStr":  raiseKind,
	raiseParts:                      raiseKindInParts,
}

// serviceAddresses are made once, since a process can make only so many callbacks.
var serviceAddresses = sync.OnceValue(func() map[string]uintptr {
	addresses := make(map[string]uintptr, len(services))
	for name, service := range services {
		addresses[name] = dl.NewCallback(service)
	}
	return addresses
})

func allocWorkspace(deviceType, id int32, size uint64, _, _ int32) (address uintptr) {
	serve(func(f *frame) error {
		device, err := f.device(dltensor.Device{Type: deviceType, ID: id})
		if err != nil {
			return err
		}
		memory, err := f.session.alloc(device, int(min(size, math.MaxInt)))
		if err == nil {
			address = memory.Address()
		}
		return err
	})
	return address
}

func freeWorkspace(deviceType, id int32, address uintptr) int32 {
	return serve(func(f *frame) error {
		device, err := f.device(dltensor.Device{Type: deviceType, ID: id})
		if err != nil {
			return err
		}
		return f.session.free(device, address)
	})
}

func parallelLaunch(task, data uintptr, tasks int32) int32 {
	return serve(func(f *frame) error { return f.launch(task, data, int(tasks)) })
}

func parallelBarrier(_ int32, _ uintptr) int32 {
	return serve(func(f *frame) error { return f.team.barrier() })
}

func lookupFunction(_, name uintptr, handle *uintptr) int32 {
	return serve(func(f *frame) (err error) {
		*handle, err = f.library.lookup(dl.String(name))
		return err
	})
}

func initHandleOnce(slot *atomic.Uintptr, initialize uintptr) int32 {
	if slot.Load() != 0 {
		return 0
	}
	return serve(func(f *frame) error {
		f.library.callees.initMutex.Lock()
		defer f.library.callees.initMutex.Unlock()
		if slot.Load() != 0 {
			return nil
		}
		var memory arguments
		defer memory.release()
		handle := new(uintptr)
		err := f.run(initialize, pin(&memory, handle))
		if err == nil {
			slot.Store(*handle)
		}
		return err
	})
}

func callClassic(handle uintptr, bits *uint64, tags *int32, count int32, resultBits *uint64, resultTag *int32) int32 {
	return serve(func(f *frame) error {
		cells := make([]cell, count)
		for i, tag := range unsafe.Slice(tags, count) {
			cells[i] = cell{tag: tag, bits: unsafe.Slice(bits, count)[i]}
		}
		result, err := f.callOut(handle, cells)
		*resultBits, *resultTag = result.bits, result.tag
		return err
	})
}

func callFFI(handle uintptr, cells *cell, count int32, result *cell) int32 {
	return serve(func(f *frame) (err error) {
		*result, err = f.callOut(handle, unsafe.Slice(cells, count))
		return err
	})
}

func raiseMessage(message uintptr) { raise(dl.String(message)) }

func raiseKind(kind, message uintptr) { raise(dl.String(kind) + ": " + dl.String(message)) }

func raiseKindInParts(kind uintptr, parts *uintptr, count int32) {
	var message strings.Builder
	for _, part := range unsafe.Slice(parts, count) {
		message.WriteString(dl.String(part))
	}
	raise(dl.String(kind) + ": " + message.String())
}
