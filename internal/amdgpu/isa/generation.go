package isa

import "fmt"

// Processor selects a generation's formats and opcodes.
type Processor uint8

// The processors.
const (
	GFX942 Processor = iota
	GFX90A
	GFX1100
	GFX1201
)

// generation describes a processor's machine code.
type generation struct {
	name     string
	major    int // 9 for CDNA; 11 and 12 for RDNA
	waveSize int
	formats  []format
	listings map[Encoding]listing
	variant  int // which side of an entry "a|b" is this processor's
	// The VOP3 opcodes at which the long forms of VOP1 begin, then those with three sources, then those with fewer.
	firstLongVOP1, firstTernary, firstBinary int
}

var generations [4]generation

func init() { // The formats refer to the decoder, and that to this table.
	generations = [...]generation{
		GFX942:  {"gfx942", 9, 64, cdnaFormats, cdnaListings, 0, 0x140, 0x1c0, 0x280},
		GFX90A:  {"gfx90a", 9, 64, cdnaFormats, cdnaListings, 1, 0x140, 0x1c0, 0x280},
		GFX1100: {"gfx1100", 11, 32, gfx11Formats, rdnaListings, 0, 0x180, 0x200, 0x300},
		GFX1201: {"gfx1201", 12, 32, gfx12Formats, rdnaListings, 1, 0x180, 0x200, 0x300},
	}
}

// ParseProcessor returns the processor with the given name.
func ParseProcessor(name string) (Processor, error) {
	for p := range generations {
		if name == generations[p].name {
			return Processor(p), nil
		}
	}
	return 0, fmt.Errorf("processor %q is not emulated: choose gfx942, gfx90a, gfx1100 or gfx1201", name)
}

func (p Processor) String() string { return generations[p].name }

// WaveSize returns the lanes of a wave. RDNA's mode of 64 is not known here.
func (p Processor) WaveSize() int { return generations[p].waveSize }

// IsRDNA reports whether the processor is a Radeon's, and not an Instinct's.
func (p Processor) IsRDNA() bool { return generations[p].major > 9 }

func (p Processor) laneMask() Type { return Type{LaneMask, p.WaveSize()} }

// format recognises an encoding by the leading bits of its first word. In a list, longer prefixes come first.
type format struct {
	prefix, bits int
	encoding     Encoding
	size         int // without a literal or an extension
	high, low    int // the opcode field
	operands     func(*decoder)
}

func withCommonFormats(own ...format) []format {
	return append(own, []format{
		{0b101111101, 9, SOP1, 4, 15, 8, (*decoder).scalar},
		{0b101111110, 9, SOPC, 4, 22, 16, (*decoder).scalar},
		{0b101111111, 9, SOPP, 4, 22, 16, (*decoder).scalar},
		{0b0111111, 7, VOP1, 4, 16, 9, (*decoder).shortVector},
		{0b0111110, 7, VOPC, 4, 24, 17, (*decoder).shortVector},
		{0b1011, 4, SOPK, 4, 27, 23, (*decoder).scalar},
		{0b10, 2, SOP2, 4, 29, 23, (*decoder).scalar},
		{0b0, 1, VOP2, 4, 30, 25, (*decoder).shortVector},
	}...)
}

func withRDNAFormats(own ...format) []format {
	return withCommonFormats(append(own, []format{
		{0b11001100, 8, VOP3P, 8, 22, 16, (*decoder).packed},
		{0b110010, 6, VOPD, 8, 25, 22, (*decoder).dual},
		{0b110101, 6, VOP3, 8, 25, 16, (*decoder).longVector},
		{0b110110, 6, DS, 8, 25, 18, (*decoder).sharedMemory},
	}...)...)
}

var (
	cdnaFormats = withCommonFormats([]format{
		{0b110100111, 9, VOP3P, 8, 22, 16, (*decoder).packed},
		{0b110000, 6, SMEM, 8, 25, 18, (*decoder).scalarMemory9},
		{0b110100, 6, VOP3, 8, 25, 16, (*decoder).longVector},
		{0b110110, 6, DS, 8, 24, 17, (*decoder).sharedMemory},
		{0b110111, 6, Flat, 8, 24, 18, (*decoder).flatMemory9},
		{0b111000, 6, MUBUF, 8, 24, 18, (*decoder).bufferMemory},
	}...)
	gfx11Formats = withRDNAFormats([]format{
		{0b111101, 6, SMEM, 8, 25, 18, (*decoder).scalarMemory11},
		{0b110111, 6, Flat, 8, 24, 18, (*decoder).flatMemory11},
		{0b111000, 6, MUBUF, 8, 25, 18, func(*decoder) {}}, // of which only the fences are known
	}...)
	gfx12Formats = withRDNAFormats([]format{
		{0b111101, 6, SMEM, 8, 18, 13, (*decoder).scalarMemory12},
		{0b111011, 6, Flat, 12, 21, 14, (*decoder).flatMemory12},
	}...)
)
