package tokenizer

import (
	"cmp"
	"fmt"
	"unicode"
)

// splitter appends the words of a text, which the model then takes one by one. Neither the text nor a word is empty.
type splitter func(e *encoder, words [][]char, text []char) [][]char

var atSpaces = splitting(eachOf(unicode.IsSpace), removed, false)

var preTokenizers = builders[splitter]{
	"BertPreTokenizer": always(atSpaces, splitting(eachOf(isPunctuation), isolated, false)),
	"ByteLevel":        byteLevel,
	"CharDelimiterSplit": func(c *component) ([]splitter, error) {
		delimiter, err := oneCharacter("delimiter", c.Delimiter)
		return []splitter{splitting(eachRune(delimiter), removed, false)}, err
	},
	"Digits": func(c *component) ([]splitter, error) {
		b := map[bool]behavior{true: isolated, false: contiguous}[c.IndividualDigits]
		return []splitter{splitting(eachOf(unicode.IsNumber), b, false)}, nil
	},
	"Metaspace": metaspace,
	"Punctuation": func(c *component) ([]splitter, error) {
		b, err := behaviorNamed(cmp.Or(c.Behavior, "Isolated"))
		return []splitter{splitting(eachOf(isPunctuation), b, false)}, err
	},
	"Split": func(c *component) ([]splitter, error) {
		p, err := c.Pattern.compile()
		if err != nil {
			return nil, err
		}
		b, err := behaviorNamed(c.Behavior)
		return []splitter{splitting(p, b, c.Invert)}, err
	},
	"Whitespace":      always(atSpaces, splitting(eachOf(isWord), contiguous, false)),
	"WhitespaceSplit": always(atSpaces),
}

// behavior says what becomes of a pattern's matches.
type behavior uint8

const (
	isolated behavior = iota
	removed
	contiguous
	mergedWithPrevious
	mergedWithNext
)

func behaviorNamed(name string) (behavior, error) {
	known := map[string]behavior{
		"Isolated": isolated, "Removed": removed, "Contiguous": contiguous,
		"MergedWithPrevious": mergedWithPrevious, "MergedWithNext": mergedWithNext,
	}
	b, ok := known[name]
	if !ok {
		return 0, fmt.Errorf("the behavior %q is not supported: want one of %s", name, listed(known))
	}
	return b, nil
}

// joins reports whether two neighbouring segments are in one word.
func (b behavior) joins(leftMatches, rightMatches bool) bool {
	switch b {
	case contiguous:
		return leftMatches == rightMatches
	case mergedWithPrevious:
		return !leftMatches && rightMatches
	case mergedWithNext:
		return leftMatches && !rightMatches
	}
	return false
}

func splitting(p pattern, b behavior, inverted bool) splitter {
	return func(e *encoder, words [][]char, text []char) [][]char {
		segments, start := e.segment(text, p), 0
		for i, s := range segments {
			matches := s.isMatch != inverted
			if i+1 < len(segments) && b.joins(matches, segments[i+1].isMatch != inverted) {
				continue
			}
			if start < s.end && (b != removed || !matches) {
				words = append(words, text[start:s.end])
			}
			start = s.end
		}
		return words
	}
}

// rewriting is a splitter that keeps a text as one word.
func rewriting(rewrite func(text []char) []char) splitter {
	return func(_ *encoder, words [][]char, text []char) [][]char { return append(words, rewrite(text)) }
}

// gpt2Words is the pattern of OpenAI's GPT-2.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

func byteLevel(c *component) (steps []splitter, _ error) {
	if unlessOff(c.AddPrefixSpace) {
		steps = append(steps, rewriting(func(text []char) []char {
			if text[0].r == ' ' {
				return text
			}
			return prepended(text, ' ')
		}))
	}
	if unlessOff(c.UseRegex) {
		p, err := compileRegex(gpt2Words)
		if err != nil {
			return nil, err
		}
		steps = append(steps, splitting(p, isolated, false))
	}
	return append(steps, rewriting(asBytes)), nil
}

// Where Metaspace puts its character before a text.
const prependAlways, prependFirst, prependNever = "always", "first", "never"

// metaspaceOf returns the character that stands for a space, and where it is prepended.
func metaspaceOf(c *component) (space rune, scheme string, err error) {
	if scheme = cmp.Or(c.PrependScheme, prependAlways); !unlessOff(c.AddPrefixSpace) {
		scheme = prependNever
	}
	if scheme != prependAlways && scheme != prependFirst && scheme != prependNever {
		return 0, "", fmt.Errorf("the prepend_scheme %q is not supported: want always, first or never", scheme)
	}
	space, err = oneCharacter("replacement", c.Replacement)
	return space, scheme, err
}

func metaspace(c *component) ([]splitter, error) {
	space, scheme, err := metaspaceOf(c)
	steps := []splitter{rewriting(func(text []char) []char {
		for i := range text {
			if text[i].r == ' ' {
				text[i].r = space
			}
		}
		if text[0].r != space && (scheme == prependAlways || scheme == prependFirst && text[0].start == 0) {
			return prepended(text, space)
		}
		return text
	})}
	if unlessOff(c.Split) {
		steps = append(steps, splitting(eachRune(space), mergedWithNext, false))
	}
	return steps, err
}
