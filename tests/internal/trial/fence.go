package trial

import (
	"errors"
	"os"

	"github.com/trivet/trivet/internal/hostmem"
)

// fenced returns size bytes that end, or else begin, at a page that cannot be touched.
func fenced(size int, atEnd bool) (memory []byte, unmap func() error, err error) {
	page := os.Getpagesize()
	inner := (size/page + 1) * page
	mapping, err := hostmem.Map(inner + 2*page)
	if err != nil {
		return nil, nil, err
	}
	err = errors.Join(hostmem.Protect(mapping[:page], hostmem.NoAccess), hostmem.Protect(mapping[page+inner:], hostmem.NoAccess))
	if memory = mapping[page:][:inner]; atEnd {
		memory = memory[inner-size:]
	}
	return memory[:size], func() error { return hostmem.Unmap(mapping) }, err
}
