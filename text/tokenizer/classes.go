package tokenizer

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// Hugging Face's library has the categories of Unicode 8 and the normal forms of Unicode 9. To it a later character
// is no mark and no punctuation, and it has no decomposition.
var unicode8, unicode9 = rangetable.Assigned("8.0.0"), rangetable.Assigned("9.0.0")

// formerCategories holds the characters that Unicode has since moved into or out of the categories used here.
var formerCategories = map[rune]*unicode.RangeTable{
	0x166d: unicode.P, 0x1734: unicode.Mn, 0x1885: unicode.L, 0x1886: unicode.L, 0x1cf2: unicode.Mc, 0x1cf3: unicode.Mc,
	0xa9bd: unicode.Mc, 0x111c9: unicode.P,
}

func inCategory(r rune, category *unicode.RangeTable) bool {
	if former, hasMoved := formerCategories[r]; hasMoved {
		return former == category
	}
	return unicode.Is(category, r) && unicode.Is(unicode8, r)
}

// isPunctuation counts ASCII's symbols too.
func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return inCategory(r, unicode.P)
}

func isNonspacingMark(r rune) bool { return r >= utf8.RuneSelf && inCategory(r, unicode.Mn) }

func isMark(r rune) bool {
	if former := formerCategories[r]; former == unicode.Mc || former == unicode.P {
		return former == unicode.Mc
	}
	return unicode.IsMark(r) && unicode.Is(unicode9, r)
}

// isInvisible is true of what BERT deletes.
func isInvisible(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r'
	}
	return r == utf8.RuneError || unicode.IsControl(r) || inCategory(r, unicode.Cf) || unicode.Is(unicode.Co, r)
}

// isWord is true of what \w matches.
func isWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}

// ideographs are the blocks that BERT takes for Chinese.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{0x3400, 0x4dbf, 1}, {0x4e00, 0x9fff, 1}, {0xf900, 0xfaff, 1}},
	R32: []unicode.Range32{{0x20000, 0x2a6df, 1}, {0x2a700, 0x2b81f, 1}, {0x2b920, 0x2ceaf, 1}, {0x2f800, 0x2fa1f, 1}},
}

// byteChars has GPT-2's printable character for each byte, and charBytes the way back.
var byteChars, charBytes = func() (chars [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	spare := rune(len(chars))
	for b := range chars {
		if chars[b] = rune(b); !unicode.IsPrint(rune(b)) || b == ' ' {
			chars[b], spare = spare, spare+1
		}
		bytes[chars[b]] = byte(b)
	}
	return chars, bytes
}()
