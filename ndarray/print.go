package ndarray

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

const (
	// An array of more elements than printWhole shows only printEdge at each end of each axis.
	printWhole = 200
	printEdge  = 3
	// printLimit bounds the elements shown, which many short axes would otherwise multiply.
	printLimit = 1500
)

// String returns the array's type and shape, then its elements in aligned rows, with the middle of a large
// array left out. An array on a GPU shows its device instead, and is not copied.
func (a *NDArray) String() string {
	if a == nil {
		return "<nil>"
	}
	title := fmt.Sprintf("%v%v", a.dtype, a.shape)
	if a.Acquire() != nil {
		return title + " (closed)"
	}
	defer a.Release()
	switch {
	case a.device.Kind != CPU:
		return fmt.Sprintf("%s on %v", title, a.device)
	case a.length == 0:
		return title + " []"
	}
	// The first pass finds the width of a column.
	p := printer{array: a}
	p.axis(0, 0)
	p = printer{array: a, width: p.width}
	p.axis(0, 0)
	if len(a.shape) > 1 {
		return title + "\n" + p.text.String()
	}
	return title + " " + p.text.String()
}

type printer struct {
	array        *NDArray
	text         strings.Builder
	width, shown int
}

// axis prints the block whose position among all the blocks of that axis is block.
func (p *printer) axis(axis, block int) {
	rank := len(p.array.shape)
	if axis == rank {
		element := p.array.elementText(block)
		p.width = max(p.width, len(element))
		p.shown++
		if rank > 1 {
			p.text.WriteString(strings.Repeat(" ", p.width-len(element)))
		}
		p.text.WriteString(element)
		return
	}
	separator := " "
	if axis < rank-1 {
		separator = strings.Repeat("\n", min(rank-1-axis, 2)) + strings.Repeat(" ", axis+1)
	}
	p.text.WriteString("[")
	extent := p.array.shape[axis]
	for i := 0; i < extent; i++ {
		if i > 0 {
			p.text.WriteString(separator)
		}
		if p.shown >= printLimit {
			p.text.WriteString("...")
			break
		}
		if i == printEdge && extent > 2*printEdge && p.array.length > printWhole {
			p.text.WriteString("..." + separator)
			i = extent - printEdge
		}
		p.axis(axis+1, block*extent+i)
	}
	p.text.WriteString("]")
}

func (a *NDArray) elementText(index int) string {
	switch {
	case a.dtype == Bool:
		return strconv.FormatBool(elementAt[uint64](a, index) != 0)
	case a.dtype.IsUnsigned():
		return strconv.FormatUint(elementAt[uint64](a, index), 10)
	case a.dtype.IsInt():
		return strconv.FormatInt(elementAt[int64](a, index), 10)
	case a.dtype == Float16:
		return shortest(elementAt[float64](a, index), float16.Fromfloat32)
	case a.dtype == BFloat16:
		return shortest(elementAt[float64](a, index), NewBF16)
	}
	return strconv.FormatFloat(elementAt[float64](a, index), 'g', -1, 8*a.dtype.Size())
}

func elementAt[W widest](a *NDArray, index int) W {
	var value [1]W
	load(value[:], a, index)
	return value[0]
}

// shortest spells a 16-bit float with the fewest digits that round back to it: 0.1, not 0.099975586.
func shortest[T comparable](value float64, round func(float32) T) string {
	const enoughDigits = 5
	for digits := 1; digits <= enoughDigits; digits++ {
		short, err := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 32), 32)
		if err == nil && round(float32(short)) == round(float32(value)) {
			return strconv.FormatFloat(short, 'g', -1, 32)
		}
	}
	return strconv.FormatFloat(value, 'g', -1, 32)
}
