//go:build cgo && linux

package conv

/*
#include "binding.h"

// Go cannot call a function pointer.
typedef const conv_binding *binding;
static const char *explain(binding b, int status) { return b->explain(status); }
static conv_result open_handle(binding b, void **handle, uintptr_t stream) { return b->open(handle, stream); }
static void close_handle(binding b, void *handle) { b->close(handle); }
static conv_result describe(binding b, conv_plan *plan, conv_problem p) { return b->describe(plan, &p); }
static void forget(binding b, conv_plan plan) { b->forget(&plan); }
static conv_result search_bytes(binding b, conv_plan plan, size_t *bytes) { return b->search_bytes(&plan, bytes); }
static conv_result search(binding b, conv_plan plan, conv_buffers buffers, conv_choices *choices) {
  return b->search(&plan, buffers, choices);
}
static conv_result forward(binding b, conv_plan *plan, conv_buffers buffers, int algorithm) {
  return b->forward(plan, buffers, algorithm);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/ndarray"
)

func (l *Library) bind(files []string) error {
	library, err := dl.Open(files...)
	if err != nil {
		return fmt.Errorf("it is not installed, or %s must give its path: %w", l.Variable, err)
	}
	binding := C.binding(l.Binding)
	for _, symbol := range unsafe.Slice(binding.symbols, binding.symbol_count) {
		address, err := library.Symbol(C.GoString(symbol.name))
		if err != nil {
			return errors.Join(fmt.Errorf("the library lacks a function: %w", err), library.Close())
		}
		*symbol.address = hostmem.Pointer(address)
	}
	return nil
}

func failure(binding C.binding, result C.conv_result) error {
	if result.call == nil {
		return nil
	}
	return fmt.Errorf("%s: %s (%d)", C.GoString(result.call), C.GoString(C.explain(binding, result.status)), result.status)
}

type cHandle struct {
	binding C.binding
	pointer unsafe.Pointer
}

func (l *Library) open(stream uintptr) (handle, error) {
	h := &cHandle{binding: C.binding(l.Binding)}
	if err := failure(h.binding, C.open_handle(h.binding, &h.pointer, C.uintptr_t(stream))); err != nil {
		if h.pointer != nil {
			h.close()
		}
		return nil, err
	}
	return h, nil
}

func (h *cHandle) close() { C.close_handle(h.binding, h.pointer) }

func (h *cHandle) describe(p problem) (plan, error) {
	described := &cPlan{h.binding, C.conv_plan{handle: h.pointer, transposed: C.bool(p.transposed)}}
	err := failure(h.binding, C.describe(h.binding, &described.plan, C.conv_problem{
		transposed: C.bool(p.transposed), half: p.dtype == ndarray.Float16, groups: C.int(p.groups),
		padding: cPair(p.padding), stride: cPair(p.stride), dilation: cPair(p.dilation),
		x: cShape(p.x), w: cShape(p.w), y: cShape(p.y),
	}))
	if err != nil {
		described.forget()
		return nil, err
	}
	return described, nil
}

func cPair(v [2]int) [2]C.int  { return [2]C.int{C.int(v[0]), C.int(v[1])} }
func cShape(v [4]int) [4]C.int { return [4]C.int{C.int(v[0]), C.int(v[1]), C.int(v[2]), C.int(v[3])} }

func cBuffers(b buffers) C.conv_buffers {
	return C.conv_buffers{
		x: C.uintptr_t(b.x), w: C.uintptr_t(b.w), y: C.uintptr_t(b.y),
		workspace: C.uintptr_t(b.workspace), workspace_bytes: C.size_t(b.workspaceBytes),
	}
}

type cPlan struct {
	binding C.binding
	plan    C.conv_plan
}

func (p *cPlan) forget() { C.forget(p.binding, p.plan) }

func (p *cPlan) searchBytes() (int, error) {
	var bytes C.size_t
	err := failure(p.binding, C.search_bytes(p.binding, p.plan, &bytes))
	return int(bytes), err
}

func (p *cPlan) search(b buffers) ([]choice, error) {
	var found C.conv_choices
	if err := failure(p.binding, C.search(p.binding, p.plan, cBuffers(b), &found)); err != nil {
		return nil, err
	}
	choices := make([]choice, found.count)
	for i := range choices {
		choices[i] = choice{int(found.algorithm[i]), int(found.workspace_bytes[i])}
	}
	return choices, nil
}

func (p *cPlan) forward(b buffers, algorithm int) error {
	return failure(p.binding, C.forward(p.binding, &p.plan, cBuffers(b), C.int(algorithm)))
}
