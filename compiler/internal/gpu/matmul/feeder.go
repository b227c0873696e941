package matmul

import (
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// feeder is how a block's operands get into shared memory.
type feeder interface {
	// choose returns the schedule with the field set that names this feeder.
	choose(s schedule.Schedule) schedule.Schedule
	fits(g tiling) bool
	// stageRange returns the numbers of stages that are worth trying.
	stageRange(g tiling) (least, most int)

	// tapLength returns the positions along K that each tap takes up.
	tapLength(c *Contraction) *ir.Expr
	sourceOfB(g tiling) source
	// blocks returns how many to launch for the given number of tiles and parts of tiles.
	blocks(g tiling, parts *ir.Expr) *ir.Expr
	// mainLoop writes the kernel from its first copy to the end of the epilogue.
	mainLoop(k *kernel)

	// What the feeder needs of a block, beyond the stages and the threads that multiply.
	extraWaves() int
	extraSharedBytes(s schedule.Schedule) int
	overhead() *target.FeedCosts
}

// source says where a feeder reads B.
type source int

const (
	fromPacked source = iota // a packedB
	inPlaceAlongK
	inPlaceTransposed // with the terms of a sum far apart
	fromCodes         // a narrowB, which the block's threads decode
)

var noOverhead = &target.FeedCosts{MultiplyFactor: 1}

// minAsyncStages lets one step be copied while another is multiplied.
const minAsyncStages, maxStages = 2, 8

// asyncStages is the range of stages for a block that can have the given number of steps in flight.
func asyncStages(steps int) (least, most int) {
	return minAsyncStages, min(max(steps, minAsyncStages), maxStages)
}

// isInPlace reports whether B's columns are in their own order, and not in that of a layout.
func (s source) isInPlace() bool { return s == inPlaceAlongK || s == inPlaceTransposed }
