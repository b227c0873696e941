package vkabi

// A generated shader has no descriptors. Its push constants are words of 64 bits:
//
//   - The first has the number of blocks in its low half, and zero in its high half. A driver cannot know that it is zero,
//     and so cannot drop a rounding that the shader mixes with it.
//   - The arguments follow, each an address or an int64. If there are more than MaxPushed, the second word is the address
//     of a table of them.
//
// A block's number is WorkgroupId.x + WorkgroupId.y·NumWorkgroups.x, and a block past the last returns at once. So a grid
// may be folded into rows of any length. The shader fixes its threads and its shared memory, and its entry point has its
// kernel's name.
const (
	PushBytes = 128
	MaxPushed = PushBytes/8 - 1
)

// PushedWords returns how many words are pushed for so many arguments. The shader declares exactly those.
func PushedWords(arguments int) int {
	if arguments > MaxPushed {
		return 2
	}
	return 1 + arguments
}

// Flags are stored with each shader. The lowest byte is TVM's.
type Flags uint32

const (
	// UniformBuffer says that a shader of TVM's takes its scalars in a uniform buffer.
	UniformBuffer Flags = 1 << 0
	// Generated marks a shader that is called as above.
	Generated Flags = 1 << 16
	// ExactWave says that subgroups must have Wave threads, and no more.
	ExactWave Flags = 1 << 17

	waveShift = 8
)

// Flags returns those of the variant's shaders.
func (v Variant) Flags() Flags {
	flags := Generated | Flags(v.Wave)<<waveShift
	if v.HasMatrices() {
		flags |= ExactWave
	}
	return flags
}

// Wave returns the fewest threads that a subgroup may have.
func (f Flags) Wave() int { return int(uint8(f >> waveShift)) }
