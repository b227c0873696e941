"""Quantised operators in the forms that ONNX's own tests leave out.

The outputs are ONNX Runtime's, or for what it lacks those of ONNX's reference evaluator, whose 8-bit floats are
ml_dtypes'. Weights that meet uint8 have 7 bits, since without VNNI ONNX Runtime's sums saturate.
"""

import itertools
import pathlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import cases
import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Array = NDArray[Any]
MICROSOFT = "com.microsoft"
BYTES = (np.uint8, np.int8)
FLOAT8 = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz)
random = np.random.default_rng(1)


@dataclass
class Fed:
    """An input of the graph. Any other array is a constant."""

    value: Array


Operand = Fed | Array | str | None


@dataclass
class Graph:
    """Nodes whose last gives the outputs."""

    name: str
    opset: int = 21
    by_reference: bool = False
    tolerance: float = 1e-5
    nodes: list[NodeProto] = field(default_factory=list)
    fed: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)

    def then(self, operator: str, *operands: Operand, outputs: int = 1, **attributes: object) -> "Graph":
        """Adds a node. The operand "last" is the first output of the node before."""
        domain, _, operator = operator.replace("ms.", f"{MICROSOFT}.").rpartition(".")
        names = [self.name_of(operand) for operand in operands]
        results = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, domain=domain, **attributes))
        return self

    def name_of(self, operand: Operand) -> str:
        if operand is None:
            return ""
        if isinstance(operand, str):
            return self.nodes[-1].output[0]
        name = f"x{len(self.fed) + len(self.constants)}"
        if isinstance(operand, Fed):
            self.fed[name] = operand.value
        else:
            self.constants[name] = operand
        return name

    def model(self) -> ModelProto:
        inputs = [helper.make_tensor_value_info(name, type_of(x.dtype), x.shape) for name, x in self.fed.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.nodes[-1].output]
        constants = [numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1), helper.make_opsetid("unused", 9)]
        return helper.make_model(helper.make_graph(self.nodes, self.name, inputs, outputs, constants), opset_imports=opsets, ir_version=10)

    def write(self, folder: pathlib.Path) -> None:
        model, inputs = self.model(), list(self.fed.values())
        if self.by_reference:
            outputs = ReferenceEvaluator(model).run(None, self.fed)
        else:
            [(_, outputs)] = cases.run_onnxruntime(model, [inputs])
        for info, y in zip(model.graph.output, outputs, strict=True):
            info.CopyFrom(helper.make_tensor_value_info(info.name, type_of(y.dtype), y.shape))
        cases.write_case(folder, model, [(inputs, outputs)], of_largest=self.tolerance)


def type_of(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def noise(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    return np.asarray(random.standard_normal(shape)).astype(dtype)


def codes(dtype: DTypeLike, *shape: int) -> Array:
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def weights(dtype: DTypeLike, *shape: int) -> Array:
    return np.asarray(codes(dtype, *shape) // 2).astype(dtype)


def scales(*shape: int, near: float = 0.02, dtype: DTypeLike = np.float32) -> Array:
    return np.asarray(random.uniform(near / 2, near * 2, shape)).astype(dtype)


def parameters(dtype: DTypeLike, near: float = 0.02) -> tuple[Array, Array]:
    """A scale, and a zero point near the middle of the range."""
    return scales(near=near), np.array(np.iinfo(dtype).min + random.integers(100, 156), dtype)


def activation(dtype: DTypeLike, *shape: int) -> tuple[Fed, Array, Array]:
    return Fed(codes(dtype, *shape)), *parameters(dtype)


def round_trips() -> Iterator[Graph]:
    granularities: Sequence[tuple[tuple[int, ...], dict[str, int]]] = [
        ((), {}),
        ((37,), {"axis": -1}),
        ((3, 5, 3), {"axis": 2, "block_size": 16}),
        ((3, 3, 37), {"block_size": 2}),
    ]
    integers = [*BYTES, np.uint16, np.int16, ml_dtypes.uint4, ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.int2]
    for dtype, (shape, attributes) in itertools.product(integers, granularities):
        scale, zero = scales(*shape, near=0.2), codes(dtype, *shape)
        scale.flat[1:2] = 0
        graph = Graph("round_trip", 25, by_reference=ml_dtypes.iinfo(dtype).bits == 2, tolerance=0)
        graph.then("QuantizeLinear", Fed(noise(3, 5, 37)), scale, zero, **attributes)
        yield graph.then("DequantizeLinear", "last", scale, zero, **attributes)
    for dtype, width in itertools.product([ml_dtypes.uint4, ml_dtypes.int4], [34, 35]):
        graph = Graph("stored_nibbles", tolerance=0).then("Transpose", codes(dtype, 5, width))
        yield graph.then("DequantizeLinear", "last", Fed(scales(3, 5, dtype=np.float16)), axis=0, block_size=16)
    for dtype in [np.uint8, np.int16]:
        yield Graph("early").then("ms.QuantizeLinear", Fed(noise(3, 19)), scales(19), codes(dtype, 19), axis=1)
        yield Graph("early").then("ms.DequantizeLinear", *activation(dtype, 3, 19))
    for x in [noise(3, 7, 65), np.abs(noise(70)), -np.abs(noise(2, 33)), np.zeros(9, np.float32), noise(2, 150, 257), noise()]:
        yield Graph("dynamic", tolerance=1e-7).then("DynamicQuantizeLinear", Fed(x), outputs=3)


def float8() -> Iterator[Graph]:
    for dtype, saturate in itertools.product(FLOAT8, [0, 1]):
        every = np.arange(256, dtype=np.uint8).view(dtype)
        values = np.sort(every.astype(np.float32)[np.isfinite(every)])
        ties = (values[1:] + values[:-1]) / 2
        extremes = np.array([np.inf, -np.inf, np.nan, 1e30], np.float32)
        x = np.concatenate([values, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf), extremes])
        graph = Graph("float8_cast", 24, by_reference=True, tolerance=0).then("Cast", Fed(x), to=type_of(dtype), saturate=saturate)
        yield graph.then("Cast", "last", to=TensorProto.FLOAT)
        scale, zero = scales(7), np.zeros(7, dtype)
        graph = Graph("float8_round_trip", by_reference=True, tolerance=0)
        graph.then("QuantizeLinear", Fed(noise(5, 7, 9) * 9), scale, zero, saturate=saturate)
        yield graph.then("DequantizeLinear", "last", scale, zero)
        if saturate:
            yield Graph("float8_stored", by_reference=True, tolerance=0).then("DequantizeLinear", every, Fed(scales()))


def products() -> Iterator[Graph]:
    for a, b in [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]:
        for columns in [(), (21,)]:
            x, x_scale, x_zero = activation(a, 2, 5, 35)
            w, w_scale, w_zero = weights(b, 35, 21), scales(*columns), weights(b, *columns)
            yield Graph("product").then("MatMulInteger", x, w, x_zero, w_zero)
            yield Graph("product").then("QLinearMatMul", x, x_scale, x_zero, w, w_scale, w_zero, *parameters(a, 0.3))
            yield Graph("product").then("ms.MatMulIntegerToFloat", x, w, x_scale, w_scale, x_zero, w_zero, noise(21))
            yield Graph("product").then("ms.DynamicQuantizeMatMul", Fed(noise(2, 5, 35)), w, w_scale, w_zero, noise(21))
        for transposed, to_codes in itertools.product([0, 1], repeat=2):
            x_shape, w_shape = ((35, 5), (21, 35)) if transposed else ((5, 35), (35, 21))
            operands = *activation(a, *x_shape), weights(b, *w_shape), scales(21), weights(b, 21), codes(np.int16, 21).astype(np.int32)
            result = parameters(a, 0.3) if to_codes else ()
            yield Graph("gemm").then("ms.QGemm", *operands, *result, transA=transposed, transB=transposed, alpha=0.75)
        for groups in [1, 3, 6]:
            x, x_scale, x_zero = activation(a, 2, 6, 9, 11)
            w, bias = weights(b, 6, 6 // groups, 3, 3), codes(np.int16, 6).astype(np.int32)
            window = {"group": groups, "pads": [1, 2, 1, 0], "strides": [1, 2]}
            yield Graph("conv").then("QLinearConv", x, x_scale, x_zero, w, scales(6), np.zeros(6, b), *parameters(a, 0.3), bias, **window)
            yield Graph("conv").then("ConvInteger", x, w, x_zero, weights(b), **window)
    batched = Fed(codes(np.uint8, 2, 5, 9)), Fed(codes(np.uint8, 2, 9, 4)), codes(np.uint8, 2, 5, 1), codes(np.uint8, 2, 1, 4)
    yield Graph("rows", by_reference=True).then("MatMulInteger", *batched)
    image = Fed(codes(np.uint8, 1, 3, 6, 6))
    yield Graph("filters", by_reference=True).then("ConvInteger", image, codes(np.uint8, 4, 3, 2, 2), None, codes(np.uint8, 4))


def layers() -> Iterator[Graph]:
    for dtype in BYTES:
        image, other = activation(dtype, 2, 5, 6, 7), activation(dtype, 5, 1, 7)
        result, probability = parameters(dtype), (np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype))
        yield Graph("layer").then("ms.QLinearAdd", *image, *other, *result)
        yield Graph("layer").then("ms.QLinearMul", *image, *other, *result)
        yield Graph("layer").then("ms.QLinearSigmoid", *image, *probability)
        yield Graph("layer").then("ms.QLinearLeakyRelu", *image, *result, alpha=0.2)
        yield Graph("layer").then("ms.QLinearWhere", Fed(noise(6, 7) > 0), *image, *other, *result)
        yield Graph("layer").then("ms.QLinearConcat", *result, *image, *activation(dtype, 2, 3, 6, 7), axis=1)
        for opset, axis in [(11, 2), (13, 1), (13, -1)]:
            yield Graph("layer").then("ms.QLinearSoftmax", *image, *probability, opset=opset, axis=axis)
        for last in [0, 1]:
            yield Graph("layer").then("ms.QLinearGlobalAveragePool", *image, *parameters(dtype, 0.005), channels_last=last)
            for padding, ceil in itertools.product([0, 1], repeat=2):
                window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "count_include_pad": padding, "ceil_mode": ceil}
                yield Graph("layer").then("ms.QLinearAveragePool", *image, *result, channels_last=last, **window)


def bert() -> Iterator[Graph]:
    def ints(*values: object) -> Fed:
        return Fed(np.array(values, np.int32))

    def flags(*shape: int) -> Fed:
        return Fed((noise(*shape) > -0.7).astype(np.int32))

    for i, mask in enumerate([None, ints(7, 3), ints(7, 5, 2, 0), flags(2, 7), flags(2, 7, 7), ints(0, 7)]):
        x, x_scale, x_zero = activation(np.uint8, 2, 7, 24)
        columns, dtype = [(), (72,)][i % 2], BYTES[i // 2 % 2]
        zero = np.full(columns, 64 if dtype == np.uint8 else 0, dtype)
        operands = x, weights(dtype, 24, 72), noise(72), x_scale, scales(*columns, near=0.002), mask, x_zero, zero
        yield Graph("attention", tolerance=1e-3 if i == 5 else 1e-5).then("ms.QAttention", *operands, num_heads=3)
        if mask is None:
            past = Fed(noise(2, 2, 3, 4, 8))
            yield Graph("causal").then("ms.QAttention", *operands, past, outputs=2, num_heads=3, unidirectional=1, scale=0.2)
    for dtype, whole in zip(BYTES, [True, False], strict=True):
        tables = [codes(dtype, *shape) for shape in [(30, 20), (9, 20), (2, 20), (20,), (20,)]]
        table_scales, zeros = zip(*(parameters(dtype) for _ in tables), strict=True)
        embedding: list[Operand] = [Fed(random.integers(0, 30, (2, 7), np.int32)), flags(2, 7), *tables, flags(2, 7), *table_scales, *zeros]
        for optional in [] if whole else [1, 4, 7, 10, 15]:
            embedding[optional] = None
        yield Graph("embedding").then("ms.QEmbedLayerNormalization", *embedding, outputs=2)


def block_weights() -> Iterator[Graph]:
    rows, depth, block, blocks = 19, 70, 32, 3
    sizes = {"N": rows, "K": depth, "block_size": block}
    for bits in [2, 4, 8]:
        packed, scale = codes(np.uint8, rows, blocks, block * bits // 8), scales(rows, blocks)
        scale[3] = 0
        operands, zeros = (Fed(noise(2, 3, depth)), packed), codes(np.uint8, rows, -(-blocks * bits // 8))
        yield Graph("nbits").then("ms.MatMulNBits", *operands, scale, bits=bits, **sizes)
        yield Graph("nbits").then("ms.MatMulNBits", *operands, scale.ravel(), zeros.ravel(), None, noise(rows), bits=bits, **sizes)
        if bits == 4:
            yield Graph("nbits_float_zero").then("ms.MatMulNBits", *operands, scale, noise(rows, blocks) + 8, bits=bits, **sizes)
            half = Fed(noise(depth, dtype=np.float16)), packed, scale.astype(np.float16), zeros
            yield Graph("nbits_half", tolerance=2e-3).then("ms.MatMulNBits", *half, bits=bits, **sizes)
            groups = random.integers(0, blocks, block * blocks, np.int32)
            graph = Graph("nbits_groups")
            yield graph.then("ms.MatMulNBits", Fed(noise(3, block * blocks)), packed, scale, None, groups, **{**sizes, "K": block * blocks})
        table, ids = codes(np.uint8, rows, block * blocks * bits // 8), Fed(random.integers(-rows, rows, (2, 5)))
        for zero in [None, zeros]:
            yield Graph("gather").then("ms.GatherBlockQuantized", table, ids, scale, zero, bits=bits, block_size=block)
    for dtype, (gather, axis) in itertools.product([ml_dtypes.int4, ml_dtypes.uint4], [(0, 1), (1, 0), (1, 1)]):
        shape = (19, 3) if axis else (2, 35)
        operands4 = codes(dtype, 19, 35), Fed(random.integers(0, 19, (2, 5))), scales(*shape), codes(dtype, *shape) if gather else None
        yield Graph("gather").then("ms.GatherBlockQuantized", *operands4, gather_axis=gather, quantize_axis=axis, block_size=16)
    for shape, size in [((19, 3), 16), ((1, 1), 0)]:
        table = noise(19, 35, dtype=FLOAT8[0])
        yield Graph("gather_float8").then("ms.GatherBlockQuantized", table, Fed(np.array([3, 18])), scales(*shape), block_size=size)
    for kind, width in itertools.product([0, 1], [64, 35]):
        stored = codes(np.uint8, -(-rows * width // 2)), scales(-(-rows * width // block))
        yield Graph("bnb4").then("ms.MatMulBnb4", Fed(noise(3, width)), *stored, quant_type=kind, N=rows, K=width, block_size=block)


def gguf() -> Iterator[Graph]:
    small = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}
    large = {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210}
    for name, size in {**small, **large}.items():
        data = codes(np.uint8, 6, size)
        if name == "mxfp4":
            data[:, 0] = random.integers(124, 130, 6)
        else:  # scales of like size, so that an error in any of them shows
            at = {"q2_k": 80, "q3_k": 108, "q6_k": 208}.get(name, 0)
            width = min(size - at, 4)
            data[:, at : at + width] = noise(6, 2, dtype=np.float16).view(np.uint8)[:, :width]
        attributes = {"format": f"gguf:{name}", "shape": [3, 64 if name in small else 512], "output_dtype": TensorProto.FLOAT}
        yield Graph(name, 29, by_reference=True, tolerance=1e-6).then("DequantizePacked", Fed(data.ravel()), **attributes)
    data = np.ones((8, 34), np.uint8)
    data[:, :2] = np.array([[0], [6e-8], [-6e-5], [6.2e-5], [65504], [np.inf], [-np.inf], [np.nan]], np.float16).view(np.uint8)
    graph = Graph("special_scales", 29, by_reference=True, tolerance=0)
    yield graph.then("DequantizePacked", Fed(data.ravel()), format="gguf:q8_0", shape=[256], output_dtype=TensorProto.FLOAT)


def write_cases(root: pathlib.Path) -> None:
    for family in [round_trips, float8, products, layers, bert, block_weights, gguf]:
        for i, graph in enumerate(family()):
            graph.write(root / f"{graph.name}_{graph.nodes[-1].op_type}_{i}")


if __name__ == "__main__":
    cases.main(write_cases)
