package codeobject

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/elfview"
)

// FatBinary is all the AMD code of one file: a bundle for each translation unit.
type FatBinary struct {
	Bundles []Bundle
	// Size is how many of the bytes given to Read belong to it.
	Size int
}

// Read reads a bare code object, a bundle, a run of bundles, or a host library or program with a
// .hip_fatbin section. A bare code object comes back as one bundle with one entry. Bytes that
// follow the code and are not a bundle are ignored, so data may be the tail of a larger file.
func Read(data []byte) (*FatBinary, error) {
	fat, err := read(data)
	if err != nil {
		return nil, fmt.Errorf("read AMD code: %w", err)
	}
	return fat, nil
}

func read(data []byte) (*FatBinary, error) {
	if isBundle(data) {
		bundles, rest, err := readBundles(data)
		return &FatBinary{Bundles: bundles, Size: len(data) - len(rest)}, err
	}
	if !elfview.Is(data) {
		return nil, fmt.Errorf("the data starts with %q: want a code object, an offload bundle or a library with HIP kernels",
			data[:min(len(data), 8)])
	}
	file, err := elfview.Parse(data)
	if err != nil {
		return nil, err
	}
	if elf.Machine(file.Header.Machine) == elf.EM_AMDGPU {
		object, err := parse(data)
		if err != nil {
			return nil, err
		}
		return &FatBinary{Bundles: []Bundle{{Entries: []Entry{entryOf(object)}}}, Size: file.Size}, nil
	}
	section := file.Section(".hip_fatbin")
	if section == nil {
		return nil, fmt.Errorf("the ELF file is for %v and has no .hip_fatbin section", elf.Machine(file.Header.Machine))
	}
	bundles, rest, err := readBundles(section.Data)
	if err == nil && (len(rest) > 0 || len(bundles) == 0) {
		err = fmt.Errorf("the .hip_fatbin section is damaged: there is no bundle at byte %d", len(section.Data)-len(rest))
	}
	return &FatBinary{Bundles: bundles, Size: file.Size}, err
}

func isBundle(data []byte) bool {
	return bytes.HasPrefix(data, []byte(bundleMagic)) || bytes.HasPrefix(data, []byte(compressedMagic))
}

// maxFileEntries is far above a large library's translation units times its targets.
const maxFileEntries = 1 << 20

// readBundles walks by sizes, skipping the zeros between bundles. Searching for magics would find them inside code.
func readBundles(data []byte) (bundles []Bundle, rest []byte, err error) {
	budget := min(uint64(len(data))*maxExpansion, maxExpanded)
	entries := 0
	for rest = data; isBundle(rest); {
		bundle, size, err := readBundle(rest, budget)
		bundle.Offset = len(data) - len(rest)
		if err != nil {
			return nil, nil, fmt.Errorf("bundle at byte %d: %w", bundle.Offset, err)
		}
		if bundle.Compression != nil {
			budget -= uint64(bundle.Compression.UncompressedSize)
		}
		bundles = append(bundles, bundle)
		if entries += max(len(bundle.Entries), 1); entries > maxFileEntries {
			return nil, nil, fmt.Errorf("the bundles have more entries than the limit of %d", maxFileEntries)
		}
		rest = bytes.TrimLeft(rest[size:], "\x00")
	}
	return bundles, rest, nil
}

func readBundle(data []byte, budget uint64) (Bundle, int, error) {
	if !bytes.HasPrefix(data, []byte(compressedMagic)) {
		entries, size, err := parsePlain(data)
		return Bundle{Entries: entries}, size, err
	}
	plain, compression, err := expand(data, budget)
	if err != nil {
		return Bundle{}, 0, err
	}
	if !bytes.HasPrefix(plain, []byte(bundleMagic)) {
		return Bundle{}, 0, errors.New("what is compressed is not an offload bundle")
	}
	entries, _, err := parsePlain(plain)
	return Bundle{Compression: compression, Entries: entries}, compression.Size, err
}

// Objects returns the code objects of every bundle.
func (f *FatBinary) Objects() []*CodeObject {
	var objects []*CodeObject
	for i := range f.Bundles {
		objects = append(objects, f.Bundles[i].Objects()...)
	}
	return objects
}

// Targets returns the id of each target that there is code for, sorted.
func (f *FatBinary) Targets() []string {
	var ids []string
	for _, object := range f.Objects() {
		ids = append(ids, object.Target.String())
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
