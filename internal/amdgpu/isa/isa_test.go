package isa_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/amdgpu/isa"
	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestFixturesDecodeAsLLVMDoes(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Testdata(t, "amdgpu"), "*.hsaco"))
	require.NoError(t, err)
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return !slices.Contains(isatest.Processors, strings.Split(filepath.Base(path), "-")[1])
	})
	require.NotEmpty(t, paths)
	for _, path := range paths {
		code, err := os.ReadFile(path)
		require.NoError(t, err)
		isatest.Check(t, code)
	}
}

// layout gives an encoding's fixed bits, where its opcode is, and how the second word divides into fields.
type layout struct {
	fixed       uint64
	shift, bits int
	fieldWidth  int
}

func layoutsOf(p isa.Processor) []layout {
	common := []layout{
		{0x80000000, 23, 7, 0}, {0xb0000001, 23, 5, 0}, {0xbe800000, 8, 7, 0}, {0xbf000000, 16, 7, 0}, {0xbf800000, 16, 7, 0},
		{0, 25, 6, 8}, {0x7e000000, 9, 7, 8}, {0x7c000000, 17, 8, 8},
	}
	rdna := slices.Concat(common, []layout{
		{0xbe8000c1, 8, 7, 0}, {0xbf80ffff, 16, 7, 0}, {0xbf800003, 16, 7, 0}, {0xb07c0000, 23, 5, 0}, // barriers, messages and null
		{0xd4000000, 16, 10, 9}, {0x00000100_d4000000, 16, 10, 9}, {0x18000100_cc004000, 16, 7, 9}, {0x1c020100_cc004000, 16, 7, 9},
		{0xc8000000, 17, 9, 8}, {0xd8000000, 18, 8, 8},
	})
	switch p {
	case isa.GFX1100:
		return append(rdna, []layout{
			{0xf4000000, 18, 6, 8}, {0x007c0000_dc000000, 18, 7, 8}, {0xdc010000, 18, 6, 8}, {0x007c0000_dc010000, 18, 6, 8},
			{0xdc020000, 18, 7, 8}, {0x007c0000_dc020000, 18, 7, 8}, {0xe0000000, 18, 6, 8},
		}...)
	case isa.GFX1201:
		return append(rdna, []layout{
			{0xf4000000, 13, 6, 8}, {0xec00007c, 14, 7, 8}, {0xed000000, 14, 6, 8}, {0xed00007c, 14, 6, 8},
			{0xee000000, 14, 7, 8}, {0xee00007c, 14, 7, 8},
		}...)
	}
	return append(common, []layout{
		{0xd0000000, 16, 10, 9},
		{0x00000100_d2800000, 16, 4, 9}, {0x18000100_d3804000, 16, 7, 9}, {0x04020100_d3800000, 16, 7, 9}, // with vector sources
		{0xdc008000, 18, 7, 8}, {0xdc004000, 18, 6, 8}, {0xc0000000, 18, 6, 8}, {0xd8000000, 17, 8, 8}, {0xdc000000, 18, 7, 8}, {0xe0000000, 18, 7, 8},
	}...)
}

// randomWord draws the fields around an opcode. Unused fields must be zero, so many are.
func randomWord(random *rand.Rand, shift, fieldWidth int) uint64 {
	density := random.Float64() * random.Float64() * 2
	draw := func(width int) uint64 {
		if random.Float64() > density {
			return 0
		}
		bits := random.Uint64() & (1<<width - 1)
		return []uint64{bits, bits &^ 1, bits & random.Uint64(), 1<<width - 1, 1 << (width - 1)}[random.IntN(5)]
	}
	word := (draw(8) | draw(3)<<8 | draw(3)<<11 | draw(1)<<14 | draw(1)<<15 | draw(9)<<16) & (1<<shift - 1)
	if shift < 13 { // In SOP1 and VOP1 the destination is above the opcode.
		word |= draw(shift-1) << (shift + 8)
	}
	for at := 32; at < 64 && fieldWidth > 0; at += fieldWidth {
		word |= draw(fieldWidth) << at
	}
	return word
}

// randomInstructions returns some of each opcode that the decoder accepts.
func randomInstructions(t *testing.T, p isa.Processor) (found []*isa.Inst, codes [][]byte) {
	const literal = 0x1234 << 32 // which no inline constant equals
	random := testenv.Random(t, 1, uint64(p))
	for _, layout := range layoutsOf(p) {
		for opcode := range uint64(1) << layout.bits {
			for tries, kept := 0, 0; tries < 200 && kept < 32; tries++ {
				word := layout.fixed | opcode<<layout.shift | randomWord(random, layout.shift, layout.fieldWidth)
				if layout.fixed < 1<<31 && tries%2 == 0 { // SDWA or DPP
					word = word&^0x1ff | (0xf9 + random.Uint64N(2))
				} else if word&(3<<30) != 3<<30 {
					word = word&(1<<32-1) | literal
				}
				third := uint32(literal >> 32) // or an address and an offset, or DPP
				if tries%4 == 3 {
					third = random.Uint32() | 1<<16
				}
				if word>>26&0x3f == 0b110101 && p.IsRDNA() && tries%8 == 7 {
					word = word&^(0x1ff<<32) | 0xfa<<32
				}
				code := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, word), third)
				in, err := isa.Decode(p, code)
				if err == nil {
					found, codes, kept = append(found, in), append(codes, code[:in.Size]), kept+1
				} else if tries > 8 && kept == 0 && strings.Contains(err.Error(), "opcode") {
					break
				}
			}
		}
	}
	return found, codes
}

// isTrustworthy passes over the words that LLVM rejects for stray bits in unused fields, or marks for operands that
// hardware forbids. LLVM 19 also drops the op_sel of most of RDNA's 16-bit instructions, and misplaces one bar.
func isTrustworthy(text string, in *isa.Inst) bool {
	dropsOpSel := in.Processor.IsRDNA() && in.Encoding == isa.VOP3 && in.OpSel != 0 && !strings.Contains(text, "op_sel")
	return !strings.HasPrefix(text, ".long") && !strings.Contains(text, "/*") && !dropsOpSel && !strings.Contains(text, ", vcc_lo|")
}

// Every opcode in the table is compared, with random operands and modifiers.
func TestEveryOpcodeDecodesAsLLVMDoes(t *testing.T) {
	testenv.Slow(t)
	for _, name := range isatest.Processors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			processor, err := isa.ParseProcessor(name)
			require.NoError(t, err)
			instructions, codes := randomInstructions(t, processor)
			var source strings.Builder
			for _, code := range codes {
				for ; len(code) > 0; code = code[4:] {
					fmt.Fprintf(&source, ".long %#x\n", binary.LittleEndian.Uint32(code))
				}
				source.WriteString("s_nop 0\ns_nop 0\ns_wakeup\n") // a rejected word may swallow two
			}
			object := isatest.Run(t, "llvm-mc", source.String(), "-triple=amdgcn-amd-amdhsa", "-mcpu="+name, "-filetype=obj")
			texts := map[string]string{}
			for _, line := range isatest.Disassemble(t, name, object) {
				texts[string(line.Code)] = line.Text
			}

			compared := map[string]bool{}
			for i, in := range instructions {
				if text, ok := texts[string(codes[i])]; ok && isTrustworthy(text, in) {
					assert.Equal(t, isatest.Comparable(text), isatest.Comparable(in.String()), "%x", codes[i])
					for _, part := range []*isa.Inst{in, cmp.Or(in.Dual, in)} {
						compared[part.Mnemonic] = compared[part.Mnemonic] || machine.Supports(in) == nil
					}
				}
			}
			for _, mnemonic := range isa.Mnemonics(processor) {
				assert.True(t, compared[mnemonic], "no form of %s was both compared and runnable", mnemonic)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for word, want := range map[uint64]string{
		0x00000000_d1c40000: "instruction d1c40000 00000000: VOP3 opcode 0x1c4 is not supported on gfx942",
		0x00000000_d3d40000: "VOP3P opcode 0x54 is not supported on gfx942",
		0x00000000_f0000000: "the encoding is not supported",
		0x00000000_d86d0000: "ds_read_b32 (d86d0000 00000000): the modifier gds",
		0x24020100_d3c50000: "cbsz, abid or blgp",
		0x20020100_d1340000: "v_add_u32 (d1340000 20020100): the modifier neg or abs",
		0x00020101_d2800000: "v[1:2] is not a valid operand",
	} {
		_, err := isa.Decode(isa.GFX942, binary.LittleEndian.AppendUint64(nil, word))
		assert.ErrorContains(t, err, want)
	}
	_, err := isa.Decode(isa.GFX942, []byte{0xff, 0x02, 0x00, 0x7e})
	assert.ErrorContains(t, err, "after 4 of its 8 bytes")
}

func FuzzDecode(f *testing.F) {
	f.Add(binary.LittleEndian.AppendUint64(nil, 0x04020100_d3c50000), uint8(isa.GFX942))
	f.Add(binary.LittleEndian.AppendUint64(nil, 0x06050600_020002f9), uint8(isa.GFX90A))
	f.Add(binary.LittleEndian.AppendUint64(nil, 0x02000101_ca100100), uint8(isa.GFX1100))
	f.Add([]byte{0x7c, 0, 5, 0xee, 1, 0, 0, 0, 2, 4, 0, 0}, uint8(isa.GFX1201))
	f.Fuzz(func(t *testing.T, code []byte, processor uint8) {
		if in, err := isa.Decode(isa.Processor(int(processor)%len(isatest.Processors)), code); err == nil {
			require.LessOrEqual(t, in.Size, len(code))
			require.True(t, strings.HasPrefix(in.String(), in.Mnemonic))
			require.NotPanics(t, func() { _ = machine.Supports(in) })
		}
	})
}
