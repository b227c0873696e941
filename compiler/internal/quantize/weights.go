package quantize

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/compiler/internal/fold"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A table of embeddings is quantised if it has this many elements, in rows this long.
const (
	smallestTable    = 1 << 14
	shortestTableRow = 16
)

// weights quantises each constant once, however many products read it.
type weights struct {
	decoded   map[weightsKey]*ir.Tensor
	count     int
	nonFinite []string
}

type weightsKey struct {
	tensor *ir.Tensor
	along  string
	format Format
}

// withTables returns t looking its embeddings up in tables of int8. Those serve every format: no instruction multiplies
// them, and 8-bit floats would be as large and less exact.
func (w *weights) withTables(ctx context.Context, t *ir.Tensor) (*ir.Tensor, error) {
	lookups := ir.Bindings{}
	for _, load := range ir.Find(ir.OpLoad, t.Exprs()...) {
		if t.IsConstant() || !isLookup(load) {
			continue
		}
		table, err := w.quantised(ctx, load.Tensor, []int{1}, Int8)
		if err != nil {
			return t, err
		}
		if table != nil {
			lookups[load] = ir.Load(table, load.Args...)
		}
	}
	if len(lookups) == 0 {
		return t, nil
	}
	return t.Rewritten(lookups.Rewriter(), func(operand *ir.Tensor) *ir.Tensor { return operand }), nil
}

// isLookup reports whether a load reads along a row of a large table, and data chooses the row.
func isLookup(load *ir.Expr) bool {
	return len(load.Args) == 2 && load.Args[0].HasLoad() && load.Args[1].Op == ir.OpVar &&
		load.Tensor.Shape[1].Min >= shortestTableRow && isStored(load.Tensor, smallestTable)
}

// quantised returns a tensor like t that is decoded from codes, or nil if t has a NaN or an infinity. Each row along the
// given axes has its own scales.
func (w *weights) quantised(ctx context.Context, t *ir.Tensor, along []int, format Format) (*ir.Tensor, error) {
	key := weightsKey{t, fmt.Sprint(along), format}
	if decoded, known := w.decoded[key]; known {
		return decoded, nil
	}
	r := rowsOf(t, along)
	values, err := inRows(ctx, t, r)
	if err != nil {
		return nil, fmt.Errorf("the weights %q: %w", t.Name, err)
	}
	if slices.ContainsFunc(values, func(x float32) bool { return !isFinite(x) }) {
		w.decoded[key], w.nonFinite = nil, append(w.nonFinite, t.Name)
		return nil, nil
	}
	encode := encodeRows
	if format == Int4 {
		encode = encodeBlocks
	}
	decode, err := encode(ctx, matrix{t.Name, r, values}, format)
	if err != nil {
		return nil, err
	}
	decoded := *ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr { return ir.Cast(t.Type, decode(index)) })
	for _, source := range ir.Sorted(t) {
		decoded.Guards = append(decoded.Guards, source.Guards...)
	}
	w.decoded[key] = ir.Seal(decoded)
	w.count++
	return w.decoded[key], nil
}

func isFinite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// inRows computes a constant's values, row after row.
func inRows(ctx context.Context, t *ir.Tensor, r rows) ([]float32, error) {
	shape := slices.Concat(r.row(t.Shape), r.place(t.Shape))
	arranged := ir.NewCompute(t.Name, shape, func(index []*ir.Expr) *ir.Expr {
		return element(t, r.index(index[:len(r.across)], index[len(r.across):]))
	})
	data, err := new(fold.Folder).All(ctx, []*ir.Tensor{arranged})
	if err != nil {
		return nil, err
	}
	values := make([]float32, arranged.Len().Min)
	_, err = binary.Decode(data[0], binary.LittleEndian, values)
	return values, err
}

// matrix is a constant's values, row after row.
type matrix struct {
	name string
	rows
	values []float32
}

func (m matrix) width() int  { return int(ir.Product(m.place(m.shape)).Min) }
func (m matrix) height() int { return len(m.values) / m.width() }

// eachRow calls f for each row, on all cores.
func (m matrix) eachRow(ctx context.Context, f func(row int, values []float32)) error {
	const rowsPerTask = 64
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	width, height := m.width(), m.height()
	for first := 0; first < height && ctx.Err() == nil; first += rowsPerTask {
		group.Go(func() error {
			for row := first; row < min(first+rowsPerTask, height); row++ {
				f(row, m.values[row*width:][:width])
			}
			return nil
		})
	}
	_ = group.Wait() // no task fails
	return ctx.Err()
}

// constant returns a tensor of zeros with the given extents for each row.
func (m matrix) constant(suffix string, dtype ndarray.DType, perRow ...*ir.Expr) ir.Tensor {
	shape := slices.Concat(m.row(m.shape), perRow)
	data := make([]byte, int(ir.Product(shape).Min)*dtype.Size())
	return ir.Tensor{Kind: ir.Constant, Name: m.name + suffix, Type: dtype, Shape: shape, Data: data}
}

// decoder returns the float32 that the codes give for an index in the weights.
type decoder func(index []*ir.Expr) *ir.Expr

// encodeRows gives each weight a byte, and each row the scale at which its peak gets the largest code.
func encodeRows(ctx context.Context, m matrix, format Format) (decoder, error) {
	codes, scales := m.constant("", format.codeType(), m.place(m.shape)...), m.constant(".scale", ndarray.Float32)
	err := m.eachRow(ctx, func(row int, values []float32) {
		peak := math.Abs(float64(farthest(values)))
		scale := ir.FloatScalar(ndarray.Float32, peak/format.largest())
		ir.WriteScalar(ndarray.Float32, scales.Data, row, scale)
		if peak == 0 {
			return
		}
		for i, x := range values {
			codes.Data[row*len(values)+i] = format.nearest(float64(x) / peak * format.largest())
		}
	})
	stored, scale := ir.Seal(codes), ir.Seal(scales)
	return func(index []*ir.Expr) *ir.Expr {
		code := ir.Load(stored, slices.Concat(m.row(index), m.place(index))...)
		return ir.Mul(format.decode(code), ir.Load(scale, m.row(index)...))
	}, err
}

// farthest returns the value that is farthest from zero.
func farthest(values []float32) (peak float32) {
	for _, x := range values {
		if math.Abs(float64(x)) > math.Abs(float64(peak)) {
			peak = x
		}
	}
	return peak
}
