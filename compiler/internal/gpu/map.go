package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// mapping computes each element in one thread, reductions included. A thread takes a run of TileK elements
// along the last axis. In a window it also takes TileN and TileM neighbours along the two axes before that,
// which share most of what they read. Where runs must be short, it takes TileN of them, far apart.
type mapping struct {
	problem simt.Problem
	axes    []*ir.Expr
	result  simt.Store
	window  bool
	// across is the axis along which the largest input is consecutive, if that is not the last one.
	across *ir.Expr
}

func newMap(p simt.Problem, axes []*ir.Expr, result simt.Store) *mapping {
	unit := func(v *ir.Expr) bool { return v.Extent.Is(1) }
	m := &mapping{problem: p, axes: slices.DeleteFunc(slices.Clone(axes), unit), window: family.IsWindow(p.Tensor)}
	unitAxes := slices.DeleteFunc(slices.Clone(axes), func(v *ir.Expr) bool { return !unit(v) })
	m.result = result.At(ix.Zeroed(unitAxes...), ix.Always)
	if len(m.axes) == 0 {
		return m
	}
	source := largestLoad(p, m.result.Value)
	if source != nil && source.Uses(ix.Last(m.axes)) && !ix.IsContiguous(ir.Address(source), ix.Last(m.axes)) {
		if at := slices.IndexFunc(m.axes, func(v *ir.Expr) bool { return ix.IsContiguous(ir.Address(source), v) }); at >= 0 {
			m.across = m.axes[at]
		}
	}
	return m
}

func largestLoad(p simt.Problem, e *ir.Expr) (largest *ir.Expr) {
	for _, load := range ir.Find(ir.OpLoad, e) {
		if !load.Tensor.IsConstant() && (largest == nil || p.Estimate(load.Tensor.Len()) > p.Estimate(largest.Tensor.Len())) {
			largest = load
		}
	}
	return largest
}

// widestRun returns how many elements of the narrowest large tensor fill a chunk.
func widestRun(p simt.Problem, e *ir.Expr) int {
	size := p.Tensor.Type.Size()
	if source := largestLoad(p, e); source != nil {
		size = min(size, source.Type.Size())
	}
	return simt.ChunkBytes / max(size, 2)
}

// longestRun is a chunk of halves.
const longestRun = simt.ChunkBytes / 2

// shortestRun returns the least that is worth trying, given the widest.
func shortestRun(widest int) int { return max(widest/4, 1) }

// lowerMap lowers a store with the cost model's schedule.
func lowerMap(p simt.Problem, axes []*ir.Expr, result simt.Store) []*loop.Kernel {
	m := &mapping{problem: p, axes: axes, result: result}
	return m.Lower(m.Schedules()[0])
}

// tiled reports whether threads take tiles of the axes, and not runs of the flat position.
func (m *mapping) tiled() bool {
	return m.window && len(m.axes) > 0 || m.across != nil || m.shortRow() > 0
}

// repeats reports whether a thread may take several runs of the flat position.
func (m *mapping) repeats() bool { return !m.tiled() && !m.result.Value.HasReduce() }

// shortRow returns the length of the last axis if a thread should take all of it: that leaves nothing to divide
// in an index that splits the axis.
func (m *mapping) shortRow() int {
	if len(m.axes) < 2 || m.result.Value.HasReduce() || ix.Last(m.axes).Extent.Max > 2*longestRun || ix.Last(m.axes).Extent.HasSize() {
		return 0
	}
	if last := ix.Last(m.axes); len(family.Divisions([]*ir.Expr{last}, m.result.Value)) > 0 {
		return int(last.Extent.Max)
	}
	return 0
}

func (m *mapping) Schedules() (all []schedule.Schedule) {
	const mostColumns, mostRows = 8, 4 // of a thread's tile in a window
	widest, along := widestRun(m.problem, m.result.Value), family.Size(m.axes)
	if m.tiled() {
		along = ix.Last(m.axes).Extent
	}
	widest = ix.PowerOfTwoDividing(along, widest)
	runs := ix.PowersOfTwo(shortestRun(widest), widest)
	if n := m.shortRow(); n > 0 {
		runs, widest = []int{n}, n
	}
	for _, run := range runs {
		counts := m.neighbours(2, mostColumns)
		if m.repeats() && run == widest {
			counts = ix.PowersOfTwo(1, widestRun(m.problem, m.result.Value)/run)
		}
		for _, columns := range counts {
			for _, rows := range m.neighbours(3, mostRows) {
				for _, threads := range []int{smallBlock, defaultThreads} {
					if run*rows*columns <= maxHeld {
						all = append(all, schedule.Schedule{TileM: rows, TileN: columns, TileK: run, Threads: threads})
					}
				}
			}
		}
	}
	return simt.CheapestFirst(all, func(s schedule.Schedule) float64 { return m.cost(s, widest) })
}

// neighbours lists the sizes of a thread's tile along the nth axis from the end.
func (m *mapping) neighbours(nth, most int) []int {
	sizes := []int{1}
	for n := 2; m.window && len(m.axes) >= nth && n <= most; n++ {
		if ix.IsMultiple(m.axes[len(m.axes)-nth].Extent, n) {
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

func (m *mapping) Lower(s schedule.Schedule) []*loop.Kernel {
	name, result := "map", m.result
	if m.window {
		name = "window"
	}
	if len(m.axes) > 0 {
		result.Value = m.withConstantsAlong(ix.Last(m.axes), result.Value)
	}
	items, runs := ix.Over(family.Size(m.axes), s.TileM*s.TileN*s.TileK), ix.Over(family.Size(m.axes), s.TileK)
	if !m.tiled() && s.TileN > 1 {
		items = ix.RoundUp(ix.Covering(runs, s.TileN), m.problem.GPU.Wave)
	}
	return []*loop.Kernel{m.problem.OverItems(name, items, s.Threads, func(t *simt.Thread, item *ir.Expr) {
		t.HalfResults = m.problem.KeepsFewBits()
		if !m.tiled() {
			t.Write(slices.Concat(ix.Sequence(s.TileN, func(repeat int) []simt.Store {
				run := ir.MulAdd(items, repeat, item)
				point := ix.InRuns(m.axes, s.TileK, t.Clamp(run, runs))
				return ix.Sequence(s.TileK, func(i int) simt.Store { return result.At(point(i), ir.Lt(run, runs)) })
			})...))
			return
		}
		tile := m.tile(s)
		corner, shape := m.corner(t, tile, item), ir.Map(tile, ir.Int)
		t.Write(ix.Sequence(s.TileM*s.TileN*s.TileK, func(i int) simt.Store {
			within := ir.Unflatten(ir.Int(i), shape)
			index := ix.Sequence(len(tile), func(axis int) *ir.Expr { return ir.Add(corner[axis], within[axis]) })
			return result.At(ir.Bind(m.axes, index), ix.Always)
		}))
	})}
}

// corner returns the first index of an item's tile. In a transposition, a wave covers a few runs of each of several
// rows, so that both its reads and its writes fill whole sectors.
func (m *mapping) corner(t *simt.Thread, tile []int, item *ir.Expr) []*ir.Expr {
	const mostRuns = 4
	counts := ix.Sequence(len(tile), func(axis int) *ir.Expr { return ix.Over(m.axes[axis].Extent, tile[axis]) })
	order, few := endingWith(len(tile)-1, len(tile)), 1
	if at := slices.Index(m.axes, m.across); at >= 0 {
		order, few = endingWith(at, len(tile)), ix.PowerOfTwoDividing(ix.Last(counts), mostRuns)
	}
	counts[len(counts)-1] = ix.Over(ix.Last(counts), few)
	shape := append(ir.Permute(counts, order), ir.Int(few))
	digits := ir.Unflatten(item, shape)
	corner := make([]*ir.Expr, len(tile))
	for i, axis := range order {
		corner[axis] = t.LetIndex(digits[i], shape[i])
		if axis == len(tile)-1 {
			corner[axis] = ir.MulAdd(corner[axis], few, ix.Last(digits))
		}
		corner[axis] = ix.Times(corner[axis], tile[axis])
	}
	return corner
}

// withConstantsAlong stores the constants that a reduction reads, such as depthwise weights, so that they are
// consecutive along an axis. A weight of a half value becomes a half too, where the precision allows it.
func (m *mapping) withConstantsAlong(axis, e *ir.Expr) *ir.Expr {
	copies, half := ir.Bindings{}, m.problem.Precision.Half
	for _, reduce := range ir.Find(ir.OpReduce, e) {
		source := largestLoad(m.problem, reduce)
		_, _, weighted := family.Factors(reduce)
		for _, load := range ir.Find(ir.OpLoad, reduce) {
			at := slices.IndexFunc(load.Args, func(index *ir.Expr) bool { return index.Uses(axis) })
			if !load.Tensor.IsConstant() || at < 0 || !load.Uses(reduce.Args[1:]...) || load.Args[at].HasLoad() ||
				len(ir.Find(ir.OpLoad, load)) > 1 {
				continue
			}
			order := endingWith(at, len(load.Args))
			stored := *load.Tensor.Alias(func(*ir.Tensor) {})
			stored.Shape, stored.Axes = ir.Permute(stored.Shape, order), ir.Permute(stored.Axes, order)
			if weighted && m.window && source != nil && source.Type == half && load.Type == ir.Arithmetic(half) {
				stored.Type, stored.Body = half, ir.Cast(half, stored.Body)
			}
			copies[load] = ir.Cast(load.Type, ir.Load(ir.Seal(stored), ir.Permute(load.Args, order)...))
		}
	}
	return ir.Substitute(e, copies)
}

// endingWith returns the order of so many axes that moves one to the end.
func endingWith(axis, count int) []int {
	order := ix.Sequence(count, func(i int) int { return i })
	return append(slices.Delete(order, axis, axis+1), axis)
}
