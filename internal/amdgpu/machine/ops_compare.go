package machine

import (
	"math"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// The outcomes of a comparison. A condition is a set of them.
const (
	isLess = 1 << iota
	isEqual
	isGreater
	isUnordered
)

func compareOperations() map[string]operation {
	table := map[string]operation{
		"v_cmp_class_f16": classify[float32](0x1p-14),
		"v_cmp_class_f32": classify[float32](0x1p-126),
		"v_cmp_class_f64": classify[float64](0x1p-1022),
	}
	for outcomes, name := range isa.FloatConditions {
		table["v_cmp_"+name+"_f32"] = compare[float32](outcomes)
		table["v_cmp_"+name+"_f64"] = compare[float64](outcomes)
	}
	for outcomes, name := range isa.IntegerConditions {
		// Integers are never unordered, so "le" can be the cheaper "not greater".
		if outcomes&(outcomes-1) != 0 {
			outcomes |= isUnordered
		}
		table["v_cmp_"+name+"_i32"] = compare[int32](outcomes)
		table["v_cmp_"+name+"_u32"] = compare[uint32](outcomes)
		table["v_cmp_"+name+"_i64"] = compare[int64](outcomes)
		table["v_cmp_"+name+"_u64"] = compare[uint64](outcomes)
	}
	return table
}

//go:noinline
func compare[T number](outcomes int) operation {
	var invert uint64
	if outcomes&isUnordered != 0 {
		outcomes, invert = ^outcomes, allLanes
	}
	return func(x *operands) {
		var mask uint64
		if outcomes&isLess != 0 {
			mask |= lessLanes[T](x.a, x.b, x.count())
		}
		if outcomes&isEqual != 0 {
			mask |= equalLanes[T](x.a, x.b, x.count())
		}
		if outcomes&isGreater != 0 {
			mask |= lessLanes[T](x.b, x.a, x.count())
		}
		x.mask = mask ^ invert
	}
}

func lessLanes[T number](a, b *pair, count int) (mask uint64) {
	for i := min(count, maxLanes) - 1; i >= 0; i-- {
		mask = mask<<1 | bit(get[T](a, i) < get[T](b, i))
	}
	return mask
}

func equalLanes[T number](a, b *pair, count int) (mask uint64) {
	for i := min(count, maxLanes) - 1; i >= 0; i-- {
		mask = mask<<1 | bit(get[T](a, i) == get[T](b, i))
	}
	return mask
}

// classify tests the first source against a set of classes. From bit 0 they are signalling NaN, quiet NaN,
// then infinite, normal, denormal and zero below zero, then the same four in reverse above it.
// Every NaN counts as quiet.
func classify[T float](smallestNormal float64) operation {
	return func(x *operands) {
		x.mask = 0
		for i := range x.count() {
			a := float64(get[T](x.a, i))
			size := math.Abs(a)
			rank := bit(size > 0) + bit(size >= smallestNormal) + bit(math.IsInf(a, 0))
			class := 6 + rank
			if math.IsNaN(a) {
				class = 1
			} else if math.Signbit(a) {
				class = 5 - rank
			}
			x.mask |= uint64(x.b[0][i]>>class&1) << i
		}
	}
}
