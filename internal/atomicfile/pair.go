package atomicfile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trivet/trivet/internal/hostmem"
)

// Pair is the paths of two files that are only right together.
//
// No system call renames two files, so a kill can leave the new sidecar beside the old main file. An undo record
// is therefore put in place first: the digest of that mixed state, then the old sidecar, or nothing if there was
// none. It counts only while the two files match the digest, so a record left behind does no harm.
type Pair struct{ Main, Sidecar string }

// Write replaces both files. After a failure or a kill, [Pair.ReadSidecar] gives the main file's own sidecar.
func (p Pair) Write(main, sidecar []byte) error {
	files, err := p.prepare(main, sidecar)
	if err != nil {
		return err
	}
	if err := writeAll(files...); err != nil {
		_, _, undoErr := p.rollBack()
		return errors.Join(err, undoErr)
	}
	p.dropRecord()
	return nil
}

// ReadSidecar returns the sidecar that belongs with the main file's contents, or [fs.ErrNotExist] if none does.
// It writes nothing.
func (p Pair) ReadSidecar(main []byte) ([]byte, error) {
	sidecar, err := hostmem.ReadFile(p.Sidecar)
	if err != nil {
		return nil, err
	}
	old, mixed, err := p.recordedSidecar(main, sidecar)
	switch {
	case !mixed:
		return sidecar, err
	case len(old) == 0:
		return nil, &fs.PathError{Op: "open", Path: p.Sidecar, Err: fs.ErrNotExist}
	}
	return old, nil
}

// prepare undoes an interrupted write, and returns the files of a new one in the order of their renames.
func (p Pair) prepare(main, sidecar []byte) ([]replacement, error) {
	oldMain, oldSidecar, err := p.rollBack()
	if err != nil {
		return nil, err
	}
	var files []replacement
	if len(oldMain) > 0 {
		files = append(files, fromBytes(p.recordPath(), append(digest(oldMain, sidecar), oldSidecar...)))
	}
	return append(files, fromBytes(p.Sidecar, sidecar), fromBytes(p.Main, main)), nil
}

// rollBack puts the old sidecar back if a write stopped between its renames, and returns what the files then hold.
func (p Pair) rollBack() (main, sidecar []byte, err error) {
	if main, err = readRegular(p.Main); err != nil {
		return nil, nil, err
	}
	if sidecar, err = readRegular(p.Sidecar); err != nil {
		return nil, nil, err
	}
	old, mixed, err := p.recordedSidecar(main, sidecar)
	switch {
	case mixed && len(old) == 0:
		sidecar, err = nil, os.Remove(p.Sidecar)
	case mixed:
		sidecar, err = old, WriteFile(p.Sidecar, old)
	}
	if err != nil {
		return nil, nil, err
	}
	p.dropRecord()
	return main, sidecar, nil
}

// recordedSidecar reports whether these contents are the record's mixed state, and if so returns its old sidecar.
func (p Pair) recordedSidecar(main, sidecar []byte) (old []byte, mixed bool, err error) {
	record, err := readRegular(p.recordPath())
	if err != nil || len(record) == 0 {
		return nil, false, err
	}
	old, mixed = bytes.CutPrefix(record, digest(main, sidecar))
	return old, mixed, nil
}

// recordPath is beside the main file itself, so that every link to it finds the record.
func (p Pair) recordPath() string {
	folder, name := filepath.Split(resolve(p.Main))
	return filepath.Join(folder, "."+name+".undo")
}

func (p Pair) dropRecord() {
	_ = os.Remove(p.recordPath()) // a first write has none
}

func digest(main, sidecar []byte) []byte {
	ofMain, ofSidecar := sha256.Sum256(main), sha256.Sum256(sidecar)
	return append(ofMain[:], ofSidecar[:]...)
}

// readRegular returns nothing for a missing file, a device or a pipe, which have no contents to keep.
func readRegular(path string) ([]byte, error) {
	var data []byte
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() {
		data, err = hostmem.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
