package machine

import (
	"math/bits"
	"unsafe"
)

const (
	maxLanes = 64
	allLanes = ^uint64(0)
)

// row is one vector register. A wave of 32 uses its first half.
type row = [maxLanes]uint32

// pair is two consecutive vector registers: the low and high words of 64-bit values.
// A 32-bit value is in the first, and the second is then neither read nor written.
type pair [2]row

func (p *pair) wide(lane int) uint64 { return uint64(p[0][lane]) | uint64(p[1][lane])<<32 }

func (p *pair) setWide(lane int, x uint64) { p[0][lane], p[1][lane] = uint32(x), uint32(x>>32) }

// operands is what a vector operation works on. The destination d may be one of the sources.
type operands struct {
	d, a, b, c *pair
	mask       uint64 // a lane mask on the way in, on the way out, or both
	lanes      int
}

// count returns the lanes to compute, in a form that spares the loops their bounds checks.
func (x *operands) count() int { return min(x.lanes, maxLanes) }

// operation computes every lane, active or not, so that its loop has no branch.
type operation func(*operands)

type (
	word   interface{ uint32 | int32 | float32 }
	number interface {
		word | uint64 | int64 | float64
	}
)

// view reads a register as numbers of another type.
func view[T word](r *row) *[maxLanes]T { return (*[maxLanes]T)(unsafe.Pointer(r)) }

// each applies f to 32-bit lanes. It is just small enough for the Go compiler to inline it, and f
// within it, which makes an operation four times as fast as one built by unary, binary or ternary.
func each[T word](x *operands, f func(a, b, c T) T) {
	d, a := (*[maxLanes]T)(unsafe.Pointer(x.d)), (*[maxLanes]T)(unsafe.Pointer(x.a))
	b, c := (*[maxLanes]T)(unsafe.Pointer(x.b)), (*[maxLanes]T)(unsafe.Pointer(x.c))
	for i := range d[:x.lanes] {
		d[i] = f(a[i], b[i], c[i])
	}
}

func get[T number](p *pair, lane int) (x T) {
	if unsafe.Sizeof(x) == 4 {
		return *(*T)(unsafe.Pointer(&p[0][lane]))
	}
	wide := p.wide(lane)
	return *(*T)(unsafe.Pointer(&wide))
}

func put[T number](p *pair, lane int, x T) {
	if unsafe.Sizeof(x) == 4 {
		p[0][lane] = *(*uint32)(unsafe.Pointer(&x))
	} else {
		p.setWide(lane, *(*uint64)(unsafe.Pointer(&x)))
	}
}

// The adapters below stay out of line because Go inlines nothing into a closure that it has copied to a caller.

//go:noinline
func unary[A, R number](f func(A) R) operation {
	return func(x *operands) {
		for i := range x.count() {
			put(x.d, i, f(get[A](x.a, i)))
		}
	}
}

//go:noinline
func binary[A, B, R number](f func(A, B) R) operation {
	return func(x *operands) {
		for i := range x.count() {
			put(x.d, i, f(get[A](x.a, i), get[B](x.b, i)))
		}
	}
}

//go:noinline
func ternary[T number](f func(a, b, c T) T) operation {
	return func(x *operands) {
		for i := range x.count() {
			put(x.d, i, f(get[T](x.a, i), get[T](x.b, i), get[T](x.c, i)))
		}
	}
}

// reversed swaps the first two sources of op.
func reversed(op operation) operation {
	return func(x *operands) {
		x.a, x.b = x.b, x.a
		op(x)
	}
}

// active yields the lanes in mask, lowest first.
func active(mask uint64) func(func(int) bool) {
	return func(yield func(int) bool) {
		for mask != 0 && yield(bits.TrailingZeros64(mask)&(maxLanes-1)) {
			mask &= mask - 1
		}
	}
}

// merge copies the lanes in mask.
func merge(dst, src *row, mask uint64) {
	switch mask {
	case allLanes:
		*dst = *src
		return
	case allLanes >> (maxLanes / 2):
		copy(dst[:maxLanes/2], src[:])
		return
	}
	for ; mask != 0; mask &= mask - 1 {
		lane := bits.TrailingZeros64(mask) & (maxLanes - 1)
		dst[lane] = src[lane]
	}
}

func fill(r *row, value uint32) {
	both := uint64(value)<<32 | uint64(value)
	wide := (*[maxLanes / 2]uint64)(unsafe.Pointer(r))
	for i := 0; i < len(wide); i += 4 {
		wide[i], wide[i+1], wide[i+2], wide[i+3] = both, both, both, both
	}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
