package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheClockMovesInSmallSteps(t *testing.T) {
	smallest := time.Hour
	for range 100 {
		start := Now()
		var step time.Duration
		for step == 0 {
			step = Since(start)
		}
		smallest = min(smallest, step)
	}
	assert.Less(t, smallest, 100*time.Microsecond)
}

func TestTheClockKeepsPaceWithGos(t *testing.T) {
	const nap, tick = 100 * time.Millisecond, 16 * time.Millisecond
	outer, start := time.Now(), Now()
	time.Sleep(nap)
	elapsed := Since(start)
	assert.Greater(t, elapsed, nap-tick)
	assert.Less(t, elapsed, time.Since(outer)+tick)
}
