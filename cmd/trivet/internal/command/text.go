package command

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/trivet/trivet/ndarray"
)

// printable quotes a name from a file if it could disturb a table or a terminal.
func printable(name string) string {
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func count(n int, noun string) string { return english.Plural(n, noun, "") }

// Summarize prints an array, and the range of one that is too long to take in at a glance.
func Summarize(w io.Writer, name string, a *ndarray.NDArray) error {
	const glance = 16
	if _, err := fmt.Fprintf(w, "%s: %v\n", printable(name), a); err != nil || a.Len() <= glance {
		return err
	}
	wide, err := a.Cast(ndarray.Float64)
	if err != nil {
		return err
	}
	values, err := ndarray.Data[float64](wide)
	if err != nil {
		return err
	}
	least, greatest, place, sum, nans := math.Inf(1), math.Inf(-1), 0, 0.0, 0
	for i, value := range values {
		if math.IsNaN(value) {
			nans++
			continue
		}
		if least, sum = min(least, value), sum+value; value > greatest {
			greatest, place = value, i
		}
	}
	text := fmt.Sprintf("min %.6g, mean %.6g, max %.6g at element %d", least, sum/float64(len(values)-nans), greatest, place)
	if nans > 0 {
		text += ", " + count(nans, "NaN")
	}
	_, err = fmt.Fprintln(w, text)
	return err
}
