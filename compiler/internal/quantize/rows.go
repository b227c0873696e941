package quantize

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// rows divides a tensor's axes into those that choose a row and those that run along it.
type rows struct {
	shape         []*ir.Expr
	across, along []int
}

func rowsOf(t *ir.Tensor, along []int) rows {
	r := rows{shape: t.Shape, along: along}
	for axis := range t.Shape {
		if !slices.Contains(along, axis) {
			r.across = append(r.across, axis)
		}
	}
	return r
}

// row and place return the two parts of an index, or of the shape.
func (r rows) row(index []*ir.Expr) []*ir.Expr { return ir.Permute(index, r.across) }

func (r rows) place(index []*ir.Expr) []*ir.Expr { return ir.Permute(index, r.along) }

// index joins the two parts again.
func (r rows) index(row, place []*ir.Expr) []*ir.Expr {
	index, parts := make([]*ir.Expr, len(r.shape)), slices.Concat(row, place)
	for i, axis := range slices.Concat(r.across, r.along) {
		index[axis] = parts[i]
	}
	return index
}
