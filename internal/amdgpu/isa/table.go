package isa

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// opcode is a parsed entry of a listing.
type opcode struct {
	name, mnemonic string
	dst            Type
	src            [3]Type
	literal        int // the source that is always the literal, or -1
	accumulates    bool
	carries        bool // writes a lane mask beside its result
	matrix         *Matrix
	memory         *Memory
}

type opcodeKey struct {
	processor Processor
	encoding  Encoding
	number    int
}

var opcodes = sync.OnceValue(func() map[opcodeKey]*opcode {
	table := map[opcodeKey]*opcode{}
	listedTypes := map[string]string{} // by name. CDNA's come first
	for p := range generations {
		g := &generations[p]
		for encoding, runs := range g.listings {
			for first, run := range runs {
				for i, entry := range strings.Fields(run) {
					variants := strings.Split(entry, "|")
					mnemonic, types, _ := strings.Cut(variants[min(g.variant, len(variants)-1)], ":")
					if mnemonic == "-" {
						continue
					}
					key, name := opcodeKey{Processor(p), encoding, first + i}, commonName(mnemonic)
					listedTypes[name] = cmp.Or(types, listedTypes[name])
					table[key] = newOpcode(key, name, mnemonic, listedTypes[name])
				}
			}
		}
	}
	return table
})

// Conditions of comparisons, in opcode order. A condition's position has one bit for each
// outcome that satisfies it: 1 less, 2 equal, 4 greater, 8 unordered.
var (
	FloatConditions   = strings.Fields("f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru")
	IntegerConditions = strings.Fields("f lt eq le gt ne ge t")
)

func conditionsOf(t string) []string {
	if Class(t[0]) == Float {
		return FloatConditions
	}
	return IntegerConditions
}

func prefixed(prefix, run string) string {
	entries := strings.Fields(run)
	for i, entry := range entries {
		variants := strings.Split(entry, "|")
		for j, variant := range variants {
			if variant != "-" {
				variants[j] = prefix + variant
			}
		}
		entries[i] = strings.Join(variants, "|")
	}
	return strings.Join(entries, " ")
}

func newOpcode(key opcodeKey, name, mnemonic, types string) *opcode {
	op := &opcode{name: name, mnemonic: mnemonic, literal: -1}
	op.carries = containsAny(name, "_co_", "_div_scale_", "_mad_u64_", "_mad_i64_")
	switch {
	case key.encoding == SMEM || key.encoding >= DS:
		op.memory = parseMemory(name)
	case matrixName.MatchString(name):
		op.parseMatrix(key.processor)
	case types != "":
		op.parseTypes(strings.Split(types, ","))
	default:
		op.inferTypes(key)
	}
	if op.src[2].Class == LaneMask {
		op.src[2] = key.processor.laneMask()
	}
	return op
}

func (op *opcode) parseTypes(words []string) {
	op.dst = parseType(words[0])
	for i, word := range words[1:] {
		switch word {
		case "=":
			op.src[i], op.accumulates = op.dst, true
		case "k":
			op.src[i], op.literal = op.dst, i
		default:
			op.src[i] = parseType(word)
		}
	}
}

func (op *opcode) inferTypes(key opcodeKey) {
	types, encoding := typesIn(op.name), key.encoding
	if len(types) == 0 {
		return
	}
	sources := 2
	switch {
	case encoding == SOPK:
		sources = 0
	case encoding == SOP1 || encoding == VOP1:
		sources = 1
	case encoding == VOP3 && key.number < generations[key.processor].firstBinary:
		sources = 3
	}
	if encoding != SOPC && encoding != VOPC {
		op.dst = widened(types[0])
	}
	for i := range sources {
		op.src[i] = widened(types[len(types)-1])
	}
}

// widened returns the type of the register that holds t: 4, 8 and 24 bits are fields of a whole register.
func widened(t Type) Type {
	if t.Bits != 16 && t.Bits != 64 {
		t.Bits = 32
	}
	return t
}

func typesIn(name string) []Type {
	var types []Type
	for _, word := range strings.Split(name, "_") {
		if t := parseType(word); t.Bits != 0 {
			types = append(types, t)
		}
	}
	return types
}

// parseType returns the zero Type for a word that names none.
func parseType(word string) Type {
	bits, err := strconv.Atoi(word[1:])
	if err != nil || strings.IndexByte("biufm", word[0]) < 0 {
		return Type{}
	}
	return Type{Class(word[0]), bits}
}

var matrixName = regexp.MustCompile(`^v_(?:mfma|wmma)_(\w+)_(\d+)x\d+x(\d+)_?([a-z]+(\d+))(?:_(fp8|bf8))?`)

// parseMatrix gives A and B untyped operands as wide as one lane's share of them.
func (op *opcode) parseMatrix(p Processor) {
	match := matrixName.FindStringSubmatch(op.name)
	size, _ := strconv.Atoi(match[2])
	depth, _ := strconv.Atoi(match[3])
	bits, _ := strconv.Atoi(match[5])
	op.matrix = &Matrix{Size: size, Depth: depth, Elements: [2]string{match[4], cmp.Or(match[6], match[4])}}
	holders := p.WaveSize()
	if p == GFX1100 { // each half of the wave has all of them
		holders /= 2
	}
	share := Type{Untyped, size * depth * bits / holders}
	op.dst = parseType(match[1])
	op.src = [3]Type{share, share, op.dst}
}

var transferWidths = map[string]int{
	"byte": 1, "ubyte": 1, "sbyte": 1, "short": 2, "ushort": 2, "sshort": 2,
	"dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16, "dwordx8": 32, "dwordx16": 64,
}

// atomicOperations translates the integer atomics of FLAT to the words that DS has for them.
var atomicOperations = map[string]string{
	"swap": "wrxchg_b", "cmpswap": "cmpst_b", "add": "add_u", "sub": "sub_u", "inc": "inc_u", "dec": "dec_u",
	"smin": "min_i", "umin": "min_u", "smax": "max_i", "umax": "max_u", "and": "and_b", "or": "or_b", "xor": "xor_b",
}

func parseMemory(name string) *Memory {
	words := strings.Split(name, "_")
	m := &Memory{Part: Whole}
	if strings.Contains(name, "_d16_hi") {
		m.Part = HighHalf
	} else if strings.Contains(name, "_d16") {
		m.Part = LowHalf
	}
	switch verb, types := words[1], typesIn(name); {
	case (verb == "load" || verb == "store") && len(types) > 0:
		m.Action, m.Bytes, m.Signed = Load, types[0].Bits/8, types[0].Class == Signed
	case verb == "load" || verb == "store":
		m.Action, m.Bytes = Load, transferWidths[words[2]]
		m.Signed = words[2] == "sbyte" || words[2] == "sshort"
	case strings.HasPrefix(verb, "read") || strings.HasPrefix(verb, "write"):
		m.Action, m.Bytes, m.Signed = Load, types[0].Bits/8, types[0].Class == Signed
		if strings.HasSuffix(verb, "2st64") {
			m.Stride = 64 * m.Bytes
		} else if strings.HasSuffix(verb, "2") {
			m.Stride = m.Bytes
		}
	case containsAny(verb, "swizzle", "permute"):
		m.Action, m.Bytes = Shuffle, 4
	case words[0] == "ds":
		m.Operation = strings.NewReplacer("_rtn", "", "cmpstore", "cmpst").Replace(name[len("ds_"):])
	case verb == "atomic":
		m.Operation = strings.Join(words[2:], "_")
		if integer, ok := atomicOperations[m.Operation]; ok {
			m.Operation = integer + "32"
		} else if words[len(words)-1] == "x2" {
			m.Operation = atomicOperations[words[2]] + "64"
		}
	default:
		m.Action = Fence
	}
	if containsAny(name, "_store", "_write") {
		m.Action = Store
	}
	if m.Operation != "" {
		m.Action, m.Bytes = Atomic, 4
		if strings.HasSuffix(m.Operation, "64") {
			m.Bytes = 8
		}
	}
	return m
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
