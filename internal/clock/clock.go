// Package clock times short spans. On Windows, package time moves only with the timer's interrupt, as seldom as every 16 ms.
package clock

import "time"

// Instant is a reading of the system's finest monotonic clock.
type Instant int64

// Now reads the clock.
func Now() Instant { return read() }

// Since returns the time that has passed since a reading.
func Since(start Instant) time.Duration { return duration(int64(read() - start)) }
