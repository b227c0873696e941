//go:build !linux

package tvmlib

// threadID is never called: libraries run only on Linux.
func threadID() int { return 0 }
