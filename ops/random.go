package ops

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// RandomOptions says which random numbers to draw. An element depends on these and on its row-major position alone,
// so not on the device or the number of threads.
type RandomOptions struct {
	// Stream tells the draws of one function apart: two with the same seed and stream give the same numbers.
	Stream uint64
	// Seed is an integer tensor with no axes. By default it is the run's: see [te.Seed].
	Seed *te.Tensor
}

// RandomBits draws uint64 elements: the block cipher Threefry-2x32-20 of each position, whose key is the seed with
// the cipher of the stream added bit by bit.
func RandomBits(shape te.Shape, o RandomOptions) *te.Tensor {
	return o.draw("RandomBits", shape, func(b block) te.Expr { return b.joined() })
}

// RandomUniform draws floats evenly from [0, 1).
func RandomUniform(dtype ndarray.DType, shape te.Shape, o RandomOptions) *te.Tensor {
	return o.drawFloats("RandomUniform", dtype, shape, func(b block) te.Expr {
		if dtype == ndarray.Float64 {
			return fraction(b.joined(), dtype)
		}
		return fraction(b[0], dtype)
	})
}

// RandomNormal draws floats with mean 0 and variance 1, by the method of Box and Muller. It uses 24 bits for the
// radius, or 32 in float64, so no value lies beyond 5.8 or 6.7.
func RandomNormal(dtype ndarray.DType, shape te.Shape, o RandomOptions) *te.Tensor {
	return o.drawFloats("RandomNormal", dtype, shape, func(b block) te.Expr {
		radius := one.Sub(fraction(b[0], wideType(dtype))).Log().Mul(te.Const(-2)).Sqrt()
		return radius.Mul(fraction(b[1], wideType(dtype)).Mul(te.Const(2 * math.Pi)).Cos())
	})
}

var significandBits = map[ndarray.DType]int{ndarray.BFloat16: 8, ndarray.Float16: 11, ndarray.Float32: 24, ndarray.Float64: 53}

// fraction makes a number in [0, 1) of as many of a word's high bits as dtype holds, so that none rounds up to 1.
func fraction(word te.Expr, dtype ndarray.DType) te.Expr {
	width := 8 * word.DType().Size()
	bits := min(significandBits[dtype], width)
	return word.Shr(te.Const(width - bits)).Cast(wideType(dtype)).Mul(te.Const(math.Ldexp(1, -bits)))
}

func (o RandomOptions) drawFloats(name string, dtype ndarray.DType, shape te.Shape, element func(block) te.Expr) *te.Tensor {
	if b := begin(name); !b.check(dtype.IsFloat(), "the type is %v, want a floating-point one", dtype) {
		return b.failed()
	}
	return o.draw(name, shape, func(b block) te.Expr { return element(b).Cast(dtype) })
}

func (o RandomOptions) draw(name string, shape te.Shape, element func(block) te.Expr) *te.Tensor {
	b, seed := begin(name), te.Seed()
	if b.optional(o.Seed); o.Seed != nil && b.rank(o.Seed, 0, "the seed") && b.integer(o.Seed, "the seed's elements") {
		seed = o.Seed.At()
	}
	key := blockOf(seed.Cast(ndarray.Uint64).Xor(threefry(blockOf(zero), blockOf(te.Const(o.Stream))).joined()))
	// Stored, since a reader that is fused with it might draw each element many times.
	return b.compute(shape, func(index []te.Expr) te.Expr { return element(threefry(key, blockOf(ravel(index, shape)))) }).Materialize()
}

// block is the low and the high uint32 of 64 bits.
type block [2]te.Expr

const wordBits = 32

func blockOf(integer te.Expr) block {
	bits := integer.Cast(ndarray.Uint64)
	return block{bits.Cast(ndarray.Uint32), bits.Shr(te.Const(wordBits)).Cast(ndarray.Uint32)}
}

func (b block) joined() te.Expr {
	return b[1].Cast(ndarray.Uint64).Shl(te.Const(wordBits)).Or(b[0].Cast(ndarray.Uint64))
}

// threefry is Threefry-2x32-20 of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". It has no
// multiplication, so it vectorises on every target.
func threefry(key, counter block) block {
	const parity, rounds, roundsPerKey = 0x1BD11BDA, 20, 4
	rotations := [...]int{13, 15, 26, 6, 17, 29, 16, 24}
	keys := [...]te.Expr{key[0], key[1], key[0].Xor(key[1]).Xor(te.Const(parity))}
	x, y := counter[0].Add(keys[0]), counter[1].Add(keys[1])
	for round := range rounds {
		rotation := rotations[round%len(rotations)]
		x = x.Add(y)
		y = y.Shl(te.Const(rotation)).Or(y.Shr(te.Const(wordBits - rotation))).Xor(x)
		if done := round + 1; done%roundsPerKey == 0 {
			i := done / roundsPerKey
			x, y = x.Add(keys[i%len(keys)]), y.Add(keys[(i+1)%len(keys)].Add(te.Const(i)))
		}
	}
	return block{x, y}
}
