// Package schedule names the choices that a back end or the tuner makes for a kernel: its tiles, threads and stages.
// Every schedule computes the same terms, but may add them in another order, so floating-point results can differ in
// their rounding.
//
// Tuning records store Schedule as JSON, and users keep them. So a field keeps its JSON name and its meaning for good,
// and the zero value of a new field means what was done before.
package schedule

// Schedule is one way to compute a tensor. Each backend lists the schedules that are valid for a tensor,
// its cost model's choice first, and reads only the fields that it sets.
type Schedule struct {
	// TileM and TileN are the rows and columns of a contraction that one thread keeps in registers
	// on a CPU, or that one block computes on a GPU. TileK is the depth of one pass over them: on a GPU, in steps.
	TileM int `json:"tile_m,omitempty"`
	TileN int `json:"tile_n,omitempty"`
	TileK int `json:"tile_k,omitempty"`
	// TaskM is the tiles of rows that a CPU thread takes across the columns together.
	TaskM int `json:"task_m,omitempty"`
	// Factors is what a schedule written by hand takes at each of its choices, with commas between.
	Factors string `json:"factors,omitempty"`

	// The rest is for GPUs, where TileM and TileN are also the neighbouring results of a window that one thread computes.

	// Threads is the size of a block.
	Threads int `json:"threads,omitempty"`
	// RowThreads is how many threads share one row of a reduction.
	RowThreads int `json:"lanes,omitempty"`
	// Stages is how many steps of a contraction have their operands in shared memory at once.
	Stages int `json:"stages,omitempty"`
	// Split is how many blocks share the terms of each sum.
	Split int `json:"split,omitempty"`
	// TMA says that Hopper's Tensor Memory Accelerator fetches the operands, so that no thread computes an address.
	TMA bool `json:"engine,omitempty"`
}
