"""Random graphs of operators, with ONNX Runtime's outputs: chains.py FOLDER FIRST_SEED COUNT.

ONNX's own tests try one operator at a time. These try what the compiler makes of several: fusions, layouts and sizes.
"""

import math
import pathlib
import sys
from collections.abc import Callable

import cases
import numpy as np
from chain import TOLERANCE, Chain, Rejected
from onnx import TensorProto

END = 2**63 - 1
Step = Callable[[Chain, str], str]


def unary(c: Chain, x: str) -> str:
    name = c.pick("Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Abs", "Neg", "Softplus", "Softsign", "HardSwish", "HardSigmoid",
                  "LeakyRelu", "Elu", "Selu", "Mish", "Gelu", "Sin", "Cos", "Atan", "Exp", "Floor", "Sign", "Identity")
    return c.node(name, x)


def stretched_weights(c: Chain, x: str) -> str:
    return c.weights(*[c.pick(size or 1, 1) for size in c.fixed(x)[c.between(0, c.rank(x)):]])


def binary(c: Chain, x: str) -> str:
    other = c.pick(c.like(x), stretched_weights(c, x))
    if c.chance(6):
        return c.node("Div", x, c.node("Add", c.node("Abs", other), c.floats(0.5)))
    return c.node(c.pick("Add", "Add", "Sub", "Mul", "Min", "Max"), *c.shuffled([x, other]))


def select(c: Chain, x: str) -> str:
    condition = c.node(c.pick("Less", "GreaterOrEqual"), c.pick(x, c.like(x)), c.floats(0.3))
    if c.chance(3):
        return c.node("Mul", x, c.node("Cast", c.node("Not", condition), to=TensorProto.FLOAT))
    return c.pick(c.node("Where", condition, x, c.like(x)), c.node("Clip", x, c.floats(-0.5), c.floats(1)))


def transpose(c: Chain, x: str) -> str:
    return c.node("Transpose", x, perm=c.shuffled(list(range(c.rank(x)))))


def extent(c: Chain, x: str, axis: int) -> str:
    return c.node("Gather", c.node("Shape", x), c.ints([axis]))


def reshape(c: Chain, x: str) -> str:
    axis = c.axis(x)
    sizes, size = [extent(c, x, i) for i in range(c.rank(x))], c.fixed(x)[axis]
    factors = [f for f in range(2, size or 0) if size and size % f == 0]
    if factors and c.chance(2):
        sizes[axis:axis + 1] = [c.ints([c.pick(*factors), -1])]
    elif axis > 0 and c.chance(2):
        sizes[axis - 1:axis + 1] = [c.pick(c.ints([-1]), c.node("Mul", sizes[axis - 1], sizes[axis]))]
    elif c.chance(3):
        return c.pick(c.node("Flatten", x, axis=axis), c.node("Unsqueeze", x, c.ints([axis])))
    else:
        sizes = c.shuffled(sizes)
    return c.node("Reshape", x, c.node("Concat", *sizes, axis=0))


def cut(c: Chain, x: str) -> str:
    axis = c.axis(x)
    if c.chance(4):
        first, second = c.nodes("Split", [x], 2, axis=axis, num_outputs=2)
        return c.node("Mul", first, c.node("Sigmoid", second)) if c.shapes(first) == c.shapes(second) else second
    half = c.node("Div", extent(c, x, axis), c.ints([2]))
    if c.chance(4):
        start, end, step = c.ints([-1]), c.pick(c.ints([-END]), c.ints([0])), c.pick(-1, -2)
    else:
        start, end, step = c.pick(half, c.ints([c.pick(0, 1, 2, -3)])), c.ints([c.pick(END, END, -1, 5)]), c.pick(1, 1, 2, 3)
    return c.node("Slice", x, start, end, c.ints([axis]), c.ints([step]))


def grow(c: Chain, x: str) -> str:
    axis = c.axis(x)
    if c.chance(3):
        return c.node("Concat", x, c.like(x), axis=axis)
    if c.chance(4):
        return c.node("Tile", x, c.ints([1 + (i == axis) for i in range(c.rank(x))]))
    if c.chance(4):
        return c.node("Expand", c.node("Unsqueeze", x, c.ints([axis + 1])), c.ints([3] + [1] * (c.rank(x) - axis - 1)))
    most = min(3, *(shape[axis] - 1 for shape in c.shapes(x)))
    pads = c.ints([c.between(0, most), c.between(0, most)])
    return c.node("Pad", x, pads, "", c.ints([axis]), mode=c.pick("constant", "edge", "reflect", "wrap"))


def reduce(c: Chain, x: str) -> str:
    axes = c.shuffled(list(range(c.rank(x))))[:c.between(1, 2)]
    name = c.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare")
    if c.chance(3):
        return c.node(name, x, c.ints(axes), keepdims=0)
    return c.node(c.pick("Sub", "Mul"), x, c.node(name, x, c.ints(axes)))


def normalise(c: Chain, x: str) -> str:
    if c.chance(3):
        return c.node(c.pick("Softmax", "LogSoftmax"), x, axis=c.axis(x))
    if c.chance(2):
        axis = max(c.rank(x) - c.pick(1, 1, 2), 0)
        sizes = [c.size(x, i) for i in range(axis, c.rank(x))]
        return c.node("LayerNormalization", x, c.weights(*sizes), c.weights(*sizes), axis=axis, epsilon=0.01)
    scale, bias, mean = (c.weights(c.size(x, 1)) for _ in range(3))
    if c.chance(2):
        return c.node("InstanceNormalization", x, scale, bias, epsilon=0.01)
    return c.node("BatchNormalization", x, scale, bias, mean, c.node("Exp", c.weights(c.size(x, 1))))


def matmul(c: Chain, x: str, width: int = 0) -> str:
    depth, width = c.size(x, -1), width or c.extent()
    y = c.node("MatMul", x, c.weights(depth, width, terms=depth))
    return c.node("Add", y, c.weights(width)) if c.chance(2) else y


def attention(c: Chain, x: str) -> str:
    rank, width = c.rank(x), c.pick(8, 16, 24, 32)
    queries, keys, values = (matmul(c, x, width) for _ in range(3))
    scores = c.node("MatMul", queries, c.node("Transpose", keys, perm=[*range(rank - 2), rank - 1, rank - 2]))
    scores = c.node("Mul", scores, c.floats(1 / width))
    if c.chance(2):
        positions = c.node("Range", c.ints(0), c.node("Squeeze", extent(c, x, -2)), c.ints(1))
        scores = c.node("Where", c.node("LessOrEqual", positions, c.node("Unsqueeze", positions, c.ints([1]))), scores, c.floats(-30))
    return c.node("MatMul", c.node("Softmax", scores), values)


def slide(c: Chain, x: str) -> str:
    rank, channels, side = c.rank(x) - 2, c.size(x, 1), c.pick(1, 2, 3, 3, 3, 5)
    c.require(1 <= rank <= 3)
    window = {"kernel_shape": [side] * rank, "strides": [c.pick(1, 1, 2)] * rank, "pads": [side // 2] * 2 * rank}
    if c.chance(3):
        return c.node(c.pick("MaxPool", "AveragePool"), x, **window)
    groups = c.pick(1, 1, 1, channels)
    filters, terms = c.extent() if groups == 1 else channels, channels // groups * side**rank
    if c.chance(5):
        return c.node("ConvTranspose", x, c.weights(channels, filters // groups, *[side] * rank, terms=terms), group=groups, **window)
    weights = c.weights(filters, channels // groups, *[side] * rank, terms=terms)
    return c.node("Conv", x, weights, c.weights(filters), group=groups, **window)


def resize(c: Chain, x: str) -> str:
    c.require(c.rank(x) == 4)
    if c.chance(4):
        return c.node("DepthToSpace", x, blocksize=2, mode=c.pick("DCR", "CRD"))
    return c.node("Resize", x, "", c.floats([1, 1, c.pick(0.5, 1, 2), c.pick(0.5, 2, 3)]), mode=c.pick("nearest", "linear"),
                  coordinate_transformation_mode=c.pick("half_pixel", "asymmetric"))


def gather(c: Chain, x: str) -> str:
    axis = c.axis(x)
    least = min(shape[axis] for shape in c.shapes(x))
    if c.chance(2):
        return c.node("Gather", x, c.ints(c.numbers.integers(-least, least, c.pick([], [5], [2, 3]))), axis=axis)
    best = c.node(c.pick("ArgMax", "ArgMin"), c.like(x), axis=axis)
    if c.chance(2):
        return c.node("GatherElements", x, best, axis=axis)
    return c.node("ScatterElements", x, best, c.node("ReduceMean", x, c.ints([axis])), axis=axis, reduction=c.pick("none", "add"))


def along_a_line(c: Chain, x: str) -> str:
    axis = c.axis(x)
    if c.chance(4):
        return c.node("Trilu", x, c.ints(c.between(-1, 1)), upper=c.between(0, 1))
    if c.chance(2):
        return c.node("CumSum", x, c.ints(axis), reverse=c.between(0, 1), exclusive=c.between(0, 1))
    count = c.node("Min", extent(c, x, axis), c.ints([c.between(1, 9)]))
    return c.nodes("TopK", [x, count], 2, axis=axis, largest=c.between(0, 1))[0]


def compress(c: Chain, x: str) -> str:
    axis = c.axis(x)
    means = c.node("ReduceMean", x, c.ints([i for i in range(c.rank(x)) if i != axis]), keepdims=0, noop_with_empty_axes=1)
    keep = c.node("Greater", means, c.node("ReduceMean", means))
    if c.chance(2):
        return c.node("Compress", x, keep, axis=axis)
    return c.node("Gather", x, c.node("Squeeze", c.node("NonZero", keep), c.ints([0])), axis=axis)


def quantised_product(c: Chain, x: str) -> str:
    depth, width = c.size(x, -1), c.extent()
    codes = c.constant(c.numbers.integers(-63, 64, [depth, width], np.int8))  # ONNX Runtime's sums of more can saturate
    scales = c.floats(c.numbers.uniform(0.5, 1, width) / (32 * math.sqrt(depth)))
    if c.chance(2):
        scale, zero = c.floats(0.05), c.constant(np.array(c.between(100, 150), np.uint8))
        x = c.node("DequantizeLinear", c.node("QuantizeLinear", x, scale, zero), scale, zero)
    return c.node("MatMul", x, c.node("DequantizeLinear", codes, scales, axis=1))


def recurrent(c: Chain, x: str) -> str:
    c.require(c.rank(x) == 3)
    name, gates = c.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    depth, width, direction = c.size(x, 2), c.extent(), c.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    weights = [c.weights(ways, gates * width, terms, terms=2 * terms) for terms in (depth, width)]
    return c.node(name, x, *weights, hidden_size=width, direction=direction)


def branch(c: Chain, x: str) -> str:
    by_data = c.node("Greater", c.node("ReduceMean", x, keepdims=0), c.floats(0.01))
    by_size = c.node("Less", c.node("Squeeze", extent(c, x, c.axis(x))), c.ints(8))
    return c.branch(c.pick(by_data, by_size), lambda: draw_step(c, x), lambda: draw_step(c, x))


def loop(c: Chain, x: str) -> str:
    return c.loop(c.between(0, 3), x, lambda carried: c.node("Tanh", draw_step(c, carried)))


STEPS: list[Step] = [unary, unary, binary, binary, select, transpose, transpose, reshape, reshape, cut, cut, grow, grow, reduce, normalise,
                     normalise, matmul, matmul, attention, slide, slide, slide, resize, gather, along_a_line, compress, quantised_product,
                     recurrent, branch, loop]


def draw_step(c: Chain, x: str) -> str:
    c.require(c.rank(x) > 0)
    return c.pick(*STEPS)(c, x)


def write_chain(folder: pathlib.Path, seed: int) -> None:
    c = Chain(seed)
    wanted = c.between(3, 9)
    for _ in range(10 * wanted):
        try:
            c.attempt(lambda: draw_step(c, c.pick(c.results[-1], c.results[-1], c.results[-1], c.pick(*c.results))))
        except Rejected:
            continue
        if len(c.results) > wanted:
            break
    model = c.model(list(dict.fromkeys([c.results[-1], c.pick(c.results[-1], *c.results[1:])])))
    cases.write_case(folder / f"chain_{seed}", model, cases.run_onnxruntime(model, c.inputs()), of_largest=TOLERANCE)


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    for number in range(first, first + count):
        write_chain(pathlib.Path(sys.argv[1]), number)
