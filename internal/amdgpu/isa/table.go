package isa

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// opcode is a parsed entry of a listing.
type opcode struct {
	name        string
	dst         Type
	src         [3]Type
	literal     int // the source that is always the literal, or -1
	accumulates bool
	carries     bool // writes a lane mask beside its result
	matrix      *Matrix
	memory      *Memory
}

type opcodeKey struct {
	processor Processor
	encoding  Encoding
	number    int
}

var opcodes = sync.OnceValue(func() map[opcodeKey]*opcode {
	table := map[opcodeKey]*opcode{}
	for encoding, runs := range listings {
		for first, run := range runs {
			for i, entry := range strings.Fields(run) {
				variants := strings.Split(entry, "|")
				for p := range processorNames {
					if variant := variants[min(p, len(variants)-1)]; variant != "-" {
						table[opcodeKey{Processor(p), encoding, first + i}] = parseEntry(encoding, first+i, variant)
					}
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

func comparisons() listing {
	runs := listing{}
	for x, prefix := range []string{"v_cmp_", "v_cmpx_"} {
		for i, t := range []string{"f32", "f64", "f16"} {
			runs[0x10+2*i+x] = fmt.Sprintf("%sclass_%s:-,%[2]s,b32", prefix, t)
		}
		for first, t := range map[int]string{
			0x20: "f16", 0x40: "f32", 0x60: "f64", 0xa0: "i16", 0xa8: "u16", 0xc0: "i32", 0xc8: "u32", 0xe0: "i64", 0xe8: "u64",
		} {
			conditions := IntegerConditions
			if Class(t[0]) == Float {
				conditions = FloatConditions
			}
			for i, condition := range conditions {
				runs[first+0x10*x+i] = prefix + condition + "_" + t
			}
		}
	}
	return runs
}

func prefixed(prefix, run string) string {
	entries := strings.Fields(run)
	for i, entry := range entries {
		if entry != "-" {
			entries[i] = prefix + entry
		}
	}
	return strings.Join(entries, " ")
}

func parseEntry(encoding Encoding, number int, entry string) *opcode {
	name, listed, isListed := strings.Cut(entry, ":")
	op := &opcode{name: name, literal: -1}
	op.carries = containsAny(name, "_co_", "_div_scale_", "_mad_u64_", "_mad_i64_")
	switch {
	case encoding == SMEM || encoding >= DS:
		op.memory = parseMemory(name)
	case strings.HasPrefix(name, "v_mfma_"):
		op.parseMatrix()
	case isListed:
		op.parseTypes(strings.Split(listed, ","))
	default:
		op.inferTypes(encoding, number)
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

func (op *opcode) inferTypes(encoding Encoding, number int) {
	types := typesIn(op.name)
	if len(types) == 0 {
		return
	}
	sources := 2
	switch {
	case encoding == SOPK:
		sources = 0
	case encoding == SOP1 || encoding == VOP1:
		sources = 1
	case encoding == VOP3 && number < 0x280:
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

var matrixName = regexp.MustCompile(`^v_mfma_(\w+)_(\d+)x\d+x(\d+)_?([a-z]+(\d+))`)

// parseMatrix gives A and B untyped operands as wide as one lane's share of them.
func (op *opcode) parseMatrix() {
	match := matrixName.FindStringSubmatch(op.name)
	size, _ := strconv.Atoi(match[2])
	depth, _ := strconv.Atoi(match[3])
	bits, _ := strconv.Atoi(match[5])
	op.matrix = &Matrix{Size: size, Depth: depth, Element: match[4]}
	share := Type{Untyped, size * depth * bits / 64}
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
	if strings.HasSuffix(name, "_d16") {
		m.Part = LowHalf
	} else if strings.HasSuffix(name, "_d16_hi") {
		m.Part = HighHalf
	}
	switch verb := words[1]; {
	case verb == "load" || verb == "store":
		m.Action, m.Bytes = Load, transferWidths[words[2]]
		m.Signed = words[2] == "sbyte" || words[2] == "sshort"
	case strings.HasPrefix(verb, "read") || strings.HasPrefix(verb, "write"):
		t := parseType(words[2])
		m.Action, m.Bytes, m.Signed = Load, t.Bits/8, t.Class == Signed
		if strings.HasSuffix(verb, "2st64") {
			m.Stride = 64 * m.Bytes
		} else if strings.HasSuffix(verb, "2") {
			m.Stride = m.Bytes
		}
	case containsAny(verb, "swizzle", "permute"):
		m.Action, m.Bytes = Shuffle, 4
	case words[0] == "ds":
		m.Operation = strings.Replace(name[len("ds_"):], "_rtn", "", 1)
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
