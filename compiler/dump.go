package compiler

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"github.com/trivet/trivet/internal/atomicfile"
)

// dump writes text to the file with the given name, if Options.Dump asks for it.
func (b *build) dump(name string, text func() string) error {
	if b.Dump == "" {
		return nil
	}
	// A name holds users' text, and a target's colons. Its start and end are what tell it from the others.
	const longest = 200
	if name = url.QueryEscape(name); len(name) > longest {
		name = name[:longest/2] + name[len(name)-longest/2:]
	}
	err := errors.Join(os.MkdirAll(b.Dump, 0o777), atomicfile.Write(filepath.Join(b.Dump, name), func(w io.Writer) error {
		_, err := io.WriteString(w, text())
		return err
	}))
	if err != nil {
		return fmt.Errorf("dump: %w", err)
	}
	return nil
}
