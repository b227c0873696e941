package machine

import (
	"debug/elf"
	"fmt"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/amdgpu/isa"
	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// maxImage bounds the memory that a code object's segments may span.
const maxImage = 1 << 30

// Module is a code object in a machine's memory.
type Module struct {
	machine *Machine
	object  *codeobject.CodeObject
	image   uint64 // the address of the object's address zero
	text    window // a copy of the instructions, which kernels cannot overwrite

	mutex    sync.Mutex
	programs map[translator]*program
}

// Load places one bare code object in memory.
func (m *Machine) Load(code []byte) (*Module, error) {
	object, err := codeobject.Parse(code)
	if err != nil {
		return nil, err
	}
	if object.Target.Processor != m.processor.String() {
		return nil, fmt.Errorf("the code is for %v, and the emulated device is a %v", object.Target, m.processor)
	}
	if len(object.Undefined) > 0 {
		return nil, fmt.Errorf("the code uses the symbol %q and does not define it", object.Undefined[0])
	}
	file, err := elfview.Parse(code)
	if err != nil {
		return nil, err
	}
	segments := slices.DeleteFunc(slices.Clone(file.Segments), func(s elfview.Segment) bool { return elf.ProgType(s.Type) != elf.PT_LOAD })
	var size uint64
	for _, s := range segments {
		if s.Vaddr > maxImage || s.Memsz > maxImage-s.Vaddr || s.Filesz > s.Memsz {
			return nil, fmt.Errorf("a segment of %d bytes at %#x is damaged, or past the limit of %d", s.Memsz, s.Vaddr, maxImage)
		}
		size = max(size, s.Vaddr+s.Memsz)
	}

	module := &Module{machine: m, object: object, programs: map[translator]*program{}}
	if module.image, err = m.allocCode(int(size)); err != nil {
		return nil, err
	}
	image := m.allocationAt(module.image)
	clear(image.data)
	for _, s := range segments {
		copy(image.data[s.Vaddr:], s.Data)
		if elf.ProgFlag(s.Flags)&elf.PF_X != 0 {
			module.text = window{base: module.image + s.Vaddr, data: slices.Clone(s.Data)}
		}
	}
	if err := relocate(file, image); err != nil {
		_ = module.Unload() // just allocated
		return nil, err
	}
	return module, nil
}

// relocate fills in the addresses that the linker left to the loader: those of variables and functions kept in data.
func relocate(file *elfview.File, image window) error {
	const entrySize, absolute64, relative64 = 24, 3, 13
	section := file.Section(".rela.dyn")
	if section == nil {
		return nil
	}
	symbols, err := file.Symbols(elf.SHT_DYNSYM)
	if err != nil {
		return err
	}
	for entries := section.Data; len(entries) >= entrySize; entries = entries[entrySize:] {
		info, value := little.Uint64(entries[8:]), image.base+little.Uint64(entries[16:])
		switch kind, symbol := elf.R_TYPE64(info), int64(elf.R_SYM64(info)); {
		case kind == absolute64 && symbol >= 1 && symbol <= int64(len(symbols)):
			value += symbols[symbol-1].Value
		case kind != relative64:
			return fmt.Errorf("a relocation of type %d for symbol %d is not supported", kind, symbol)
		}
		place, err := image.slice(image.base+little.Uint64(entries), 8)
		if err != nil {
			return fmt.Errorf("a relocation is damaged: it writes %w", err)
		}
		little.PutUint64(place, value)
	}
	return nil
}

// Unload frees the module's memory.
func (m *Module) Unload() error { return m.machine.Free(m.image) }

// Kernel is an entry point of a module.
type Kernel struct {
	*codeobject.Kernel
	module  *Module
	program *program
}

// Kernel returns the kernel with the given name.
func (m *Module) Kernel(name string) (*Kernel, error) {
	info := m.object.Kernel(name)
	if info == nil {
		return nil, fmt.Errorf("the code has no kernel %q", name)
	}
	// RSRC1 has the rounding and denormal modes from bit 12, and the two flags at bits 21 and 23.
	rsrc1 := info.Descriptor.Rsrc1
	t := translator{processor: m.machine.processor, mode: rsrc1>>12&0xff | rsrc1>>21&1*modeClampNaN | rsrc1>>23&1*modeIEEE}
	if t.processor == isa.GFX1201 { // where those two bits mean something else
		t.mode = t.mode&^modeIEEE | modeClampNaN
	}
	if t.processor.IsRDNA() && info.Descriptor.Properties&codeobject.Wave32 == 0 {
		return nil, fmt.Errorf("kernel %q has waves of 64, and the emulated %v runs only those of 32: compile it without -mwavefrontsize64", name, t.processor)
	}
	if !supportsMode(t.mode) {
		return nil, fmt.Errorf("kernel %q: the floating-point mode %#x is not supported", name, t.mode)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.programs[t] == nil {
		m.programs[t] = newProgram(t, m.text)
	}
	return &Kernel{Kernel: info, module: m, program: m.programs[t]}, nil
}
