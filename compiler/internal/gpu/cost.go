package gpu

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// Maps and reductions are bound by memory, so their costs are not times. Each works out an ideal schedule from the
// threads that keep the GPU busy, and counts how many doublings a schedule is away from it.

// Block sizes.
const smallBlock, defaultThreads, largestBlock = 128, 256, 1024

// The weights of mismatches that matter less than that of a thread's share of the work.
const (
	tieBreak      = 1.0 / 16
	loopedRows    = 1.0 / 8 // the height of a window's tile, if its rows are a loop
	rowBlock      = 1.0 / 4 // the size of a block of rows
	loopedWindow  = 0.5     // added if a window is too large to unroll
	splitIsBetter = -100    // ranks a split that is called for above everything else
)

const maxThreadElements = 32

// cost prefers wide accesses and large tiles, as far as they leave enough threads to fill the GPU.
func (m *mapping) cost(s schedule.Schedule, widest int) float64 {
	gpu := m.problem.GPU
	elements, each := m.problem.Estimate(family.Size(m.axes)), s.TileM*s.TileN*s.TileK
	eachWhenBusy := elements / (gpu.Units * gpu.Costs.BusyThreads)
	if m.window {
		least := min(widest, 2)
		return m.windowCost(s, min(max(eachWhenBusy, least), maxThreadElements))
	}
	ideal := widest
	switch {
	case m.repeats():
		eachWhenStreaming := elements / (gpu.Units * gpu.Costs.StreamingThreads)
		ideal = min(max(eachWhenStreaming, widest), widestRun(m.problem, m.result.Value))
	case m.result.Value.HasReduce():
		ideal = min(max(eachWhenBusy, shortestRun(widest)), maxThreadElements)
	}
	threads := defaultThreads
	if elements/each < gpu.Units*gpu.Costs.BusyThreads {
		threads = smallBlock
	}
	return simt.Mismatch(each, ideal) + simt.Mismatch(s.TileK, min(widest, ideal)) + tieBreak*simt.Mismatch(s.Threads, threads)
}

// windowCost prefers neighbours, which share loads, to long runs. Only those in one row do if the rows are a loop.
func (m *mapping) windowCost(s schedule.Schedule, ideal int) float64 {
	each, run := s.TileM*s.TileN*s.TileK, 2
	if ideal > maxThreadElements/2 {
		run = 4
	}
	shape := tieBreak * simt.Mismatch(2*s.TileN, s.TileM)
	for _, reduce := range ir.Find(ir.OpReduce, m.result.Value) {
		if m.problem.Estimate(family.Size(reduce.Args[1:]))*each > simt.MaxUnrolled {
			shape = loopedWindow + loopedRows*simt.Mismatch(s.TileM, 1)
		}
		if m.slidesAlongRuns(reduce) { // a run is then itself a row of neighbours
			run, shape = min(ideal, longestRun), simt.Mismatch(s.TileM, 1)
		}
	}
	return simt.Mismatch(each, ideal) + simt.Mismatch(s.TileK, run) + shape + tieBreak*simt.Mismatch(s.Threads, smallBlock)
}

func (m *mapping) slidesAlongRuns(reduce *ir.Expr) bool {
	if len(m.axes) == 0 {
		return false
	}
	along := ix.Last(m.axes)
	slides := func(index *ir.Expr) bool {
		return index.Uses(along) && index.Uses(reduce.Args[1:]...) && ix.StrideOf(index, along) != nil
	}
	return slices.ContainsFunc(ir.Find(ir.OpLoad, reduce), func(load *ir.Expr) bool { return slices.ContainsFunc(load.Args, slides) })
}

// cost prefers a few runs for each thread, and more threads for each row when the rows are few.
func (r *rows) cost(s schedule.Schedule) float64 {
	const (
		threadRuns, threadElements = 4, 8 // a thread takes at least so many of each
		adjacentRows               = 8    // strided rows that a block needs to read whole sectors
		briefElements              = 16   // with fewer for each thread, small blocks end faster than they can be started
	)
	gpu := r.problem.GPU
	count, runs := max(r.problem.Estimate(r.count), 1), max(r.problem.Estimate(r.length)/r.run, 1)
	toFill := ix.CeilDiv(gpu.Units*gpu.Costs.BusyThreads, count) // threads for each row
	if s.Split > 1 {
		return splitCost(s.Split, toFill, runs)
	}
	byLength := ix.CeilDiv(runs, max(threadRuns, threadElements/r.run))
	byCount := min(2*toFill, gpu.Wave, runs)
	ideal := min(max(byLength, byCount), largestBlock)

	threads := max(smallBlock, s.RowThreads)
	if count*s.RowThreads > gpu.Units*gpu.Costs.FullThreads && runs*r.run < briefElements*s.RowThreads {
		threads = max(threads, defaultThreads)
	}
	if r.strided {
		together := min(count, adjacentRows)
		ideal = min(toFill, ix.CeilDiv(runs, threadRuns), largestBlock/together)
		threads = min(max(threads, s.RowThreads*together), largestBlock)
	}
	return simt.Mismatch(s.RowThreads, ideal) + rowBlock*simt.Mismatch(s.Threads, threads)
}

// splitCost allows a second kernel only for rows that are long, and too few to fill the GPU with a block each.
func splitCost(split, toFill, runs int) float64 {
	const leastPieces = 16
	if toFill <= 2*largestBlock || runs < leastPieces*shortestPiece {
		return math.Inf(1)
	}
	return simt.Mismatch(split, min(toFill/defaultThreads, runs/shortestPiece)) + splitIsBetter
}
