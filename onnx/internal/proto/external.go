package proto

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/hostmem"
)

// externalData says where a tensor's bytes are. A length of 0 was not stated.
type externalData struct {
	location       string
	offset, length int64
}

func (d *decoder) externalEntry(message field, into *externalData) {
	var key, value string
	for f := range d.message(message) {
		switch f.number {
		case 1:
			key = d.text(f)
		case 2:
			value = d.text(f)
		}
	}
	number := func() int64 {
		n, err := strconv.ParseUint(value, 10, 63)
		if err != nil {
			d.failf("external data has the %s %q, which is not a number of bytes", key, value)
		}
		return int64(n)
	}
	switch key {
	case "location": // a model saved on Windows separates folders with backslashes
		into.location = filepath.Clean(strings.ReplaceAll(value, `\`, "/"))
	case "offset":
		into.offset = number()
	case "length":
		into.length = number()
	}
}

// Folder reads external weights from the model's folder, and from nowhere else. A nil Folder holds none.
type Folder struct {
	path   string
	blobs  string                  // the folder that the model is a link into, if it is in Hugging Face's cache
	ranges map[externalData][]byte // tied weights share their bytes
	taken  map[string]int64        // bytes read from each file
}

// NewFolder returns the folder of the model at path.
func NewFolder(model string) *Folder {
	f := &Folder{path: filepath.Dir(model), ranges: map[externalData][]byte{}, taken: map[string]int64{}}
	if folder, _ := linkTarget(model); filepath.Base(folder) == "blobs" {
		f.blobs = folder
	}
	return f
}

// linkTarget returns where a link leads in the end, or nothing if path is not a link to something.
func linkTarget(path string) (folder, name string) {
	if _, err := os.Readlink(path); err != nil {
		return "", ""
	}
	target, err := filepath.Abs(path)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	if err != nil {
		return "", ""
	}
	return filepath.Dir(target), filepath.Base(target)
}

func (f *Folder) read(where externalData, size, alignment int) ([]byte, error) {
	switch {
	case f == nil:
		return nil, fmt.Errorf("external data file %q has no folder to be read from: use ReadFile", where.location)
	case !filepath.IsLocal(where.location):
		return nil, fmt.Errorf("external data file %q is outside the model's folder", where.location)
	case where.length != 0 && where.length != int64(size):
		return nil, fmt.Errorf("its shape takes %d bytes, but its external data has %d", size, where.length)
	}
	where.length = int64(size)
	if data, ok := f.ranges[where]; ok {
		return data, nil
	}
	data, err := f.readRange(where, int64(alignment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("external data file %q must lie beside the model: %w", where.location, fs.ErrNotExist)
	}
	if err != nil {
		return nil, fmt.Errorf("external data file %q: %w", where.location, err)
	}
	f.ranges[where] = data
	return data, nil
}

func (f *Folder) readRange(where externalData, alignment int64) ([]byte, error) {
	folder, name := f.path, where.location
	if target, blob := linkTarget(filepath.Join(folder, name)); f.blobs != "" && target == f.blobs {
		folder, name = target, blob
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; if it is a link that leaves the model's folder, copy the file in", err)
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case where.length > info.Size()-where.offset:
		return nil, fmt.Errorf("it is cut short at %d bytes", info.Size())
	}
	if f.taken[where.location]+where.length <= info.Size() {
		f.taken[where.location] += where.length
		return readAt(root, name, where)
	}
	// Ranges overlap. From here on they share the whole file, or a small model could name its bytes again and again,
	// and fill memory.
	whole := externalData{where.location, where.offset % alignment, info.Size() - where.offset%alignment}
	if f.ranges[whole] == nil {
		data, err := readAt(root, name, whole)
		if err != nil {
			return nil, err
		}
		f.ranges[whole] = data
	}
	return slices.Clip(f.ranges[whole][where.offset-whole.offset:][:where.length]), nil
}

func readAt(root *os.Root, name string, where externalData) ([]byte, error) {
	if err := hostmem.Check(int(where.length)); err != nil {
		return nil, err
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := alignedBytes(int(where.length))
	_, err = file.ReadAt(data, where.offset)
	return data, err
}
