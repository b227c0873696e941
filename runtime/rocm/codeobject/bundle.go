package codeobject

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	bundleMagic = "__CLANG_OFFLOAD_BUNDLE__"
	// bundleAlignment is where clang puts each entry of a bundle, and each bundle of a fat binary.
	bundleAlignment = 4096
	entryHeaderSize = 24
	hostEntryID     = "host-x86_64-unknown-linux-gnu-"
)

// Bundle holds one translation unit, compiled for several targets.
type Bundle struct {
	// Offset is where the bundle starts in its fat binary.
	Offset int
	// Compression is nil for a plain bundle.
	Compression *Compression
	Entries     []Entry
}

// Entry is one member of a bundle.
type Entry struct {
	ID   string // such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
	Data []byte
	// Object is nil if the entry is not AMD machine code: the host's entry, SPIR-V or LLVM bitcode.
	Object *CodeObject
}

// Objects returns the bundle's code objects.
func (b *Bundle) Objects() []*CodeObject {
	var objects []*CodeObject
	for _, entry := range b.Entries {
		if entry.Object != nil {
			objects = append(objects, entry.Object)
		}
	}
	return objects
}

// Best returns the code object that [Target.Pick] chooses for device, or nil if none fits.
func (b *Bundle) Best(device Target) *CodeObject {
	objects := slices.DeleteFunc(b.Objects(), func(object *CodeObject) bool { return !object.Fits(device) })
	if len(objects) == 0 {
		return nil
	}
	targets := make([]Target, len(objects))
	for i, object := range objects {
		targets[i] = object.Target
	}
	return objects[device.Pick(targets)]
}

var errBundleCut = errors.New("the bundle's table of entries is damaged or cut short")

// maxEntries is far above the number of targets, for each of which a bundle has one.
const maxEntries = 4096

// parsePlain reads the plain bundle at the start of data, and returns how many bytes it takes.
func parsePlain(data []byte) (entries []Entry, size int, err error) {
	le := binary.LittleEndian
	table, ok := bytes.CutPrefix(data, []byte(bundleMagic))
	if !ok || len(table) < 8 {
		return nil, 0, errBundleCut
	}
	count, table := le.Uint64(table), table[8:]
	total, payload := uint64(len(data)), 0
	for range count {
		if len(table) < entryHeaderSize || le.Uint64(table[16:]) > uint64(len(table)-entryHeaderSize) {
			return nil, 0, errBundleCut
		}
		if len(entries) == maxEntries {
			return nil, 0, fmt.Errorf("the bundle has %d entries, and the limit is %d", count, maxEntries)
		}
		offset, length, idEnd := le.Uint64(table), le.Uint64(table[8:]), entryHeaderSize+le.Uint64(table[16:])
		id := string(table[entryHeaderSize:idEnd])
		table = table[idEnd:]
		if offset > total || length > total-offset {
			return nil, 0, fmt.Errorf("the bundle is damaged or cut short: entry %q takes %d bytes from byte %d, of %d in all",
				id, length, offset, total)
		}
		entries = append(entries, Entry{ID: id, Data: data[offset : offset+length : offset+length]})
		size = max(size, int(offset+length))
		if payload += int(length); payload > size {
			return nil, 0, fmt.Errorf("the bundle is damaged: entry %q overlaps another", id)
		}
	}
	for i := range entries {
		if err := entries[i].parseObject(); err != nil {
			return nil, 0, fmt.Errorf("entry %q: %w", entries[i].ID, err)
		}
	}
	return entries, max(size, len(data)-len(table)), nil
}

func (e *Entry) parseObject() error {
	const bitcodeMagic = "BC\xc0\xde"
	_, id, _ := strings.Cut(e.ID, "-")
	if !strings.HasPrefix(id, triple) || strings.HasSuffix(id, "spirv") ||
		len(e.Data) == 0 || bytes.HasPrefix(e.Data, []byte(bitcodeMagic)) {
		return nil
	}
	var err error
	e.Object, err = parse(e.Data)
	return err
}

func entryOf(object *CodeObject) Entry {
	return Entry{ID: "hipv4-" + triple + "-" + object.Target.String(), Data: object.Data, Object: object}
}

// WriteBundle writes a plain bundle that HIP and clang-offload-bundler read. The objects must be
// for different targets, and those for one processor must all name a feature or all leave it out.
func WriteBundle(w io.Writer, objects ...*CodeObject) error {
	entries := []Entry{{ID: hostEntryID}}
	for i, object := range objects {
		if j := slices.IndexFunc(objects[:i], object.conflicts); j >= 0 {
			return fmt.Errorf("write bundle: code for %v and code for %v cannot share a bundle: one device could take either",
				objects[j].Target, object.Target)
		}
		entries = append(entries, entryOf(object))
	}

	le := binary.LittleEndian
	table := le.AppendUint64([]byte(bundleMagic), uint64(len(entries)))
	end := len(table)
	for _, entry := range entries {
		end += entryHeaderSize + len(entry.ID)
	}
	var payload [][]byte
	for _, entry := range entries {
		padding := make([]byte, -end&(bundleAlignment-1))
		for _, field := range []int{end + len(padding), len(entry.Data), len(entry.ID)} {
			table = le.AppendUint64(table, uint64(field))
		}
		table = append(table, entry.ID...)
		payload = append(payload, padding, entry.Data)
		end += len(padding) + len(entry.Data)
	}
	for _, part := range slices.Insert(payload, 0, table) {
		if _, err := w.Write(part); err != nil {
			return fmt.Errorf("write bundle: %w", err)
		}
	}
	return nil
}

func (c *CodeObject) conflicts(other *CodeObject) bool {
	a, b := c.Target, other.Target
	return a.Processor == b.Processor &&
		(a == b || (a.XNACK == Any) != (b.XNACK == Any) || (a.SRAMECC == Any) != (b.SRAMECC == Any))
}
