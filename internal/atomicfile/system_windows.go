package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// create makes a file that can be removed while it is open, as an interrupt needs.
func create(path string) (*os.File, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE|windows.FILE_READ_ATTRIBUTES, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE,
		nil, windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}

// patience is how long a save waits for a reader. Opening a model or scanning it for viruses takes less.
const patience, pause = 2 * time.Second, 10 * time.Millisecond

// rename waits a little if either file is open, since Windows then refuses.
func rename(from, to string) error {
	for start := time.Now(); ; time.Sleep(pause) {
		err := os.Rename(from, to)
		if !errors.Is(err, windows.ERROR_ACCESS_DENIED) && !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
			return err
		}
		if time.Since(start) > patience {
			return fmt.Errorf("replace %s, which is read-only or open in some program: %w", to, errors.Unwrap(err))
		}
	}
}
