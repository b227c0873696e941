//go:build amd64 || arm64

package peak_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/cmd/trivet/internal/peak"
	"github.com/trivet/trivet/runtime/cpu"
)

func TestEveryLoopRunsAndTakesTime(t *testing.T) {
	speeds := []float64{peak.Bandwidth(1<<20, 3)}
	for _, target := range cpu.Targets() {
		speeds = append(speeds, peak.Arithmetic(target, 1))
	}
	t.Log(speeds)
	for _, speed := range speeds {
		assert.True(t, speed > 0 && !math.IsInf(speed, 0), speed)
	}
}
