package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// blockWeightOperators are ONNX Runtime's operators on packed weights that have a scale for each block.
var blockWeightOperators = map[string]operator{
	"GatherBlockQuantized": {1, 4, convertGatherBlockQuantized},
	"MatMulBnb4":           {1, 3, convertMatMulBnb4},
	"MatMulNBits":          {1, 6, convertMatMulNBits},
}

// extent reads an attribute that counts elements.
func (n *node) extent(name string) int {
	const limit = 1 << 30 // so that no product of two overflows
	extent := n.requiredInteger(name)
	if extent <= 0 || extent > limit {
		n.failForm("%s is %d, want 1 to %d", name, extent, limit)
	}
	return extent
}

func (n *node) codeBits() int {
	bits := n.integer("bits", 4)
	if bits != 2 && bits != 4 && bits != 8 {
		n.failForm("bits is %d, want 2, 4 or 8", bits)
	}
	return bits
}

// middleCode is the zero point of packed codes that name none.
func middleCode(bits int) *te.Tensor { return scalarConstant(uint8(1) << (bits - 1)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// shaped returns an input in the given shape. It may be stored flat, or with its last axis divided.
func (n *node) shaped(input int, what string, shape ...int) *te.Tensor {
	x, want := n.input(input), te.Dims(shape...)
	switch {
	case slices.EqualFunc(x.Shape(), want, te.Expr.Same):
		return x
	case !product(x.Shape()).Same(product(want)), x.Rank() > 1 && len(want) > 1 && !x.Dim(0).Same(want[0]) && !is(product(x.Shape()[1:]), 1):
		n.failf("%q has shape %v, but the attributes make its %s %v", n.Inputs[input], x.Shape(), what, want)
	}
	return n.valid(ops.Reshape(x, want))
}

// scalesLike checks that the scales at an input have the type of x.
func (n *node) scalesLike(x *te.Tensor, input int, shape ...int) *te.Tensor {
	if dtype := n.input(input).DType(); dtype != x.DType() || !dtype.IsFloat() {
		n.failf("the scales %q are %v and the input is %v, want one floating-point type", n.Inputs[input], dtype, x.DType())
	}
	return n.shaped(input, "scales", shape...)
}

func convertMatMulNBits(n *node) {
	const a, packed, scales, zeros, groups, bias = 0, 1, 2, 3, 4, 5
	n.ignore("accuracy_level") // it allows narrower activations, and never asks for them
	if n.flag("weight_prepacked") {
		n.failForm("its weights are in one device's own order: quantise the model without weight_prepacked")
	}
	bits, block, rows, depth := n.codeBits(), n.extent("block_size"), n.extent("N"), n.extent("K")
	if block*bits%8 != 0 {
		n.failForm("a block of %d codes of %d bits is not a whole number of bytes", block, bits)
	}
	blocks := ceilDiv(depth, block)
	codes := ops.Unpack(n.shaped(packed, "bytes", rows, blocks*block*bits/8), bits, ndarray.Uint8, te.Const(depth))
	q := ops.Quantization{Scale: n.scalesLike(n.input(a), scales, rows, blocks), Zero: middleCode(bits), Axis: 1, Block: block}
	if n.has(zeros) && n.input(zeros).DType().IsFloat() {
		q.Zero = n.shaped(zeros, "zero points", rows, blocks)
	} else if n.has(zeros) {
		q.Zero = ops.Unpack(n.shaped(zeros, "packed zero points", rows, ceilDiv(blocks*bits, 8)), bits, ndarray.Uint8, te.Const(blocks))
	}
	if n.has(groups) { // each position names its block
		blockOf := ops.Slice(n.input(groups), 0, zero, te.Const(depth), 1)
		if q.Scale, q.Block = ops.Gather(q.Scale, blockOf, 1), 1; n.has(zeros) {
			q.Zero = ops.Gather(q.Zero, blockOf, 1)
		}
	}
	y := ops.MatMul(n.input(a), ops.Transpose(ops.Dequantize(codes, q)))
	if n.has(bias) {
		y = ops.Map(te.Expr.Add, y, n.shaped(bias, "bias", rows))
	}
	n.yield(y)
}

// bnb4Levels holds what each code of bitsandbytes stands for, as a share of its block's largest magnitude.
var bnb4Levels = map[int][]float32{
	0: { // FP4
		0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 1.0 / 2, 1.0 / 6, 1.0 / 4,
		0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -1.0 / 2, -1.0 / 6, -1.0 / 4,
	},
	1: { // NF4: quantiles of the normal distribution
		-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
		0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
	},
}

func lookupTable(name string, values []float32) *te.Tensor {
	array, err := ndarray.FromSlice(values, len(values))
	if err != nil {
		return te.Failed(err)
	}
	return te.Constant(name, array)
}

// convertMatMulBnb4 reads weights whose blocks run on from row to row, with the first code of a byte in its high bits.
func convertMatMulBnb4(n *node) {
	const a, packed, peaks = 0, 1, 2
	if n.ignore("training_mode"); n.integer("transB", 1) == 0 {
		n.failForm("transB is 0, which only a backward pass has: export the model for inference")
	}
	block, rows, depth, kind := n.extent("block_size"), n.extent("N"), n.extent("K"), n.requiredInteger("quant_type")
	if bnb4Levels[kind] == nil {
		n.failForm("quant_type is %d, want 0 for FP4 or 1 for NF4", kind)
	}
	levels, bytes := lookupTable("levels", bnb4Levels[kind]), n.shaped(packed, "bytes", ceilDiv(rows*depth, 2))
	if bytes.DType() != ndarray.Uint8 {
		n.failf("the packed codes are %v, want uint8", bytes.DType())
	}
	scales := n.scalesLike(n.input(a), peaks, ceilDiv(rows*depth, block))
	weights := te.Compute("Dequantize", te.Dims(rows, depth), func(row, k te.Expr) te.Expr {
		position := row.Mul(te.Const(depth)).Add(k)
		shift := one.Sub(position.Mod(two)).Mul(te.Const(4)).Cast(ndarray.Uint8)
		code := bytes.At(position.FloorDiv(two)).Shr(shift).And(te.Const(15))
		return levels.At(code).Mul(scales.At(position.FloorDiv(te.Const(block))).Cast(ndarray.Float32)).Cast(scales.DType())
	})
	n.yield(ops.MatMul(n.input(a), ops.Transpose(weights)))
}

func convertGatherBlockQuantized(n *node) {
	const table, indices = 0, 1
	rank := n.codes(table).Rank()
	gatherAxis, blockAxis := n.axis(n.integer("gather_axis", 0), rank), n.axis(n.integer("quantize_axis", 1), rank)
	if n.typeOf(table).narrow == 0 && blockAxis != rank-1 {
		n.failf("quantize_axis is %d, but bytes are packed along the last axis", blockAxis)
	}
	gather := func(x *te.Tensor) *te.Tensor { return ops.Gather(x, n.input(indices), gatherAxis) }
	whole := n.blockTable(blockAxis, blockAxis, func(x *te.Tensor) *te.Tensor { return x })
	switch {
	case gatherAxis == blockAxis:
		n.yield(gather(whole))
	case gatherAxis < blockAxis: // only the rows that are taken are decoded
		n.yield(n.blockTable(blockAxis, blockAxis+n.input(indices).Rank()-1, gather))
	default:
		n.yield(n.blockTable(blockAxis, blockAxis, gather))
	}
}

// blockTable dequantises the part of GatherBlockQuantized's table that take selects, in which the axis of the blocks
// has moved to takenAxis.
func (n *node) blockTable(axis, takenAxis int, take func(*te.Tensor) *te.Tensor) *te.Tensor {
	const table, scales, zeros = 0, 2, 3
	element, codes, scale := n.typeOf(table), n.codes(table), n.input(scales)
	q := ops.Quantization{Axis: takenAxis, Block: n.integer("block_size", 128), Float8: element.float8()}
	if q.Float8 != 0 { // a block may be a whole row, and rows may share a scale
		if extent, known := codes.Dim(axis).Int(); q.Block == 0 && known {
			q.Block = extent
		}
		shape := codes.Shape()
		shape[axis] = one
		scale = ops.Expand(scale, shape)
	}
	if q.Block <= 0 || n.input(scales).Rank() != codes.Rank() {
		n.failf("block_size is %d and the scales have shape %v, want blocks of a table of shape %v", q.Block, n.input(scales).Shape(), codes.Shape())
	}
	if codes, q.Scale = take(codes), take(scale); n.has(zeros) {
		q.Zero = take(n.zeroPoint(zeros, element))
	}
	if element.narrow != 0 {
		n.ignore("bits") // the type has it
		return n.valid(ops.Dequantize(codes, q))
	}
	bits := n.codeBits()
	perByte := te.Const(8 / bits)
	if q.Zero == nil {
		q.Zero = middleCode(bits)
	} else {
		fits := q.Zero.Dim(-1).Eq(q.Scale.Dim(-1).Add(perByte).Sub(one).FloorDiv(perByte))
		q.Zero = ops.Unpack(q.Zero.Require(fits, n.Operator.Name+": the packed zero points do not match the scales"), bits, ndarray.Uint8, q.Scale.Dim(-1))
	}
	return n.valid(ops.Dequantize(ops.Unpack(codes, bits, ndarray.Uint8, codes.Dim(-1).Mul(perByte)), q))
}
