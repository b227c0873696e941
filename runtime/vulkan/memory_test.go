package vulkan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// A block is held to a map of its units: it must take the first gap that fits, and so must have joined all that touch.
func TestABlockTakesTheFirstGap(t *testing.T) {
	const units = 64
	random := testenv.Random(t, 1, 2)
	b, inUse := &block{free: []span{{0, units}}}, make([]bool, units)
	var held []span
	for range 5000 {
		if len(held) > 0 && random.IntN(2) == 0 {
			at := random.IntN(len(held))
			require.True(t, b.give(held[at].start))
			require.False(t, b.give(held[at].start), "twice")
			clear(inUse[held[at].start:held[at].end()])
			held = slices.Delete(held, at, at+1)
			continue
		}
		size, first := 1+random.IntN(12), 0
		for first+size <= units && slices.Contains(inUse[first:first+size], true) {
			first++
		}
		taken, ok := b.take(uint64(size))
		if require.Equal(t, first+size <= units, ok); ok {
			require.Equal(t, span{uint64(first), uint64(size)}, taken)
			copy(inUse[first:], slices.Repeat([]bool{true}, size))
			held = append(held, taken)
		}
	}
}

func TestSmallArraysShareBlocksThatAreGivenBack(t *testing.T) {
	var h *heap
	private(t, func(d *driver, _ *adapter) { h = &must(d.Open(0)).(*device).local })
	const perBlock, blocks = 2048, 3
	var regions []region
	for range blocks * perBlock {
		regions = append(regions, must(h.alloc(arrayBlock/perBlock-1)))
		require.Zero(t, regions[len(regions)-1].start%alignment)
	}
	regions = append(regions, must(h.alloc(arrayBlock+1)))
	require.Len(t, h.blocks, blocks+1)
	for _, r := range regions {
		require.NoError(t, h.free(r.start))
	}
	require.Len(t, h.blocks, 1)
}
