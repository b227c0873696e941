package codeobject

import (
	"fmt"
	"slices"
	"strings"
)

// Feature is the state of a processor mode that code may depend on.
type Feature uint8

// The states of a feature.
const (
	Any Feature = iota // code runs either way; a device does not have the feature
	Off
	On
)

// Target is an AMD target id, such as gfx90a:sramecc+:xnack-. It describes code or a device.
type Target struct {
	Processor      string
	SRAMECC, XNACK Feature
}

const triple = "amdgcn-amd-amdhsa-"

// ParseTarget reads a target id, which may follow the triple "amdgcn-amd-amdhsa--".
// It accepts processors newer than this package, and code object v3's spelling gfx906+xnack.
func ParseTarget(id string) (Target, error) {
	parts := strings.Split(strings.TrimPrefix(strings.TrimPrefix(id, triple), "-"), ":")
	if old := strings.Split(parts[0], "+"); len(parts) == 1 {
		parts = old[:1:1]
		for _, name := range old[1:] {
			parts = append(parts, strings.ReplaceAll(name, "-", "")+"+")
		}
	}
	t := Target{Processor: parts[0]}
	if number, ok := strings.CutPrefix(t.Processor, "gfx"); !ok || number == "" ||
		strings.Trim(number, "0123456789abcdefghijklmnopqrstuvwxyz-") != "" {
		return Target{}, fmt.Errorf("target id %q does not start with a processor, such as gfx942", id)
	}
	for _, part := range parts[1:] {
		feature, state := &t.XNACK, On
		switch part {
		case "xnack+", "xnack-":
		case "sramecc+", "sramecc-":
			feature = &t.SRAMECC
		default:
			return Target{}, fmt.Errorf("target id %q has the feature %q: want xnack or sramecc, then + or -", id, part)
		}
		if *feature != Any {
			return Target{}, fmt.Errorf("target id %q names a feature twice", id)
		}
		if strings.HasSuffix(part, "-") {
			state = Off
		}
		*feature = state
	}
	return t, nil
}

// String returns the canonical target id.
func (t Target) String() string {
	return t.Processor + t.SRAMECC.suffix("sramecc") + t.XNACK.suffix("xnack")
}

func (f Feature) suffix(name string) string {
	switch f {
	case Off:
		return ":" + name + "-"
	case On:
		return ":" + name + "+"
	default:
		return ""
	}
}

// Fits reports whether code for t runs on device: its processor is the device's or a generic
// one that covers it, and each feature that it names has the same state on the device.
func (t Target) Fits(device Target) bool {
	return (t.Processor == device.Processor || slices.Contains(generics[t.Processor], device.Processor)) &&
		(t.SRAMECC == Any || t.SRAMECC == device.SRAMECC) &&
		(t.XNACK == Any || t.XNACK == device.XNACK)
}

// Generic reports whether t stands for a family of processors, as gfx11-generic does.
func (t Target) Generic() bool { return strings.HasSuffix(t.Processor, "-generic") }

// Pick returns the position of the code that suits the device t best, or -1 if none fits. An exact
// processor comes before a generic one, and then code that names more of the device's features.
func (t Target) Pick(code []Target) int {
	best := -1
	for i, candidate := range code {
		if candidate.Fits(t) && (best < 0 || candidate.specificity() > code[best].specificity()) {
			best = i
		}
	}
	return best
}

// specificity orders the targets that fit one device: an exact processor first, then more features.
func (t Target) specificity() int {
	score := 0
	if !t.Generic() {
		score += 4
	}
	for _, feature := range []Feature{t.SRAMECC, t.XNACK} {
		if feature != Any {
			score++
		}
	}
	return score
}

// generics lists what each generic target covers, as of its version 1.
var generics = map[string][]string{
	"gfx9-generic":    {"gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"},
	"gfx9-4-generic":  {"gfx942", "gfx950"},
	"gfx10-1-generic": {"gfx1010", "gfx1011", "gfx1012", "gfx1013"},
	"gfx10-3-generic": {"gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"},
	"gfx11-generic":   {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1154"},
	"gfx11-7-generic": {"gfx1170", "gfx1171", "gfx1172"},
	"gfx12-generic":   {"gfx1200", "gfx1201"},
	"gfx12-5-generic": {"gfx1250", "gfx1251"},
	"gfx13-generic":   {"gfx1310"},
}

// processors names the low byte of e_flags.
var processors = map[uint8]string{
	0x20: "gfx600", 0x21: "gfx601", 0x3a: "gfx602",
	0x22: "gfx700", 0x23: "gfx701", 0x24: "gfx702", 0x25: "gfx703", 0x26: "gfx704", 0x3b: "gfx705",
	0x28: "gfx801", 0x29: "gfx802", 0x2a: "gfx803", 0x3c: "gfx805", 0x2b: "gfx810",
	0x2c: "gfx900", 0x2d: "gfx902", 0x2e: "gfx904", 0x2f: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
	0x3f: "gfx90a", 0x32: "gfx90c", 0x40: "gfx940", 0x4b: "gfx941", 0x4c: "gfx942", 0x4f: "gfx950",
	0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x42: "gfx1013",
	0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3e: "gfx1034", 0x3d: "gfx1035", 0x45: "gfx1036",
	0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x44: "gfx1103",
	0x43: "gfx1150", 0x4a: "gfx1151", 0x55: "gfx1152", 0x58: "gfx1153", 0x57: "gfx1154",
	0x5d: "gfx1170", 0x5e: "gfx1171", 0x5c: "gfx1172",
	0x48: "gfx1200", 0x4e: "gfx1201", 0x49: "gfx1250", 0x5a: "gfx1251", 0x50: "gfx1310",
	0x51: "gfx9-generic", 0x5f: "gfx9-4-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic",
	0x54: "gfx11-generic", 0x62: "gfx11-7-generic", 0x59: "gfx12-generic", 0x5b: "gfx12-5-generic", 0x63: "gfx13-generic",
}

// targetOf decodes e_flags. The processor is empty if it is newer than this package.
func targetOf(version int, flags uint32) Target {
	t := Target{Processor: processors[uint8(flags)]}
	if version > 3 {
		states := [4]Feature{Any, Any, Off, On} // the first is "unsupported"
		t.XNACK, t.SRAMECC = states[flags>>8&3], states[flags>>10&3]
		return t
	}
	// Version 3 has no "any": a clear bit means off, on a processor that has the feature.
	state := func(bit uint32, supported []string) Feature {
		switch {
		case flags&bit != 0:
			return On
		case slices.Contains(supported, t.Processor):
			return Off
		default:
			return Any
		}
	}
	t.XNACK, t.SRAMECC = state(0x100, withXNACK), state(0x200, withSRAMECC)
	return t
}

// The processors that have each feature, among those that version 3 was emitted for.
var (
	withSRAMECC = []string{"gfx906", "gfx908", "gfx90a", "gfx940", "gfx941", "gfx942"}
	withXNACK   = slices.Concat(withSRAMECC, generics["gfx9-generic"], generics["gfx10-1-generic"], []string{"gfx801", "gfx810"})
)
