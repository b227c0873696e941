"""Small graphs of the kinds that compilers are apt to be slow at. Each kind has listed sizes, and ranges to draw others from."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

T = TypeVar("T")
Attribute = int | float | str | Sequence[int]
ALL = range(8)  # axes


class Graph:
    """A model in the making. Without a seed, every choice is the listed one, which comes first."""

    def __init__(self, seed: str | None) -> None:
        self.random = random.Random(seed) if seed else None
        self.values = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.parameters: list[onnx.ValueInfoProto] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.exact: dict[str, np.ndarray] | None = None  # the outputs, where ONNX Runtime's are too far off to check others by

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices) if self.random else choices[0]

    def size(self, listed: int, least: int, most: int) -> int:
        return round(math.exp(self.random.uniform(math.log(least), math.log(most)))) if self.random else listed

    def given(self, array: np.ndarray, symbolic: Iterable[int] = ()) -> str:
        name, axes = f"x{len(self.inputs)}", set(symbolic)
        shape = [f"{name}_{axis}" if axis in axes else extent for axis, extent in enumerate(array.shape)]
        self.parameters.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        self.inputs[name] = array
        return name

    def input(self, *shape: int, symbolic: Iterable[int] = ()) -> str:
        return self.given(self.values.standard_normal(shape, np.float32), symbolic)

    def image(self, height: int, width: int, symbolic: Iterable[int]) -> str:
        """It is smooth, since ONNX Runtime rounds coordinates to float32."""
        y, x = np.ogrid[:height, :width]
        return self.given(np.array([[np.sin(x / (9 + c)) * np.cos(y / (7 + c)) for c in range(3)]], np.float32), symbolic)

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> str:
        return self.constant(self.values.standard_normal(shape, np.float32) / np.float32(math.prod(shape[1:]) ** 0.5))

    def op(self, kind: str, *inputs: str | list[int], results: int = 1, **attributes: Attribute) -> str:
        """Adds a node, and returns its first result. A list is a constant."""
        names = [x if isinstance(x, str) else self.constant(np.array(x, np.int64)) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"y{len(self.nodes)}_{i}" for i in range(results)]))
        self.nodes[-1].attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        return str(self.nodes[-1].output[0])

    def conv(self, x: str, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> str:
        w, bias = self.weights(outputs, inputs // groups, kernel, kernel), self.weights(outputs)
        return self.op("Conv", x, w, bias, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups)

    def save(self, path: Path) -> Path:
        """The last node's results are the outputs."""
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, path.stem, self.parameters, outputs, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path)
        return path

    def describe(self) -> str:
        marks = ["*" * any(dim.dim_param for dim in p.type.tensor_type.shape.dim) for p in self.parameters]
        return " ".join("x".join(map(str, array.shape)) + mark for array, mark in zip(self.inputs.values(), marks, strict=True))


Kind = Callable[[Graph], str]
KINDS: dict[str, Kind] = {}


def kind(build: Kind) -> Kind:
    KINDS[build.__name__.replace("_", "-")] = build
    return build


@kind
def transform(g: Graph) -> str:
    x = g.input(g.size(1, 1, 8), g.size(16384, 200, 30000), g.pick(1, 2), symbolic=g.pick([1], []))
    y, parts = g.op("DFT", x), g.inputs[x].astype(np.float64)
    spectrum = np.fft.fft(parts @ np.array([1, 1j])[: parts.shape[-1]])
    g.exact = {y: np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)}
    return y


@kind
def stem_of_open_channels(g: Graph) -> str:
    channels, side = g.pick(3, 1, 4, 12), g.size(640, 128, 800)
    return g.op("Relu", g.conv(g.input(1, channels, side, side, symbolic=ALL), channels, g.pick(64, 32, 24), g.pick(7, 3, 5), 2))


def padded(g: Graph, mode: str) -> str:
    before, after = g.size(3, 1, 200), g.size(3, 1, 200)
    return g.op("Pad", g.input(1, g.size(64, 1, 256), g.size(16000, 500, 50000), symbolic=ALL), [0, 0, before, 0, 0, after], mode=mode)


@kind
def reflection(g: Graph) -> str:
    return padded(g, "reflect")


@kind
def edge(g: Graph) -> str:
    return padded(g, g.pick("edge", "wrap", "constant"))


@kind
def reflections_and_slices(g: Graph) -> str:
    x = g.input(1, g.size(64, 4, 128), g.size(16000, 1000, 30000), symbolic=ALL)
    for _ in range(g.size(10, 2, 12)):
        x = g.op("Slice", g.op("Pad", x, [0, 0, 3, 0, 0, 3], mode="reflect"), [1], [-2], [2])
    return x


@kind
def tiny_image(g: Graph) -> str:
    channels, side = g.pick(512, 256, 128, 384), g.size(2, 1, 5)
    return g.conv(g.input(1, channels, side, side, symbolic=[0, 2, 3]), channels, channels, 3)


@kind
def grid_sample(g: Graph) -> str:
    side, symbolic = g.size(128, 24, 256), g.pick([], ALL)
    x, grid = g.input(1, g.size(32, 3, 128), side, side, symbolic=symbolic), g.values.uniform(-1.05, 1.05, (1, side, side, 2))
    return g.op(
        "GridSample", x, g.given(grid.astype(np.float32), symbolic[:3]), padding_mode=g.pick("zeros", "border"), align_corners=g.pick(0, 1)
    )


@kind
def reduction_of_axes_apart(g: Graph) -> str:
    x = g.input(g.size(32, 8, 64), g.size(64, 8, 128), g.size(28, 8, 64), g.size(28, 8, 64), symbolic=g.pick([], ALL))
    return g.op(g.pick("ReduceSum", "ReduceMean", "ReduceMax"), x, g.pick([1, 3], [0, 2, 3], [0, 2], [0, 3]), keepdims=0)


@kind
def tile(g: Graph) -> str:
    return g.op("Tile", g.input(g.size(256, 16, 512), g.size(100, 3, 1000), symbolic=g.pick(ALL, [])), [g.size(4, 1, 8), g.size(8, 2, 16)])


@kind
def full_sort(g: Graph) -> str:
    length = g.size(100000, 100, 200000)
    return g.op("TopK", g.input(max(100000 // length, 1), length), [length], results=2, largest=g.pick(1, 0))


@kind
def row_times_input(g: Graph) -> str:
    depth = g.size(4096, 256, 4096)
    return g.op("MatMul", g.input(g.pick(1, 2, 3), depth, symbolic=ALL), g.input(depth, g.size(4096, 256, 4096), symbolic=ALL))


@kind
def input_times_column(g: Graph) -> str:
    depth = g.size(4096, 256, 4096)
    return g.op("MatMul", g.input(g.size(4096, 256, 4096), depth, symbolic=ALL), g.input(depth, 1, symbolic=ALL))


@kind
def query_times_transposed_input(g: Graph) -> str:
    depth, symbolic = g.pick(384, 128, 768, 100), g.pick([0], [])
    queries, corpus = g.input(g.size(1, 1, 16), depth, symbolic=symbolic), g.input(g.size(100000, 2000, 100000), depth, symbolic=symbolic)
    return g.op("MatMul", queries, g.op("Transpose", corpus))


@kind
def waveform_convolution(g: Graph) -> str:
    kernel, stride = g.pick((10, 5), (7, 1), (16, 8), (3, 2))
    x = g.input(1, 1, g.size(160000, 8000, 40000), symbolic=g.pick([], [0, 2]))
    return g.op("Conv", x, g.weights(g.pick(512, 32, 64, 256), 1, kernel), strides=[stride])


@kind
def linear_resize(g: Graph) -> str:
    x = g.image(g.size(2160, 200, 2160), g.size(3840, 200, 3840), symbolic=g.pick([0, 2, 3], []))
    return g.op("Resize", x, "", "", [g.size(640, 200, 1024)] * 2, mode=g.pick("linear", "cubic", "nearest"), axes=[2, 3])


@kind
def antialiased_resize(g: Graph) -> str:
    x = g.image(g.size(1080, 400, 2160), g.size(1920, 400, 3840), symbolic=g.pick([0, 2, 3], []))
    return g.op("Resize", x, "", "", [g.pick(224, 384, 299)] * 2, mode=g.pick("linear", "cubic"), antialias=1, axes=[2, 3])


@kind
def add_and_flatten(g: Graph) -> str:
    x = g.input(g.size(8, 1, 16), g.size(128, 16, 512), g.size(384, 16, 1024), symbolic=ALL)
    return g.op("Reshape", g.op("Add", x, x), g.pick([-1], [0, -1]))


def matrix(g: Graph) -> str:
    return g.input(g.size(2048, 256, 8192), g.size(2048, 64, 4096), symbolic=g.pick([], ALL))


@kind
def scan_down(g: Graph) -> str:
    return g.op("CumSum", matrix(g), g.constant(np.array(0, np.int64)))


@kind
def reduction_down(g: Graph) -> str:
    return g.op(g.pick("ReduceSum", "ReduceMean", "ReduceMax"), matrix(g), [0])


@kind
def group_norm(g: Graph) -> str:
    channels, groups, side = g.pick(128, 64, 320, 256), g.pick(32, 8), g.size(64, 16, 64)
    x = g.conv(g.input(1, channels, side, side, symbolic=g.pick([], [0, 2, 3])), channels, channels, g.pick(1, 3))
    ones, zeros = (g.constant(np.full(groups, value, np.float32)) for value in (1, 0))
    normal = g.op("Reshape", g.op("InstanceNormalization", g.op("Reshape", x, [0, groups, -1]), ones, zeros), g.op("Shape", x))
    y = g.op("Add", g.op("Mul", normal, g.weights(channels, 1, 1)), g.weights(channels, 1, 1))
    return g.conv(g.op("Mul", y, g.op("Sigmoid", y)), channels, channels, g.pick(1, 3))


def attention(g: Graph, batch: int, heads: int, queries: int, keys: int, symbolic: list[int]) -> str:
    depth = g.pick(64, 32, 128, 80)
    q, k, v = (g.input(batch, heads, length, depth, symbolic=symbolic) for length in (queries, keys, keys))
    scores = g.op("Mul", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2])), g.constant(np.array(depth**-0.5, np.float32)))
    return g.op("MatMul", g.op("Softmax", scores), v)


@kind
def attention_of_one_token(g: Graph) -> str:
    return attention(g, 1, g.size(12, 2, 32), 1, g.size(4096, 256, 8192), g.pick([2], []))


@kind
def attention_of_short_texts(g: Graph) -> str:
    length = g.size(4, 2, 12)
    return attention(g, g.size(2048, 128, 2048), g.size(4, 1, 8), length, length, g.pick([0, 2], []))


@kind
def integer_matmul(g: Graph) -> str:
    m, n, k = (g.size(256, 32, 512) for _ in range(3))
    dtype = g.pick(np.int32, np.int64)
    return g.op("MatMul", *(g.given(g.values.integers(-100, 100, shape).astype(dtype)) for shape in ((m, k), (k, n))))


@kind
def softmax_of_few(g: Graph) -> str:
    return g.op(g.pick("Softmax", "LogSoftmax"), g.input(g.size(100000, 5000, 200000), g.size(2, 2, 12), symbolic=ALL))


@kind
def transposed_convolution_to_few(g: Graph) -> str:
    channels, side, (kernel, pad) = g.pick(64, 32, 128), g.size(128, 32, 192), g.pick((4, 1), (2, 0), (3, 1))
    x = g.input(1, channels, side, side, symbolic=g.pick([], [0, 2, 3]))
    return g.op("ConvTranspose", x, g.weights(channels, g.pick(3, 1, 2), kernel, kernel), strides=[2, 2], pads=[pad] * 4)


@kind
def top_of_ascending(g: Graph) -> str:
    rows, length = g.size(4, 1, 16), g.size(50000, 2000, 100000)
    return g.op("TopK", g.given(np.sort(g.values.standard_normal((rows, length), np.float32))), [g.size(100, 5, 1000)], results=2)


@kind
def top_one(g: Graph) -> str:
    return g.op("TopK", g.input(g.size(64, 1, 256), g.size(32000, 1000, 50000), symbolic=g.pick([], [0])), [1], results=2)


@kind
def bytes_to_planes(g: Graph) -> str:
    image = g.values.integers(256, size=(1, g.size(1080, 200, 1080), g.size(1920, 200, 1920), g.pick(3, 4)), dtype=np.uint8)
    planes = g.op("Transpose", g.given(image, g.pick([], [0, 1, 2])), perm=[0, 3, 1, 2])
    return g.pick(lambda: planes, lambda: g.op("Cast", planes, to=TensorProto.FLOAT))()


@kind
def wide_depthwise(g: Graph) -> str:
    channels, side = 8 * g.size(30, 4, 64), g.size(38, 14, 64)
    return g.conv(
        g.input(1, channels, side, side, symbolic=g.pick([], [0, 2, 3])), channels, channels, g.pick(5, 7), g.pick(1, 1, 2), channels
    )


@kind
def large_pool(g: Graph) -> str:
    side, kernel = g.size(40, 20, 96), g.pick(13, 9, 5, 7)
    x = g.input(1, 16 * g.size(16, 2, 32), side, side, symbolic=g.pick([], [0, 2, 3]))
    return g.op(g.pick("MaxPool", "AveragePool"), x, kernel_shape=[kernel] * 2, pads=[kernel // 2] * 4, strides=[g.pick(1, 2)] * 2)


@kind
def subnormal_weights(g: Graph) -> str:
    channels, side = 16 * g.size(6, 2, 16), g.size(40, 20, 64)
    w = g.values.standard_normal((channels, channels, 1, 1), np.float32)
    w[::3] *= np.float32(1e-40)
    return g.op("Conv", g.input(1, channels, side, side), g.constant(w))


@kind
def distances(g: Graph) -> str:
    depth, symbolic = g.pick(128, 3, 64, 300), g.pick([], [0])
    a, b = (g.input(g.size(512, 64, 1024), depth, symbolic=symbolic) for _ in range(2))
    gaps = g.op("Sub", g.op("Unsqueeze", a, [1]), g.op("Unsqueeze", b, [0]))
    return g.op(g.pick("ReduceSumSquare", "ReduceL1", "ReduceL2"), gaps, [2], keepdims=0)


def names(draws: int, seed: int) -> list[str]:
    """Returns each kind, and then so many draws of each, as kind@number."""
    return [*KINDS, *(f"{name}@{number}" for number in range(seed, seed + draws) for name in KINDS)]


def graph(name: str) -> Graph:
    of_kind, _, number = name.partition("@")
    made = Graph(name if number else None)
    KINDS[of_kind](made)
    return made
