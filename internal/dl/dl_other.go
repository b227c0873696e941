//go:build trivet_static || !(linux || windows)

package dl

func open(string) (uintptr, error) { return 0, ErrUnsupported }

// OpenBytes returns ErrUnsupported.
func OpenBytes([]byte) (*Library, error) { return nil, ErrUnsupported }

// Symbol returns ErrUnsupported.
func (l *Library) Symbol(string) (uintptr, error) { return 0, ErrUnsupported }

// Close returns ErrUnsupported.
func (l *Library) Close() error { return ErrUnsupported }
