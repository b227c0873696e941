package native

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/elfview"
)

// A model's code is a few megabytes, in four or five segments.
const maxImageBytes, maxSegments = 1 << 30, 64

// image is what a library puts in memory.
type image struct {
	segments  []elfview.Segment
	pages     []elf.ProgFlag    // the access to each
	functions map[string]uint64 // addresses
}

// linkerWork lists the dynamic entries that ask for what only a system's loader does.
var linkerWork = map[elf.DynTag]string{
	elf.DT_NEEDED: "imports",
	elf.DT_RELASZ: "relocations", elf.DT_RELSZ: "relocations", elf.DT_PLTRELSZ: "relocations", dtRelrSize: "relocations",
	elf.DT_INIT: "constructors", elf.DT_INIT_ARRAYSZ: "constructors", elf.DT_PREINIT_ARRAYSZ: "constructors",
	elf.DT_FINI: "destructors", elf.DT_FINI_ARRAYSZ: "destructors",
}

const dtRelrSize elf.DynTag = 35 // DT_RELRSZ, which debug/elf lacks

func notAlone(what string) error {
	return fmt.Errorf("the library has %s, and CPU code must stand alone: compile it again with Trivet, and no flag in CC that adds them", what)
}

func readImage(library []byte, pageSize uint64) (*image, error) {
	file, err := elfview.Parse(library)
	if err != nil {
		return nil, err
	}
	if elf.Type(file.Header.Type) != elf.ET_DYN {
		return nil, errors.New("CPU code must be an ELF shared library")
	}
	if len(file.Segments) > maxSegments {
		return nil, fmt.Errorf("the library has %d segments, and the limit is %d", len(file.Segments), maxSegments)
	}
	symbols, err := file.Symbols(elf.SHT_DYNSYM)
	if err != nil {
		return nil, err
	}
	if err := checkSymbols(symbols); err != nil {
		return nil, err
	}
	m := &image{functions: map[string]uint64{}}
	for _, segment := range file.Segments {
		switch elf.ProgType(segment.Type) {
		case elf.PT_LOAD:
			err = m.add(segment, pageSize)
		case elf.PT_DYNAMIC:
			err = checkDynamic(segment.Data)
		case elf.PT_TLS:
			err = notAlone("thread-local data")
		}
		if err != nil {
			return nil, err
		}
	}
	if len(m.pages) == 0 {
		return nil, errors.New("the library has nothing to load")
	}
	for _, symbol := range symbols {
		page := symbol.Value / pageSize
		if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && page < uint64(len(m.pages)) && m.pages[page]&elf.PF_X != 0 {
			m.functions[symbol.Name] = symbol.Value
		}
	}
	return m, nil
}

func checkSymbols(symbols []elfview.Symbol) error {
	for _, symbol := range symbols {
		if elf.SectionIndex(symbol.Shndx) == elf.SHN_UNDEF && symbol.Name != "" {
			return notAlone(fmt.Sprintf("imports, such as %q", symbol.Name))
		}
	}
	return nil
}

func checkDynamic(entries []byte) error {
	const entrySize = 16
	for ; len(entries) >= entrySize; entries = entries[entrySize:] {
		tag, value := elf.DynTag(binary.LittleEndian.Uint64(entries)), binary.LittleEndian.Uint64(entries[8:])
		if tag == elf.DT_NULL {
			break
		}
		if what := linkerWork[tag]; what != "" && value != 0 {
			return notAlone(what)
		}
	}
	return nil
}

func (m *image) add(segment elfview.Segment, pageSize uint64) error {
	if segment.Filesz > segment.Memsz {
		return errors.New("the ELF file is damaged: a segment is larger in the file than in memory")
	}
	if segment.Vaddr > maxImageBytes || segment.Memsz > maxImageBytes-segment.Vaddr {
		return errors.New("the library takes more than the limit of 1 GiB in memory")
	}
	if segment.Memsz == 0 {
		return nil
	}
	first, end := segment.Vaddr/pageSize, (segment.Vaddr+segment.Memsz+pageSize-1)/pageSize
	if missing := int(end) - len(m.pages); missing > 0 {
		m.pages = append(m.pages, make([]elf.ProgFlag, missing)...)
	}
	for page := first; page < end; page++ {
		m.pages[page] |= elf.ProgFlag(segment.Flags)
		if m.pages[page]&elf.PF_W != 0 && m.pages[page]&elf.PF_X != 0 {
			return fmt.Errorf("the library needs a page of %d bytes to be both writable and executable: compile it again with Trivet", pageSize)
		}
	}
	m.segments = append(m.segments, segment)
	return nil
}
