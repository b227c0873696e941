package quantize

import (
	"context"
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Weights of four bits are (code − middleCode)·scale, with a scale for each block. Two codes share a byte, the first in
// the low bits.
const (
	blockLen   = 32
	codeBits   = 4
	middleCode = 1 << (codeBits - 1)
	// scaleType has float32's range in half its bytes. Its rounding costs nothing, as the codes are chosen afterwards.
	scaleType = ndarray.BFloat16
)

// encodeBlocks gives each weight four bits.
func encodeBlocks(ctx context.Context, m matrix, _ Format) (decoder, error) {
	blocks := (m.width() + blockLen - 1) / blockLen
	codes, scales := m.constant("", ndarray.Uint8, ir.Int(blocks*blockLen/2)), m.constant(".scale", scaleType, ir.Int(blocks))
	err := m.eachRow(ctx, func(row int, values []float32) {
		for b := range blocks {
			block, number := values[b*blockLen:min((b+1)*blockLen, len(values))], row*blocks+b
			ir.WriteScalar(scaleType, scales.Data, number, ir.FloatScalar(scaleType, bestScale(block)))
			inverse := inverseOf(math.Float64frombits(ir.ReadScalar(scaleType, scales.Data, number)))
			for i, x := range block {
				code := byte(nearestLevel(float64(x)*inverse) + middleCode)
				codes.Data[(number*blockLen+i)/2] |= code << (i % 2 * codeBits)
			}
		}
	})
	packed, scale := ir.Seal(codes), ir.Seal(scales)
	return func(index []*ir.Expr) *ir.Expr {
		position := ir.Flatten(m.place(index), m.place(m.shape))
		every := func(t *ir.Tensor, n int) *ir.Expr {
			return ir.Load(t, append(m.row(index), ir.FloorDiv(position, ir.Int(n)))...)
		}
		shift := ir.Cast(ndarray.Uint8, ir.Mul(ir.Mod(position, ir.Int(2)), ir.Int(codeBits)))
		code := ir.And(ir.Binary(ir.OpShr, every(packed, 2), shift), ir.Number(ndarray.Uint8, 1<<codeBits-1))
		level := ir.Sub(ir.Cast(ndarray.Int32, code), ir.Number(ndarray.Int32, middleCode))
		return ir.Mul(ir.Cast(ndarray.Float32, level), ir.Cast(ndarray.Float32, every(scale, blockLen)))
	}, err
}

// peakLevels are the levels, before rounding, at which bestScale tries a block's peak. The negative side has one level
// more, and a negative scale puts a positive peak there.
var peakLevels = []float64{-7, -7.25, -7.5, -7.75, -8, -8.25, -8.5, -8.75, -9, -9.5, 6.75, 7, 7.25, 7.5, 8}

// bestScale returns the scale that leaves the least squared error, among those that fit each trial's levels best.
func bestScale(block []float32) (best float64) {
	peak, mostExplained := float64(farthest(block)), 0.0
	if peak == 0 {
		return 0
	}
	for _, peakLevel := range peakLevels {
		var correlation, energy float64
		inverse := peakLevel / peak
		for _, x := range block {
			level := nearestLevel(float64(x) * inverse)
			correlation, energy = correlation+level*float64(x), energy+level*level
		}
		if explained := correlation * correlation / energy; explained > mostExplained {
			best, mostExplained = correlation/energy, explained
		}
	}
	return best
}

func nearestLevel(x float64) float64 {
	switch {
	case x < -middleCode:
		return -middleCode
	case x > middleCode-1:
		return middleCode - 1
	}
	return math.RoundToEven(x)
}

func inverseOf(scale float64) float64 {
	if scale == 0 {
		return 0
	}
	return 1 / scale
}
