package quantize

import (
	"context"
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Weights of four bits are (code − zero)·scale, with a zero point and a scale for each block. Two codes share a byte, the
// first in the low bits.
const (
	blockLen = 32
	codeBits = 4
	lastCode = 1<<codeBits - 1
	// scaleType has float32's range in half its bytes. Its rounding costs nothing, as the codes are chosen afterwards.
	scaleType = ndarray.BFloat16
)

// encodeBlocks gives each weight four bits.
func encodeBlocks(ctx context.Context, m matrix, _ Format) (decoder, error) {
	blocks := (m.width() + blockLen - 1) / blockLen
	codes := m.constant("", ndarray.Uint8, ir.Int(blocks*blockLen/2))
	scales, zeros := m.constant(".scale", scaleType, ir.Int(blocks)), m.constant(".zero", ndarray.Uint8, ir.Int(blocks))
	err := m.eachRow(ctx, func(row int, values []float32) {
		for b := range blocks {
			block, number := values[b*blockLen:min((b+1)*blockLen, len(values))], row*blocks+b
			scale, zero := bestGrid(block)
			zeros.Data[number] = byte(zero)
			ir.WriteScalar(scaleType, scales.Data, number, ir.FloatScalar(scaleType, scale))
			inverse := inverseOf(math.Float64frombits(ir.ReadScalar(scaleType, scales.Data, number)))
			for i, x := range block {
				code := byte(nearestLevel(float64(x)*inverse, zero) + zero)
				codes.Data[(number*blockLen+i)/2] |= code << (i % 2 * codeBits)
			}
		}
	})
	packed, scale, zero := ir.Seal(codes), ir.Seal(scales), ir.Seal(zeros)
	return func(index []*ir.Expr) *ir.Expr {
		position := ir.Flatten(m.place(index), m.place(m.shape))
		every := func(t *ir.Tensor, n int) *ir.Expr {
			return ir.Load(t, append(m.row(index), ir.FloorDiv(position, ir.Int(n)))...)
		}
		shift := ir.Cast(ndarray.Uint8, ir.Mul(ir.Mod(position, ir.Int(2)), ir.Int(codeBits)))
		code := ir.And(ir.Binary(ir.OpShr, every(packed, 2), shift), ir.Number(ndarray.Uint8, lastCode))
		level := ir.Sub(ir.Cast(ndarray.Int32, code), ir.Cast(ndarray.Int32, every(zero, blockLen)))
		return ir.Mul(ir.Cast(ndarray.Float32, level), ir.Cast(ndarray.Float32, every(scale, blockLen)))
	}, err
}

// spans are the numbers of steps that bestGrid tries to divide a block's range into. Past lastCode, they clip its ends.
var spans = []float64{14, 14.5, 15, 15.33, 15.67, 16, 16.5, 17}

// bestGrid returns the scale and zero point that leave the least squared error. Each trial settles the block's levels,
// and is judged with the scale that fits those best.
func bestGrid(block []float32) (bestScale, bestZero float64) {
	var low, high, mostExplained float64
	for _, x := range block {
		low, high = min(low, float64(x)), max(high, float64(x))
	}
	if low == high {
		return 0, 0
	}
	for _, span := range spans {
		inverse := span / (high - low)
		centred := (lastCode - (low+high)*inverse) / 2
		for _, zero := range [...]float64{math.Floor(centred), math.Ceil(centred)} {
			zero = min(max(zero, 0), lastCode)
			var correlation, energy float64
			for _, x := range block {
				level := nearestLevel(float64(x)*inverse, zero)
				correlation, energy = correlation+level*float64(x), energy+level*level
			}
			if explained := correlation * correlation / energy; explained > mostExplained {
				bestScale, bestZero, mostExplained = correlation/energy, zero, explained
			}
		}
	}
	return bestScale, bestZero
}

// nearestLevel returns the code nearest to some steps from zero, less the zero point.
func nearestLevel(steps, zero float64) float64 {
	switch {
	case steps < -zero:
		return -zero
	case steps > lastCode-zero:
		return lastCode - zero
	}
	return math.RoundToEven(steps)
}

func inverseOf(scale float64) float64 {
	if scale == 0 {
		return 0
	}
	return 1 / scale
}
