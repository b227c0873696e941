package matmul

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

func TestPackingGivesEachLaneARunOfColumns(t *testing.T) {
	var matrices []target.Matrix
	targets, err := target.Parse([]string{"cuda:sm_80", "rocm:gfx942", "rocm:gfx1100", "rocm:gfx1201"}, nil)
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
