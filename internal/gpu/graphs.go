package gpu

import (
	"errors"
	"fmt"
	"slices"
)

// maxGraphs is how many sets of addresses a table remembers: enough for a caller who rotates buffers.
const maxGraphs = 8

// graphCache holds a table's graphs, the one used last first.
type graphCache struct {
	device   *Device
	capturer Capturer
	entries  []*graphEntry
}

type graphEntry struct {
	bases []uintptr
	graph GraphHandle // zero until the bases come a second time
}

// find returns the entry whose bases agree with these in the positions used, or a new one.
func (c *graphCache) find(bases []uintptr, used []int) (entry *graphEntry, seen bool, err error) {
	at := slices.IndexFunc(c.entries, func(e *graphEntry) bool {
		return !slices.ContainsFunc(used, func(base int) bool { return e.bases[base] != bases[base] })
	})
	seen = at >= 0
	if !seen {
		if len(c.entries) < maxGraphs {
			c.entries = append(c.entries, new(graphEntry))
		}
		at = len(c.entries) - 1
		if err := c.forget(c.entries[at]); err != nil {
			return nil, false, err
		}
		c.entries[at].bases = append(c.entries[at].bases[:0], bases...)
	}
	entry = c.entries[at]
	copy(c.entries[1:], c.entries[:at])
	c.entries[0] = entry
	return entry, seen, nil
}

// capture records what queue launches. It uses a stream that nothing else can reach, since work
// that another goroutine queued on the run's own stream meanwhile would be recorded too.
func (c *graphCache) capture(queue func(StreamHandle) error) (GraphHandle, error) {
	d := c.device
	graph, err := create(d, func() (GraphHandle, error) {
		if d.captureStream == 0 {
			stream, err := d.context.NewStream()
			if err != nil {
				return 0, err
			}
			d.captureStream = stream
		}
		if err := c.capturer.BeginCapture(d.captureStream); err != nil {
			return 0, err
		}
		failure := queue(d.captureStream)
		graph, err := c.capturer.EndCapture(d.captureStream)
		if failure != nil && err == nil {
			err = c.capturer.DestroyGraph(graph)
		}
		return graph, firstError(failure, err)
	})
	if err != nil {
		return 0, fmt.Errorf("capture a graph on %v: %w", d.id, err)
	}
	return graph, nil
}

func (c *graphCache) forget(entry *graphEntry) error {
	graph := entry.graph
	if graph == 0 {
		return nil
	}
	entry.graph = 0
	return c.device.Alone(func() error { return c.capturer.DestroyGraph(graph) })
}

func (c *graphCache) close() (err error) {
	for _, entry := range c.entries {
		err = errors.Join(err, c.forget(entry))
	}
	c.entries = nil
	return err
}
