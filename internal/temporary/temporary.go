// Package temporary keeps track of the process's temporary files, so that it can exit in mid-work and leave none.
package temporary

import (
	"errors"
	"os"
	"sync"
)

var errExiting = errors.New("the process is exiting")

var (
	mutex   sync.Mutex
	paths   = map[string]bool{}
	exiting bool
)

// Make calls create, which makes a file or a folder and returns its path. The caller must Remove it.
func Make(create func() (string, error)) (string, error) {
	mutex.Lock()
	defer mutex.Unlock()
	if exiting {
		return "", errExiting
	}
	path, err := create()
	if err != nil {
		return "", err
	}
	paths[path] = true
	return path, nil
}

// Remove removes what Make made, if it is still there.
func Remove(path string) {
	_ = os.RemoveAll(path) // the caller could do no better
	mutex.Lock()
	defer mutex.Unlock()
	delete(paths, path)
}

// RemoveAll removes everything that is in use, and lets nothing more be made. It is for a process about to exit.
func RemoveAll() {
	mutex.Lock()
	defer mutex.Unlock()
	exiting = true
	for path := range paths {
		_ = os.RemoveAll(path)
	}
}
