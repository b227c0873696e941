package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A product of one row is over in little more than the time that any kernel takes. So its kernel also computes a norm
// that gives the row, again in each block, and a second product of the row that only its epilogue reads, as a gate is.
type fusion struct {
	row      *family.Rows   // nil if A is read from memory
	products []*Contraction // the tensor's own is first
	body     *ir.Expr       // the epilogue, in terms of all their sums and columns
}

// RowFunc begins a tensor of one row, which all of a block computes. It starts the loads of constants, and returns the
// rest. That may use simt.PassBytes of shared memory, and calls put with each run of elements.
type RowFunc func(t *simt.Thread, p simt.Problem, row *family.Rows) (compute func(put func(start, inside *ir.Expr, run []*ir.Expr)))

func (c *Contraction) hasOneRow() bool {
	return c.height.Is(1) && c.batches.Is(1) && c.def.B.IsConstant() && c.types.Sum == ndarray.Float32
}

func (c *Contraction) fusion() fusion {
	if c.fused == nil {
		c.fused = &fusion{products: []*Contraction{c}, body: c.def.Body}
		if c.hasOneRow() {
			c.fused.row = c.fusedRow()
			c.fused.takeGate()
		}
	}
	return *c.fused
}

func (f fusion) absorbed() (tensors []*ir.Tensor) {
	if f.row != nil {
		tensors = append(tensors, f.row.Tensor)
	}
	return append(tensors, ir.Map(f.products[1:], func(c *Contraction) *ir.Tensor { return c.def.Tensor })...)
}

// passBytes returns the shared memory that the passes over the row take.
func (f fusion) passBytes(waves int) int {
	return ix.CeilDiv(len(f.row.Passes)*simt.PassBytes(waves), simt.ChunkBytes) * simt.ChunkBytes
}

// fusedRow returns A as a norm or the like, if it is one that only such products read.
func (c *Contraction) fusedRow() *family.Rows {
	const mostPasses, longestRow = 3, 8192
	a, depth := c.def.A, family.Size(c.def.K)
	row := family.AsRows(a.Load.Tensor)
	if row == nil || !canAbsorb(row.Tensor) {
		return nil
	}
	isOneNorm := row.Spreads && len(row.Passes) <= mostPasses && family.Size(row.Outer).Is(1) && row.Address == row.Along
	isReadWhole := row.Along.Extent == depth && a.Value() == a.Load && a.Address() == family.RowMajor(c.def.K)
	hasRoom := depth.Max <= longestRow && c.problem.GPU.Room(2*int(depth.Max)*simt.WordBytes) > 1
	if !isOneNorm || !isReadWhole || !hasRoom {
		return nil
	}
	for _, reader := range c.lowerer.readers[row.Tensor] {
		if reader == nil {
			return nil
		}
		if def := family.AsContraction(reader); def == nil || len(def.M) > 0 || !def.B.IsConstant() || family.Loads(def.Body, row.Tensor) {
			return nil
		}
	}
	return row
}

func canAbsorb(t *ir.Tensor) bool { return !t.Materialize && !t.IsConstant() }

// takeGate adds a product of the same row, if the epilogue reads one at its own column and nothing else does.
func (f *fusion) takeGate() {
	c := f.products[0]
	for _, load := range ir.Find(ir.OpLoad, f.body) {
		p := c.problem
		p.Tensor = load.Tensor
		if !canAbsorb(p.Tensor) || len(c.lowerer.readers[p.Tensor]) != 1 || ir.Address(load) != family.RowMajor(c.def.N) {
			continue
		}
		gate := c.lowerer.Contraction(p)
		if gate == nil || gate.def.Address() != family.RowMajor(gate.def.N) || !c.hasRowOf(gate) || !c.streamsLike(gate) {
			continue
		}
		if body := ir.Substitute(f.body, ir.Bindings{load: gate.def.Body}); !family.Loads(body, p.Tensor) {
			f.products, f.body = append(f.products, gate), body
			return
		}
	}
}

// hasRowOf reports whether another product is of one row too, and that is the same as c's.
func (c *Contraction) hasRowOf(other *Contraction) bool {
	k := ir.NewAxis("k", family.Size(c.def.K))
	termOf := func(c *Contraction) *ir.Expr { return ir.Substitute(c.def.A.Value(), family.Merged(c.def.K, k)) }
	return other.hasOneRow() && family.Size(other.def.K) == k.Extent && termOf(other) == termOf(c)
}

// streamsLike reports whether the weights of another product divide among threads as c's do.
func (c *Contraction) streamsLike(other *Contraction) bool {
	chunksMatch := (other.narrow == nil) == (c.narrow == nil) && other.termsPerChunk() == c.termsPerChunk()
	return other.width == c.width && other.types == c.types && chunksMatch
}
