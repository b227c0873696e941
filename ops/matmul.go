package ops

import (
	"slices"
	"strings"

	"github.com/trivet/trivet/te"
)

// MatMul multiplies [..., M, K] by [..., K, N], broadcasting the leading axes. As in NumPy, an operand with one
// axis is a vector, and its M or N is left out of the result.
func MatMul(x, y *te.Tensor) *te.Tensor {
	b := begin("MatMul", x, y)
	if !b.minRank(x, 1, "the left operand") || !b.minRank(y, 1, "the right operand") || !b.sameType(x, y) {
		return b.failed()
	}
	xs, ys := x.Shape(), y.Shape()
	xBatch, yBatch := xs[:max(len(xs)-2, 0)], ys[:max(len(ys)-2, 0)]
	m, n := xs[len(xBatch):len(xs)-1], ys[len(yBatch)+1:]
	depth := b.equal(xs[len(xs)-1], ys[len(yBatch)], "the inner extents")
	batch := b.broadcast(xBatch, yBatch)
	return b.compute(slices.Concat(batch, m, n), func(index []te.Expr) te.Expr {
		outer, row, column := index[:len(batch)], index[len(batch):len(batch)+len(m)], index[len(batch)+len(m):]
		return te.Sum(te.Shape{depth}, func(k []te.Expr) te.Expr {
			return x.At(slices.Concat(stretched(outer, batch, xBatch), row, k)...).
				Mul(y.At(slices.Concat(stretched(outer, batch, yBatch), k, column)...))
		})
	})
}

// label names an axis in an Einsum equation: a letter, or −n for the nth last axis under the ellipsis.
type label int

// term is an operand with a label for each axis.
type term struct {
	tensor *te.Tensor
	labels []label
}

// Einsum sums products as an equation in NumPy's notation says, such as "bhqd,bhkd->bhqk". More than two
// operands are contracted in pairs, from left to right.
func Einsum(equation string, operands ...*te.Tensor) *te.Tensor {
	b := begin("Einsum", operands...)
	terms, result := b.parseEquation(equation, operands)
	if !b.ok() {
		return b.failed()
	}
	for len(terms) > 2 {
		needed := slices.Clone(result)
		for _, t := range terms[2:] {
			needed = append(needed, t.labels...)
		}
		kept := slices.DeleteFunc(labelsOf(terms[:2]), func(l label) bool { return !slices.Contains(needed, l) })
		terms[1] = term{b.contract(terms[:2], kept), kept}
		terms = terms[1:]
	}
	return b.contract(terms, result)
}

func (b *builder) parseEquation(equation string, operands []*te.Tensor) (terms []term, result []label) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts := strings.Split(left, ",")
	if !b.check(len(texts) == len(operands), "%q has %d terms for %d operands", equation, len(texts), len(operands)) {
		return nil, nil
	}
	ellipsis, uses := 0, map[label]int{}
	for i, x := range operands {
		covered := max(x.Rank()-len(strings.Replace(texts[i], "...", "", 1)), 0)
		labels := b.parseTerm(texts[i], covered)
		b.check(len(labels) == x.Rank(), "term %q does not fit shape %v", texts[i], x.Shape())
		b.sameType(operands[0], x)
		terms, ellipsis = append(terms, term{x, labels}), max(ellipsis, covered)
		for _, l := range labels {
			uses[l]++
		}
	}
	if !explicit {
		result = slices.DeleteFunc(labelsOf(terms), func(l label) bool { return l > 0 && uses[l] > 1 })
		slices.Sort(result)
		return terms, result
	}
	result = b.parseTerm(right, ellipsis)
	for i, l := range result {
		b.check(uses[l] > 0 && slices.Index(result, l) == i, "the result of %q has a new or repeated letter", equation)
	}
	return terms, result
}

func (b *builder) parseTerm(text string, ellipsis int) []label {
	var labels []label
	letters := func(text string) {
		for _, c := range text {
			b.check('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z', "%q in the equation is not a letter", c)
			labels = append(labels, label(c))
		}
	}
	before, after, found := strings.Cut(text, "...")
	letters(before)
	for n := ellipsis; found && n > 0; n-- {
		labels = append(labels, label(-n))
	}
	letters(after)
	return labels
}

// labelsOf lists each label once, in order of appearance.
func labelsOf(terms []term) []label {
	var labels []label
	for _, t := range terms {
		for _, l := range t.labels {
			if !slices.Contains(labels, l) {
				labels = append(labels, l)
			}
		}
	}
	return labels
}

// contract multiplies terms and sums over each label that result lacks.
func (b *builder) contract(terms []term, result []label) *te.Tensor {
	summed := slices.DeleteFunc(labelsOf(terms), func(l label) bool { return slices.Contains(result, l) })
	labels := slices.Concat(result, summed)
	extents := slices.Repeat(te.Shape{one}, len(labels))
	for _, t := range terms {
		for axis := 0; axis < len(t.labels) && b.ok(); axis++ {
			i := slices.Index(labels, t.labels[axis])
			extents[i] = b.broadcast(extents[i:i+1], te.Shape{t.tensor.Dim(axis)})[0]
		}
	}
	element := func(t term, index []te.Expr) te.Expr {
		source, shape := make([]te.Expr, len(t.labels)), make(te.Shape, len(t.labels))
		for axis, l := range t.labels {
			i := slices.Index(labels, l)
			source[axis], shape[axis] = index[i], extents[i]
		}
		return t.tensor.At(stretched(source, shape, t.tensor.Shape())...)
	}
	multiply := func(index []te.Expr) te.Expr {
		if len(terms) == 1 {
			return element(terms[0], index)
		}
		return element(terms[0], index).Mul(element(terms[1], index))
	}
	contracted := b.compute(extents[:len(result)], func(index []te.Expr) te.Expr {
		if len(summed) == 0 {
			return multiply(index)
		}
		return te.Sum(extents[len(result):], func(k []te.Expr) te.Expr { return multiply(slices.Concat(index, k)) })
	})
	b.adopt(contracted.Err())
	return contracted
}
