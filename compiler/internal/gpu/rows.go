package gpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// rows gives each row to Lanes threads, which take turns along it in runs. A row that fits stays in their
// registers from the first pass to the last.
type rows struct {
	site
	*family.Rows
	count, length *ir.Expr
	run           int
	// strided is set when neighbouring rows are next to each other in memory. Neighbouring threads then take those.
	strided bool
}

// maxHeld is how many elements of a row one thread keeps.
const maxHeld = 64

// newRows returns nil for a tensor that is better computed by one thread for each element.
func newRows(s site) *rows {
	found := family.AsRows(s.tensor)
	if found == nil {
		return nil
	}
	r := &rows{site: s, Rows: found, count: family.Size(found.Outer), length: found.Along.Extent, run: 1}
	value := r.Passes[0].Value
	if source := s.largestLoad(value); source != nil && source.Uses(r.Along) {
		run := powerOfTwoDividing(r.length, s.widestRun(value))
		first := ir.NewAxis("run", over(r.length, run))
		address := func(along *ir.Expr) *ir.Expr { return ir.Substitute(loop.Address(source), ir.Bindings{r.Along: along}) }
		if r.strided = ir.Sub(address(one), address(zero)) != one; ir.Sub(address(ir.MulAdd(first, run, one)), address(times(first, run))) == one {
			r.run = run
		}
	}
	count, length := s.estimate(r.count), s.estimate(r.length)
	plenty := count >= s.Units*defaultThreads
	short := length <= 64 && (r.strided || family.IsWindow(s.tensor)) || length <= 16
	if !r.Spreads && (short || plenty && (r.strided || family.IsWindow(s.tensor))) {
		return nil
	}
	return r
}

func (r *rows) schedules() (all []schedule.Schedule) {
	length := r.estimate(r.length)
	for _, threads := range []int{128, 256, 512, 1024} {
		for _, lanes := range powersOfTwo(1, min(threads, max(2*length/r.run-1, 1))) {
			if threads <= defaultThreads || lanes == threads || r.strided && lanes*r.Wave >= threads {
				all = append(all, schedule.Schedule{Threads: threads, Lanes: lanes})
			}
		}
	}
	if !r.Spreads && len(r.Passes) == 1 && !r.Passes[0].Reducer.CarriesIndex() {
		for _, split := range powersOfTwo(4, min(length/1024, 1024)) {
			all = append(all, schedule.Schedule{Split: split})
		}
	}
	return cheapestFirst(all, r.cost)
}

// point is a place along a row. One that is not inside repeats the last run.
type point struct{ along, inside *ir.Expr }

func (r *rows) lower(s schedule.Schedule) []*loop.Kernel {
	if s.Split > 1 {
		return r.lowerSplit(s.Split)
	}
	perBlock := s.Threads / s.Lanes
	t := r.start("rows", covering(r.count, perBlock), s.Threads)
	t.halfResults = isHalf(r.tensor.Type)
	t.awaitPrevious()
	team := team{thread: t, lanes: s.Lanes, spacing: 1}
	lane, member := mod(t.id, s.Lanes), over(t.id, s.Lanes)
	if r.strided {
		lane, member, team.spacing = over(t.id, perBlock), mod(t.id, perBlock), perBlock
	}
	row := ir.MulAdd(t.inTurn(t.block, t.Kernel().Grid[0]), perBlock, member)
	outer := family.Merged(r.Outer, t.clamp(row, r.count))
	at := func(p point) ir.Bindings { return joined(outer, ir.Bindings{r.Along: p.along}) }
	result := store{r.tensor, r.Address, r.Body, ir.Lt(row, r.count)}
	results := func(points []point) []store {
		return ir.Map(points, func(p point) store { return result.at(at(p), p.inside) })
	}

	sweep, held := r.sweeper(t, lane, s.Lanes)
	if r.Spreads && len(held) <= 2*columnRun { // what the body reads is on its way during the passes
		t.fetch(t.loadsOf(valuesOf(results(held))))
	}
	for _, pass := range r.Passes {
		total := t.newFold(pass.Reducer, ir.Arithmetic(pass.Value.Type))
		sweep(func(points []point) {
			for i, term := range t.evaluate(ir.Map(points, func(p point) *ir.Expr { return ir.Substitute(pass.Value, at(p)) })...) {
				term = ir.Cast(total.value.Type, term)
				if pass.Reducer == ir.Sum || pass.Reducer == ir.Prod { // a repeated term changes no other reduction
					term = ir.Select(points[i].inside, term, pass.Reducer.Identity(term.Type))
				}
				t.accumulate(total, term, points[i].along)
			}
		}, total)
		team.combine(total)
		t.Define(pass.Result, total.result())
	}
	if r.Spreads {
		sweep(func(points []point) { t.write(results(points)) })
	} else {
		t.when(ir.And(ir.Eq(lane, zero), result.guard), func() { t.write([]store{result.at(outer, always)}) })
	}
	return []*loop.Kernel{t.Kernel()}
}

// sweeper returns a function that visits one lane's points, and those points if they are few enough to be held.
func (r *rows) sweeper(t *thread, lane *ir.Expr, lanes int) (sweep func(visit func([]point), folds ...fold), held []point) {
	runs := over(r.length, r.run)
	points := func(first *ir.Expr, steps int) (points []point) {
		for step := range steps {
			number := ir.MulAdd(plus(first, step), lanes, lane)
			start := times(t.clamp(number, runs), r.run)
			for i := range r.run {
				points = append(points, point{plus(start, i), ir.Lt(number, runs)})
			}
		}
		return points
	}
	if steps, ok := covering(runs, lanes).Int(); ok && int(steps)*r.run <= maxHeld {
		held = points(zero, int(steps))
		return func(visit func([]point), _ ...fold) { visit(held) }, held
	}
	batch := min(max(r.estimate(covering(runs, lanes)), 1), 4)
	return func(visit func([]point), folds ...fold) {
		loop.Accumulate(t.Builder, folds, []*ir.Expr{covering(runs, lanes*batch)}, 1, func(index []*ir.Expr) {
			t.scoped(func() { visit(points(times(index[0], batch), batch)) })
		})
	}, nil
}

// lowerSplit reduces a tensor of the results of Split pieces of each row, which is lowered in its turn.
func (r *rows) lowerSplit(split int) []*loop.Kernel {
	pass := r.Passes[0]
	piece, wide := roundUp(covering(r.length, split), r.run), ir.Arithmetic(pass.Value.Type)
	parts := ir.NewCompute(r.tensor.Name, []*ir.Expr{ir.Int(split), r.count}, func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", piece)
		along := ir.Add(ir.Mul(index[0], piece), k)
		term := ir.Substitute(pass.Value, joined(family.Merged(r.Outer, index[1]), ir.Bindings{r.Along: along}))
		return ir.Reduce(pass.Reducer, ir.Select(ir.Lt(along, r.length), ir.Cast(wide, term), pass.Reducer.Identity(wide)), k)
	})
	k := ir.NewAxis("k", ir.Int(split))
	pass.Value = ir.Load(parts, k, ir.Flatten(r.Outer, ir.Extents(r.Outer)))
	short := *r.Rows
	short.Along, short.Passes = k, []family.Pass{pass}
	rest := &rows{site: r.site, Rows: &short, count: r.count, length: k.Extent, run: 1, strided: r.estimate(r.count) >= r.Wave}
	return rest.lower(rest.schedules()[0])
}

// team is the threads that share a row: lanes of them, spacing apart.
type team struct {
	*thread
	lanes, spacing int
	used           int // bytes of shared memory. Each pass takes more, which spares it a second barrier
}

// combine leaves every thread of the team with the reduction over all of them.
func (m *team) combine(f fold) {
	state := []*ir.Expr{f.value}
	if f.position != nil {
		state = append(state, f.position)
	}
	merge := func(other []*ir.Expr) { m.accumulate(f, other[0], last(other)) }
	span := m.lanes * m.spacing
	for bits := m.spacing; bits < min(span, m.Wave); bits *= 2 {
		merge(ir.Map(state, func(x *ir.Expr) *ir.Expr { return m.exchange(x, bits) }))
	}
	apart := max(m.spacing, m.Wave)
	if span <= apart {
		return
	}

	// One lane in each wave speaks for it.
	const slotBytes = 2 * wordBytes
	slots := m.Kernel().Block[0] / apart * m.spacing
	place := func(item int, wave *ir.Expr) *ir.Expr {
		return plus(times(ir.MulAdd(wave, m.spacing, mod(m.id, m.spacing)), slotBytes), m.used+item*slots*slotBytes)
	}
	if m.used+len(state)*slots*slotBytes > m.SharedPerBlock/2 {
		m.do(loop.Barrier, 0)
		m.used = 0
	}
	m.useShared(m.used + len(state)*slots*slotBytes)
	m.when(ir.Lt(mod(m.id, apart), ir.Int(m.spacing)), func() {
		for item, x := range state {
			m.storeShared(place(item, over(m.id, apart)), asWords(x))
		}
	})
	m.do(loop.Barrier, 0)
	for i := range span / apart {
		wave := ir.MulAdd(over(m.id, span), span/apart, ir.Int(i))
		other := sequence(len(state), func(item int) *ir.Expr {
			return fromWords(state[item].Type, m.loadShared(place(item, wave), len(asWords(state[item]))))
		})
		if i > 0 {
			merge(other)
			continue
		}
		for item, x := range state {
			m.Set(x, other[item])
		}
	}
	m.used += len(state) * slots * slotBytes
}
