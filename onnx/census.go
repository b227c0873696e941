package onnx

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/onnx/internal/proto"
)

// maxNodes bounds a model with its function calls inlined. Large language models have some tens of thousands.
const maxNodes = 1 << 18

// The peak memory that a node takes to import and compile, measured on long chains of one kind.
const (
	bytesPerNode    = 12 << 10
	bytesPerKernel  = 256 << 10 // more, for one that cannot be fused
	bytesPerProduct = 512 << 10
)

var productOperators = []string{
	"Attention", "Conv", "ConvTranspose", "DeformConv", "Einsum", "Gemm", "MatMul",
	"GRU", "LSTM", "RNN", "DynamicQuantizeLSTM",
	"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul",
	"DynamicQuantizeMatMul", "MatMulBnb4", "MatMulIntegerToFloat", "MatMulNBits", "QAttention", "QGemm",
	"FusedConv", "FusedGemm", "FusedMatMul", "GroupQueryAttention", "MultiHeadAttention",
}

// census counts the nodes of a graph, with its functions inlined.
type census struct{ nodes, kernels, products int }

func (c *census) add(other census) {
	c.nodes, c.kernels, c.products = c.nodes+other.nodes, c.kernels+other.kernels, c.products+other.products
}

// takeCensus refuses a model that is too large, or that inlining would blow up, before any of it is converted.
func takeCensus(graph *proto.Graph, functions map[proto.OperatorID]*proto.Function) (census, error) {
	e := expansion{functions: functions, counted: map[*proto.Function]census{}}
	c := e.count(graph.Nodes, 0)
	if e.err != nil {
		return c, e.err
	}
	if err := hostmem.Check(c.nodes*bytesPerNode + c.kernels*bytesPerKernel + c.products*bytesPerProduct); err != nil {
		return c, fmt.Errorf("its %d nodes need more memory to compile: %w", c.nodes, err)
	}
	return c, nil
}

type expansion struct {
	functions map[proto.OperatorID]*proto.Function
	counted   map[*proto.Function]census
	err       error
}

func (e *expansion) count(nodes []*proto.Node, depth int) (total census) {
	if depth > proto.MaxNesting {
		e.err = fmt.Errorf("its functions call themselves, or nest more than %d deep", proto.MaxNesting)
	}
	for _, n := range nodes {
		if e.err != nil {
			break
		}
		total.add(censusOf(n.Operator.Name))
		for _, a := range n.Attributes {
			if a.Graph != nil {
				total.add(e.count(a.Graph.Nodes, depth+1))
			}
		}
		fn := e.functions[n.Operator]
		if _, counted := e.counted[fn]; fn != nil && !counted {
			e.counted[fn] = e.count(fn.Nodes, depth+1)
		}
		if total.add(e.counted[fn]); total.nodes > maxNodes && e.err == nil {
			e.err = fmt.Errorf("it has more than %d nodes, with its functions inlined", maxNodes)
		}
	}
	return total
}

func censusOf(name string) census {
	if slices.Contains(productOperators, name) {
		return census{nodes: 1, products: 1}
	}
	for _, family := range []map[string]operator{reductionOperators, windowOperators, normOperators, imageOperators, signalOperators, quantizedLayerOperators, fusedOperators} {
		if _, ok := family[name]; ok {
			return census{nodes: 1, kernels: 1}
		}
	}
	return census{nodes: 1}
}
