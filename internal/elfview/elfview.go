// Package elfview reads 64-bit little-endian ELF files that are held in memory and not trusted.
// Unlike debug/elf, it takes time and memory in proportion to the file, whatever the file claims.
package elfview

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// File is an ELF file whose sections and segments all lie inside it.
type File struct {
	Header   elf.Header64
	Sections []Section
	Segments []Segment
	// Size is where the last part of the file ends. The data given to Parse may go on.
	Size int

	data []byte
}

// Section is a section and its bytes in the file.
type Section struct {
	elf.Section64
	Name string
	Data []byte
}

// Segment is a program header and its bytes in the file.
type Segment struct {
	elf.Prog64
	Data []byte
}

// Symbol is an entry of a symbol table.
type Symbol struct {
	elf.Sym64
	Name string
}

// Is reports whether data starts as an ELF file does.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(elf.ELFMAG)) }

// Parse reads the headers. The result refers to data.
func Parse(data []byte) (*File, error) {
	if !Is(data) {
		return nil, errors.New("not an ELF file")
	}
	f := &File{data: data}
	var err error
	if f.Size, err = binary.Decode(data, binary.LittleEndian, &f.Header); err != nil {
		return nil, errors.New("the ELF header is cut short")
	}
	if elf.Class(data[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(data[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, errors.New("not a 64-bit little-endian ELF file")
	}
	if err := f.readSegments(); err != nil {
		return nil, err
	}
	if err := f.readSections(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) part(what string, offset, size uint64) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	if total := uint64(len(f.data)); offset > total || size > total-offset {
		return nil, fmt.Errorf("the ELF file is damaged or cut short: %s takes %d bytes from byte %d, of %d in all",
			what, size, offset, total)
	}
	f.Size = max(f.Size, int(offset+size))
	return f.data[offset : offset+size : offset+size], nil
}

func table[T any](f *File, what string, offset, count, entrySize uint64) ([]T, error) {
	if count == 0 {
		return nil, nil
	}
	if want := binary.Size(new(T)); entrySize != uint64(want) {
		return nil, fmt.Errorf("the ELF file is damaged: %s has entries of %d bytes, not %d", what, entrySize, want)
	}
	data, err := f.part(what, offset, count*entrySize)
	if err != nil {
		return nil, err
	}
	entries := make([]T, count)
	_, err = binary.Decode(data, binary.LittleEndian, entries)
	return entries, err
}

func (f *File) readSegments() error {
	h := &f.Header
	headers, err := table[elf.Prog64](f, "the segment table", h.Phoff, uint64(h.Phnum), uint64(h.Phentsize))
	if err != nil {
		return err
	}
	for _, header := range headers {
		data, err := f.part("a segment", header.Off, header.Filesz)
		if err != nil {
			return err
		}
		f.Segments = append(f.Segments, Segment{header, data})
	}
	return nil
}

func (f *File) readSections() error {
	h := &f.Header
	headers, err := table[elf.Section64](f, "the section table", h.Shoff, uint64(h.Shnum), uint64(h.Shentsize))
	if err != nil || len(headers) == 0 {
		return err
	}
	f.Sections = make([]Section, len(headers))
	for i, header := range headers {
		f.Sections[i].Section64 = header
		if elf.SectionType(header.Type) == elf.SHT_NOBITS {
			continue
		}
		if f.Sections[i].Data, err = f.part("a section", header.Off, header.Size); err != nil {
			return err
		}
	}
	names, err := f.stringTable(uint32(h.Shstrndx))
	if err != nil {
		return err
	}
	for i, header := range headers {
		if f.Sections[i].Name, err = names.at(header.Name); err != nil {
			return err
		}
	}
	return nil
}

// Section returns the first section with this name, or nil.
func (f *File) Section(name string) *Section {
	for i := range f.Sections {
		if f.Sections[i].Name == name {
			return &f.Sections[i]
		}
	}
	return nil
}

// Symbols returns the first table of this type, SHT_DYNSYM or SHT_SYMTAB, without its null entry.
func (f *File) Symbols(kind elf.SectionType) ([]Symbol, error) {
	for _, section := range f.Sections {
		if elf.SectionType(section.Type) != kind || section.Size < elf.Sym64Size {
			continue
		}
		entries, err := table[elf.Sym64](f, "the symbol table", section.Off, section.Size/elf.Sym64Size, section.Entsize)
		if err != nil {
			return nil, err
		}
		names, err := f.stringTable(section.Link)
		if err != nil {
			return nil, err
		}
		symbols := make([]Symbol, len(entries)-1)
		for i, entry := range entries[1:] {
			symbols[i].Sym64 = entry
			if symbols[i].Name, err = names.at(entry.Name); err != nil {
				return nil, err
			}
		}
		return symbols, nil
	}
	return nil, nil
}

// Loaded returns the size bytes that a loader would put at address, if the file holds them all.
func (f *File) Loaded(address, size uint64) ([]byte, bool) {
	for _, segment := range f.Segments {
		start := address - segment.Vaddr
		if elf.ProgType(segment.Type) == elf.PT_LOAD && address >= segment.Vaddr &&
			start <= segment.Filesz && size <= segment.Filesz-start {
			return segment.Data[start : start+size], true
		}
	}
	return nil, false
}

type stringTable struct {
	text string
	// Names may share bytes, so a small file could otherwise spell gigabytes of them.
	budget int
}

func (f *File) stringTable(index uint32) (*stringTable, error) {
	if uint64(index) >= uint64(len(f.Sections)) {
		return nil, fmt.Errorf("the ELF file is damaged: it has no section %d to hold its names", index)
	}
	return &stringTable{text: string(f.Sections[index].Data), budget: 16 * len(f.data)}, nil
}

func (t *stringTable) at(offset uint32) (string, error) {
	if uint64(offset) <= uint64(len(t.text)) {
		name, _, ended := strings.Cut(t.text[offset:], "\x00")
		if t.budget -= len(name); ended && t.budget >= 0 {
			return name, nil
		}
	}
	return "", fmt.Errorf("the ELF file is damaged: the name at %d of its string table is not valid", offset)
}
