package target

// GPUCosts holds the numbers by which schedules are ranked. None changes a result.
//
// The float64 fields are the terms of a contraction's time, which bench/fit-gpu-costs fits. Cycles are those of one
// compute unit. A step multiplies 128 bytes of each row of a block's two tiles. The int fields are thresholds, which
// it leaves alone.
type GPUCosts struct {
	// StepSumsPerCycle is how many of a tile's sums the matrix units take through one step in a cycle.
	StepSumsPerCycle float64
	// PlainTermsPerStep is how many terms of a sum plain arithmetic adds in the time that they take for a step.
	PlainTermsPerStep float64

	Wave      WaveCosts
	Warpgroup WarpgroupCosts

	// Latencies, which the blocks resident on a unit wait out together.
	BlockCycles     float64 // to start and end a block
	CopyCycles      float64 // for one step's operands to arrive
	LoneStageFactor float64 // by which that grows if a block has one stage
	LateWordCycles  float64 // for each word of the epilogue's inputs that a thread could not fetch ahead

	ResidentBlockCycles float64 // for each block that shares a unit

	// The epilogue, for each sum.
	TranscendentalCycles float64 // for each such function
	SharedLineCycles     float64 // if blocks write parts of the same cache lines

	// Sums that are split between blocks.
	SplitCycles        float64
	SplitSumCycles     float64 // for each sum of a tile
	SecondKernelCycles float64 // if another kernel adds the parts
	PartsPerCycle      float64 // of that kernel, for the whole GPU

	// Packing B at run time.
	PackCycles        float64
	PackBytesPerCycle float64 // for the whole GPU

	// Narrow weights.
	DecodeCycles float64 // for each that is decoded into shared memory
	Vector       VectorCosts

	// Overlapped launches.
	NoOverlapCycles  float64 // lost if the next kernel has no room to start early
	CrowdedShare     float64 // of the work, lost if it does start early beside waves that take one round
	CrowdedLoneShare float64 // the same, beside a block that was to have its unit alone

	// UnitsPerIdleUnit says that large clusters leave one unit in so many idle, since a cluster's units are neighbours.
	UnitsPerIdleUnit int
	// CachedBytes is how much of a tensor can be counted on to stay in the cache.
	CachedBytes int
	// BusyThreads keep a unit busy, StreamingThreads do so if they only move memory, and FullThreads are all that it holds.
	BusyThreads, StreamingThreads, FullThreads int
	// BusyAttentionWaves is how many waves of attention keep a unit busy.
	BusyAttentionWaves int
	// LaunchBoundElements is for each unit. With fewer, launching takes most of the time whatever the schedule.
	LaunchBoundElements int
	// RolledProducts is for each unit too. With fewer, fetching an unrolled loop's instructions takes longer than it saves.
	RolledProducts int
}

// WaveCosts are those of waves that multiply from their own registers, with matrix instructions or without.
type WaveCosts struct {
	// A step takes MultiplyShare + ReadLines/rows + ReadLines/columns of its nominal time, for a wave's rows and columns.
	MultiplyShare, ReadLines float64
	IdleWaves                float64 // the time that a SIMD waits, as a number of further waves
	CopyRowCycles            float64 // for each row of a step
	SumCycles, LoneSumCycles float64 // of the epilogue: beside other blocks, and with nothing else to run
}

// WarpgroupCosts are those of wgmma.
type WarpgroupCosts struct {
	CopyRowCyclesA, CopyRowCyclesB float64 // for each row of a step
	UncachedFactor                 float64 // by which copies slow down if neither operand stays in the cache
	SumCycles                      float64 // of the epilogue
	IdleAttentionGroups            float64 // the time that attention's multiplications wait, as a number of further warpgroups
	// Threads is what it costs for the warpgroups to copy operands themselves, and not by TMA.
	Threads FeedCosts
}

// VectorCosts are those of a few rows times weights that go straight to registers, in instructions of one wave.
type VectorCosts struct {
	Decode     float64 // for each weight
	Read       float64 // for each element of a row
	Chunk      float64 // for the addresses of each chunk
	Wave       float64 // to begin and end, and as many again for a fused row
	Shuffle    float64 // to add a sum of one lane to another's
	RowElement float64 // of a fused row
}

// FeedCosts are what a way of copying operands adds to the costs of multiplying them.
type FeedCosts struct {
	StartCycles    float64
	MultiplyFactor float64 // by which multiplying slows down
	// A thread needs Registers, and ChunkRegisters more for each 16 bytes of A that it copies in a step.
	Registers, ChunkRegisters int
}

// vectorInstructions follow from the generated code, more than from the GPU.
var vectorInstructions = VectorCosts{Decode: 2.2, Read: 1.5, Chunk: 10, Wave: 60, Shuffle: 4, RowElement: 10}

// h100Costs were fitted on an H100, and stand in for every other NVIDIA GPU's.
var h100Costs = GPUCosts{
	StepSumsPerCycle: 32, PlainTermsPerStep: 4,
	Wave: WaveCosts{MultiplyShare: 0.24, ReadLines: 15, IdleWaves: 0.33, CopyRowCycles: 0.6, SumCycles: 0.4, LoneSumCycles: 0.75},
	Warpgroup: WarpgroupCosts{
		CopyRowCyclesA: 2, CopyRowCyclesB: 1, UncachedFactor: 1.6, SumCycles: 0.072, IdleAttentionGroups: 0.6,
		Threads: FeedCosts{StartCycles: 820, MultiplyFactor: 1.33, Registers: 8, ChunkRegisters: 3},
	},
	BlockCycles: 670, CopyCycles: 510, LoneStageFactor: 2, LateWordCycles: 56, ResidentBlockCycles: 140,
	TranscendentalCycles: 0.056, SharedLineCycles: 0.029,
	SplitCycles: 810, SplitSumCycles: 0.21, SecondKernelCycles: 1200, PartsPerCycle: 300,
	PackCycles: 2500, PackBytesPerCycle: 800,
	DecodeCycles: 0.04, Vector: vectorInstructions,
	NoOverlapCycles: 310, CrowdedShare: 0.12, CrowdedLoneShare: 0.06,

	UnitsPerIdleUnit: 11, CachedBytes: 16 << 20,
	BusyThreads: 512, StreamingThreads: 1024, FullThreads: 2048, BusyAttentionWaves: 16, LaunchBoundElements: 2048,
}
