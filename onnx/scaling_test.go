package onnx_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/onnx"
)

// growingGraph is a block of nodes to be repeated. In its lines, "in" is the result of the block before, "out" its
// own, and other names that end in # belong to the block.
type growingGraph struct {
	name, shape string
	constants   func(block int) fields
	lines       []string
}

func weights(name string, shape ...int) fields {
	size := 4
	for _, extent := range shape {
		size *= extent
	}
	return initializer(name, typeFloat, shape, nested(9, bytes.Repeat([]byte{0x3c}, size)))
}

var growingGraphs = []growingGraph{
	{"maps", "n 64", func(int) fields { return nil }, []string{"a# = Tanh in", "b# = Mul a# in", "out = Add b# v0"}},
	{"views", "n 8 6", func(i int) fields { return intList(fmt.Sprint("shape", i), 0, 8, 6) }, []string{
		"a# = Transpose in", "b# = Flatten a#", "out = Reshape b# shape#",
	}},
	{"convolutions", "n 16 h w", func(i int) fields { return weights(fmt.Sprint("w", i), 16, 16, 3, 3) }, []string{
		"a# = Conv in w#", "b# = Relu a#", "out = Add b# in",
	}},
	{"transformer", "n length 32", func(i int) fields {
		return slices.Concat(weights(fmt.Sprint("w", i), 32, 32), weights(fmt.Sprint("scale", i), 32))
	}, []string{
		"shape# = Shape in", "a# = MatMul in w#", "q# = Reshape a# shape#", "k# = Transpose in", "scores# = MatMul q# k#",
		"odds# = Softmax scores#", "b# = MatMul odds# in", "c# = Add b# in", "out = LayerNormalization c# scale#",
	}},
}

func (g growingGraph) model(nodes int) []byte {
	blocks := nodes / len(g.lines)
	graph := slices.Concat(input("v0", typeFloat, g.shape), output(fmt.Sprint("v", blocks)))
	for i := range blocks {
		graph = append(graph, g.constants(i)...)
		for _, line := range g.lines {
			words := strings.Fields(strings.ReplaceAll(line, "#", strconv.Itoa(i)))
			for at, word := range words {
				if step, ok := map[string]int{"in": 0, "out": 1}[word]; ok {
					words[at] = fmt.Sprint("v", i+step)
				}
			}
			var attributes fields
			switch words[2] {
			case "Conv":
				attributes = intsAttribute("pads", 1, 1, 1, 1)
			case "Transpose":
				attributes = intsAttribute("perm", 0, 2, 1)
			}
			graph = append(graph, node(strings.Join(words, " "), attributes)...)
		}
	}
	return model(18, graph)
}

// BenchmarkScaling imports and compiles graphs of 1,000 and 10,000 nodes. The toolchain's cache is warm, since its
// time goes by the number of distinct kernels, which would flatter the ratio.
func BenchmarkScaling(b *testing.B) {
	for _, g := range growingGraphs {
		b.Run(g.name, func(b *testing.B) {
			small, large := g.model(1000), g.model(10000)
			build := func(data []byte) float64 {
				start := time.Now()
				module, err := compiler.Build(b.Context(), compiler.Options{Targets: []string{*onnx.Target}}, read(b, data))
				require.NoError(b, err)
				require.NoError(b, module.Close())
				return time.Since(start).Seconds()
			}
			bestSmall, bestLarge := min(build(small), build(small)), build(large)
			for b.Loop() {
				bestSmall, bestLarge = min(bestSmall, build(small)), min(bestLarge, build(large))
			}
			b.ReportMetric(bestSmall, "s/1k-nodes")
			b.ReportMetric(bestLarge, "s/10k-nodes")
			b.ReportMetric(bestLarge/bestSmall, "ratio")
		})
	}
}

// BenchmarkImportMemory reports all that an import allocates, which bounds its peak, over the size of the file.
// It uses each model in $TRIVET_MODELS too.
func BenchmarkImportMemory(b *testing.B) {
	const width = 1024
	wide := growingGraph{"", "n 1024", func(i int) fields { return weights(fmt.Sprint("w", i), width, width) }, []string{"out = MatMul in w#"}}
	paths := []string{filepath.Join(b.TempDir(), "matmuls.onnx")}
	require.NoError(b, os.WriteFile(paths[0], wide.model(24), 0o644))
	if folder := os.Getenv("TRIVET_MODELS"); folder != "" {
		published, err := filepath.Glob(filepath.Join(folder, "*.onnx"))
		require.NoError(b, err)
		paths = append(paths, published...)
	}
	for _, path := range paths {
		b.Run(filepath.Base(path), func(b *testing.B) {
			info, err := os.Stat(path)
			require.NoError(b, err)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for b.Loop() {
				_, err := onnx.ReadFile(path)
				require.NoError(b, err)
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N)/float64(info.Size()), "allocated/size")
		})
	}
}
