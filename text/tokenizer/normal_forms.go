package tokenizer

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalForm decomposes a text, and may compose it again. It asks package norm only about single characters and pairs,
// because that tells nothing of offsets, and breaks up long runs of marks.
func normalForm(decomposition norm.Form, composes bool) normalizer {
	return func(e *encoder, text []char) []char {
		if !slices.ContainsFunc(text, func(c char) bool { return c.r >= utf8.RuneSelf }) {
			return text
		}
		e.edits = e.edits[:0]
		for _, c := range text {
			e.edits = appendDecomposed(e.edits, decomposition, c.r)
		}
		sortMarks(e.edits)
		if composes {
			e.edits = composed(e.edits)
		}
		return edited(text, e.edits)
	}
}

func propertiesOf(form norm.Form, r rune) norm.Properties {
	var buffer [utf8.UTFMax]byte
	if r < utf8.RuneSelf || !unicode.Is(unicode9, r) {
		return norm.Properties{}
	}
	return form.Properties(utf8.AppendRune(buffer[:0], r))
}

// combiningClass is zero for a character that marks attach to.
func combiningClass(r rune) uint8 { return propertiesOf(norm.NFD, r).CCC() }

func appendDecomposed(edits []edit, form norm.Form, r rune) []edit {
	const firstSyllable, lastSyllable = '가', '힣' // whose parts are computed, and so are in no table
	parts := propertiesOf(form, r).Decomposition()
	if r >= firstSyllable && r <= lastSyllable {
		parts = form.AppendString(nil, string(r))
	}
	if parts == nil {
		return append(edits, edit{r, 1})
	}
	for at, part := range string(parts) {
		edits = append(edits, edit{part, int32(1 - min(at, 1))})
	}
	return edits
}

func sortMarks(edits []edit) {
	for start := 0; start < len(edits); start++ {
		end := start
		for end < len(edits) && combiningClass(edits[end].r) != 0 {
			end++
		}
		slices.SortStableFunc(edits[start:end], func(a, b edit) int { return cmp.Compare(combiningClass(a.r), combiningClass(b.r)) })
		start = end
	}
}

// composed joins each character to the last starter, if they have a composite and nothing between them is in the way.
func composed(edits []edit) []edit {
	result, starter := edits[:0], none
	for _, next := range edits {
		class := combiningClass(next.r)
		isReachable := starter != none && (starter == len(result)-1 || combiningClass(result[len(result)-1].r) < class)
		if isReachable {
			if r, ok := composite(result[starter].r, next.r); ok {
				result[starter] = edit{r, result[starter].uses + next.uses}
				continue
			}
		}
		if class == 0 {
			starter = len(result)
		}
		result = append(result, next)
	}
	return result
}

func composite(starter, next rune) (r rune, ok bool) {
	if propertiesOf(norm.NFC, next).BoundaryBefore() {
		return 0, false
	}
	joined := norm.NFC.String(string(starter) + string(next))
	r, size := utf8.DecodeRuneInString(joined)
	return r, size == len(joined) && unicode.Is(unicode9, r)
}
