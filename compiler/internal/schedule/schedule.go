// Package schedule names the choices that change a kernel's speed and never its result.
package schedule

// Schedule is one way to compute a tensor. Each backend lists the schedules that are valid for a tensor,
// its cost model's choice first, and reads only the fields that it sets. Tuning records store the JSON form.
type Schedule struct {
	// TileM and TileN are the rows and columns of a contraction that one thread keeps in registers
	// on a CPU, or that one block computes on a GPU. TileK is the depth of one pass over them.
	TileM int `json:"tile_m,omitempty"`
	TileN int `json:"tile_n,omitempty"`
	TileK int `json:"tile_k,omitempty"`
	// TaskM and TaskN are the tiles in one task of a CPU thread.
	TaskM int `json:"task_m,omitempty"`
	TaskN int `json:"task_n,omitempty"`
}
