package runtime

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trivet/trivet/runtime/packed"
)

// LaunchParams is how a GPU kernel is launched. Each size is at least 1.
type LaunchParams struct {
	Grid, Block               [3]int // in blocks, and in threads
	Cluster, PreferredCluster [3]int // in blocks
	SharedBytes               int    // dynamic shared memory
	Dependent                 bool   // the kernel may start before the one before it ends
	Cooperative               bool
	RequiredBlock             bool // the kernel's code fixes the sizes of its block and its cluster
}

// LaunchTags says what the integers that follow a kernel's arguments mean, as TVM's launch_param_tags do.
type LaunchTags struct {
	valued []string // the tags that take an integer, in order
	slots  []int    // for each, a position in sizeTags
	flags  LaunchParams
}

// sizeTags is in the order of LaunchParams's fields.
var sizeTags = []string{
	"blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z",
	"clusterCtaIdx.x", "clusterCtaIdx.y", "clusterCtaIdx.z",
	"preferredClusterCtaIdx.x", "preferredClusterCtaIdx.y", "preferredClusterCtaIdx.z",
	"tir.use_dyn_shared_memory",
}

const sharedSlot = 12

// ParseLaunchTags reads the tags of any TVM release.
func ParseLaunchTags(tags []string) (LaunchTags, error) {
	var parsed LaunchTags
	for _, tag := range tags {
		name := strings.Replace(tag, "tirx.", "tir.", 1)
		switch slot := slices.Index(sizeTags, name); {
		case name == "tir.use_programtic_dependent_launch": // as TVM spells it
			parsed.flags.Dependent = true
		case name == "tir.use_cooperative_launch":
			parsed.flags.Cooperative = true
		case name == "tir.use_required_block_dimension":
			parsed.flags.RequiredBlock = true
		case slot < 0:
			return LaunchTags{}, fmt.Errorf("unknown launch tag %q", tag)
		case slices.Contains(parsed.slots, slot):
			return LaunchTags{}, fmt.Errorf("launch tag %q appears twice", tag)
		default:
			parsed.valued = append(parsed.valued, tag)
			parsed.slots = append(parsed.slots, slot)
		}
	}
	return parsed, nil
}

// Count returns how many integers follow the kernel's arguments.
func (t LaunchTags) Count() int { return len(t.slots) }

// Params reads those integers. As in TVM, a size that is not named, or is 0, becomes 1.
func (t LaunchTags) Params(values []packed.Value) (LaunchParams, error) {
	if len(values) != len(t.slots) {
		return LaunchParams{}, fmt.Errorf("want %d launch sizes %v, got %d", len(t.slots), t.valued, len(values))
	}
	var sizes [sharedSlot + 1]int
	for i, slot := range t.slots {
		size, err := packed.As[int](values[i])
		if err != nil {
			return LaunchParams{}, fmt.Errorf("launch size %s: %w", t.valued[i], err)
		}
		if size < 0 || size > math.MaxInt32 {
			return LaunchParams{}, fmt.Errorf("launch size %s is %d: want 0 to %d", t.valued[i], size, math.MaxInt32)
		}
		sizes[slot] = size
	}
	for slot := range sharedSlot {
		sizes[slot] = max(sizes[slot], 1)
	}
	params := t.flags
	params.Grid, params.Block = [3]int(sizes[0:]), [3]int(sizes[3:])
	params.Cluster, params.PreferredCluster = [3]int(sizes[6:]), [3]int(sizes[9:])
	params.SharedBytes = sizes[sharedSlot]
	return params, nil
}
