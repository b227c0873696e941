//go:build !windows

package clock

import "time"

var epoch = time.Now()

func read() Instant { return Instant(time.Since(epoch)) }

func duration(ticks int64) time.Duration { return time.Duration(ticks) }
