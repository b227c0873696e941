//go:build linux

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func heading(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	row(slices.Repeat([]string{"---"}, len(columns))...)
}

func row(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

func (p problem) String() string {
	text := fmt.Sprintf("%dx%dx%d", p.m, p.n, p.k)
	if p.transposed {
		text += ", B transposed"
	}
	if p.symbolic {
		text += ", symbolic"
	}
	return text
}

func (e *entry) milliseconds() string { return strconv.FormatFloat(e.best.Seconds()*1e3, 'f', 3, 64) }

func (e *entry) gigaflops() string {
	p := e.problem
	return fmt.Sprintf("%.1f", 2*float64(p.m)*float64(p.n)*float64(p.k)/float64(e.best.Nanoseconds()))
}

func ratio(a, b *entry) string { return fmt.Sprintf("%.2f", a.best.Seconds()/b.best.Seconds()) }
