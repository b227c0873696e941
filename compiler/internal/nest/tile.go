package nest

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
)

// tile is a copy of the part of an operand that some loads read during one turn of a loop.
type tile struct {
	staging
	loads []*ir.Expr
	// corner is the first index along each of the operand's axes, and extent the number of them.
	corner, extent []*ir.Expr
	// whole marks the axes that are copied whole, since an index is from data or has no simple bounds. A load of the tile
	// is then in range only where the operand's would be.
	whole []bool
	// axes are in the order that suits reading the operand.
	axes []*tileAxis
	// source is the element at the axes' variables, which exists where inside holds.
	source, inside *ir.Expr

	buffer *ir.Tensor
	// start is where the tile is in the buffer, which has room for two if it alternates between turns.
	start *ir.Expr
}

// tileAxis is an axis of the operand, or the part of one that a loop steps through.
type tileAxis struct {
	of       int // the operand's axis
	variable *ir.Expr
	scale    int64    // how far each position moves along it
	loop     *ir.Expr // the variable of the loop whose turns the positions are, or nil
	rank     int      // in memory, a higher one comes later
	stride   *ir.Expr
}

func (a *tileAxis) extent() *ir.Expr { return a.variable.Extent }

func (t *tile) variables() []*ir.Expr {
	return ir.Map(t.axes, func(a *tileAxis) *ir.Expr { return a.variable })
}

func (t *tile) shape() string { return ir.ShapeString(ir.Extents(t.variables())) }

// offset returns where the element at the axes' variables is in the buffer.
func (t *tile) offset() *ir.Expr {
	offset := t.start
	for _, a := range t.axes {
		offset = ir.Add(offset, ir.Mul(a.variable, a.stride))
	}
	return offset
}

// inMemoryOrder returns the axes, with the one along which elements are consecutive last.
func (t *tile) inMemoryOrder() []*tileAxis {
	return slices.SortedStableFunc(slices.Values(t.axes), func(a, b *tileAxis) int { return cmp.Compare(a.rank, b.rank) })
}

func (t *tile) transposes() bool { return ix.Last(t.inMemoryOrder()) != ix.Last(t.axes) }

// stageAll makes the tiles, and has the expressions read them.
func (p *plan) stageAll(stages []staging) error {
	for _, s := range stages {
		if err := p.stage(s); err != nil {
			return err
		}
	}
	// Padding and a second copy only make a GPU faster, so they must not cost it blocks, or make the schedule too large.
	arrays := p.arrays
	for _, spare := range []bool{p.target.GPU != nil, false} {
		p.arrays = slices.Clip(arrays)
		for _, t := range p.tiles {
			p.layOut(t, spare)
			p.arrays = append(p.arrays, t.buffer)
		}
		if !spare || p.target.GPU.Room(int(min(bytesOf(p.arrays), maxLocal))) >= 2 {
			break
		}
	}
	p.readTiles()
	return nil
}

// readersAt returns the expressions that are evaluated inside the given number of steps.
func (p *plan) readersAt(depth int) []**ir.Expr {
	readers := ir.Map(p.sums, func(s *sum) **ir.Expr { return &s.Term })
	if depth <= p.first {
		readers = append(readers, &p.value)
	}
	return readers
}

func (p *plan) stage(s staging) error {
	readers := ir.Map(p.readersAt(s.depth), func(e **ir.Expr) *ir.Expr { return *e })
	inner := loopnest.Vars(slices.Concat(p.threads, loopsOf(p.steps[s.depth:])))
	for _, nested := range ir.Find(ir.OpReduce, readers...) {
		inner = append(inner, nested.Args[1:]...)
	}
	var tiles []*tile
	for _, load := range ir.Find(ir.OpLoad, readers...) {
		if load.Tensor != s.Operand {
			continue
		}
		t := newTile(s, load, inner)
		if !slices.ContainsFunc(tiles, func(other *tile) bool { return other.absorb(t, p.fn) }) {
			tiles = append(tiles, t)
		}
	}
	if len(tiles) == 0 {
		return p.explainUnread(s)
	}

	// A map that nothing else reads is never stored.
	computes := s.Operand.IsMap() && !s.Operand.IsConstant() && len(p.readers[s.Operand]) == 1
	if computes {
		p.absorbed = append(p.absorbed, s.Operand)
	}
	for _, t := range tiles {
		t.findAxes(p, inner)
		t.findSource(computes)
		if p.target.GPU != nil && slices.ContainsFunc(t.axes, func(a *tileAxis) bool { return a.extent().HasSize() }) {
			return p.nest.Errorf(s.Place, "Stage: the tile of %q has the shape %s, but shared memory has a constant size: "+
				"Split the symbolic axis, and stage at its outer part", s.Operand.Name, t.shape())
		}
	}
	if p.tiles = append(p.tiles, tiles...); s.depth == 0 {
		p.entry = append(p.entry, tiles...)
	} else {
		p.steps[s.depth-1].tiles = append(p.steps[s.depth-1].tiles, tiles...)
	}
	return nil
}

// explainUnread says why no load is inside a stage, unless they were all simplified away.
func (p *plan) explainUnread(s staging) error {
	for _, load := range ir.Find(ir.OpLoad, p.nest.Tensor.Body) {
		if load.Tensor == s.Operand {
			return p.nest.Errorf(s.Place, "Stage: %q is read only after the reduction: stage it at a loop outside that", s.Operand.Name)
		}
		if slices.Contains(load.Tensor.ReadThroughMaps(), s.Operand) {
			return p.nest.Errorf(s.Place, "Stage: %q is read only through %q, which is stored or staged: stage only that", s.Operand.Name, load.Tensor.Name)
		}
	}
	return nil
}

// newTile returns the box that a load stays in while the inner variables run.
func newTile(s staging, load *ir.Expr, inner []*ir.Expr) *tile {
	t := &tile{staging: s, loads: []*ir.Expr{load}}
	for axis, index := range load.Args {
		corner, extent, bounded := reach(index, inner)
		if !bounded {
			corner, extent = ir.Int(0), s.Operand.Shape[axis]
		}
		t.corner, t.extent, t.whole = append(t.corner, corner), append(t.extent, extent), append(t.whole, !bounded)
	}
	return t
}

// reach returns the least value of an index while the inner variables run, and how many follow from there.
func reach(index *ir.Expr, inner []*ir.Expr) (corner, extent *ir.Expr, ok bool) {
	if !index.IsIndex() || index.HasLoad() || index.HasCheck() {
		return nil, nil, false
	}
	moving, fixed := ir.Separate(index, inner...)
	if !usesOnly(moving, inner) {
		return nil, nil, false
	}
	least, most, linear := ir.Extremes(moving)
	if !linear {
		least, most = ir.Int(moving.Min), ir.Int(moving.Max)
	}
	if !linear && (moving.HasSize() || moving.Min < -ir.MaxSize || moving.Max > ir.MaxSize) {
		return nil, nil, false
	}
	return ir.Add(fixed, least), ir.Max(ir.Add(ir.Sub(most, least), ir.Int(1)), ir.Int(0)), true
}

func usesOnly(e *ir.Expr, variables []*ir.Expr) bool {
	return !slices.ContainsFunc(e.Free(), func(v *ir.Expr) bool { return !slices.Contains(variables, v) })
}

// absorb grows t to serve another's loads, if one box is no larger than the two, as a stencil's neighbours' is.
func (t *tile) absorb(other *tile, fn *ir.Func) bool {
	if !slices.Equal(t.whole, other.whole) {
		return false
	}
	corner, extent := slices.Clone(t.corner), slices.Clone(t.extent)
	for axis := range corner {
		apart := ir.Sub(other.corner[axis], t.corner[axis])
		if apart.Op != ir.OpConst {
			return false
		}
		before := ir.Min(apart, ir.Int(0))
		corner[axis] = ir.Add(t.corner[axis], before)
		extent[axis] = ir.Sub(ir.Max(t.extent[axis], ir.Add(apart, other.extent[axis])), before)
	}
	volume := func(extent []*ir.Expr) int64 { return fn.Estimate(ir.Product(extent)) }
	if volume(extent) > volume(t.extent)+volume(other.extent) {
		return false
	}
	t.corner, t.extent, t.loads = corner, extent, append(t.loads, other.loads...)
	return true
}

// findAxes gives the tile an axis for each of the operand's. A loop whose turns read parts that do not overlap gets one
// of its own, so that each part can be consecutive in memory: that packs a matrix into panels.
func (t *tile) findAxes(p *plan, inner []*ir.Expr) {
	add := func(a tileAxis, extent *ir.Expr, moving ...*ir.Expr) {
		if a.variable, a.rank = ir.NewAxis("t", extent), p.rank(inner, moving); !extent.Is(1) || t.whole[a.of] {
			t.axes = append(t.axes, &a)
		}
	}
	for axis := range t.corner {
		indices := ir.Map(t.loads, func(load *ir.Expr) *ir.Expr { return load.Args[axis] })
		for _, s := range p.steps[t.depth:] {
			if len(t.loads) > 1 || t.whole[axis] || s.Mode != loopnest.Serial {
				continue
			}
			stride, rest, linear := ir.Linear(indices[0], s.Var)
			if _, part, ok := reach(rest, inner); linear && ok && stride.Op == ir.OpConst && stride.Min > 0 && part.Max <= stride.Min {
				add(tileAxis{of: axis, scale: stride.Min, loop: s.Var}, s.Extent(), s.Var)
				indices[0], t.extent[axis] = rest, part
			}
		}
		add(tileAxis{of: axis, scale: 1}, t.extent[axis], indices...)
	}
	if len(t.axes) == 0 {
		t.axes = []*tileAxis{{of: -1, variable: ir.NewAxis("t", ir.Int(1))}}
	}
}

// A plain step's rank is its number. These come after all those, and each loop over a thread's own results adds its number.
const (
	nestedRank = 1 + iota
	threadRank
	ownRank
)

// rank orders a tile's axes by the loops that move along them. A thread's own results come last, so that it loads
// vectors, and before them neighbouring threads, which then use different banks.
func (p *plan) rank(inner, indices []*ir.Expr) (rank int) {
	for _, v := range inner {
		if !slices.ContainsFunc(indices, func(index *ir.Expr) bool { return index.Uses(v) }) {
			continue
		}
		at, count := slices.IndexFunc(p.steps, func(s *step) bool { return s.Var == v }), len(p.steps)
		thread := slices.Index(loopnest.Vars(p.threads), v)
		switch {
		case at >= 0 && (p.steps[at].Loop == p.vector || p.steps[at].isWrittenOut() && !p.steps[at].Reduces):
			rank = max(rank, count+ownRank+at)
		case at >= 0:
			rank = max(rank, 1+at)
		case thread < 0: // a nested reduction's
			rank = max(rank, count+nestedRank)
		case thread == len(p.threads)-1:
			rank = max(rank, count+threadRank)
		}
	}
	return rank
}

func (t *tile) findSource(computes bool) {
	index := slices.Clone(t.corner)
	for _, a := range t.axes {
		if a.of >= 0 {
			index[a.of] = ir.Add(index[a.of], ir.Mul(a.variable, ir.Int(a.scale)))
		}
	}
	t.inside = ir.Bool(true)
	for axis, i := range index {
		t.inside = ir.And(t.inside, ir.And(ir.Le(ir.Int(0), i), ir.Lt(i, t.Operand.Shape[axis])))
	}
	if t.source = ir.Load(t.Operand, index...); !computes {
		return
	}
	t.source = t.Operand.At(index)
	if loads := ir.Find(ir.OpLoad, t.source); len(loads) > 0 { // the map may be a transposition
		consecutive := slices.IndexFunc(t.axes, func(a *tileAxis) bool {
			stride, _, linear := ir.Linear(ir.Address(loads[0]), a.variable)
			return linear && stride.Is(1)
		})
		if consecutive >= 0 {
			moved := t.axes[consecutive]
			t.axes = append(slices.Delete(t.axes, consecutive, consecutive+1), moved)
		}
	}
}

// layOut gives a tile its buffer. With memory to spare, the rows of a transposed one start in different banks, and one
// that is fetched ahead alternates between two places.
func (p *plan) layOut(t *tile, spare bool) {
	size, order := ir.Int(1), t.inMemoryOrder()
	for _, a := range slices.Backward(order) {
		a.stride, size = size, ir.Mul(size, a.extent())
		if spare && a == ix.Last(order) && t.transposes() {
			padding := simt.WordBytes
			if a.rank >= len(p.steps)+ownRank { // wide loads must stay aligned
				padding = simt.ChunkBytes
			}
			size = ir.Add(size, ir.Int(max(padding/t.Operand.Type.Size(), 1)))
		}
	}
	if t.start = ir.Int(0); spare && t.depth > 0 && p.fetchesAhead(p.steps[t.depth-1]) {
		t.start, size = ir.Mul(ir.Mod(p.steps[t.depth-1].Var, ir.Int(2)), size), ir.Mul(size, ir.Int(2))
	}
	t.buffer = loop.Buffer("tile", t.Operand.Type, size)
}

// readTiles puts loads of the tiles in the place of those of the operands.
func (p *plan) readTiles() {
	for _, reader := range p.readersAt(0) {
		staged := map[*ir.Expr]*tile{}
		for _, t := range p.tiles {
			for _, load := range t.loads {
				if slices.Contains(p.readersAt(t.depth), reader) {
					staged[load] = t
				}
			}
		}
		*reader = ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
			if t := staged[e]; t != nil {
				return t.load(ir.Map(e.Args, rewrite))
			}
			return nil
		})(*reader)
	}
}

// load returns the tile's copy of the operand's element at an index.
func (t *tile) load(index []*ir.Expr) *ir.Expr {
	offset := t.start
	for _, a := range t.axes {
		if a.loop != nil {
			offset, index[a.of] = ir.Add(offset, ir.Mul(a.loop, a.stride)), ir.Sub(index[a.of], ir.Mul(a.loop, ir.Int(a.scale)))
		}
	}
	for _, a := range t.axes {
		if a.of >= 0 && a.loop == nil {
			offset = ir.Add(offset, ir.Mul(ir.Sub(index[a.of], t.corner[a.of]), a.stride))
		}
	}
	return ir.Load(t.buffer, offset)
}
