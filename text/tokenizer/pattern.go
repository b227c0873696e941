package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// pattern gives each of its matches in a text to e.addMatch, in order.
type pattern func(e *encoder, text []char)

// segment is a match of a pattern, or what lies between two.
type segment struct {
	start, end int
	isMatch    bool
}

// segment returns the parts of a text, which last until it is called again.
func (e *encoder) segment(text []char, p pattern) []segment {
	e.segments = e.segments[:0]
	p(e, text)
	e.addGap(len(text))
	return e.segments
}

func (e *encoder) addMatch(start, end int) {
	e.addGap(start)
	e.segments = append(e.segments, segment{start, end, true})
}

func (e *encoder) addGap(end int) {
	start := 0
	if len(e.segments) > 0 {
		start = e.segments[len(e.segments)-1].end
	}
	if start < end {
		e.segments = append(e.segments, segment{start, end, false})
	}
}

// eachOf matches single characters.
func eachOf(class func(rune) bool) pattern {
	return func(e *encoder, text []char) {
		for i, c := range text {
			if class(c.r) {
				e.addMatch(i, i+1)
			}
		}
	}
}

func eachRune(r rune) pattern { return eachOf(func(other rune) bool { return other == r }) }

// patternFields is a pattern in a file.
type patternFields struct {
	String *string `json:"String"`
	Regex  *string `json:"Regex"`
}

// onlyOniguruma finds what would be accepted here with another meaning: a class in a class, or their intersection.
var onlyOniguruma = regexp.MustCompile(`^(?:\\.|\[(?:\\.|[^\\\[\]])*\]|[^\\\[])*\[(?:\\.|[^\\\[\]])*(?:\[|&&)`)

func (f patternFields) compile() (pattern, error) {
	switch {
	case f.String != nil && len([]rune(*f.String)) == 1:
		return eachRune([]rune(*f.String)[0]), nil
	case f.String != nil:
		return compileRegex(regexp.QuoteMeta(*f.String))
	case f.Regex == nil:
		return nil, errors.New("it has no pattern")
	case onlyOniguruma.MatchString(*f.Regex):
		return nil, fmt.Errorf("the pattern %.80q has nested classes of characters, which are not supported", *f.Regex)
	}
	return compileRegex(*f.Regex)
}

func compileRegex(expression string) (pattern, error) {
	const longest, patience = 1 << 16, 10 * time.Second // for a pattern that backtracks without end
	if len(expression) > longest {
		return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(expression), longest)
	}
	regex, err := regexp2.Compile(expression, regexp2.Multiline)
	if err != nil {
		return nil, fmt.Errorf("a pattern is not supported: %w", err)
	}
	regex.MatchTimeout = patience
	return func(e *encoder, text []char) {
		e.runes = e.runes[:0]
		for _, c := range text {
			e.runes = append(e.runes, c.r)
		}
		lastEnd := none
		err := regex.FindRunesMatches(e.runes, 0, func(match regexp2.MatchView) bool {
			if start, length, _ := match.GroupRange(0); length > 0 || start != lastEnd {
				e.addMatch(start, start+length)
				lastEnd = start + length
			}
			return true
		})
		if err != nil {
			e.fail("the tokenizer.json's pattern %.80q takes too long or too much memory on this text", expression)
		}
	}, nil
}
