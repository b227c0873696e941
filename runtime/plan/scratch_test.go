package plan

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/trivet/trivet/internal/program"
)

func TestScratchBuffersAliveTogetherNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int64Range(0, 5000), 1, 40).Draw(t, "sizes")
		buffers, sum := make([]program.Scratch, len(sizes)), 0
		for i := range buffers {
			first := rapid.IntRange(0, 20).Draw(t, "first")
			buffers[i] = program.Scratch{Bytes: program.Size(i), First: first, Last: first + rapid.IntRange(0, 6).Draw(t, "life")}
			sum += align(int(sizes[i]))
		}
		offsets, total, err := layOut(buffers, sizes)
		require.NoError(t, err)
		require.LessOrEqual(t, total, sum)
		for i, a := range buffers {
			require.Zero(t, offsets[i]%program.Alignment)
			require.LessOrEqual(t, offsets[i]+int(sizes[i]), total)
			for j, b := range buffers[:i] {
				if a.First <= b.Last && b.First <= a.Last && sizes[i] > 0 && sizes[j] > 0 {
					require.True(t, offsets[i]+int(sizes[i]) <= offsets[j] || offsets[j]+int(sizes[j]) <= offsets[i], "buffers %d and %d", i, j)
				}
			}
		}
	})
}

func TestAChainOfAnyLengthNeedsTwoBuffers(t *testing.T) {
	buffers := make([]program.Scratch, 1000)
	for i := range buffers {
		buffers[i] = program.Scratch{First: i, Last: i + 1}
	}
	_, total, err := layOut(buffers, []int64{4096})
	require.NoError(t, err)
	require.Equal(t, 2*4096, total)
}
