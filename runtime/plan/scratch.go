package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/program"
)

// maxScratch bounds the bytes of a buffer, and of all scratch memory. It is far below where their sums would overflow.
const maxScratch = 1 << 47

// layOut gives each scratch buffer an offset such that buffers alive together do not overlap, and returns the
// bytes that they span. A buffer goes where memory was freed last, which is likeliest to be in the cache.
func layOut(buffers []program.Scratch, sizes []int64) (offsets []int, total int, err error) {
	bytesOf := func(buffer int) int { return align(int(min(max(sizes[buffers[buffer].Bytes], 0), maxScratch+1))) }
	births := make([]int, len(buffers))
	for i := range births {
		births[i] = i
	}
	deaths := slices.Clone(births)
	slices.SortStableFunc(births, func(a, b int) int { return cmp.Or(buffers[a].First-buffers[b].First, bytesOf(b)-bytesOf(a)) })
	slices.SortStableFunc(deaths, func(a, b int) int { return buffers[a].Last - buffers[b].Last })

	var space arena
	offsets = make([]int, len(buffers))
	for _, buffer := range births {
		for ; buffers[deaths[0]].Last < buffers[buffer].First; deaths = deaths[1:] {
			dead := deaths[0]
			space.free(offsets[dead], offsets[dead]+bytesOf(dead), buffers[dead].Last)
		}
		offsets[buffer] = space.take(bytesOf(buffer))
		if space.top > maxScratch {
			return nil, 0, fmt.Errorf("these sizes need more than %d bytes of scratch memory", maxScratch)
		}
	}
	return offsets, space.top, nil
}

// arena is a range of offsets that grows as needed.
type arena struct {
	top   int
	holes []hole // in order, and never touching
}

type hole struct {
	start, end int
	freedAt    int  // the last step that used any of it
	warmAtEnd  bool // whether that part is nearer the end than the start
}

func (a *arena) take(size int) (offset int) {
	if size == 0 {
		return 0
	}
	best := -1
	for i, h := range a.holes {
		if h.end-h.start >= size && (best < 0 || h.freedAt > a.holes[best].freedAt) {
			best = i
		}
	}
	if best < 0 {
		offset = a.top
		if last := len(a.holes) - 1; last >= 0 && a.holes[last].end == a.top {
			offset, a.holes = a.holes[last].start, a.holes[:last]
		}
		a.top = offset + size
		return offset
	}
	h := &a.holes[best]
	if h.warmAtEnd {
		h.end -= size
		offset = h.end
	} else {
		offset = h.start
		h.start += size
	}
	if h.start == h.end {
		a.holes = slices.Delete(a.holes, best, best+1)
	}
	return offset
}

func (a *arena) free(start, end, step int) {
	if start == end {
		return
	}
	merged := hole{start: start, end: end, freedAt: step}
	low, _ := slices.BinarySearchFunc(a.holes, start, func(h hole, start int) int { return h.start - start })
	high := low
	if low > 0 && a.holes[low-1].end == start {
		low--
		merged.start = a.holes[low].start
	}
	if high < len(a.holes) && a.holes[high].start == end {
		merged.end = a.holes[high].end
		high++
	}
	merged.warmAtEnd = merged.end-end < start-merged.start
	a.holes = slices.Replace(a.holes, low, high, merged)
}
