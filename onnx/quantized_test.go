package onnx_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/onnx"
)

const typeInt8, typeFloat8, typeUint4, typeInt4, typeInt2 = 3, 17, 21, 22, 26

// blank is an initializer that holds the given number of bytes, all zero.
func blank(name string, dtype, size int, shape ...int) fields {
	return initializer(name, dtype, shape, nested(9, make([]byte, size)))
}

func blankFloats(name string, shape ...int) fields {
	count := 1
	for _, extent := range shape {
		count *= extent
	}
	return blank(name, typeFloat, 4*count, shape...)
}

// quantisedModel has the input x [2, 40], and a node y among the given parts.
func quantisedModel(parts ...fields) []byte {
	return model(25, input("x", typeFloat, "2 40"), output("y"), slices.Concat(parts...))
}

// nbits multiplies x by three rows of two blocks.
func nbits(line string, parts ...fields) []byte {
	sizes := slices.Concat(intAttribute("N", 3), intAttribute("K", 40), intAttribute("block_size", 32))
	return quantisedModel(node(line, sizes), slices.Concat(parts...))
}

// blankWeights holds models whose weights and scales are all zero, so that y is zeros of shape [2, 40] or [2, 3].
func blankWeights() map[string][]byte {
	blocks := slices.Concat(intAttribute("axis", 1), intAttribute("block_size", 16))
	roundTrip := func(dtype, size int) []byte {
		return quantisedModel(blankFloats("s", 2, 3), blank("z", dtype, size, 2, 3),
			node("q = QuantizeLinear x s z", blocks), node("y = DequantizeLinear q s z", blocks))
	}
	return map[string][]byte{
		"int8": roundTrip(typeInt8, 6), "float8": roundTrip(typeFloat8, 6), "int4": roundTrip(typeInt4, 3), "int2": roundTrip(typeInt2, 2),
		"listed": quantisedModel(initializer("w", typeUint4, []int{1}, integers(5, 0)), blankFloats("s"),
			node("v = DequantizeLinear w s"), node("y = Mul x v")),
		"nbits": nbits("y = com.microsoft.MatMulNBits x w s", blank("w", typeUint8, 96, 3, 2, 16), blankFloats("s", 3, 2)),
	}
}

func TestScalesOfZeroGiveZeros(t *testing.T) {
	var trials []trial
	for name, data := range blankWeights() {
		fn := read(t, data)
		width, _ := fn.Outputs()[0].Dim(1).Int()
		trials = append(trials, trial{
			name: name, fn: fn, inputs: arrays{"x": array(t, make([]float32, 80), 2, 40)}, outputs: arrays{"y": array(t, make([]float32, 2*width), 2, width)},
		})
	}
	runEverywhere(t, trials...)
}

func TestPackedWeightsStayPacked(t *testing.T) {
	for _, c := range []struct {
		model []byte
		bytes int
	}{
		{blankWeights()["nbits"], 96 + 24},
		{quantisedModel(blank("w", typeInt4, 60, 3, 40), blank("s", typeFloat16, 6, 3), node("y = DequantizeLinear w s", intAttribute("axis", 0))), 60 + 6},
		{quantisedModel(blank("w", typeInt2, 9, 5, 7), blankFloats("s", 7), node("y = DequantizeLinear w s")), 9 + 28},
	} {
		fn, err := (*ir.Handle)(read(t, c.model)).Func()
		require.NoError(t, err)
		stored := 0
		for _, tensor := range ir.Sorted(fn.Outputs...) {
			stored += len(tensor.Data)
		}
		assert.Equal(t, c.bytes, stored)
	}
}

// badQuantisedModels maps the words of a refusal to its model.
func badQuantisedModels() map[string][]byte {
	const matMulNBits = "y = com.microsoft.MatMulNBits x w s"
	dequantize := func(parts ...fields) []byte {
		return quantisedModel(node("y = DequantizeLinear w s z"), slices.Concat(parts...))
	}
	nibbles, zero, packed := blank("w", typeInt4, 8, 3, 5), blank("z", typeInt4, 1), blank("w", typeUint8, 96, 3, 2, 16)
	product := func(zero fields) []byte {
		return quantisedModel(blank("a", typeUint8, 6, 2, 3), blank("b", typeInt8, 12, 3, 4), zero,
			nested(1, texts(1, "a", "b", "", "z"), texts(2, "y"), texts(4, "MatMulInteger")))
	}
	return map[string][]byte{
		"int4[3 5] takes 8 bytes, but it holds 7":             dequantize(blank("w", typeInt4, 7, 3, 5), blankFloats("s"), zero),
		"int4[3] takes 2 bytes, but it holds 3":               dequantize(initializer("w", typeInt4, []int{3}, integers(5, 1, 2, 3)), blankFloats("s"), zero),
		"is not possible":                                     dequantize(blank("w", typeInt4, 1, 1<<31, 1<<31), blankFloats("s"), zero),
		"the scale has shape [4], but axis 1 of [3, 5] needs": dequantize(nibbles, blankFloats("s", 4), blank("z", typeInt4, 2, 4)),
		"the scale has shape [3, 5], want one element":        dequantize(nibbles, blankFloats("s", 3, 5), blank("z", typeInt4, 8, 3, 5)),
		"the scale has shape [5], but the zero point []":      dequantize(nibbles, blankFloats("s", 5), zero),
		"the scale and the zero point differ":                 dequantize(nibbles, blankFloats("s"), blank("z", typeInt4, 3, 5)),
		"the scale is int8, want a floating-point type":       dequantize(nibbles, blank("s", typeInt8, 1), zero),
		`the zero point "z" is int8, but the codes are int4`:  dequantize(nibbles, blankFloats("s"), blank("z", typeInt8, 1)),
		"blocks of 16 along axis 1 of [2, 40] need [2, 3]": quantisedModel(blankFloats("s", 2, 2),
			node("y = QuantizeLinear x s", intAttribute("block_size", 16))),
		"Add: unsupported type int4":                            quantisedModel(nibbles, node("y = Add w w")),
		`"z" has shape [3], which does not fit codes`:           product(blank("z", typeInt8, 3, 3)),
		`"z" has shape [3, 1], which does not fit codes`:        product(blank("z", typeInt8, 3, 3, 1)),
		`the zero point "z" is uint8, but the codes are int8`:   product(blank("z", typeUint8, 1)),
		"uint8[3 2 16] takes 96 bytes, but it holds 95":         nbits(matMulNBits, blank("w", typeUint8, 95, 3, 2, 16), blankFloats("s", 6)),
		"[3, 1, 16], but the attributes make its bytes [3, 32]": nbits(matMulNBits, blank("w", typeUint8, 48, 3, 1, 16), blankFloats("s", 6)),
		"[2, 3], but the attributes make its scales [3, 2]":     nbits(matMulNBits, packed, blankFloats("s", 2, 3)),
		`the scales "s" are float16 and the input is float32`:   nbits(matMulNBits, packed, blank("s", typeFloat16, 12, 6)),
		"make its packed zero points [3, 1]":                    nbits(matMulNBits+" z", packed, blankFloats("s", 6), blank("z", typeUint8, 6, 6)),
		"make its bytes [60]": quantisedModel(blank("w", typeUint8, 59, 59), blankFloats("s", 4), node("y = com.microsoft.MatMulBnb4 x w s",
			intAttribute("N", 3), intAttribute("K", 40), intAttribute("block_size", 32), intAttribute("quant_type", 1))),
		"the scale has shape [3, 5], but blocks of 32": quantisedModel(blank("w", typeUint8, 96, 3, 32), blankFloats("s", 3, 5), intList("i", 0),
			node("y = com.microsoft.GatherBlockQuantized w i s", intAttribute("block_size", 32))),
		`"s" has shape [2], want one element`: quantisedModel(blank("a", typeUint8, 4, 2, 2), blankFloats("s", 2), blank("z", typeUint8, 2, 2),
			node("y = com.microsoft.QLinearSigmoid a s z s z")),
		"shape [32] takes 18 bytes, but there are 17": model(29, output("y"), blank("w", typeUint8, 17, 17), node("y = DequantizePacked w",
			attribute("format", 3, texts(4, "gguf:q4_0")), intsAttribute("shape", 32), intAttribute("output_dtype", typeFloat))),
	}
}

func TestBadQuantisedModelsNameTheirNode(t *testing.T) {
	for words, data := range badQuantisedModels() {
		_, err := onnx.Read(bytes.NewReader(data))
		assert.ErrorContains(t, err, words)
		assert.ErrorContains(t, err, `node "y"`, words)
	}
}

func TestNarrowTypesDoNotLeaveAModel(t *testing.T) {
	_, err := onnx.Read(bytes.NewReader(quantisedModel(node("y = Cast x", intAttribute("to", typeFloat8)))))
	require.ErrorContains(t, err, `output "y": unsupported type float8e4m3fn`)
}
