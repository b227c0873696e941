package tokenizer

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalizer rewrites a text that is not empty. It may overwrite it, and nothing beside it.
type normalizer func(e *encoder, text []char) []char

var normalizers = builders[normalizer]{
	"BertNormalizer": bertNormalizers,
	"ByteLevel":      always[normalizer](func(_ *encoder, text []char) []char { return asBytes(text) }),
	"Lowercase":      always[normalizer](lowercase),
	"NFC":            always(normalForm(norm.NFD, true)),
	"NFD":            always(normalForm(norm.NFD, false)),
	"NFKC":           always(normalForm(norm.NFKD, true)),
	"NFKD":           always(normalForm(norm.NFKD, false)),
	"Nmt":            always(deleting(isNMTControl), spacing(isNMTSpace)),
	"Precompiled":    precompiled,
	"Prepend": func(c *component) ([]normalizer, error) {
		prefix := []rune(c.Prepend)
		return []normalizer{func(_ *encoder, text []char) []char { return prepended(text, prefix...) }}, nil
	},
	"Replace": func(c *component) ([]normalizer, error) {
		p, err := c.Pattern.compile()
		return []normalizer{replacing(p, c.Content)}, err
	},
	"Strip": func(c *component) ([]normalizer, error) {
		return []normalizer{stripping(c.StripLeft, c.StripRight)}, nil
	},
	"StripAccents": always(deleting(isMark)),
}

func bertNormalizers(c *component) (steps []normalizer, _ error) {
	if c.CleanText {
		steps = append(steps, deleting(isInvisible), spacing(unicode.IsSpace))
	}
	if c.HandleChineseChars {
		steps = append(steps, spaceIdeographs)
	}
	if c.StripAccents == nil && c.Lowercase || c.StripAccents != nil && *c.StripAccents {
		steps = append(steps, normalForm(norm.NFD, false), deleting(isNonspacingMark))
	}
	if c.Lowercase {
		steps = append(steps, lowercase)
	}
	return steps, nil
}

func deleting(unwanted func(rune) bool) normalizer {
	return func(_ *encoder, text []char) []char {
		return slices.DeleteFunc(text, func(c char) bool { return unwanted(c.r) })
	}
}

// spacing turns some characters into plain spaces.
func spacing(isSpace func(rune) bool) normalizer {
	return func(_ *encoder, text []char) []char {
		for i, c := range text {
			if isSpace(c.r) {
				text[i].r = ' '
			}
		}
		return text
	}
}

func isNMTControl(r rune) bool {
	return r > 0 && r < ' ' && !isNMTSpace(r) || r == 0x7f || r == 0x8f || r == 0x9f
}

func isNMTSpace(r rune) bool {
	return r >= 0x200b && r <= 0x200f || slices.Contains([]rune("\t\n\f\r\u1680\u2028\u2029\u2581\ufeff\ufffd"), r)
}

// expanding puts several characters in the place of each for which expand appends any.
func expanding(text []char, expand func(into []rune, r rune) []rune) []char {
	var buffer [4]rune
	var result []char // nil while nothing has changed
	for i, c := range text {
		runes := expand(buffer[:0], c.r)
		if len(runes) > 0 && result == nil {
			result = append(make([]char, 0, 2*len(text)), text[:i]...)
		}
		if len(runes) == 0 && result != nil {
			result = append(result, c)
		}
		for _, r := range runes {
			result = append(result, c.with(r))
		}
	}
	if result == nil {
		return text
	}
	return result
}

func spaceIdeographs(_ *encoder, text []char) []char {
	return expanding(text, func(into []rune, r rune) []rune {
		if r >= utf8.RuneSelf && unicode.Is(ideographs, r) {
			return append(into, ' ', r, ' ')
		}
		return nil
	})
}

func lowercase(_ *encoder, text []char) []char {
	text = expanding(text, func(into []rune, r rune) []rune {
		if r == 'İ' { // the only letter whose lower case is two characters
			return append(into, 'i', '\u0307')
		}
		return nil
	})
	for i, c := range text {
		text[i].r = unicode.ToLower(c.r)
	}
	return text
}

// asBytes spells each character's bytes with those of byteChars.
func asBytes(text []char) []char {
	var buffer [utf8.UTFMax]byte
	result := make([]char, 0, len(text))
	for _, c := range text {
		for _, b := range utf8.AppendRune(buffer[:0], c.r) {
			result = append(result, c.with(byteChars[b]))
		}
	}
	return result
}

func prepended(text []char, prefix ...rune) []char {
	result := make([]char, 0, len(prefix)+len(text))
	for _, r := range prefix {
		result = append(result, text[0].with(r))
	}
	return append(result, text...)
}

func stripping(left, right bool) normalizer {
	return func(_ *encoder, text []char) []char {
		for left && len(text) > 0 && unicode.IsSpace(text[0].r) {
			text = text[1:]
		}
		for right && len(text) > 0 && unicode.IsSpace(text[len(text)-1].r) {
			text = text[:len(text)-1]
		}
		return text
	}
}

// replacing gives the new characters the offsets of the last that they replace.
func replacing(p pattern, content string) normalizer {
	return func(e *encoder, text []char) []char {
		result := make([]char, 0, len(text))
		for _, s := range e.segment(text, p) {
			if !s.isMatch {
				result = append(result, text[s.start:s.end]...)
				continue
			}
			for _, r := range content {
				result = append(result, before(text, s.end).with(r))
			}
			if !e.fits(len(result)) {
				return nil
			}
		}
		return result
	}
}

// before returns the character before a place, or else an empty one at the start.
func before(text []char, place int) char {
	if place == 0 {
		return char{start: text[0].start, end: text[0].start}
	}
	return text[min(place, len(text))-1]
}

// edit is a character of a new text. It takes the offsets of the next of the old text, or of the one before if it uses none up.
type edit struct {
	r    rune
	uses int32
}

func edited(text []char, edits []edit) []char {
	result, next := make([]char, len(edits)), 0
	for i, edit := range edits {
		result[i] = before(text, next+min(int(edit.uses), 1)).with(edit.r)
		next += int(edit.uses)
	}
	return result
}
