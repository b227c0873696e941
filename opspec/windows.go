package opspec

import (
	"slices"

	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// maxWindow bounds each stride, dilation, padding and kernel length, so that their products stay small.
const maxWindow = 1 << 20

// spatial reads a list that has an entry for each spatial axis or, for padding, maybe two.
func (c *call) spatial(key string, usual int) []int {
	axes := max(c.x[0].Rank()-2, 0)
	list := c.integers(key, usual, slices.Repeat([]int{usual}, axes)...)
	if slices.ContainsFunc(list, func(n int) bool { return n > maxWindow }) {
		c.refuse(key, "%s is past the limit of %d", key, maxWindow)
	}
	if axes > 0 && (key != "padding" || len(list) != 2*axes) {
		c.counted(key, list, axes)
	}
	return list
}

func (c *call) paddingMode() ops.Padding {
	modes := []ops.Padding{ops.PadExplicit, ops.PadSameLower, ops.PadSameUpper}
	return modes[c.numbered("padding_mode", "default_", "same_lower", "same_upper")]
}

// padded takes the padding at both ends of each axis, or at all the starts and then at all the ends.
func padded(w ops.Window, padding []int) ops.Window {
	if axes := len(w.Strides); w.Padding == ops.PadExplicit && len(padding) >= axes {
		w.Before, w.After = padding[:axes], padding[len(padding)-axes:]
	}
	return w
}

func convolution(c *call) *te.Tensor {
	padding := c.spatial("padding", 0)
	w := ops.Window{Strides: c.spatial("stride", 1), Dilations: c.spatial("dilation", 1)}
	groups := c.integer("group", 1, 1)
	if w.Padding = c.paddingMode(); c.err != nil {
		return nil
	}
	return ops.Conv(c.x[0], c.x[1], ops.ConvOptions{Window: padded(w, padding), Groups: groups})
}

func convolutionBackwards(c *call) *te.Tensor {
	padding := c.spatial("padding", 0)
	w := ops.Window{Strides: c.spatial("stride", 1), Dilations: c.spatial("dilation", 1), Padding: c.paddingMode()}
	o := ops.ConvOptions{Window: padded(w, padding), Groups: c.integer("group", 1, 1)}
	if c.err != nil {
		return nil
	}
	return ops.ConvTranspose(c.x[0], c.x[1], ops.ConvTransposeOptions{ConvOptions: o})
}

func pooling(c *call) *te.Tensor {
	modes := []string{"average", "max", "lpnorm"}
	x, mode := c.x[0], modes[c.choice("mode", modes...)]
	c.print("mode", mode)
	padding := c.spatial("padding", 0)
	w := ops.Window{Padding: c.paddingMode(), Strides: c.spatial("stride", 1)}
	kernel := c.spatial("lengths", 1)
	w.Dilations, w.Ceil = c.spatial("dilations", 1), c.flag("ceil_mode")
	countPadding, order, isGlobal := c.flag("count_include_pad"), c.integer("lp_order", 1, 2), c.flag("dyn_global")
	if w = padded(w, padding); isGlobal && x.Rank() > 2 {
		w, kernel = ops.Window{}, lensOf(x)[2:]
	}
	switch {
	case c.err != nil:
		return nil
	case mode == "max":
		return ops.MaxPool(x, kernel, w)
	case mode == "lpnorm":
		return ops.NormPool(x, order, kernel, w)
	}
	return ops.AveragePool(x, kernel, ops.AveragePoolOptions{Window: w, CountPadding: countPadding})
}
