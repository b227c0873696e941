package opspec

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/suggest"
)

// problems collects what is wrong with a spec. After an error, reading goes on with default values.
type problems struct {
	err      error // the first
	warnings []string
}

func (p *problems) fail(at position, format string, args ...any) {
	if p.err == nil {
		p.err = at.errorf(format, args...)
	}
}

func (p *problems) warn(at position, format string, args ...any) {
	if len(p.warnings) < maxWarnings {
		p.warnings = append(p.warnings, at.errorf(format, args...).Error())
	}
}

// fields reads the entries of an object. It remembers which were asked for, so that it
// can warn of the others, and what they came to, in the order in which MIGraphX prints them.
type fields struct {
	*problems
	object   *value
	fallback *fields // asked for what object lacks
	known    []string
	printed  []string
}

// fieldsOf takes nil for an object that is absent from the one at parent.
func (p *problems) fieldsOf(v *value, parent position, what string) *fields {
	if v != nil && v.kind != objectKind {
		p.fail(v.position, "%s must be an object, not %s", what, v.kind)
	}
	if v == nil || v.kind != objectKind {
		v = &value{position: parent}
	}
	return &fields{problems: p, object: v}
}

// find returns nil for an entry that is absent.
func (f *fields) find(key string) *value {
	f.known = append(f.known, key)
	at := slices.IndexFunc(f.object.keys, func(k *value) bool { return k.text == key })
	switch {
	case at >= 0:
		return f.object.items[at]
	case f.fallback != nil:
		return f.fallback.find(key)
	}
	return nil
}

// findKind is find for an entry that must be of one kind.
func (f *fields) findKind(key string, wanted kind) *value {
	v := f.find(key)
	if v != nil && v.kind != wanted {
		f.fail(v.position, "%s must be %s, not %s", key, wanted, v.kind)
		return nil
	}
	return v
}

// refuse reports a mistake at an entry, or at its object if the entry is absent.
func (f *fields) refuse(key, format string, args ...any) {
	at := f.object.position
	if v := f.find(key); v != nil {
		at = v.position
	}
	f.fail(at, format, args...)
}

func (f *fields) warnOfUnknown(owner string) {
	for _, key := range f.object.keys {
		if !slices.Contains(f.known, key.text) && len(f.warnings) < maxWarnings {
			known := slices.Compact(slices.Sorted(slices.Values(f.known)))
			f.warn(key.position, "%s has no field %.60q%s, so it is ignored", owner, key.text, hint(key.text, known))
		}
	}
}

// hint suggests the names nearest to a mistyped one or, if none is near, lists them all.
func hint(name string, names []string) string {
	if near := suggest.Hint(name, names); near != "" || len(names) == 0 {
		return near
	}
	return " (there are: " + strings.Join(names, ", ") + ")"
}

// ignore warns of those keys that are present, and that nothing has read.
func (f *fields) ignore(reason string, keys ...string) {
	for _, key := range f.object.keys {
		if slices.Contains(keys, key.text) && !slices.Contains(f.known, key.text) {
			f.known = append(f.known, key.text)
			f.warn(key.position, "%s %s", key.text, reason)
		}
	}
}

func (f *fields) print(key, text string) { f.printed = append(f.printed, key+"="+text) }

// whole converts a number that must be at least low. Those past maxElements, as in the end of a slice, saturate there.
func (f *fields) whole(key string, v *value, low int) int {
	switch {
	case v.kind != numberKind:
		f.fail(v.position, "%s takes whole numbers, not %s", key, v.kind)
	case v.number != math.Trunc(v.number) || math.IsInf(v.number, 0):
		f.fail(v.position, "%s takes whole numbers, not %.30s", key, v.text)
	case low != anyInteger && v.number < float64(low):
		f.fail(v.position, "%s must be at least %d, not %.30s", key, low, v.text)
	case low != anyInteger && v.number > maxElements:
		f.fail(v.position, "%s is %.30s, and the limit is %d", key, v.text, maxElements)
	default:
		return int(min(max(v.number, -maxElements), maxElements))
	}
	return max(low, 0)
}

// anyInteger, as a lower bound, allows every whole number.
const anyInteger = math.MinInt

func (f *fields) integer(key string, low, usual int) int {
	if v := f.find(key); v != nil {
		usual = f.whole(key, v, low)
	}
	f.print(key, strconv.Itoa(usual))
	return usual
}

func (f *fields) integers(key string, low int, usual ...int) []int {
	if v := f.findKind(key, listKind); v != nil && len(v.items) > 2*maxRank {
		f.fail(v.position, "%s has %d entries, and a shape has at most %d axes", key, len(v.items), maxRank)
	} else if v != nil {
		usual = make([]int, len(v.items))
		for i, item := range v.items {
			usual[i] = f.whole(key, item, low)
		}
	}
	f.print(key, braced(usual))
	return usual
}

func braced(numbers []int) string {
	return "{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ", ") + "}"
}

func (f *fields) number(key string, usual float64) float64 {
	if v := f.findKind(key, numberKind); v != nil {
		usual = v.number
	}
	f.print(key, strconv.FormatFloat(usual, 'g', 6, 64))
	return usual
}

func (f *fields) flag(key string) bool {
	set := 0.0
	if v := f.find(key); v != nil {
		if set = v.number; v.kind != boolKind && v.kind != numberKind || set != 0 && set != 1 {
			f.fail(v.position, "%s must be %s", key, boolKind)
		}
	}
	f.print(key, fmt.Sprint(set))
	return set == 1
}

// choice returns the position of a name, which the spec may give as the name or as the position. The first is usual.
func (f *fields) choice(key string, names ...string) int {
	v := f.find(key)
	if v == nil {
		return 0
	}
	for i, name := range names {
		if v.kind == textKind && v.text == name || v.kind == numberKind && v.number == float64(i) {
			return i
		}
	}
	f.fail(v.position, "%s must be one of %s, or a number from 0 to %d", key, strings.Join(names, ", "), len(names)-1)
	return 0
}

// numbered is choice for a field that prints as its number.
func (f *fields) numbered(key string, names ...string) int {
	chosen := f.choice(key, names...)
	f.print(key, strconv.Itoa(chosen))
	return chosen
}
