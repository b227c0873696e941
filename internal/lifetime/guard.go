// Package lifetime lets Close wait for calls in flight, and turns later calls away.
package lifetime

import (
	"sync"
	"sync/atomic"
)

const closedBit = 1 << 62

// Guard counts the users of a resource. Its zero value is open. Unlike a read lock, Enter never blocks,
// so a user may enter again while another goroutine is closing.
type Guard struct {
	state   atomic.Int64 // the number of users, and closedBit
	once    sync.Once
	drained chan struct{} // made before closedBit is set
}

// Enter reports whether the resource is open. If so, it stays open until Leave.
func (g *Guard) Enter() bool {
	for {
		state := g.state.Load()
		if state&closedBit != 0 {
			return false
		}
		if g.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

// Leave ends an Enter that succeeded.
func (g *Guard) Leave() {
	if g.state.Add(-1) == closedBit {
		close(g.drained)
	}
}

// Closed reports whether Close has been called.
func (g *Guard) Closed() bool { return g.state.Load()&closedBit != 0 }

// Close turns new users away, waits for the rest to leave, and returns what release returns.
// Other calls wait for the first, and return nil.
func (g *Guard) Close(release func() error) (err error) {
	g.once.Do(func() {
		g.drained = make(chan struct{})
		if g.state.Add(closedBit) != closedBit {
			<-g.drained
		}
		err = release()
	})
	return err
}
