// Package machine runs code objects for gfx942, gfx90a, gfx1100 and gfx1201 on the CPU.
//
// Code is translated to closures a block at a time, when a wave first reaches it. The waves of a workgroup take
// turns on one goroutine, and workgroups are spread over several. Nothing of timing or caches is modelled, but code that
// depends on timing is found out: see counters.go, races.go and barrier.go.
package machine

import (
	"errors"
	"fmt"
	"sync"

	"github.com/trivet/trivet/internal/amdgpu/isa"
	"github.com/trivet/trivet/internal/hostmem"
)

// The limits of the device.
const (
	MemorySize   = 8 << 30
	MaxLDS       = 64 << 10
	MaxBlockSize = 1024
	// maxScratch is the hardware's limit for one work-item.
	maxScratch = 128 << 10
)

// ErrOutOfMemory is wrapped by the error of an allocation that does not fit.
var ErrOutOfMemory = errors.New("out of device memory")

// Machine is one device. It is safe for concurrent use.
type Machine struct {
	// IgnoresHazards turns off the checks that fail with [ErrHazard]. It is set before any launch.
	IgnoresHazards bool

	processor isa.Processor
	atomics   sync.Mutex // held by an atomic instruction

	mutex       sync.RWMutex
	allocations map[uint64]window // by slot
	code, data  slotRange
	used        int64
}

// New returns a device with the named processor, and empty memory.
func New(processor string) (*Machine, error) {
	p, err := isa.ParseProcessor(processor)
	if err != nil {
		return nil, err
	}
	return &Machine{processor: p, allocations: map[uint64]window{}, code: slotRange{first: 1, count: lowSlots - 1}, data: slotRange{first: lowSlots, count: slots - lowSlots}}, nil
}

// Each allocation has a slot of addresses to itself and starts in the middle of it, so a stray
// access reaches no other buffer and can be described by its distance from the one it missed.
const (
	slotBits = 35
	slots    = sharedAperture >> slotBits
	lowSlots = 1 << (47 - slotBits) // whose addresses stay the same when their 48 bits are extended with a sign
)

func slotOf(address uint64) uint64 { return address >> slotBits }

// slotRange gives out slots in turn. One comes round again only after all the others, so a use after Free is caught.
type slotRange struct{ first, count, next uint64 }

// Alloc returns the address of size bytes, which read as NaN until they are written.
func (m *Machine) Alloc(size int) (uint64, error) { return m.allocIn(&m.data, size) }

// allocCode minds that gfx12's program counter has 48 bits.
func (m *Machine) allocCode(size int) (uint64, error) {
	if m.processor == isa.GFX1201 {
		return m.allocIn(&m.code, size)
	}
	return m.Alloc(size)
}

func (m *Machine) allocIn(r *slotRange, size int) (uint64, error) {
	if err := m.reserve(size); err != nil {
		return 0, err
	}
	data := make([]byte, size)
	fillWithPoison(data)

	m.mutex.Lock()
	defer m.mutex.Unlock()
	for range r.count {
		slot := r.first + r.next
		r.next = (r.next + 1) % r.count
		if _, taken := m.allocations[slot]; !taken {
			address := slot<<slotBits + 1<<(slotBits-1)
			m.allocations[slot] = window{base: address, data: data}
			return address, nil
		}
	}
	m.used -= int64(size)
	return 0, fmt.Errorf("%w: %d modules or buffers are in use, which is the limit", ErrOutOfMemory, r.count)
}

func (m *Machine) reserve(size int) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if size < 0 || int64(size) > MemorySize-m.used {
		return fmt.Errorf("%w: %d bytes were asked for, and %d are free", ErrOutOfMemory, size, MemorySize-m.used)
	}
	if err := hostmem.Check(size); err != nil {
		return fmt.Errorf("%w: %w", ErrOutOfMemory, err)
	}
	m.used += int64(size)
	return nil
}

func fillWithPoison(data []byte) {
	for done := copy(data, little.AppendUint32(nil, poison)); done < len(data); done *= 2 {
		copy(data[done:], data[:done])
	}
}

// Free releases what Alloc returned.
func (m *Machine) Free(address uint64) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	found, ok := m.allocations[slotOf(address)]
	if !ok || found.base != address {
		return fmt.Errorf("free %#x: no buffer starts there", address)
	}
	delete(m.allocations, slotOf(address))
	m.used -= int64(len(found.data))
	return nil
}

// Bytes returns device memory itself, not a copy.
func (m *Machine) Bytes(address uint64, size int) ([]byte, error) {
	data, err := m.allocationAt(address).slice(address, size)
	if err != nil {
		return nil, fmt.Errorf("the host accesses %w", err)
	}
	return data[:size:size], nil
}

// allocationAt returns the zero window if the address's slot is empty.
func (m *Machine) allocationAt(address uint64) window {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	return m.allocations[slotOf(address)]
}

// slice returns the window's memory from an address on, if that is at least size bytes.
func (w window) slice(address uint64, size int) ([]byte, error) {
	offset := int64(address - w.base)
	switch {
	case w.base == 0:
		return nil, fmt.Errorf("%d bytes at address %#x, which is in no buffer", size, address)
	case offset < 0 || size < 0 || int64(size) > int64(len(w.data))-offset:
		return nil, fmt.Errorf("%d bytes at offset %d of a buffer of %d", size, offset, len(w.data))
	}
	return w.data[offset:], nil
}
