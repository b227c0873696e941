package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

const (
	chunk   = 8192 // elements that one partial result folds
	fewRows = 64
)

// SplitRows reduces a few long rows in chunks, and then reduces the chunks' results. That gives every thread work,
// and keeps a long sum from losing its small terms.
func SplitRows(fn *ir.Func) *ir.Func {
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		rows := family.AsRows(t)
		if !isSplittable(rows) {
			return t
		}
		// Split passes no longer share their work. A symbolic length is not to be trusted when there is only one row.
		const fewestChunks = 4
		count, length := family.Size(rows.Outer), rows.Along.Extent
		long := int64(fewestChunks * chunk * len(rows.Passes) * len(rows.Passes))
		if fn.Estimate(count) < fewRows && fn.Estimate(length) >= long || count.Is(1) && length.Max >= long {
			return split(rows, chunk)
		}
		return t
	})
}

// SplitColumns does the same where each step along a long row skips other rows, as in the instance norm of a tensor whose
// channels are last. A short chunk of all the rows is then one stretch of memory, which is read while it is in cache.
func SplitColumns(fn *ir.Func) *ir.Func {
	const shortChunk, fewestChunks, fewestColumns, columnsInAPage = 32, 32, 8, 1024
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		rows := family.AsRows(t)
		if !isSplittable(rows) || fn.Estimate(rows.Along.Extent) < shortChunk*fewestChunks {
			return t
		}
		across := rows.Across()
		if across == nil || fn.Estimate(across.Extent) < fewestColumns {
			return t
		}
		rows.Outer = append(slices.DeleteFunc(rows.Outer, func(v *ir.Expr) bool { return v == across }), across)
		if fn.Estimate(across.Extent) >= columnsInAPage { // each step of a chunk is then a stream, and prefetchers follow few
			return split(rows, shortChunk/2)
		}
		return split(rows, shortChunk)
	})
}

func isSplittable(rows *family.Rows) bool {
	return rows != nil && !rows.Tensor.IsConstant() && family.AsContraction(rows.Tensor) == nil && !family.IsWindow(rows.Tensor) &&
		!slices.ContainsFunc(rows.Passes, func(p family.Pass) bool { return p.Reducer.CarriesIndex() })
}

func split(rows *family.Rows, chunk int) *ir.Tensor {
	t, results := *rows.Tensor, ir.Bindings{}
	for _, pass := range rows.Passes {
		results[pass.Result] = inChunks(t.Name, rows, chunk, pass.Reducer, ir.Substitute(pass.Value, results))
	}
	spread := slices.DeleteFunc(slices.Clone(t.Axes), func(v *ir.Expr) bool { return slices.Contains(rows.Outer, v) })
	results[rows.Along] = family.RowMajor(spread)
	t.Body = ir.Substitute(rows.Body, results)
	return ir.Seal(t)
}

// inChunks returns the load of a row's result.
func inChunks(name string, rows *family.Rows, chunk int, r ir.Reducer, value *ir.Expr) *ir.Expr {
	length, wide := rows.Along.Extent, ir.Arithmetic(value.Type)
	chunks := ir.CeilDiv(length, ir.Int(chunk))
	number, k := ir.NewAxis("i", chunks), ir.NewAxis("k", ir.Int(chunk))
	position := ir.MulAdd(number, chunk, k)
	term := ir.Select(ir.Lt(position, length), ir.Cast(wide, ir.Substitute(value, ir.Bindings{rows.Along: position})), r.Identity(wide))
	axes := append(slices.Clip(rows.Outer), number)
	if rows.Across() != nil { // in the order of what they read
		axes = append([]*ir.Expr{number}, rows.Outer...)
	}
	partial := stored(name, axes, ir.Reduce(r, term, k))
	return ir.Cast(value.Type, stored(name, rows.Outer, ir.Reduce(r, partial, number)))
}
