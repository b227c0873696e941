//go:build !amd64 && !arm64

package peak

// No module runs here, so there is nothing to be a yardstick for.
func loopFor(string) (loop func(steps int), lanes int) { return func(int) {}, 0 }
