// Package flow splits a function that has branches, loops or sizes from data into parts that have none, and the
// operations that run them. No pass or back end then needs to know of control flow: each part is a function like any other.
package flow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// Function is a function that has been split.
type Function struct {
	// Signature has the name, the inputs, placeholders for the outputs, and every symbol. Those that no input decides are
	// set by operations.
	Signature *ir.Func
	Parts     []*ir.Func
	// Flow lacks its parts, and its sizes are positions in Sizes.
	Flow  program.Flow
	Sizes []*ir.Expr
}

// splitter is a Function in the making.
type splitter struct {
	Function
	symbols map[place]int // positions in Signature.Given
	names   map[string]bool
	plain   func(*ir.Expr) *ir.Expr // puts symbols in the place of sizes from data
	uses
}

// place is the extent of an axis of one of a control tensor's results.
type place struct {
	owner          *ir.Tensor
	position, axis int
}

// Split splits fn.
func Split(fn *ir.Func) *Function {
	s := &splitter{symbols: map[place]int{}, names: map[string]bool{}, uses: usesOf(fn)}
	s.Signature = &ir.Func{Name: fn.Name, Inputs: fn.Inputs, Given: fn.Symbols(), Typical: map[string]int64{}, Metadata: fn.Metadata}
	maps.Copy(s.Signature.Typical, fn.Typical)
	for _, symbol := range fn.Symbols() {
		s.names[symbol.Name] = true
	}
	s.plain = ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case !e.HasDataSize():
			return e
		case e.Op == ir.OpSize:
			position, axis := e.Place()
			symbol := s.symbolOf(place{e.Tensor, position, axis})
			return s.Signature.Given[symbol]
		}
		return nil
	})

	body := s.newBlock(nil)
	for _, in := range fn.Inputs {
		body.stored[in] = s.newValues(1)
	}
	body.compute(fn.Outputs)
	s.Flow.Outputs = ir.Map(fn.Outputs, body.valueOf)
	s.Signature.Outputs = ir.Map(fn.Outputs, s.placeholder)
	return &s.Function
}

// newValues returns the first of so many consecutive values.
func (s *splitter) newValues(count int) int {
	s.Flow.Values += count
	return s.Flow.Values - count
}

// symbolOf returns the symbol that holds an extent. A loop's carried values keep theirs when it ends.
func (s *splitter) symbolOf(p place) int {
	name := ir.DataSize(p.owner, p.position, p.axis).Name
	if p.owner.Kind == ir.Loop && p.position < len(p.owner.AsLoop().Carried) {
		p.owner = p.owner.AsLoop().Trip
	}
	if _, known := s.symbols[p]; !known {
		s.symbols[p] = s.newSymbol(name)
	}
	return s.symbols[p]
}

// newSymbol numbers a name that is taken, since symbols of one name are one.
func (s *splitter) newSymbol(name string) int {
	own := name
	for n := len(s.Signature.Given); s.names[own]; n++ {
		own = fmt.Sprintf("%s#%d", name, n)
	}
	if typical, given := s.Signature.Typical[name]; given {
		s.Signature.Typical[own] = typical
	}
	s.names[own], s.Signature.Given = true, append(s.Signature.Given, ir.Size(own))
	return len(s.Signature.Given) - 1
}

func (s *splitter) sizes(sizes ...*ir.Expr) []program.Size {
	return ir.Map(sizes, func(e *ir.Expr) program.Size {
		s.Sizes = append(s.Sizes, s.plain(e))
		return program.Size(len(s.Sizes) - 1)
	})
}

// placeholder returns an input that is like t.
func (s *splitter) placeholder(t *ir.Tensor) *ir.Tensor {
	return ir.Seal(ir.Tensor{Kind: ir.Input, Name: t.Name, Type: t.Type, Shape: ir.Map(t.Shape, s.plain)})
}

// newPart returns the function that computes the outputs from the tensors that isGiven accepts, and lists those.
func (s *splitter) newPart(outputs []*ir.Tensor, isGiven func(*ir.Tensor) bool) (part *ir.Func, given []*ir.Tensor) {
	part = &ir.Func{Name: fmt.Sprintf("%s.%d", s.Signature.Name, len(s.Parts))}
	order := ir.SortedBy(outputs, func(t *ir.Tensor) []*ir.Tensor {
		if isGiven(t) {
			return nil
		}
		return t.Reads()
	})
	rebuilt, symbols := map[*ir.Tensor]*ir.Tensor{}, ir.Bindings{}
	for _, t := range order {
		for _, size := range t.DataSizes() {
			symbols[size] = s.plain(size)
		}
	}
	lookup := func(t *ir.Tensor) *ir.Tensor { return rebuilt[t] }
	redirect := ir.Redirector(lookup, symbols)
	var mentioned []*ir.Expr
	for _, t := range order {
		if isGiven(t) {
			rebuilt[t] = s.placeholder(t)
			part.Inputs, given = append(part.Inputs, rebuilt[t]), append(given, t)
		} else {
			rebuilt[t] = t.Rewritten(redirect, lookup)
		}
		mentioned = append(mentioned, rebuilt[t].Sizes()...)
	}
	used := ir.Find(ir.OpSize, mentioned...)
	part.Given = slices.DeleteFunc(slices.Clone(s.Signature.Given), func(symbol *ir.Expr) bool { return !slices.Contains(used, symbol) })
	part.Outputs, part.Typical = ir.Map(outputs, lookup), s.Signature.Typical
	s.Parts = append(s.Parts, part)
	return part, given
}
