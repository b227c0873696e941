//go:build !cgo || !linux

package conv

import (
	"errors"
	"fmt"
)

var errNoCgo = fmt.Errorf("calling it needs Linux and a program built with CGO_ENABLED=1: %w", errors.ErrUnsupported)

func (*Library) bind([]string) error { return errNoCgo }

func (*Library) open(uintptr) (handle, error) { return nil, errNoCgo }
