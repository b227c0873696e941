package tvmlib

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/hostmem"
)

// A library reaches TVM's runtime in two ways. A slot is a variable of its own, "__" and a function's name,
// that the loader fills. An undefined symbol is for the dynamic linker to find; but a Go program exports
// none, so each is defined in our copy of the file instead, as an absolute address.

// checkNeeds refuses a library that would call a part of TVM that is not served here.
func (img *image) checkNeeds() error {
	var missing []string
	for _, symbol := range img.symbols {
		name := strings.TrimPrefix(symbol.Name, "__")
		if isDefined(symbol) && name == symbol.Name {
			continue
		}
		isTVMs := strings.HasPrefix(name, "TVM") || !isDefined(symbol) && strings.Contains(name, "3tvm") // C++ namespace tvm
		if isTVMs && services[name] == nil {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	return fmt.Errorf("the library needs TVM's C++ runtime, for %s: export kernels from tvm.build, not as a system library: %w",
		strings.Join(missing[:min(len(missing), 8)], ", "), errors.ErrUnsupported)
}

// open maps a new instance of the library, connected to the services.
func (img *image) open() (*dl.Library, error) {
	if err := img.checkMachine(); err != nil {
		return nil, err
	}
	linked, err := img.withServicesDefined()
	if err != nil {
		return nil, err
	}
	code, err := dl.OpenBytes(linked)
	if err != nil {
		return nil, err
	}
	for _, symbol := range img.symbols {
		name, isSlot := strings.CutPrefix(symbol.Name, "__")
		value := serviceAddresses()[name]
		if slices.Contains(contextSymbols, symbol.Name) {
			value = 1 // only handed back: the calling thread tells which library it is
		}
		if !isSlot || value == 0 {
			continue
		}
		slot, err := code.Symbol(symbol.Name)
		if err != nil {
			return nil, errors.Join(err, code.Close())
		}
		*(*uintptr)(hostmem.Pointer(slot)) = value
	}
	return code, nil
}

func (img *image) checkMachine() error {
	if dl.Static {
		return dl.ErrUnsupported
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("TVM's libraries run only on Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	machine := elf.Machine(img.elf.Header.Machine)
	if machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH] {
		return fmt.Errorf("the library is for %v and this machine is %s: compile it for this one", machine, runtime.GOARCH)
	}
	return nil
}

func (img *image) withServicesDefined() ([]byte, error) {
	linked := slices.Clone(img.data)
	table := img.elf.Section(".dynsym")
	for i, symbol := range img.symbols {
		address := serviceAddresses()[symbol.Name]
		if isDefined(symbol) || address == 0 {
			continue
		}
		if table == nil || table.Entsize != elf.Sym64Size || len(table.Data) < (i+2)*elf.Sym64Size {
			return nil, errors.New("the library's symbol table is damaged")
		}
		if err := checkAbsoluteSymbols(); err != nil {
			return nil, err
		}
		entry := symbol.Sym64
		entry.Info = elf.ST_INFO(elf.STB_LOCAL, elf.STT_FUNC)
		entry.Shndx, entry.Value = uint16(elf.SHN_ABS), uint64(address)
		if _, err := binary.Encode(linked[table.Off+uint64(i+1)*elf.Sym64Size:], binary.LittleEndian, entry); err != nil {
			return nil, err
		}
	}
	return linked, nil
}

// checkAbsoluteSymbols refuses the C libraries that would move an absolute symbol with the library.
func checkAbsoluteSymbols() error {
	if libc, err := dl.Open("libc.so.6"); err == nil {
		defer libc.Close()
		var major, minor int
		if version, err := libc.Symbol("gnu_get_libc_version"); err == nil {
			_, _ = fmt.Sscanf(dl.String(dl.Call(version)), "%d.%d", &major, &minor) // zeros are refused below
		}
		if major > 2 || major == 2 && minor >= 28 {
			return nil
		}
	}
	return fmt.Errorf("this library needs glibc 2.28 or later: %w", errors.ErrUnsupported)
}
