package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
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
	if row == nil || !row.Spreads || row.Tensor.Materialize || row.Tensor.IsConstant() || len(row.Passes) > mostPasses || !family.Size(row.Outer).Is(1) ||
		row.Along.Extent != depth || row.Address != row.Along || a.Value() != a.Load || a.Address() != flat(c.def.K) ||
		depth.Max > longestRow || c.problem.GPU.Room(2*int(depth.Max)*simt.WordBytes) < 2 {
		return nil
	}
	for _, reader := range c.lowerer.readers[row.Tensor] {
		if reader == nil {
			return nil
		}
		if def := family.AsContraction(reader); def == nil || len(def.M) > 0 || !def.B.IsConstant() || readsTensor(def.Body, row.Tensor) {
			return nil
		}
	}
	return row
}

func flat(axes []*ir.Expr) *ir.Expr { return ir.Flatten(axes, ir.Extents(axes)) }

func readsTensor(e *ir.Expr, t *ir.Tensor) bool {
	return slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return load.Tensor == t })
}

// takeGate adds a product of the same row, if the epilogue reads one at its own column and nothing else does.
func (f *fusion) takeGate() {
	c, k := f.products[0], ir.NewAxis("k", family.Size(f.products[0].def.K))
	termOf := func(c *Contraction) *ir.Expr { return ir.Substitute(c.def.A.Value(), family.Merged(c.def.K, k)) }
	for _, load := range ir.Find(ir.OpLoad, f.body) {
		p := c.problem
		p.Tensor = load.Tensor
		if p.Tensor.Materialize || p.Tensor.IsConstant() || len(c.lowerer.readers[p.Tensor]) != 1 || loop.Address(load) != flat(c.def.N) {
			continue
		}
		gate := c.lowerer.Contraction(p)
		if gate == nil || !gate.hasOneRow() || gate.width != c.width || gate.def.Address() != flat(gate.def.N) || family.Size(gate.def.K) != k.Extent ||
			termOf(gate) != termOf(c) || gate.types != c.types || (gate.narrow == nil) != (c.narrow == nil) || gate.termsPerChunk() != c.termsPerChunk() {
			continue
		}
		if body := ir.Substitute(f.body, ir.Bindings{load: gate.def.Body}); !readsTensor(body, p.Tensor) {
			f.products, f.body = append(f.products, gate), body
			return
		}
	}
}

// stagedPlace returns where the fused row has four neighbouring terms of a chunk. Lanes read different chunks at once.
func (v vectors) stagedPlace(chunk, term *ir.Expr) *ir.Expr {
	four := ir.MulAdd(ix.Over(term, simt.ChunkWords), v.chunks(), chunk)
	return ix.Plus(ix.Times(ir.MulAdd(four, simt.ChunkWords, ix.Mod(term, simt.ChunkWords)), simt.WordBytes), v.rowPlace())
}

// startRow returns what leaves the fused row in shared memory.
func (w *vectorThread) startRow() (stage func()) {
	if w.row == nil {
		return func() {}
	}
	t, length := w.t, w.c.termsPerChunk()
	compute := w.c.lowerer.startRow(t, w.c.problem, w.row)
	return func() {
		compute(func(start, inside *ir.Expr, run []*ir.Expr) {
			words := ir.Map(run, func(e *ir.Expr) *ir.Expr { return t.Let(simt.AsWords(simt.Single(e))[0]) })
			t.If(inside, func() {
				for i := 0; i < len(words); i += simt.ChunkWords {
					k := ix.Plus(start, i)
					t.StoreShared(w.stagedPlace(ix.Over(k, length), ix.Mod(k, length)), words[i:min(i+simt.ChunkWords, len(words))])
				}
			})
		})
		t.Do(loop.Barrier, 0)
	}
}

// stagedChunk returns a chunk's terms of the fused row, or nil if there is none.
func (w *vectorThread) stagedChunk(chunk *ir.Expr) (terms []*ir.Expr) {
	for i := 0; w.row != nil && i < w.c.termsPerChunk(); i += simt.ChunkWords {
		for _, word := range w.t.LoadShared(w.stagedPlace(w.t.Clamp(chunk, ir.Int(w.chunks())), ir.Int(i)), simt.ChunkWords) {
			terms = append(terms, ir.Bitcast(ndarray.Float32, word))
		}
	}
	return terms
}
