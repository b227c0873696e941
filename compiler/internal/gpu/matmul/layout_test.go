package matmul

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

func TestPackingGivesEachLaneARunOfColumns(t *testing.T) {
	// The sums of gfx12's WMMA, with B given first: two lanes to a row.
	matrices := []target.Matrix{{Name: "two lanes", M: 16, N: 16, C: target.Fragment{
		Lane:    []target.Step{{Row: 1}, {Row: 2}, {Row: 4}, {Row: 8}, {Column: 8}},
		Element: []target.Step{{Column: 1}, {Column: 2}, {Column: 4}},
	}}}
	targets, err := target.Parse([]string{"cuda:sm_80", "rocm:gfx942"}, nil)
	require.NoError(t, err)
	for _, to := range targets {
		matrices = append(matrices, to.GPU.Matrix...)
	}
	for _, m := range matrices {
		l := layoutOf(&m)
		for lane := range m.C.Lanes() {
			line, slot := l.locate(ir.Int(lane))
			for sum := range columnRun {
				row, column := m.C.At(lane, sum%l.run)
				rowOfB := ir.Int(sum/l.run*m.N + column)
				require.EqualValues(t, row, line.Min, m.Name)
				require.EqualValues(t, int(slot.Min)*columnRun+sum, l.columnOf(rowOfB).Min, m.Name)
				require.Same(t, rowOfB, l.rowOf(l.columnOf(rowOfB)), m.Name)
			}
		}
	}
}
