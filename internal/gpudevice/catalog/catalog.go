// Package catalog lists the GPUs that Trivet compiles for. The compiler makes its targets from it, and the runtime
// recommends no others.
package catalog

// NVIDIAGPU describes one compute capability.
type NVIDIAGPU struct {
	Units int // the multiprocessors of a typical card
	// BlockKiB is the shared memory that a block can have on every GPU that runs this one's machine code.
	// UnitKiB is what a multiprocessor has.
	BlockKiB, UnitKiB int
	NVRTC             string // the releases that compile for it
}

// NVIDIA is indexed by the number in a name such as sm_90.
var NVIDIA = map[int]NVIDIAGPU{
	50:  {5, 48, 64, "12"},
	52:  {24, 48, 96, "12"},
	53:  {1, 48, 64, "12"},
	60:  {56, 48, 64, "12"},
	61:  {28, 48, 96, "12"},
	62:  {2, 48, 64, "12"},
	70:  {80, 64, 96, "12"}, // it has 96 for a block, and sm_75 has not
	72:  {8, 96, 96, "12"},
	75:  {40, 64, 64, "12 or later"},
	80:  {108, 99, 164, "12 or later"}, // it has 163 for a block, and sm_86 and sm_89 have not
	86:  {82, 99, 100, "12 or later"},
	87:  {16, 163, 164, "12 or later"},
	88:  {12, 99, 100, "13 or later"},
	89:  {58, 99, 100, "12 or later"},
	90:  {132, 227, 228, "12 or later"},
	100: {148, 227, 228, "12.8 or later"},
	101: {20, 227, 228, "12.8 or 12.9"}, // CUDA 13 calls it sm_110
	103: {148, 227, 228, "12.9 or later"},
	110: {20, 227, 228, "13 or later"},
	120: {84, 99, 100, "12.8 or later"},
	121: {48, 99, 100, "12.9 or later"},
}

// PTX lists the numbers in names such as compute_80. Each has instructions that those before it lack, and asks for no more
// shared memory than all later GPUs have.
var PTX = []int{75, 80, 89}

// AMD gives the compute units of a typical product with each processor, or a guess where there is none yet. Those
// before gfx8 are left out: they lack the instruction with which kernels exchange values between lanes.
var AMD = map[string]int{
	"gfx801": 8, "gfx802": 28, "gfx803": 36, "gfx805": 32, "gfx810": 3,
	"gfx900": 64, "gfx902": 11, "gfx904": 20, "gfx906": 60, "gfx909": 3, "gfx90c": 8, "gfx9-generic": 60,
	"gfx908": 120, "gfx90a": 104, "gfx942": 304, "gfx950": 256, "gfx9-4-generic": 304,
	"gfx1010": 40, "gfx1011": 40, "gfx1012": 22, "gfx1013": 24, "gfx10-1-generic": 40,
	"gfx1030": 72, "gfx1031": 40, "gfx1032": 32, "gfx1033": 8, "gfx1034": 16, "gfx1035": 12, "gfx1036": 2, "gfx10-3-generic": 40,
	"gfx1100": 96, "gfx1101": 60, "gfx1102": 32, "gfx1103": 12,
	"gfx1150": 16, "gfx1151": 40, "gfx1152": 8, "gfx1153": 4, "gfx1154": 4, "gfx11-generic": 60,
	"gfx1170": 8, "gfx1171": 8, "gfx1172": 8, "gfx11-7-generic": 8,
	"gfx1200": 32, "gfx1201": 64, "gfx12-generic": 64,
	"gfx1250": 256, "gfx1251": 256, "gfx12-5-generic": 256,
	"gfx1310": 64, "gfx13-generic": 64,
}
