package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// packedB is B as the kernels read it: for each step along K, one row of rowBytes for each column, exactly as it will
// be in shared memory. A tile's share of a step is then one consecutive piece.
type packedB struct {
	dtype          ndarray.DType
	layout         layout
	batch          []*ir.Expr
	steps, columns *ir.Expr
	spareRows      int // of zeros, at the end
	// at returns an element of B in terms of batch, or 0 outside it.
	at func(k, column *ir.Expr) *ir.Expr
}

func (b packedB) chunkDepth() int { return simt.ChunkBytes / b.dtype.Size() }

// position returns where an element of a chunk of a step is along K.
func (b packedB) position(step, chunk, element *ir.Expr) *ir.Expr {
	return ir.MulAdd(ir.MulAdd(step, rowChunks, chunk), b.chunkDepth(), element)
}

func (b packedB) tensor(name string) *ir.Tensor {
	inner := ir.NewAxes("i", []*ir.Expr{b.steps, b.columns, ir.Int(rowChunks), ir.Int(b.chunkDepth())})
	step, row, chunk, element := inner[0], inner[1], inner[2], inner[3]
	value := b.at(b.position(step, swizzled(chunk, row), element), b.layout.columnOf(row))
	axes := slices.Concat(b.batch, inner)
	if b.spareRows > 0 {
		outer := axes[:len(axes)-2]
		number := ir.NewAxis("i", ix.Plus(family.Size(outer), b.spareRows))
		axes = []*ir.Expr{number, chunk, element}
		value = ix.OrZero(ir.Lt(number, family.Size(outer)), ir.Substitute(value, family.Merged(outer, number)))
	}
	return ir.ComputeOver(name, axes, ir.Cast(b.dtype, value))
}

// packs are the packed forms of B that a contraction's variants share.
type packs struct {
	columns *ir.Expr
	bySteps map[*ir.Expr]*ir.Tensor
	// isFixed says that they depend on no schedule, so that all functions over the same weights share them too. A step's
	// last tile may then take in rows of the next step, or spare ones, for sums that it drops.
	isFixed bool
}

func (c *Contraction) newPacks() *packs {
	p := &packs{columns: ix.Zero, bySteps: map[*ir.Expr]*ir.Tensor{}, isFixed: c.def.B.IsConstant() && c.narrow == nil}
	if p.isFixed {
		p.columns = ix.RoundUp(c.width, narrowestTile)
	}
	return p
}

// Reserve makes room in packed B for a schedule's last tile. It must come before any variant is lowered.
func (c *Contraction) Reserve(s schedule.Schedule) {
	if !isVectors(s) && !c.packs.isFixed {
		c.packs.columns = ir.Max(c.packs.columns, ix.RoundUp(c.width, s.TileN))
	}
}

func (g tiling) packB() *ir.Tensor {
	c, steps := g.c, g.steps()
	if packed := c.packs.bySteps[steps]; packed != nil {
		return packed
	}
	b := packedB{dtype: c.types.B, layout: c.multiplier.layout(), batch: c.def.Batch, steps: steps, columns: c.packs.columns}
	if c.packs.isFixed {
		b.spareRows = widestTile - narrowestTile
	}
	b.at = func(k, column *ir.Expr) *ir.Expr {
		point, exists := g.term(k)
		value := ir.Substitute(c.operands.b.Value(), ix.Joined(point, family.Merged(c.def.N, column)))
		return ix.OrZero(ir.And(exists, ir.Lt(column, c.width)), value)
	}
	packed := b.tensor(c.def.B.Load.Tensor.Name)
	if !packed.IsConstant() {
		c.lowerer.packed[packed] = b
	}
	c.packs.bySteps[steps] = packed
	return packed
}

// packedOffset returns where a tile's share of a step begins in packed B.
func (g tiling) packedOffset(origin tileOrigin, step *ir.Expr) *ir.Expr {
	shape := []*ir.Expr{g.c.batches, g.steps(), g.c.packs.columns}
	row := ir.Flatten([]*ir.Expr{origin.batch, step, origin.column}, shape)
	return ix.Times(row, g.c.stepDepth())
}

// chunkOffset returns where a chunk of a column is in packed B.
func (g tiling) chunkOffset(at segmentPlace) *ir.Expr {
	row := g.c.multiplier.layout().rowOf(at.column)
	start := g.packedOffset(tileOrigin{batch: at.batch, column: row}, ix.Over(at.number, rowChunks))
	return ir.MulAdd(swizzled(ix.Mod(at.number, rowChunks), row), g.c.chunkDepth(), start)
}

// PackedCodes is for family.ThroughWeights.
func (c *Contraction) PackedCodes() family.CodeAt {
	b := c.def.B
	switch {
	case c.narrow != nil && c.narrow.code.Bits == b.Code().Bits:
		return c.narrow.codeAt
	case c.narrow != nil || b.Value() != b.Load || b.Load.Type != c.types.B:
		return nil
	}
	g := c.tiling(schedule.Schedule{})
	packed := g.packB()
	return func(k, column *ir.Expr) *ir.Expr {
		offset := ir.Add(g.chunkOffset(segmentPlace{ix.Zero, ix.Over(k, c.chunkDepth()), column}), ix.Mod(k, c.chunkDepth()))
		return ir.Load(packed, ir.Unflatten(offset, packed.Shape)...)
	}
}

// packing is the method of a packedB that is made at run time. A thread takes one chunk of each of a run of columns,
// so it reads whole chunks whichever way B is stored.
type packing struct {
	problem simt.Problem
	b       packedB
}

// Packing returns nil unless the tensor is an operand that one of l's contractions has asked to have packed.
func (l *Lowerer) Packing(p simt.Problem) simt.Method {
	if b, ok := l.packed[p.Tensor]; ok {
		return packing{p, b}
	}
	return nil
}

func (packing) Schedules() []schedule.Schedule { return []schedule.Schedule{{Threads: 128}} }

func (p packing) Lower(s schedule.Schedule) []*loop.Kernel {
	b := p.b
	batches, chunks := family.Size(b.batch), ir.Int(rowChunks)
	items := []*ir.Expr{batches, b.steps, ix.Over(b.columns, columnRun), chunks}
	stored := []*ir.Expr{batches, b.steps, b.columns, chunks}
	return []*loop.Kernel{p.problem.OverItems("pack", ir.Product(items), s.Threads, func(t *simt.Thread, item *ir.Expr) {
		index := t.Locate(item, items)
		batch, step, run, chunk := index[0], index[1], index[2], index[3]
		var stores []simt.Store
		for i := range columnRun {
			column := ir.MulAdd(run, columnRun, ir.Int(i))
			row := b.layout.rowOf(column)
			start := ir.Flatten([]*ir.Expr{batch, step, row, swizzled(chunk, row)}, stored)
			for e := range b.chunkDepth() {
				value := ir.Cast(b.dtype, b.at(b.position(step, chunk, ir.Int(e)), column))
				element := simt.Store{To: p.problem.Tensor, Offset: ir.MulAdd(start, b.chunkDepth(), ir.Int(e)), Value: value, Guard: ix.Always}
				stores = append(stores, element.At(family.Merged(b.batch, batch), ix.Always))
			}
		}
		t.Write(stores)
	})}
}

// CopyLen bounds the elements in any copy of a tensor's operands. It is zero unless the tensor is a contraction.
func CopyLen(t *ir.Tensor) *ir.Expr {
	def := asContraction(t)
	if def == nil {
		return ix.Zero
	}
	b := ix.Zero
	if !def.B.IsConstant() {
		columns, depth := ix.Plus(family.Size(def.N), widestTile), ix.Plus(family.Size(def.K), rowBytes)
		b = ir.Mul(family.Size(def.Batch), ir.Mul(columns, depth))
	}
	narrowest := ndarray.Float16 // which pads the most
	if family.IsByte(def.A.Load.Type) {
		narrowest = def.A.Load.Type
	}
	return ir.Max(b, copied(def, narrowest, true).a.Load.Tensor.Len())
}
