package native

import (
	_ "embed"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/cpuvariant"
)

//go:embed testdata/signals.c
var signalsSource string

// A signal's frame holds all the registers, so AMX makes it three times as large.
func TestASignalsFrameFitsOnEitherStack(t *testing.T) {
	const ownHandler, useTiles = 1, 2
	amx, _ := cpuvariant.Of("cpu:amx")
	for name, options := range map[string]uintptr{"vectors": 0, "tiles": useTiles} {
		t.Run(name, func(t *testing.T) {
			if options == useTiles && !amx.IsPresent() {
				t.Skip("needs AMX")
			}
			received := make(chan os.Signal, 1)
			signal.Notify(received, syscall.SIGUSR2)
			defer signal.Stop(received)
			c := newCall(t, fmt.Sprintf("#define MAX_FRAME %d\n%s", MaxFrame, signalsSource))

			c.a, c.b = uintptr(syscall.SIGUSR2), options
			Run(c)
			<-received
			assert.EqualValues(t, 0, c.result, "with Go's handler, on its own stack")

			c.b |= ownHandler
			Run(c)
			assert.EqualValues(t, 1, c.result, "with a C library's handler, on the call's stack")
		})
	}
}
