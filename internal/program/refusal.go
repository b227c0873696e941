package program

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Sizing is the values that a call gives to the symbols.
type Sizing struct {
	Names  []string
	Values []int64
}

// String spells the values, to follow a message.
func (s Sizing) String() string {
	if len(s.Names) == 0 {
		return ""
	}
	return " (with " + s.list() + ")"
}

func (s Sizing) list() string {
	pairs := make([]string, len(s.Names))
	for i, name := range s.Names {
		pairs[i] = fmt.Sprintf("%s = %d", name, s.Values[i])
	}
	return strings.Join(pairs, ", ")
}

// Refusal returns the error of a call that fails a guard. It adds what the shapes in the guard's message come to, and
// the limit of a symbol that is too large. holds says whether the guards that fail would pass with other values.
func (s Sizing) Refusal(message string, holds func(values []int64) bool) error {
	text := message + s.String()
	if shapes := s.shapesIn(message); shapes != "" {
		text = fmt.Sprintf("%s (with %s, those are %s)", message, s.list(), shapes)
	}
	if limits := s.Limits(holds); limits != "" {
		text = limits + ": " + text
	}
	return errors.New(text)
}

// Limits says which symbols are too large for holds, and what they may be, or nothing if none is.
func (s Sizing) Limits(holds func(values []int64) bool) string {
	var limits []string
	for i, name := range s.Names {
		values := slices.Clone(s.Values)
		if limit, ok := upperLimit(values[i], func(n int64) bool { values[i] = n; return holds(values) }); ok {
			limits = append(limits, fmt.Sprintf("%s must be at most %d", name, limit))
		}
	}
	return strings.Join(limits, ", or ")
}

// upperLimit finds the greatest value below refused that is accepted, unless the rule is not a limit but, say, an
// equality or a divisibility.
func upperLimit(refused int64, accepts func(int64) bool) (limit int64, ok bool) {
	const run = 3 // so many accepted values in a row show a range
	high := refused
	for limit = high / 2; limit > 0 && !accepts(limit); limit /= 2 {
		high = limit
	}
	for limit > 0 && high-limit > 1 {
		if middle := limit + (high-limit)/2; accepts(middle) {
			limit = middle
		} else {
			high = middle
		}
	}
	for i := range int64(run) {
		if limit-i < 1 || !accepts(limit-i) || accepts(limit+1+i) || accepts(refused+i) {
			return 0, false
		}
	}
	return limit, true
}

// shapePattern matches a shape. The size of an unnamed axis is called as in "x[0]".
var shapePattern = regexp.MustCompile(`\B\[(?:[^\[\]]|\[\d+\])*\]`)

// shapesIn lists the shapes in a message with numbers for their symbols, if there are several and any has a symbol.
func (s Sizing) shapesIn(message string) string {
	shapes := shapePattern.FindAllString(message, -1)
	if len(shapes) < 2 {
		return ""
	}
	symbolic := strings.Join(shapes, " and ")
	for i, shape := range shapes {
		shapes[i] = s.substitute(shape)
	}
	if concrete := strings.Join(shapes, " and "); concrete != symbolic {
		return concrete
	}
	return ""
}

// substitute replaces each operand of a formula that is a symbol's name. A name may be any text.
func (s Sizing) substitute(formula string) string {
	longestFirst := slices.SortedFunc(slices.Values(s.Names), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var b strings.Builder
	for at := 0; at < len(formula); {
		found := slices.IndexFunc(longestFirst, func(name string) bool {
			rest, ok := strings.CutPrefix(formula[at:], name)
			return ok && at > 0 && strings.IndexByte("[( ", formula[at-1]) >= 0 && strings.IndexAny(rest, "]), ") == 0
		})
		if found < 0 {
			b.WriteByte(formula[at])
			at++
			continue
		}
		name := longestFirst[found]
		b.WriteString(strconv.FormatInt(s.Values[slices.Index(s.Names, name)], 10))
		at += len(name)
	}
	return b.String()
}
