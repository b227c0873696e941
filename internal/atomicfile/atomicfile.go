// Package atomicfile replaces files so that a failure or a kill leaves the old contents whole.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trivet/trivet/internal/temporary"
)

// replacement is a path and what to write there.
type replacement struct {
	Path  string
	Write func(io.Writer) error
}

// fromBytes returns the replacement that holds data.
func fromBytes(path string, data []byte) replacement {
	return replacement{Path: path, Write: func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// WriteFile replaces the file at path with data.
func WriteFile(path string, data []byte) error { return writeAll(fromBytes(path, data)) }

// Write replaces the file at path with what write writes. The writer is buffered.
func Write(path string, write func(io.Writer) error) error { return writeAll(replacement{path, write}) }

// writeAll replaces several files that belong together. All are written and synced under temporary names
// before the first is renamed, so only a kill between two renames can leave old beside new: see [Pair].
//
// A replaced file keeps its permissions, and a symbolic link keeps pointing at it. A device or a pipe has
// no contents to lose, and is written directly.
func writeAll(files ...replacement) error {
	var ready []staged
	defer func() {
		for _, s := range ready {
			temporary.Remove(s.temporary) // already gone if it was renamed
		}
	}()
	for _, file := range files {
		s, err := stage(file)
		if s.temporary != "" {
			ready = append(ready, s)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", file.Path, err)
		}
	}
	for _, s := range ready {
		if err := rename(s.temporary, s.final); err != nil {
			return err
		}
	}
	return nil
}

type staged struct{ temporary, final string }

func stage(file replacement) (staged, error) {
	old, err := os.Stat(file.Path)
	replacing := err == nil
	if replacing && !old.Mode().IsRegular() {
		out, err := os.OpenFile(file.Path, os.O_WRONLY, 0)
		if err != nil {
			return staged{}, withoutPath(err)
		}
		return staged{}, errors.Join(fill(out, file), out.Close())
	}

	s := staged{final: resolve(file.Path)}
	var out *os.File
	s.temporary, err = temporary.Make(func() (path string, err error) {
		path = filepath.Join(filepath.Dir(s.final), ".trivet-"+rand.Text()+".tmp")
		out, err = create(path)
		return path, err
	})
	if err != nil {
		return staged{}, withoutPath(err)
	}
	if replacing {
		err = out.Chmod(old.Mode().Perm())
	}
	if err == nil {
		err = fill(out, file)
	}
	if err == nil {
		err = withoutPath(out.Sync())
	}
	return s, errors.Join(err, withoutPath(out.Close()))
}

// resolve follows symbolic links, if the file exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func fill(out *os.File, file replacement) error {
	buffered := bufio.NewWriterSize(out, 1<<16)
	err := file.Write(buffered)
	if failed := buffered.Flush(); failed != nil { // the buffer keeps the file's first error
		return withoutPath(failed)
	}
	return err
}

// withoutPath keeps the temporary name, which means nothing to the user, out of a message.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
