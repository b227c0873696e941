//go:build !linux

package trial

import "errors"

func fenced(int, bool) ([]byte, func() error, error) { return nil, nil, errors.ErrUnsupported }
