package emit

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
)

// Encoder prints kernels in one dialect, and keeps their text.
type Encoder struct {
	dialect Dialect
	sources map[string]source // by symbol
}

// source is the text of one kernel.
type source struct {
	text        string
	definitions []string // the types and helpers that it uses, in order
}

// NewEncoder returns an encoder that holds no kernel yet.
func NewEncoder(d Dialect) *Encoder { return &Encoder{d, map[string]source{}} }

// Encode prints a kernel. Its symbol is the family and a hash of the text.
func (e *Encoder) Encode(k *loop.Kernel) string {
	const placeholder = "SYMBOL"
	p := newPrinter(e.dialect)
	e.dialect.open(p, k, placeholder)
	p.block(k.Body)
	p.line("}")
	sum := sha256.Sum256([]byte(p.text.String()))
	symbol := fmt.Sprintf("%s_%x", k.Family, sum[:6])
	e.sources[symbol] = source{strings.Replace(p.text.String(), placeholder, symbol, 1), p.definitions}
	return symbol
}

// Len returns the length of a kernel's text, as a measure of the time it takes to compile.
func (e *Encoder) Len(symbol string) int { return len(e.sources[symbol].text) }

// Unit joins kernels into a translation unit.
func (e *Encoder) Unit(symbols []string) string {
	parts := []string{scalarTypes, e.dialect.prelude()}
	for _, symbol := range symbols {
		for _, definition := range e.sources[symbol].definitions {
			if !slices.Contains(parts, definition) {
				parts = append(parts, definition)
			}
		}
	}
	for _, symbol := range symbols {
		parts = append(parts, "\n"+e.sources[symbol].text)
	}
	return strings.Join(parts, "\n")
}
