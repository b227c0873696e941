package emit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// The intrinsics of every GPU. One with a Memory takes the address at offset Args[0] in place of that argument.
// Places in shared memory are offsets in bytes.
const (
	Thread      = "thread_number"
	Block       = "block_number"
	Barrier     = "barrier"
	Exchange    = "exchange"        // the word Args[0] of the lane whose number differs by the bits N
	Widen       = "widen"           // float16 number N of a word
	NarrowHalf  = "narrow_float16"  // two float32 as one word
	NarrowBrain = "narrow_bfloat16" // the same
	FastExp2    = "fast_exp2"
	FastInverse = "fast_inverse"
	// Multiply adds a product to the variables that Args begins with. Words of A and B follow; Pattern has the
	// three counts, and N is the instruction's place in the target's list.
	Multiply = "multiply"
)

// The intrinsics of NVIDIA GPUs with asynchronous copies.
const (
	CopyAsync    = "copy_async" // 16 bytes from an address to a place, or zeros unless a condition holds
	CommitCopies = "commit_copies"
	AwaitCopies  = "await_copies" // all but the last N groups
)

// The intrinsics of Hopper. A signal is a place that holds an mbarrier.
const (
	AwaitPrevious = "await_previous" // until the previous kernel has ended
	AdmitNext     = "admit_next"     // lets the next kernel start

	// Warp and Elect tell the toolchain that a branch takes whole warps, or one thread, which it then need not check.
	Warp  = "warp_number"
	Elect = "elect" // true in one lane

	NewSignal     = "new_signal"     // of N arrivals
	Arrive        = "arrive"         // at a signal
	ExpectBytes   = "expect_bytes"   // arrives, and makes the signal wait for N bytes too
	AwaitSignal   = "await_signal"   // until its phase with the given parity has ended
	PublishShared = "publish_shared" // to the copy engine and the matrix units

	PrefetchMap = "prefetch_map"
	CopyBulk    = "copy_bulk" // N bytes: address, place, signal
	CopyTile    = "copy_tile" // tensor map, place, signal, coordinates
	CopyPixels  = "copy_pixels"

	BeginMultiplies  = "begin_multiplies"
	CommitMultiplies = "commit_multiplies"
	AwaitMultiplies  = "await_multiplies" // all but the last N groups
	// MultiplyShared is Multiply for four warps and 64 rows. A and B are the places of swizzled tiles, and Pattern[0]
	// is how many bytes into A's rows the terms start. Pattern[1] is 1 if B is transposed, in squares of 64 halves.
	MultiplyShared = "multiply_shared"
	Settle         = "settle" // keeps uses of the variable Args[0] from moving before this point

	ClusterArrive = "cluster_arrive" // publishing earlier stores, if N is not 0
	ClusterAwait  = "cluster_await"
	StoreRemote   = "store_remote" // at a place in block N of the cluster: four float32
)

// helpers holds the definition of each intrinsic that is a function. All are templates over N.
type helpers map[string]string

// statement prints the statements that both GPU dialects spell alike.
func (h helpers) statement(p *printer, s *loop.Stmt) bool {
	switch {
	case s.Op == loop.Intrinsic && h[s.Name] != "":
		h.call(p, s)
	case s.Op == loop.Load && s.Dst.Type != s.Memory.Type || s.Op == loop.Load && s.Dst.Lanes > 1:
		words := fmt.Sprintf("*(const %s *)(%s + %s)", p.typeOf(s.Dst), p.memory(s.Memory), p.value(s.Args[0]))
		if mask := s.Mask(); mask != nil {
			p.let(s.Dst, "{}")
			p.line("if (%s) %s = %s;", p.value(mask), p.value(s.Dst), words)
		} else {
			p.let(s.Dst, "%s", words)
		}
	case s.Op == loop.Store && (s.Args[1].Type != s.Memory.Type || s.Args[1].Lanes > 1):
		p.line("*(%s *)(%s + %s) = %s;", p.typeOf(s.Args[1]), p.memory(s.Memory), p.value(s.Args[0]), p.value(s.Args[1]))
	default:
		return false
	}
	return true
}

func (h helpers) call(p *printer, s *loop.Stmt) {
	p.define("template <int N> INLINE %s", strings.Replace(h[s.Name], "NAME", s.Name, 1))
	args := ir.Map(s.Args, p.value)
	switch {
	case s.Memory == nil:
	case p.maps[s.Memory]:
		args = slices.Insert(args, 0, "&"+p.memory(s.Memory))
	default:
		args[0] = p.memory(s.Memory) + " + " + args[0]
	}
	call := fmt.Sprintf("%s<%d>(%s)", s.Name, s.N, strings.Join(args, ", "))
	if s.Dst == nil {
		p.line("%s;", call)
	} else {
		p.let(s.Dst, "%s", call)
	}
}

// parameters returns the parameter list of a GPU kernel.
func (p *printer) parameters(k *loop.Kernel) string {
	p.maps = map[*loop.Memory]bool{}
	return strings.Join(ir.Map(k.Params, func(param loop.Param) string {
		switch {
		case param.Map != nil:
			p.maps[param.Memory] = true
			return "const __grid_constant__ tensor_map " + p.memory(param.Memory)
		case param.Memory == nil:
			return "const i64 " + p.value(param.Value)
		case k.Overlap && (param.Tensor == nil || !param.Tensor.IsConstant()):
			// The previous kernel may still be writing it, and a load known to be read-only could move above the wait.
			return pointerType(param.Memory) + p.memory(param.Memory)
		}
		return pointerType(param.Memory) + "__restrict__ " + p.memory(param.Memory)
	}), ", ")
}

// operandsOf splits the arguments of a Multiply.
func operandsOf(p *printer, s *loop.Stmt) (sums, a, b []string) {
	args := ir.Map(s.Args, p.value)
	return args[:s.Pattern[0]], args[s.Pattern[0]:][:s.Pattern[1]], args[s.Pattern[0]+s.Pattern[1]:]
}

var roundings = map[ir.Op]string{ir.OpAbs: "fabs", ir.OpSqrt: "sqrt", ir.OpFloor: "floor", ir.OpCeil: "ceil", ir.OpRound: "rint"}
