// Package ir holds the nodes behind package te: scalar expressions, the tensors they define, and functions.
//
// Expressions are immutable and interned, so equal expressions are one pointer. Constructors simplify as they
// build, and expect operands of fitting types: te checks what users write.
package ir

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/trivet/trivet/ndarray"
)

// Expr is a scalar expression.
type Expr struct {
	Op   Op
	Type ndarray.DType
	Args []*Expr
	// Bits is a constant's Scalar, a reduction's Reducer, a conversion's Float8, or a variable's place in creation order.
	Bits   uint64
	Name   string  // of a variable or a size; a check's message
	Tensor *Tensor // what a load reads, or what decides a size from data
	Extent *Expr   // a loop variable is in [0, Extent); nil for any other variable
	// Min and Max bound an integer or a bool.
	Min, Max int64

	free  []*Expr // the variables it depends on, oldest first
	has   traits
	depth int32
	hash  uint64
}

// traits are facts about an expression or anything under it.
type traits uint8

const (
	hasLoad traits = 1 << iota
	hasReduce
	hasCheck
	hasSize
	hasDataSize
	// mayWrap marks integers that come from data or huge constants. Sizes and indices are taken never to
	// overflow, as the run time refuses sizes that would.
	mayWrap
)

// MaxSize bounds every symbolic size.
const MaxSize = 1 << 48

// HasLoad reports whether e reads a tensor.
func (e *Expr) HasLoad() bool { return e.has&hasLoad != 0 }

// HasReduce reports whether e holds a reduction.
func (e *Expr) HasReduce() bool { return e.has&hasReduce != 0 }

// HasCheck reports whether e holds a run-time index check.
func (e *Expr) HasCheck() bool { return e.has&hasCheck != 0 }

// HasSize reports whether e depends on a symbolic size.
func (e *Expr) HasSize() bool { return e.has&hasSize != 0 }

// IsIndex reports whether e is an int64 computed from sizes, axes and checked values, which cannot overflow.
func (e *Expr) IsIndex() bool { return e.Type == ndarray.Int64 && e.has&mayWrap == 0 }

// IsSize reports whether e depends on constants and symbolic sizes alone.
func (e *Expr) IsSize() bool { return len(e.free) == 0 && e.has&(hasLoad|hasReduce) == 0 }

// Depth returns the length of the longest path from e to a leaf.
func (e *Expr) Depth() int { return int(e.depth) }

// Free returns the variables that e depends on, oldest first. The caller must not change the slice.
func (e *Expr) Free() []*Expr { return e.free }

// Uses reports whether e depends on any of the variables.
func (e *Expr) Uses(vars ...*Expr) bool {
	return slices.ContainsFunc(vars, func(v *Expr) bool { return slices.Contains(e.free, v) })
}

// Int returns the value of an integer or bool constant.
func (e *Expr) Int() (int64, bool) { return int64(e.Bits), e.Op == OpConst && !e.Type.IsFloat() }

// Float returns the value of a floating-point constant.
func (e *Expr) Float() (float64, bool) {
	return math.Float64frombits(e.Bits), e.Op == OpConst && e.Type.IsFloat()
}

// Is reports whether e is the constant n, of any type.
func (e *Expr) Is(n int64) bool {
	if f, ok := e.Float(); ok {
		return f == float64(n)
	}
	return e.Op == OpConst && int64(e.Bits) == n
}

// Reducer returns how a reduction folds.
func (e *Expr) Reducer() Reducer { return Reducer(e.Bits) }

// created orders variables and tensors. Only the order matters, so other goroutines do not disturb a result.
var created atomic.Uint64

// NewAxis returns a new int64 variable that runs over [0, extent).
func NewAxis(name string, extent *Expr) *Expr {
	v := newVar(name, ndarray.Int64)
	v.Extent, v.Min, v.Max, v.has = extent, 0, max(extent.Max, 1)-1, extent.has&(hasSize|hasDataSize)
	return v
}

// NewVar returns a new variable that may hold any value of its type.
func NewVar(name string, t ndarray.DType) *Expr {
	v := newVar(name, t)
	v.Min, v.Max = typeRange(t)
	v.has = mayWrap
	return v
}

func newVar(name string, t ndarray.DType) *Expr {
	v := &Expr{Op: OpVar, Type: t, Name: name, Bits: created.Add(1)}
	v.hash, v.free = v.Bits, []*Expr{v}
	return v
}

// Size returns the symbolic size with the given name.
func Size(name string) *Expr { return intern(Expr{Op: OpSize, Type: ndarray.Int64, Name: name}) }

// table holds nodes weakly, because a load keeps its tensor's weights alive.
var table = struct {
	sync.Mutex
	nodes   map[uint64]weak.Pointer[Expr]
	sweepAt int
	seed    maphash.Seed
}{nodes: map[uint64]weak.Pointer[Expr]{}, seed: maphash.MakeSeed()}

func intern(key Expr) *Expr {
	mix := func(h, x uint64) uint64 { h = (h ^ x) * 0x9e3779b97f4a7c15; return h ^ h>>29 }
	h := mix(mix(uint64(key.Op)<<8|uint64(key.Type), 1), key.Bits)
	if key.Name != "" {
		h = mix(h, maphash.String(table.seed, key.Name))
	}
	if key.Tensor != nil {
		h = mix(h, key.Tensor.order)
	}
	for _, a := range key.Args {
		h = mix(h, a.hash)
	}

	table.Lock()
	defer table.Unlock()
	slot := h
	for ; ; slot++ {
		e := table.nodes[slot].Value()
		if e == nil {
			break
		}
		if e.Op == key.Op && e.Type == key.Type && e.Bits == key.Bits && e.Name == key.Name &&
			e.Tensor == key.Tensor && slices.Equal(e.Args, key.Args) {
			return e
		}
	}
	if len(table.nodes) > table.sweepAt {
		for k, p := range table.nodes {
			if p.Value() == nil {
				delete(table.nodes, k)
			}
		}
		table.sweepAt = 2*len(table.nodes) + 1<<14
	}
	e := new(Expr)
	*e = key
	e.hash, e.Args = h, slices.Clone(key.Args)
	e.derive()
	table.nodes[slot] = weak.Make(e)
	return e
}

// derive fills in what follows from a node's operands.
func (e *Expr) derive() {
	for _, a := range e.Args {
		e.has |= a.has
		e.depth = max(e.depth, a.depth+1)
		e.free = mergeVars(e.free, a.free)
	}
	switch e.Op {
	case OpConst:
		if n, ok := e.Int(); ok && (n > MaxSize || n < -MaxSize) {
			e.has |= mayWrap
		}
	case OpSize:
		if e.has |= hasSize; e.Tensor != nil {
			e.has |= hasDataSize
		}
	case OpLoad, OpEarlier:
		e.has |= hasLoad | mayWrap
	case OpReduce:
		e.has |= hasReduce | mayWrap
		e.free = slices.DeleteFunc(slices.Clone(e.free), func(v *Expr) bool { return slices.Contains(e.Args[1:], v) })
	case OpCheck:
		e.has = (e.has | hasCheck) &^ mayWrap
	case OpPlanned:
		e.has &^= mayWrap
	case OpCast, OpBitcast, OpToFloat8, OpShl:
		e.has |= mayWrap
	}
	e.Min, e.Max = bounds(e)
}

func mergeVars(a, b []*Expr) []*Expr {
	if len(a) < len(b) {
		a, b = b, a
	}
	for _, v := range b {
		if at, found := slices.BinarySearchFunc(a, v, func(x, y *Expr) int { return cmp.Compare(x.Bits, y.Bits) }); !found {
			a = slices.Insert(slices.Clip(a), at, v)
		}
	}
	return a
}

// newest returns the creation order of the youngest variable in e, or 0.
func (e *Expr) newest() uint64 {
	if len(e.free) == 0 {
		return 0
	}
	return e.free[len(e.free)-1].Bits
}

// compare orders expressions by structure, never by address. Those with younger variables come last, so that the
// invariant part of a sum is a subexpression.
func compare(a, b *Expr) int {
	if a == b {
		return 0
	}
	if c := cmp.Or(cmp.Compare(a.newest(), b.newest()), cmp.Compare(a.Op, b.Op), cmp.Compare(a.Type, b.Type),
		cmp.Compare(a.Bits, b.Bits), strings.Compare(a.Name, b.Name)); c != 0 {
		return c
	}
	if a.Tensor != b.Tensor {
		return cmp.Compare(a.Tensor.order, b.Tensor.order)
	}
	return slices.CompareFunc(a.Args, b.Args, compare)
}
