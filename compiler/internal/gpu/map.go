package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// mapping computes each element in one thread, reductions included. A thread takes a run of TileK elements
// along the last axis. In a window it also takes TileN and TileM neighbours along the two axes before that,
// which share most of what they read. Where runs must be short, it takes TileN of them, far apart.
type mapping struct {
	site
	axes   []*ir.Expr
	result store
	window bool
	// across is the axis along which the largest input is consecutive, if that is not the last one.
	across *ir.Expr
}

func newMap(s site, axes []*ir.Expr, result store) *mapping {
	unit := func(v *ir.Expr) bool { return v.Extent.Is(1) }
	m := &mapping{site: s, axes: slices.DeleteFunc(slices.Clone(axes), unit), window: family.IsWindow(s.tensor)}
	m.result = result.at(zeroed(slices.DeleteFunc(slices.Clone(axes), func(v *ir.Expr) bool { return !unit(v) })...), always)
	if len(m.axes) == 0 {
		return m
	}
	if source := m.largestLoad(m.result.value); source != nil && source.Uses(last(m.axes)) && !isContiguous(loop.Address(source), last(m.axes)) {
		if at := slices.IndexFunc(m.axes, func(v *ir.Expr) bool { return isContiguous(loop.Address(source), v) }); at >= 0 {
			m.across = m.axes[at]
		}
	}
	return m
}

func (l *Lowerer) largestLoad(e *ir.Expr) (largest *ir.Expr) {
	for _, load := range ir.Find(ir.OpLoad, e) {
		if !load.Tensor.IsConstant() && (largest == nil || l.estimate(load.Tensor.Len()) > l.estimate(largest.Tensor.Len())) {
			largest = load
		}
	}
	return largest
}

// widestRun returns how many elements of the narrowest large tensor fill a chunk.
func (s site) widestRun(e *ir.Expr) int {
	size := s.tensor.Type.Size()
	if source := s.largestLoad(e); source != nil {
		size = min(size, source.Type.Size())
	}
	return chunkBytes / max(size, 2)
}

// tiled reports whether threads take tiles of the axes, and not runs of the flat position.
func (m *mapping) tiled() bool {
	return m.window && len(m.axes) > 0 || m.across != nil || m.shortRow() > 0
}

// repeats reports whether a thread may take several runs of the flat position.
func (m *mapping) repeats() bool { return !m.tiled() && !m.result.value.HasReduce() }

// shortRow returns the length of the last axis if a thread should take all of it: that leaves nothing to divide
// in an index that splits the axis.
func (m *mapping) shortRow() int {
	if len(m.axes) < 2 || m.result.value.HasReduce() || last(m.axes).Extent.Max > 2*columnRun || last(m.axes).Extent.HasSize() {
		return 0
	}
	for _, division := range slices.Concat(ir.Find(ir.OpFloorDiv, m.result.value), ir.Find(ir.OpMod, m.result.value)) {
		if division.Uses(last(m.axes)) {
			return int(last(m.axes).Extent.Max)
		}
	}
	return 0
}

func (m *mapping) schedules() (all []schedule.Schedule) {
	widest, along := m.widestRun(m.result.value), family.Size(m.axes)
	if m.tiled() {
		along = last(m.axes).Extent
	}
	widest = powerOfTwoDividing(along, widest)
	runs := powersOfTwo(max(widest/4, 1), widest)
	if n := m.shortRow(); n > 0 {
		runs, widest = []int{n}, n
	}
	for _, run := range runs {
		counts := m.neighbours(2, 8)
		if m.repeats() && run == widest {
			counts = powersOfTwo(1, m.widestRun(m.result.value)/run)
		}
		for _, columns := range counts {
			for _, rows := range m.neighbours(3, 4) {
				for _, threads := range []int{128, 256} {
					if run*rows*columns <= 64 {
						all = append(all, schedule.Schedule{TileM: rows, TileN: columns, TileK: run, Threads: threads})
					}
				}
			}
		}
	}
	return cheapestFirst(all, func(s schedule.Schedule) float64 { return m.cost(s, widest) })
}

// neighbours lists the sizes of a thread's tile along the nth axis from the end.
func (m *mapping) neighbours(nth, most int) []int {
	sizes := []int{1}
	for n := 2; m.window && len(m.axes) >= nth && n <= most; n++ {
		if isMultiple(m.axes[len(m.axes)-nth].Extent, n) {
			sizes = append(sizes, n)
		}
	}
	return sizes
}

func (m *mapping) tile(s schedule.Schedule) []int {
	tile := slices.Repeat([]int{1}, len(m.axes)+2)
	copy(tile[len(tile)-3:], []int{s.TileM, s.TileN, s.TileK})
	return tile[2:]
}

func (m *mapping) lower(s schedule.Schedule) []*loop.Kernel {
	name, result := "map", m.result
	if m.window {
		name = "window"
	}
	if len(m.axes) > 0 {
		result.value = m.withConstantsAlong(last(m.axes), result.value)
	}
	items, runs := over(family.Size(m.axes), s.TileM*s.TileN*s.TileK), over(family.Size(m.axes), s.TileK)
	if !m.tiled() && s.TileN > 1 {
		items = roundUp(covering(runs, s.TileN), m.Wave)
	}
	return []*loop.Kernel{m.overItems(name, items, s.Threads, func(t *thread, item *ir.Expr) {
		t.halfResults = isHalf(result.to.Type)
		if !m.tiled() {
			t.write(slices.Concat(sequence(s.TileN, func(repeat int) []store {
				run := ir.MulAdd(items, repeat, item)
				point := inRuns(m.axes, s.TileK, t.clamp(run, runs))
				return sequence(s.TileK, func(i int) store { return result.at(point(i), ir.Lt(run, runs)) })
			})...))
			return
		}
		tile := m.tile(s)
		corner, shape := m.corner(t, tile, item), ir.Map(tile, ir.Int)
		t.write(sequence(s.TileM*s.TileN*s.TileK, func(i int) store {
			within := ir.Unflatten(ir.Int(i), shape)
			return result.at(ir.Bind(m.axes, sequence(len(tile), func(axis int) *ir.Expr { return ir.Add(corner[axis], within[axis]) })), always)
		}))
	})}
}

// corner returns the first index of an item's tile. In a transposition, a wave covers a few runs of each of several
// rows, so that both its reads and its writes fill whole sectors.
func (m *mapping) corner(t *thread, tile []int, item *ir.Expr) []*ir.Expr {
	counts := sequence(len(tile), func(axis int) *ir.Expr { return over(m.axes[axis].Extent, tile[axis]) })
	order, few := sequence(len(tile), func(axis int) int { return axis }), 1
	if at := slices.Index(m.axes, m.across); at >= 0 {
		order, few = append(slices.Delete(order, at, at+1), at), powerOfTwoDividing(last(counts), 4)
	}
	counts[len(counts)-1] = over(last(counts), few)
	shape := append(ir.Permute(counts, order), ir.Int(few))
	digits := ir.Unflatten(item, shape)
	corner := make([]*ir.Expr, len(tile))
	for i, axis := range order {
		if corner[axis] = t.LetIndex(digits[i], shape[i]); axis == len(tile)-1 {
			corner[axis] = ir.MulAdd(corner[axis], few, last(digits))
		}
		corner[axis] = times(corner[axis], tile[axis])
	}
	return corner
}

// withConstantsAlong stores the constants that a reduction reads, such as depthwise weights, so that they are
// consecutive along an axis. A weight of a half value becomes a half too, where the precision allows it.
func (m *mapping) withConstantsAlong(axis, e *ir.Expr) *ir.Expr {
	copies := ir.Bindings{}
	for _, reduce := range ir.Find(ir.OpReduce, e) {
		source := m.largestLoad(reduce)
		_, _, weighted := family.Factors(reduce)
		for _, load := range ir.Find(ir.OpLoad, reduce) {
			at := slices.IndexFunc(load.Args, func(index *ir.Expr) bool { return index.Uses(axis) })
			if !load.Tensor.IsConstant() || at < 0 || !load.Uses(reduce.Args[1:]...) || load.Args[at].HasLoad() ||
				len(ir.Find(ir.OpLoad, load)) > 1 {
				continue
			}
			order := sequence(len(load.Args), func(i int) int { return i })
			order = append(slices.Delete(order, at, at+1), at)
			stored := *load.Tensor.Alias(func(*ir.Tensor) {})
			stored.Shape, stored.Axes = ir.Permute(stored.Shape, order), ir.Permute(stored.Axes, order)
			if weighted && m.window && source != nil && source.Type == m.Half && load.Type == ir.Arithmetic(m.Half) {
				stored.Type, stored.Body = m.Half, ir.Cast(m.Half, stored.Body)
			}
			copies[load] = ir.Cast(load.Type, ir.Load(ir.Seal(stored), ir.Permute(load.Args, order)...))
		}
	}
	return ir.Substitute(e, copies)
}
