package cpu

import (
	"encoding/binary"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// product is a contraction whose operands are fit for register tiles. A's elements are broadcast, one row pointer
// for each row of a tile, and B's are loaded as vectors.
type product struct {
	*family.Contraction
	original *family.Contraction // before any operand was copied
	lowerer  *Lowerer
	tiling   schedule.Schedule
	element  ndarray.DType
	lanes    int
	m, n     *ir.Expr
	packed   *panels    // nil if B is read where it is
	zeros    *ir.Tensor // what a row of A's padding points to

	needsTap *ir.Expr // in terms of the outer axes of K

	// dot, if set, takes a word of each operand at each step along K. So does tileDot, on AMX's tiles.
	dot, tileDot *target.Dot
	// wordsOfA, if set, is the tensor that has A's bytes.
	wordsOfA *ir.Tensor
	// decoding is set if packed holds codes. A task that is staged decodes them into its own memory first.
	decoding *decoding
	staged   bool
	// isByLines says that its rows are channels, far apart in the result. Each tile of them then goes along a whole line.
	isByLines bool
	// isLocal says that its results stay in the task's own memory.
	isLocal bool
}

func (l *Lowerer) asProduct(t *ir.Tensor) *product {
	c := family.AsTiled(t)
	if c == nil || c.IsThinWindow() || isFewDots(c) {
		return nil
	}
	if c.SuitsLines(l.fn) && l.dotFor(c) == nil {
		p := l.newProduct(c.ByLines())
		p.isByLines = true
		return p
	}
	return l.newProduct(c.ByImages(l.fn))
}

func (l *Lowerer) newProduct(c *family.Contraction) *product {
	p := &product{lowerer: l, Contraction: c, original: c, element: ir.Arithmetic(c.Sum.Type), m: family.Size(c.M), n: family.Size(c.N), dot: l.dotFor(c)}
	p.lanes = l.cpu.Lanes * 4 / p.element.Size()
	if p.dot != nil {
		if l.fillsTiles(c, p.dot) {
			p.tileDot = l.cpu.TileDot(p.dot.B)
		}
		p.groupTerms()
	} else {
		p.arrangeElements()
	}
	if !p.A.Guard.Is(1) {
		p.zeros = p.paddingRow()
	}
	p.needsTap = p.tapsThatMatter()
	return p
}

// arrangeElements prepares the operands for one multiplication in each lane.
func (p *product) arrangeElements() {
	if p.needsCopyOfA() {
		p.Contraction = p.Gathered(len(p.Slides()) == 0 || p.lowerer.typical(family.Size(p.Channels())) >= shortestRun)
	}
	if p.decoding = p.newDecoding(); p.decoding != nil {
		p.packed = p.decoding.codes
	} else if !p.readsBInPlace() {
		p.packed = p.pack(-1, packing{steps: p.K, value: ir.Cast(p.element, p.B.Value())})
	}
}

// shortestRun is the fewest consecutive steps along K that are worth setting up row pointers for.
const shortestRun = 8

func (p *product) inner() *ir.Expr { return p.K[len(p.K)-1] }

func (p *product) needsCopyOfA() bool {
	inner, address := p.inner(), p.A.Address()
	alongK, _ := ir.Separate(address, p.K...)
	consecutive := family.Stride(address, inner).Is(1)
	switch {
	case p.A.Load.Type != p.element, p.A.Decoded != nil, alongK.Uses(p.M...), alongK.Uses(p.Batch...):
		return true
	case !p.A.Guard.Is(1):
		return p.A.Guard.Uses(inner) || !consecutive || inner.Extent.HasSize() || inner.Extent.Min < shortestRun
	}
	// Rows that stride through memory are worth straightening if several tiles will read them.
	channels, typical := p.Channels(), p.lowerer.typical
	strided := len(channels) > 0 && !slices.ContainsFunc(channels, func(v *ir.Expr) bool { return family.Stride(address, v).Is(1) })
	return strided && typical(family.Size(channels)) >= 2*shortestRun && typical(p.n) > 4*panel && typical(p.m) >= shortestRun
}

// readsBInPlace reports whether B's rows are vectors already, and too small or too seldom read to repay packing.
func (p *product) readsBInPlace() bool {
	const small = 64 << 10
	return p.hasVectorsOfB() && !p.n.HasSize() &&
		(p.lowerer.typical(p.m) <= mostInPlace || p.depth()*p.lowerer.typical(p.n)*p.element.Size() <= small)
}

func (p *product) hasVectorsOfB() bool {
	return p.dot == nil && !p.B.IsConstant() && p.B.Value() == p.B.Load && p.B.Load.Type == p.element &&
		family.IsConsecutive(p.B.Address(), p.N)
}

func (p *product) depth() int { return p.lowerer.typical(family.Size(p.K)) }

// tapsThatMatter returns whether a tap meets anything but padding. Most do not where a symbolic image turns out one pixel high or wide.
func (p *product) tapsThatMatter() *ir.Expr {
	c, matters := p.original, ir.Bool(true)
	if p.dot != nil || !c.IsPlain() {
		return matters
	}
	for _, slide := range c.Slides() {
		others := func(v *ir.Expr) bool { return v != slide.Position && v != slide.Tap }
		for _, inside := range ir.Conjuncts(c.A.Guard) {
			if slide.Position.Extent.HasSize() && slide.Tap != p.inner() && !slices.ContainsFunc(inside.Free(), others) && !inside.HasLoad() {
				atFirst := ir.Substitute(inside, ir.Bindings{slide.Position: ir.Int(0)})
				matters = ir.And(matters, ir.Or(ir.Lt(ir.Int(1), slide.Position.Extent), atFirst))
			}
		}
	}
	if matters.Is(1) || !p.lowerer.hasFiniteWeights(c) {
		return ir.Bool(true)
	}
	return matters
}

// hasFiniteWeights reports whether B is known to have no NaN and no infinity, which would make NaN of a zero.
func (l *Lowerer) hasFiniteWeights(c *family.Contraction) bool {
	weights := c.B.Load.Tensor
	if weights.Kind != ir.Constant || weights.Type != ndarray.Float32 || c.B.Value() != c.B.Load {
		return false
	}
	if _, isKnown := l.finite[weights]; !isKnown {
		l.finite[weights] = areFinite(weights.Data)
	}
	return l.finite[weights]
}

func areFinite(singles []byte) bool {
	const exponent = 0xff << 23
	for word := range slices.Chunk(singles, ndarray.Float32.Size()) {
		if binary.LittleEndian.Uint32(word)&exponent == exponent {
			return false
		}
	}
	return true
}
