package target

import "github.com/trivet/trivet/ndarray"

// Dot is a way for a CPU to add, to each lane of 32 bits, the products of Depth neighbouring terms.
type Dot struct {
	Instruction Instruction
	A, B, Sum   ndarray.DType
	Depth       int
	// Registers is how many a vector of B takes once it is ready to multiply, and Temporaries how many a step needs
	// beside those and the sums.
	Registers, Temporaries int
}

// Instruction is the mnemonic of a Dot's instruction, or of the main one among several.
type Instruction string

// The instructions. Each gives the exact sum.
const (
	VPDPBUSD    Instruction = "vpdpbusd"       // AVX-512 VNNI
	VexVPDPBUSD Instruction = "{vex} vpdpbusd" // AVX-VNNI
	PMADDWD     Instruction = "pmaddwd"        // SSE2, on bytes widened to 16 bits
	SDOT        Instruction = "sdot"           // Arm's dot products
	SMULL       Instruction = "smull"          // NEON, with pairwise additions
	TDPBUSD     Instruction = "tdpbusd"        // AMX
	TDPBF16PS   Instruction = "tdpbf16ps"      // AMX
)

func byteDot(instruction Instruction, a ndarray.DType, registers, temporaries int) Dot {
	return Dot{instruction, a, ndarray.Int8, ndarray.Int32, 4, registers, temporaries}
}

var (
	vnni    = byteDot(VPDPBUSD, ndarray.Uint8, 1, 1)
	avxVNNI = byteDot(VexVPDPBUSD, ndarray.Uint8, 1, 1)
	pmaddwd = byteDot(PMADDWD, ndarray.Uint8, 2, 5)
	sdot    = byteDot(SDOT, ndarray.Int8, 1, 1)
	smull   = byteDot(SMULL, ndarray.Int8, 1, 3)

	amx = []Dot{
		byteDot(TDPBUSD, ndarray.Uint8, 0, 0),
		{Instruction: TDPBF16PS, A: ndarray.BFloat16, B: ndarray.BFloat16, Sum: ndarray.Float32, Depth: 2},
	}
)

// TileDot returns the tile instruction whose B has the given type, or nil.
func (p *Processor) TileDot(b ndarray.DType) *Dot {
	for i, dot := range p.Tiles {
		if dot.B == b {
			return &p.Tiles[i]
		}
	}
	return nil
}
