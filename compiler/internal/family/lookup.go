package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// CodeAt returns the Code of a product's B at a term and a column, from the copy that a back end has packed.
type CodeAt func(k, column *ir.Expr) *ir.Expr

// ThroughWeights makes e look rows up in the packed weights of a product, where its table is those weights, as a decoder's
// embeddings often are. The table is then not stored a second time. packed returns nil for a copy that it cannot read.
func ThroughWeights(e *ir.Expr, readers map[*ir.Tensor][]*ir.Tensor, packed func(product *ir.Tensor) CodeAt) *ir.Expr {
	elements := ir.Bindings{}
	for _, load := range ir.Find(ir.OpLoad, e) {
		if !load.Tensor.IsConstant() || !slices.ContainsFunc(load.Args, (*ir.Expr).HasLoad) {
			continue
		}
		for _, reader := range readers[load.Tensor] {
			if m, ok := asMatrix(reader, load.Tensor); ok {
				if codeAt := packed(reader); codeAt != nil {
					elements[load] = m.element(ir.Address(load), codeAt)
				}
			}
		}
	}
	return ir.Substitute(e, elements)
}

// matrix is how a table holds all the codes of a product's B.
type matrix struct {
	load       *ir.Expr
	code       Code
	perElement int
	// An element has the codes of some neighbouring terms. The table's two axes are such runs and the columns.
	run, column *ir.Expr
	axes        []*ir.Expr
	// zero is the code of a field of zeros, less the least code. Each bit of a field flips the same bit of that.
	zero int64
}

func asMatrix(product, table *ir.Tensor) (m matrix, ok bool) {
	if product == nil {
		return m, false
	}
	c := AsContraction(product)
	if c == nil || c.B.Load.Tensor != table || !c.B.Guard.Is(1) || len(c.Batch) > 0 || len(c.K) != 1 || len(c.N) != 1 {
		return m, false
	}
	m = matrix{load: c.B.Load, code: c.B.Code(), column: c.N[0]}
	m.perElement = 8 * table.Type.Size() / m.code.Bits
	m.run = ir.NewAxis("run", ir.FloorDiv(c.K[0].Extent, ir.Int(m.perElement)))
	termAt := func(place int) ir.Bindings { return ir.Bindings{c.K[0]: ir.MulAdd(m.run, m.perElement, ir.Int(place))} }
	m.axes = ByStride([]*ir.Expr{m.run, m.column}, ir.Substitute(c.B.Address(), termAt(0)))
	for place := range m.perElement {
		if ir.Substitute(c.B.Address(), termAt(place)) != RowMajor(m.axes) {
			return m, false
		}
	}
	return m, Size(m.axes) == table.Len() && (m.code.Value == m.load || IsByte(table.Type) && m.findFields(termAt))
}

// findFields reports whether each code of a byte is its own bits, the first's lowest. It tries every byte.
func (m *matrix) findFields(termAt func(place int) ir.Bindings) bool {
	for bits := range int64(1 << 8) {
		code := ir.Substitute(m.code.Value, ir.Bindings{m.load: ir.Cast(m.load.Type, ir.Int(bits))})
		for place := range m.perElement {
			value := ir.Substitute(code, termAt(place))
			if bits == 0 && place == 0 {
				m.zero = value.Min - m.code.Value.Min
			}
			field := bits >> (place * m.code.Bits) & (1<<m.code.Bits - 1)
			if value.Op != ir.OpConst || value.Min-m.code.Value.Min != field^m.zero {
				return false
			}
		}
	}
	return true
}

// element returns the one at an offset in the table.
func (m matrix) element(offset *ir.Expr, codeAt CodeAt) *ir.Expr {
	at := Merged(m.axes, offset)
	if m.code.Value == m.load {
		return codeAt(at[m.run], at[m.column])
	}
	const wide = ndarray.Int32
	joined := ir.Number(wide, 0)
	for place := range m.perElement {
		code := ir.Cast(wide, codeAt(ir.MulAdd(at[m.run], m.perElement, ir.Int(place)), at[m.column]))
		field := ir.Binary(ir.OpXor, ir.Sub(code, ir.Number(wide, m.code.Value.Min)), ir.Number(wide, m.zero))
		joined = ir.Or(joined, ir.Binary(ir.OpShl, field, ir.Number(wide, int64(place*m.code.Bits))))
	}
	return ir.Cast(m.load.Type, joined)
}
