package gpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// rows gives each row to a team of RowThreads threads, which take turns along it in runs. A row that fits stays in their
// registers from the first pass to the last.
type rows struct {
	problem       simt.Problem
	def           *family.Rows
	count, length *ir.Expr
	run           int
	// strided is set when neighbouring rows are next to each other in memory. Neighbouring threads then take those.
	strided bool
}

const (
	maxHeld = 64 // elements that one thread keeps
	// A row that is split between blocks has from minPieces to maxPieces, of at least shortestPiece elements.
	shortestPiece, minPieces, maxPieces = 1024, 4, 1024
	// One thread takes a row of tinyRow elements, or of shortRow if neighbouring threads then read neighbours.
	tinyRow, shortRow = 16, 64
)

// newRows returns nil for a tensor that is better computed by one thread for each element.
func newRows(p simt.Problem) *rows {
	found := family.AsRows(p.Tensor)
	if found == nil {
		return nil
	}
	r := rowsOf(p, found)
	count, length := p.Estimate(r.count), p.Estimate(r.length)
	plenty := count >= p.GPU.Units*defaultThreads
	coalesces := r.strided || family.IsWindow(p.Tensor)
	if !r.def.Spreads && (length <= tinyRow || coalesces && (length <= shortRow || plenty)) {
		return nil
	}
	return r
}

func rowsOf(p simt.Problem, def *family.Rows) *rows {
	r := &rows{problem: p, def: def, count: family.Size(def.Outer), length: def.Along.Extent, run: 1}
	value := r.def.Passes[0].Value
	if source := largestLoad(p, value); source != nil && source.Uses(r.def.Along) {
		run := ix.PowerOfTwoDividing(r.length, widestRun(p, value))
		first := ir.NewAxis("run", ix.Over(r.length, run))
		address := func(along *ir.Expr) *ir.Expr {
			return ir.Substitute(ir.Address(source), ir.Bindings{r.def.Along: along})
		}
		r.strided = ir.Sub(address(ix.One), address(ix.Zero)) != ix.One
		strideInRun := ir.Sub(address(ir.MulAdd(first, run, ix.One)), address(ix.Times(first, run)))
		if strideInRun == ix.One {
			r.run = run
		}
	}
	return r
}

func (r *rows) Schedules() (all []schedule.Schedule) {
	length := r.problem.Estimate(r.length)
	for _, threads := range ix.PowersOfTwo(smallBlock, largestBlock) {
		for _, teamSize := range ix.PowersOfTwo(1, min(threads, max(2*length/r.run-1, 1))) {
			if threads <= defaultThreads || teamSize == threads || r.strided && teamSize*r.problem.GPU.Wave >= threads {
				all = append(all, schedule.Schedule{Threads: threads, RowThreads: teamSize})
			}
		}
	}
	if !r.def.Spreads && len(r.def.Passes) == 1 && !r.def.Passes[0].Reducer.CarriesIndex() {
		for _, split := range ix.PowersOfTwo(minPieces, min(length/shortestPiece, maxPieces)) {
			all = append(all, schedule.Schedule{Split: split})
		}
	}
	return simt.CheapestFirst(all, r.cost)
}

// point is a place along a row. One that is not inside repeats the last run.
type point struct{ along, inside *ir.Expr }

func (r *rows) Lower(s schedule.Schedule) []*loop.Kernel {
	if s.Split > 1 {
		return r.lowerSplit(s.Split)
	}
	perBlock := s.Threads / s.RowThreads
	t := r.problem.Start("rows", ix.Covering(r.count, perBlock), s.Threads)
	t.HalfResults = r.problem.KeepsFewBits()
	t.AwaitPrevious()
	team := team{t: t, gpu: r.problem.GPU, size: s.RowThreads, spacing: 1}
	member, rowInBlock := ix.Mod(t.ID, s.RowThreads), ix.Over(t.ID, s.RowThreads)
	if r.strided {
		member, rowInBlock, team.spacing = ix.Over(t.ID, perBlock), ix.Mod(t.ID, perBlock), perBlock
	}
	row := ir.MulAdd(t.InTurn(t.Block, t.Kernel().Grid[0]), perBlock, rowInBlock)
	outer := family.Merged(r.def.Outer, t.Clamp(row, r.count))
	at := func(p point) ir.Bindings { return ix.Joined(outer, ir.Bindings{r.def.Along: p.along}) }
	result := simt.Store{To: r.problem.Tensor, Offset: r.def.Address, Value: r.def.Body, Guard: ir.Lt(row, r.count)}
	results := func(points []point) []simt.Store {
		return ir.Map(points, func(p point) simt.Store { return result.At(at(p), p.inside) })
	}

	sweep, held := r.sweeper(t, member, s.RowThreads)
	if r.def.Spreads && len(held) <= 2*longestRun { // what the body reads is on its way during the passes
		t.Prefetch(results(held))
	}
	r.reduce(&team, sweep, at)
	if r.def.Spreads {
		sweep(func(points []point) { t.Write(results(points)) })
	} else {
		t.When(ir.And(ir.Eq(member, ix.Zero), result.Guard), func() { t.Write([]simt.Store{result.At(outer, ix.Always)}) })
	}
	return []*loop.Kernel{t.Kernel()}
}

// reduce makes the passes over a row, and defines their results.
func (r *rows) reduce(team *team, sweep sweep, at func(point) ir.Bindings) {
	t := team.t
	for _, pass := range r.def.Passes {
		total := t.NewAccumulator(pass.Reducer, ir.Arithmetic(pass.Value.Type), 1)
		sweep(func(points []point) {
			for i, term := range t.Evaluate(ir.Map(points, func(p point) *ir.Expr { return ir.Substitute(pass.Value, at(p)) })...) {
				term = ir.Cast(total.Value.Type, term)
				if pass.Reducer == ir.Sum || pass.Reducer == ir.Prod { // a repeated term changes no other reduction
					term = ir.Select(points[i].inside, term, pass.Reducer.Identity(term.Type))
				}
				total.AddInAnyOrder(term, points[i].along)
			}
		}, total)
		team.combine(total)
		t.Define(pass.Result, total.Result())
	}
}

// startRow is a matmul.RowFunc.
func startRow(t *simt.Thread, p simt.Problem, def *family.Rows) func(put func(start, inside *ir.Expr, run []*ir.Expr)) {
	p.Tensor = def.Tensor
	r, block := rowsOf(p, def), &team{t: t, gpu: p.GPU, size: t.Kernel().Block[0], spacing: 1}
	at := func(p point) ir.Bindings {
		return ix.Zeroed(def.Outer...).And([]*ir.Expr{def.Along}, []*ir.Expr{p.along})
	}
	values := func(points []point) []*ir.Expr {
		return ir.Map(points, func(p point) *ir.Expr { return ir.Substitute(def.Body, at(p)) })
	}
	sweep, held := r.sweeper(t, t.ID, block.size)
	t.StartConstantLoads(values(held))
	return func(put func(start, inside *ir.Expr, run []*ir.Expr)) {
		r.reduce(block, sweep, at)
		sweep(func(points []point) {
			elements := t.Evaluate(values(points)...)
			for i := 0; i < len(points); i += r.run {
				put(points[i].along, points[i].inside, elements[i:i+r.run])
			}
		})
	}
}

// sweep visits one thread's points of a row. visit adds to the totals.
type sweep func(visit func([]point), totals ...*loop.Accumulator)

// sweeper also returns the thread's points, if they are few enough to be held.
func (r *rows) sweeper(t *simt.Thread, member *ir.Expr, teamSize int) (_ sweep, held []point) {
	runs := ix.Over(r.length, r.run)
	points := func(first *ir.Expr, steps int) (points []point) {
		for step := range steps {
			number := ir.MulAdd(ix.Plus(first, step), teamSize, member)
			start := ix.Times(t.Clamp(number, runs), r.run)
			for i := range r.run {
				points = append(points, point{ix.Plus(start, i), ir.Lt(number, runs)})
			}
		}
		return points
	}
	if steps, ok := ix.Covering(runs, teamSize).Int(); ok && int(steps)*r.run <= maxHeld {
		held = points(ix.Zero, int(steps))
		return func(visit func([]point), _ ...*loop.Accumulator) { visit(held) }, held
	}
	const mostRunsPerTurn = 4
	batch := min(max(r.problem.Estimate(ix.Covering(runs, teamSize)), 1), mostRunsPerTurn)
	return func(visit func([]point), totals ...*loop.Accumulator) {
		loop.Accumulate(t.Builder, totals, []*ir.Expr{ix.Covering(runs, teamSize*batch)}, 1, func(index []*ir.Expr) {
			t.Scoped(func() { visit(points(ix.Times(index[0], batch), batch)) })
		})
	}, nil
}

// lowerSplit reduces a tensor of the results of Split pieces of each row, which is lowered in its turn.
func (r *rows) lowerSplit(split int) []*loop.Kernel {
	pass := r.def.Passes[0]
	piece, wide := ix.RoundUp(ix.Covering(r.length, split), r.run), ir.Arithmetic(pass.Value.Type)
	parts := ir.NewCompute(r.problem.Tensor.Name, []*ir.Expr{ir.Int(split), r.count}, func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", piece)
		along := ir.Add(ir.Mul(index[0], piece), k)
		term := ir.Substitute(pass.Value, ix.Joined(family.Merged(r.def.Outer, index[1]), ir.Bindings{r.def.Along: along}))
		return ir.Reduce(pass.Reducer, ir.Select(ir.Lt(along, r.length), ir.Cast(wide, term), pass.Reducer.Identity(wide)), k)
	})
	k := ir.NewAxis("k", ir.Int(split))
	pass.Value = ir.Load(parts, k, family.RowMajor(r.def.Outer))
	short := *r.def
	short.Along, short.Passes = k, []family.Pass{pass}
	fillsWave := r.problem.Estimate(r.count) >= r.problem.GPU.Wave
	rest := &rows{problem: r.problem, def: &short, count: r.count, length: k.Extent, run: 1, strided: fillsWave}
	return rest.Lower(rest.Schedules()[0])
}
