//go:build !linux

package testenv

import "errors"

func load(string) error { return errors.New("native libraries load on Linux only") }
