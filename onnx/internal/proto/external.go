package proto

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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
	ranges map[externalData][]byte // tied weights share their bytes
	taken  map[string]int64        // bytes read from each file
}

// NewFolder returns the folder at path.
func NewFolder(path string) *Folder {
	return &Folder{path: path, ranges: map[externalData][]byte{}, taken: map[string]int64{}}
}

func (f *Folder) read(where externalData, size int) ([]byte, error) {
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
	data, err := f.readRange(where)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("external data file %q must lie beside the model: %w", where.location, fs.ErrNotExist)
	}
	if err != nil {
		return nil, fmt.Errorf("external data file %q: %w", where.location, err)
	}
	f.ranges[where] = data
	return data, nil
}

func (f *Folder) readRange(where externalData) ([]byte, error) {
	root, err := os.OpenRoot(f.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(where.location)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; if it is a link that leaves the model's folder, copy the file in", err)
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case where.length > info.Size()-where.offset:
		return nil, fmt.Errorf("it is cut short at %d bytes", info.Size())
	}
	// Without this, a small model could name one file's bytes again and again, and fill memory.
	if f.taken[where.location] += where.length; f.taken[where.location] > info.Size() {
		return nil, errors.New("its tensors overlap")
	}
	file, err := root.Open(where.location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := alignedBytes(int(where.length))
	_, err = file.ReadAt(data, where.offset)
	return data, err
}
