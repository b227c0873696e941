package opspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// position is a place in a spec, counted from one. Columns count characters.
type position struct{ line, column int }

func (p position) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d, column %d: %w", p.line, p.column, fmt.Errorf(format, args...))
}

type kind string

// The kinds of value, as messages name them.
const (
	boolKind   kind = "true or false"
	numberKind kind = "a number"
	textKind   kind = "a word or string"
	listKind   kind = "a list"
	objectKind kind = "an object"
)

// value is a piece of relaxed JSON.
type value struct {
	position
	kind   kind
	text   string
	number float64 // 1 for true
	items  []*value
	keys   []*value // of an object, one for each item
}

// parser reads JSON that may also have comments, and bare words in place of strings.
type parser struct {
	position
	rest string
}

func parse(source string) (*value, error) {
	p := &parser{position{1, 1}, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)}
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if p.skipSpace(); p.rest != "" {
		return nil, p.unexpected("the end of the spec, which is one object")
	}
	return root, nil
}

func (p *parser) advance(bytes int) {
	for _, r := range p.rest[:bytes] {
		if p.column++; r == '\n' {
			p.line, p.column = p.line+1, 1
		}
	}
	p.rest = p.rest[bytes:]
}

func (p *parser) skipSpace() {
	for {
		p.advance(len(p.rest) - len(strings.TrimLeftFunc(p.rest, unicode.IsSpace)))
		if !strings.HasPrefix(p.rest, "#") && !strings.HasPrefix(p.rest, "//") {
			return
		}
		comment, _, _ := strings.Cut(p.rest, "\n")
		p.advance(len(comment))
	}
}

// accept consumes a punctuation mark if it comes next.
func (p *parser) accept(mark string) bool {
	p.skipSpace()
	found := strings.HasPrefix(p.rest, mark)
	if found {
		p.advance(len(mark))
	}
	return found
}

func (p *parser) unexpected(wanted string) error {
	if p.rest == "" {
		return p.errorf("expected %s, but the spec ends", wanted)
	}
	found, _ := utf8.DecodeRuneInString(p.rest)
	advice := ""
	switch {
	case strings.HasPrefix(p.rest, "::"):
		advice = `: a name with "::" needs double quotes`
	case strings.HasPrefix(p.rest, "/*"):
		advice = ": comments start with # or //"
	case strings.ContainsRune("'‘’“”", found):
		advice = `: strings go in plain double quotes (")`
	}
	return p.errorf("expected %s, found %q%s", wanted, found, advice)
}

var (
	wordPattern   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.+]*`)
	numberPattern = regexp.MustCompile(`^-?(?:inf|[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)`)
	stringPattern = regexp.MustCompile(`^"(?:[^"\\\n]|\\.)*"`)
)

func (p *parser) value(depth int) (*value, error) {
	p.skipSpace()
	v := &value{position: p.position}
	switch {
	case depth > maxDepth:
		return nil, p.errorf("lists and objects nest more than %d deep", maxDepth)
	case p.accept("["):
		v.kind = listKind
		return v, p.items(v, "]", depth)
	case p.accept("{"):
		v.kind = objectKind
		return v, p.items(v, "}", depth)
	case strings.HasPrefix(p.rest, `"`):
		v.kind = textKind
		return v, p.quoted(v)
	}
	if v.text = wordPattern.FindString(p.rest); v.text == "" {
		v.text = numberPattern.FindString(p.rest)
	}
	if v.text == "" {
		return nil, p.unexpected("a value")
	}
	p.advance(len(v.text))
	return v, v.classify()
}

// classify gives a bare word or a number its meaning.
func (v *value) classify() error {
	switch {
	case v.text == "null":
		return v.errorf("a spec cannot hold null: give a value, or leave the entry out for its default")
	case v.text == "true":
		v.kind, v.number = boolKind, 1
	case v.text == "false":
		v.kind = boolKind
	case v.text != "nan" && v.text != "inf" && unicode.IsLetter(rune(v.text[0])):
		v.kind = textKind
	default:
		var err error
		v.kind = numberKind
		if v.number, err = strconv.ParseFloat(v.text, 64); errors.Is(err, strconv.ErrRange) {
			return v.errorf("the number is too large")
		}
	}
	return nil
}

func (p *parser) quoted(v *value) error {
	literal := stringPattern.FindString(p.rest)
	if literal == "" {
		return p.errorf("the string does not end on this line")
	}
	if err := json.Unmarshal([]byte(literal), &v.text); err != nil {
		return p.errorf("%w", err)
	}
	p.advance(len(literal))
	return nil
}

// items reads the rest of a list or an object.
func (p *parser) items(into *value, end string, depth int) error {
	if p.accept(end) {
		return nil
	}
	seen := map[string]bool{}
	for {
		if into.kind == objectKind {
			key, err := p.key(seen)
			if err != nil {
				return err
			}
			into.keys = append(into.keys, key)
		}
		item, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		into.items = append(into.items, item)
		if p.accept(end) {
			return nil
		}
		comma := p.position
		if !p.accept(",") {
			return p.unexpected(fmt.Sprintf("',' or '%s'", end))
		}
		if p.accept(end) {
			return comma.errorf("remove the comma before '%s'", end)
		}
	}
}

func (p *parser) key(seen map[string]bool) (*value, error) {
	if p.skipSpace(); !strings.HasPrefix(p.rest, `"`) && !wordPattern.MatchString(p.rest) {
		return nil, p.unexpected("a key")
	}
	key, err := p.value(0)
	switch {
	case err != nil:
		return nil, err
	case seen[key.text]:
		return nil, key.errorf("the key %.60q appears twice in one object", key.text)
	case !p.accept(":"):
		return nil, p.unexpected("':'")
	}
	seen[key.text] = true
	return key, nil
}
