//go:build !unix

package toolchain

import (
	"io/fs"
	"os/exec"
)

func killChildrenOnCancel(*exec.Cmd) {}

// isPrivate relies on the access list that a user's cache directory inherits.
func isPrivate(fs.FileInfo) bool { return true }
