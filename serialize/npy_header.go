package serialize

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// npyHeader is the Python dictionary literal that describes a .npy file's array.
type npyHeader struct {
	descr        string
	fortranOrder bool
	shape        []int
}

func parseNPYHeader(text string) (npyHeader, error) {
	var header npyHeader
	p := literalParser{rest: text}
	seen := map[string]bool{}
	p.sequence("{", "}", func() {
		key := p.quoted()
		p.expect(":")
		seen[key] = true
		switch key {
		case "descr":
			if p.accept("[") {
				p.fail(errors.New("records with fields are not supported: save each field as its own array"))
			}
			header.descr = p.quoted()
		case "fortran_order":
			if header.fortranOrder = p.accept("True"); !header.fortranOrder {
				p.expect("False")
			}
		case "shape":
			header.shape = []int{}
			p.sequence("(", ")", func() { header.shape = append(header.shape, p.extent()) })
		default:
			p.fail(fmt.Errorf("unknown key %.40q", key))
		}
	})
	if strings.TrimSpace(p.rest) != "" {
		p.unexpected("nothing more")
	}
	if len(seen) != 3 {
		p.fail(errors.New("want the keys descr, fortran_order and shape"))
	}
	if p.err != nil {
		return header, fmt.Errorf("npy header: %w", p.err)
	}
	return header, nil
}

// literalParser reads the few Python literals that a header holds. It keeps its first error.
type literalParser struct {
	rest string
	err  error
}

func (p *literalParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *literalParser) unexpected(want string) {
	p.fail(fmt.Errorf("want %s at %.20q", want, p.rest))
}

func (p *literalParser) accept(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return found
}

func (p *literalParser) expect(token string) {
	if !p.accept(token) {
		p.unexpected(strconv.Quote(token))
	}
}

// sequence reads items between brackets, separated and perhaps ended by a comma.
func (p *literalParser) sequence(opening, closing string, item func()) {
	p.expect(opening)
	for p.err == nil && !p.accept(closing) {
		item()
		if !p.accept(",") {
			p.expect(closing)
			return
		}
	}
}

func (p *literalParser) quoted() string {
	for _, quote := range []string{"'", `"`} {
		if p.accept(quote) {
			text, rest, closed := strings.Cut(p.rest, quote)
			if !closed {
				break
			}
			p.rest = rest
			return text
		}
	}
	p.unexpected("a string")
	return ""
}

func (p *literalParser) extent() int {
	p.rest = strings.TrimSpace(p.rest)
	after := strings.TrimLeft(p.rest, "0123456789")
	extent, err := strconv.Atoi(p.rest[:len(p.rest)-len(after)])
	if err != nil {
		p.unexpected("an extent from 0 to 2^63-1")
	}
	p.rest = strings.TrimPrefix(after, "L") // Python 2's long integers
	return extent
}
