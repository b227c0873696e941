// Package peak measures the most arithmetic and the most copying that this machine's processors can do.
// It needs no compiler, and none of the code that it is the yardstick for.
package peak

import (
	"math"
	"sync"

	"github.com/trivet/trivet/internal/clock"
)

// chains of dependent multiply-adds cover the latency of two FMA units, and fit in sixteen registers.
const chains = 12

// Arithmetic returns the float32 GFLOP/s of threads together, with the vectors of a target that this machine runs.
func Arithmetic(target string, threads int) float64 {
	const steps = 1 << 20
	multiplyAdd, lanes := loopFor(target)
	return float64(2*lanes*chains*steps*threads) / best(threads, func(int) { multiplyAdd(steps) })
}

// Bandwidth returns the GB/s, read and written, of threads that copy within so many bytes between them.
func Bandwidth(bytes, threads int) float64 {
	const eachRound = 32 << 20
	half, repeats := bytes/threads/2, max(1, eachRound*threads/bytes)
	memory := make([]byte, 2*half*threads)
	for i := range memory {
		memory[i] = 1 // untouched pages would all be one page of zeros
	}
	return float64(len(memory)*repeats) / best(threads, func(thread int) {
		own := memory[2*half*thread:][:2*half]
		for range repeats {
			copy(own[:half], own[half:])
		}
	})
}

// best returns the nanoseconds of the quickest of several rounds, in each of which every thread does work.
func best(threads int, work func(thread int)) float64 {
	const rounds = 20
	quickest := math.Inf(1)
	for range rounds {
		var helpers sync.WaitGroup
		start := clock.Now()
		for thread := 1; thread < threads; thread++ {
			helpers.Go(func() { work(thread) })
		}
		work(0)
		helpers.Wait()
		quickest = min(quickest, float64(clock.Since(start)))
	}
	return quickest
}
