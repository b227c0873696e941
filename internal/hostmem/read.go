package hostmem

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// ReadAll is io.ReadAll, but fails when there is no room for more. If r has the expected size, its bytes are held once.
func ReadAll(r io.Reader, expected int) ([]byte, error) {
	const slack = 512 // to meet the end without growing
	var data []byte
	for room := max(expected, expected+slack); ; room *= 2 {
		grown, err := Make(room)
		if err != nil {
			return nil, err
		}
		for data = append(grown[:0], data...); len(data) < room; {
			n, err := r.Read(data[len(data):room])
			if data = data[:len(data)+n]; errors.Is(err, io.EOF) {
				return data, nil
			} else if err != nil {
				return nil, err
			}
		}
	}
}

// ReadFile is os.ReadFile, but fails when there is no room for the file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := ReadAll(file, int(info.Size()))
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		err = fmt.Errorf("read %s: %w", path, err)
	}
	return data, err
}
