package tvmlib

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/elfview"
)

const (
	ffiPrefix     = "__tvm_ffi_"
	defaultEntry  = "__tvm_main__"
	hybridContext = "__tvm_ffi_library_ctx"
	// raiseParts first appears in v0.24, so a library that uses it has DLPack's bool.
	raiseParts = "TVMFFIErrorSetRaisedFromCStrParts"
)

// Symbols whose names changed: in the classic ABI, in v0.21, and in tvm-ffi's.
var (
	contextSymbols = []string{"__tvm_module_ctx", hybridContext, "__tvm_ffi__library_ctx"}
	blobSymbols    = []string{"__tvm_dev_mblob", "__tvm_ffi_library_bin", "__tvm_ffi__library_bin"}
)

// image is what a library's file says, read without running any of it.
type image struct {
	data      []byte
	elf       *elfview.File
	symbols   []elfview.Symbol
	abi       *abi
	names     []string          // the functions to list, sorted
	functions map[string]string // a function's name to its symbol
	blob      []byte            // the imported modules, or nil
}

func readImage(data []byte) (*image, error) {
	file, err := elfview.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("want a Linux shared library that TVM exported: %w", err)
	}
	img := &image{data: data, elf: file, functions: map[string]string{}}
	if img.symbols, err = file.Symbols(elf.SHT_DYNSYM); err != nil {
		return nil, err
	}
	if img.abi = img.detectABI(); img.abi == nil {
		return nil, errors.New("the file has none of TVM's symbols: want a library from export_library")
	}
	if err := img.checkNeeds(); err != nil {
		return nil, err
	}
	for _, symbol := range img.symbols {
		switch {
		case !isDefined(symbol):
		case slices.Contains(blobSymbols, symbol.Name) && img.blob == nil:
			if img.blob, err = img.blobAt(symbol.Value); err != nil {
				return nil, err
			}
		case elf.ST_TYPE(symbol.Info) == elf.STT_FUNC:
			// A classic library does not mark its packed functions, but its helpers start with an underscore.
			name, found := strings.CutPrefix(symbol.Name, img.abi.prefix)
			if found && !strings.HasPrefix(name, "_") {
				img.functions[name] = symbol.Name
				img.names = append(img.names, name)
			}
		}
	}
	slices.Sort(img.names)
	if symbol, ok := img.entrySymbol(); ok {
		img.functions[defaultEntry] = symbol
	}
	return img, nil
}

func isDefined(symbol elfview.Symbol) bool { return elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF }

// detectABI returns nil for a library that is not TVM's. The linker drops what a library does not use,
// so no one symbol is sure to be there.
func (img *image) detectABI() *abi {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(img.symbols, func(symbol elfview.Symbol) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(symbol.Name, part) })
		})
	}
	switch {
	case has(hybridContext, blobSymbols[1]):
		return &hybridABI
	case has(ffiPrefix) && has(raiseParts):
		return &ffiABI
	case has(ffiPrefix):
		return &earlyFFIABI
	case has("TVMFFI", "__TVMFFI"):
		return &hybridABI
	case has("TVM", "__TVM", "__tvm_"):
		return &classicABI
	}
	return nil
}

// entrySymbol finds the default function. Before tvm-ffi, a variable usually holds its name.
func (img *image) entrySymbol() (string, bool) {
	name := "main"
	if i := slices.IndexFunc(img.symbols, func(s elfview.Symbol) bool { return s.Name == defaultEntry }); i >= 0 {
		entry := img.symbols[i]
		if elf.ST_TYPE(entry.Info) == elf.STT_FUNC {
			return defaultEntry, true
		}
		text, _ := img.elf.Loaded(entry.Value, entry.Size)
		name, _, _ = strings.Cut(string(text), "\x00")
	}
	symbol, ok := img.functions[name]
	return symbol, ok
}

func (img *image) blobAt(address uint64) ([]byte, error) {
	if count, ok := img.elf.Loaded(address, 8); ok {
		if blob, ok := img.elf.Loaded(address+8, binary.LittleEndian.Uint64(count)); ok {
			return blob, nil
		}
	}
	return nil, errors.New("the library's imports run past the end of the file, so it is damaged")
}
