package gpudevice

import (
	"cmp"
	"errors"
	"math/bits"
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
	graph GraphHandle // zero until a capture succeeds
	// runs counts those with no graph. A capture is tried when it reaches 2, 4, 8 and so on: whatever spoilt
	// one may pass, and may not.
	runs int
}

// graphFor returns the graph of what queue launches for these bases, or zero if the caller is to launch that itself.
func (c *graphCache) graphFor(bases []uintptr, used []int, queue func(StreamHandle) error) (GraphHandle, error) {
	entry, err := c.find(bases, used)
	if err != nil {
		return 0, err
	}
	if entry.graph == 0 {
		if entry.runs++; entry.runs > 1 && bits.OnesCount(uint(entry.runs)) == 1 {
			entry.graph = c.capture(queue)
		}
	}
	return entry.graph, nil
}

// find returns the entry whose bases agree with these in the positions used, or a new one.
func (c *graphCache) find(bases []uintptr, used []int) (*graphEntry, error) {
	at := slices.IndexFunc(c.entries, func(e *graphEntry) bool {
		return !slices.ContainsFunc(used, func(base int) bool { return e.bases[base] != bases[base] })
	})
	if at < 0 {
		if len(c.entries) < maxGraphs {
			c.entries = append(c.entries, new(graphEntry))
		}
		at = len(c.entries) - 1
		if err := c.forget(c.entries[at]); err != nil {
			return nil, err
		}
		*c.entries[at] = graphEntry{bases: append(c.entries[at].bases[:0], bases...)}
	}
	entry := c.entries[at]
	copy(c.entries[1:], c.entries[:at])
	c.entries[0] = entry
	return entry, nil
}

// capture returns zero if it fails. That is no fault of the run: HIP invalidates a capture when any thread of the
// process copies or synchronises. A fault of the kernels' own shows again when they are launched one by one.
//
// It uses a stream that nothing else can reach, since work that another goroutine queued on the run's own stream
// meanwhile would be recorded too.
func (c *graphCache) capture(queue func(StreamHandle) error) GraphHandle {
	d := c.device
	graph, err := create(d, func() (GraphHandle, error) {
		if d.captureStream == 0 {
			stream, err := d.context.NewStream()
			if err != nil {
				return 0, err
			}
			d.captureStream = stream
		}
		graph, err := c.record(d.captureStream, queue)
		if err != nil { // HIP leaves the stream invalid for good
			_ = d.context.DestroyStream(d.captureStream)
			d.captureStream = 0
		}
		return graph, err
	})
	if err != nil {
		return 0
	}
	return graph
}

func (c *graphCache) record(stream StreamHandle, queue func(StreamHandle) error) (GraphHandle, error) {
	if err := c.capturer.BeginCapture(stream); err != nil {
		return 0, err
	}
	failure := queue(stream)
	graph, err := c.capturer.EndCapture(stream)
	if failure != nil && err == nil {
		err = c.capturer.DestroyGraph(graph)
	}
	return graph, cmp.Or(failure, err)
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
