// Package codeobject reads AMD GPU machine code as compilers deliver it: code objects (.hsaco),
// offload bundles, plain or compressed, and the fat binaries inside host libraries. It also matches
// code to devices by AMD's rules, and writes plain bundles.
//
// It needs no ROCm and runs nothing, and its input need not be trusted. What it returns refers to
// the bytes it was given, which must not change afterwards.
package codeobject

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/safepack"
)

// CodeObject is machine code for one target: an AMDGPU ELF shared object.
type CodeObject struct {
	Version int // 3 to 6
	Target  Target
	// GenericVersion is the version of a generic target, and otherwise 0.
	GenericVersion int
	Kernels        []Kernel
	// Undefined lists the symbols that the code needs and does not define.
	Undefined []string
	Data      []byte // the ELF file
}

const (
	osABIHSA     = 64
	metadataNote = 32
	// maxSegments is far above the ten or so that linkers write.
	maxSegments = 256
)

// Parse reads one bare code object. [Read] takes bundles and host libraries too.
func Parse(data []byte) (*CodeObject, error) {
	object, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("read AMD code object: %w", err)
	}
	return object, nil
}

func parse(data []byte) (*CodeObject, error) {
	file, err := elfview.Parse(data)
	if err != nil {
		return nil, err
	}
	version, err := versionOf(file)
	if err != nil {
		return nil, err
	}
	note, err := findMetadata(file)
	if err != nil {
		return nil, err
	}
	metadata, err := decodeMetadata(note)
	if err != nil {
		return nil, fmt.Errorf("the metadata is damaged: %w", err)
	}
	flags := file.Header.Flags
	object := &CodeObject{Version: version, Target: targetOf(version, flags), Kernels: metadata.Kernels, Data: data[:file.Size]}
	if object.Target.Processor == "" {
		if object.Target, err = ParseTarget(metadata.Target); err != nil {
			return nil, fmt.Errorf("processor number %#x is unknown, and in the metadata %w", uint8(flags), err)
		}
	}
	if version >= 6 {
		object.GenericVersion = int(flags >> 24)
	}
	return object, object.link(file)
}

func versionOf(file *elfview.File) (int, error) {
	header := &file.Header
	version := int(header.Ident[elf.EI_ABIVERSION]) + 2
	switch {
	case elf.Machine(header.Machine) != elf.EM_AMDGPU:
		return 0, fmt.Errorf("the ELF file is for %v, not for an AMD GPU", elf.Machine(header.Machine))
	case header.Ident[elf.EI_OSABI] != osABIHSA:
		return 0, fmt.Errorf("the code is for OS ABI %d, not HSA: compile it for amdgcn-amd-amdhsa", header.Ident[elf.EI_OSABI])
	case version == 2:
		return 0, errors.New("this is code object v2, which is obsolete: compile it again with -mcode-object-version=5")
	case version > 6:
		return 0, fmt.Errorf("this is code object v%d, and v3 to v6 are known: compile it with -mcode-object-version=5", version)
	case elf.Type(header.Type) != elf.ET_DYN:
		return 0, fmt.Errorf("the code is of type %v, not a shared object: link it with ld.lld -shared", elf.Type(header.Type))
	case len(file.Segments) > maxSegments:
		return 0, fmt.Errorf("the code has %d segments, and the limit is %d", len(file.Segments), maxSegments)
	}
	return version, nil
}

func findMetadata(file *elfview.File) ([]byte, error) {
	const headerSize = 12
	padded := func(n uint64) uint64 { return (n + 3) &^ 3 }
	for _, segment := range file.Segments {
		if elf.ProgType(segment.Type) != elf.PT_NOTE {
			continue
		}
		for notes := segment.Data; len(notes) >= headerSize; {
			nameSize, bodySize := uint64(binary.LittleEndian.Uint32(notes)), uint64(binary.LittleEndian.Uint32(notes[4:]))
			body := headerSize + padded(nameSize)
			if body+bodySize > uint64(len(notes)) {
				return nil, errors.New("a note is damaged: it is longer than its segment")
			}
			name := bytes.TrimRight(notes[headerSize:body], "\x00")
			if binary.LittleEndian.Uint32(notes[8:]) == metadataNote && string(name) == "AMDGPU" {
				return notes[body : body+bodySize], nil
			}
			notes = notes[min(body+padded(bodySize), uint64(len(notes))):]
		}
	}
	return nil, errors.New("the code has no AMDGPU metadata note")
}

type metadata struct {
	Target  string   `msgpack:"amdhsa.target"`
	Kernels []Kernel `msgpack:"amdhsa.kernels"`
}

// decodeMetadata counts before it decodes, because one byte can spell an empty kernel.
func decodeMetadata(note []byte) (*metadata, error) {
	const smallestRecord = 16
	var kernels struct {
		List []struct{} `msgpack:"amdhsa.kernels"`
	}
	if err := safepack.Unmarshal(note, &kernels); err != nil {
		return nil, err
	}
	if len(kernels.List) > len(note)/smallestRecord {
		return nil, fmt.Errorf("%d bytes cannot describe %d kernels", len(note), len(kernels.List))
	}
	decoded := new(metadata)
	return decoded, safepack.Unmarshal(note, decoded)
}

// link finds each kernel's descriptor and first instruction.
func (c *CodeObject) link(file *elfview.File) error {
	symbols, err := file.Symbols(elf.SHT_DYNSYM)
	if err != nil {
		return err
	}
	addresses := make(map[string]uint64, len(symbols))
	for _, symbol := range symbols {
		if elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF {
			addresses[symbol.Name] = symbol.Value
		} else if elf.ST_BIND(symbol.Info) != elf.STB_WEAK {
			c.Undefined = append(c.Undefined, symbol.Name)
		}
	}
	for i := range c.Kernels {
		kernel := &c.Kernels[i]
		if err := kernel.checkArgs(); err != nil {
			return fmt.Errorf("the metadata of kernel %q is damaged: %w", kernel.Name, err)
		}
		address, defined := addresses[kernel.Symbol]
		descriptor, inside := file.Loaded(address, descriptorSize)
		if !defined || !inside {
			return fmt.Errorf("kernel %q is damaged: the file does not hold its descriptor %q", kernel.Name, kernel.Symbol)
		}
		kernel.Descriptor = decodeDescriptor(descriptor)
		kernel.Entry = address + uint64(kernel.Descriptor.EntryOffset)
		if _, inside := file.Loaded(kernel.Entry, 4); !inside {
			return fmt.Errorf("kernel %q is damaged: it starts at %#x, outside the code", kernel.Name, kernel.Entry)
		}
	}
	return nil
}

// Kernel returns the kernel with this name, or nil.
func (c *CodeObject) Kernel(name string) *Kernel {
	for i := range c.Kernels {
		if c.Kernels[i].Name == name {
			return &c.Kernels[i]
		}
	}
	return nil
}

// Fits reports whether the code runs on device.
func (c *CodeObject) Fits(device Target) bool {
	return c.Target.Fits(device) && (!c.Target.Generic() || c.GenericVersion >= 1)
}
