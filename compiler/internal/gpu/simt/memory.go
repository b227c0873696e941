package simt

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/internal/ir"
)

// A thread moves memory in 32-bit words, at most a chunk at a time.
const (
	WordBytes  = 4
	ChunkBytes = 16
	ChunkWords = ChunkBytes / WordBytes
)

// slot is an element that has been fetched: part of some words or, with none, a value.
type slot struct {
	words   []*ir.Expr
	element int
	value   *ir.Expr
}

// Store writes value to a tensor at a row-major offset, if guard holds. The value is evaluated in any case.
type Store struct {
	To                   *ir.Tensor
	Offset, Value, Guard *ir.Expr
}

// At returns the store for given values of its axes, if guard holds too.
func (s Store) At(point ir.Bindings, guard *ir.Expr) Store {
	rewrite := point.Rewriter()
	return Store{s.To, rewrite(s.Offset), rewrite(s.Value), ir.And(guard, rewrite(s.Guard))}
}

// Definition returns the store that defines a computed tensor at each point of its axes.
func Definition(t *ir.Tensor) Store { return Store{t, ir.Flatten(t.Axes, t.Shape), t.Body, ix.Always} }

func valuesOf(stores []Store) []*ir.Expr {
	return ir.Map(stores, func(s Store) *ir.Expr { return s.Value })
}

// runs groups flat accesses into runs of neighbours that one aligned instruction can move.
func runs(accesses []effect) (found [][]effect) {
	type group struct {
		buffer      *ir.Tensor
		base, guard *ir.Expr
	}
	var order []group
	members := map[group]map[int64]effect{}
	for _, a := range accesses {
		base, offset := ix.SplitConstant(a.node.Args[0])
		g := group{a.node.Tensor, base, a.guard}
		if members[g] == nil {
			order, members[g] = append(order, g), map[int64]effect{}
		}
		members[g][offset] = a
	}
	for _, g := range order {
		size := g.buffer.Type.Size()
		offsets := slices.Sorted(maps.Keys(members[g]))
		for len(offsets) > 0 {
			n := ix.PowerOfTwoDividing(ir.Add(g.base, ir.Int(offsets[0])), ChunkBytes/size)
			for n > len(offsets) || offsets[n-1] != offsets[0]+int64(n-1) {
				n /= 2
			}
			if n*size < WordBytes {
				n = 1
			}
			found = append(found, ir.Map(offsets[:n], func(offset int64) effect { return members[g][offset] }))
			offsets = offsets[n:]
		}
	}
	return found
}

// loadsOf returns the loads of expressions that can be started already, for fetch.
func (t *Thread) loadsOf(exprs []*ir.Expr) []effect {
	return slices.DeleteFunc(ready(ir.Map(exprs, t.Flatten)), func(e effect) bool {
		return e.node.Op != ir.OpLoad || !t.IsDefined(e.node) || !t.IsDefined(e.guard)
	})
}

// StartLoads starts those of expressions that are evaluated later, as far as their addresses are known.
func (t *Thread) StartLoads(exprs []*ir.Expr) { t.fetch(t.loadsOf(exprs)) }

// StartConstantLoads is StartLoads for those of constants, which need not wait for the previous kernel.
func (t *Thread) StartConstantLoads(exprs []*ir.Expr) {
	t.fetch(slices.DeleteFunc(t.loadsOf(exprs), func(e effect) bool { return !t.constant[e.node.Tensor] }))
}

// Prefetch is StartLoads for stores that are written later.
func (t *Thread) Prefetch(stores []Store) { t.StartLoads(valuesOf(stores)) }

// PrefetchWithin is Prefetch for as many loads as fit in the given bytes of registers, those of constants last.
func (t *Thread) PrefetchWithin(stores []Store, spare int) {
	loads := t.loadsOf(valuesOf(stores))
	for _, constants := range []bool{false, true} {
		var chosen []effect
		for _, run := range runs(loads) {
			first := run[0].node
			bytes := max(len(run)*first.Type.Size(), WordBytes)
			if t.constant[first.Tensor] == constants && bytes <= spare {
				chosen, spare = append(chosen, run...), spare-bytes
			}
		}
		t.fetch(chosen)
	}
}

// fetch starts the loads that this block has not started yet.
func (t *Thread) fetch(effects []effect) {
	missing := slices.DeleteFunc(slices.Clone(effects), func(e effect) bool {
		_, known := t.fetched[e]
		return known || e.node.Op != ir.OpLoad
	})
	for _, run := range runs(missing) {
		first := run[0]
		if len(run) == 1 {
			t.fetched[first] = slot{value: t.Let(ir.Select(first.guard, first.node, ir.Number(first.node.Type, 0)))}
			continue
		}
		words := t.LoadWords(first.node.Tensor, first.node.Args[0], first.guard, len(run)*first.node.Type.Size()/WordBytes)
		for i, e := range run {
			t.fetched[e] = slot{words: words, element: i}
		}
	}
}

func (t *Thread) loaded(load effect) *ir.Expr {
	s := t.fetched[load]
	if s.value == nil {
		s.value = t.Unpack(load.node.Type, s.words, s.element)
		t.fetched[load] = s
	}
	return s.value
}

// Write evaluates the stores together, and joins those to neighbouring elements.
func (t *Thread) Write(stores []Store) {
	values := map[effect]*ir.Expr{}
	targets := make([]effect, len(stores))
	for i, value := range t.Evaluate(valuesOf(stores)...) {
		s := stores[i]
		targets[i] = effect{ir.Load(t.flat(s.To), s.Offset), t.Flatten(s.Guard)}
		values[targets[i]] = value
	}
	for _, run := range runs(targets) {
		to, offset, guard := run[0].node.Tensor, run[0].node.Args[0], run[0].guard
		if len(run) == 1 {
			value := t.Let(unrounded(to.Type, values[run[0]]))
			t.If(guard, func() { t.Store(to, offset, value) })
			continue
		}
		words := ir.Map(t.Pack(to.Type, ir.Map(run, func(e effect) *ir.Expr { return values[e] })), t.Let)
		t.If(guard, func() { t.StoreWords(to, offset, words) })
	}
}
