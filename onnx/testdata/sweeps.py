"""Seeded combinations of the attributes that ONNX's own tests try one at a time, with ONNX Runtime's outputs.

Shapes are large and odd enough to fill vectors and tiles and leave remainders. Every other case has dynamic sizes.
"""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import cases

CASES_PER_OPERATOR = 6
END = 2**63 - 1
pick, between = random.choice, random.randint


def noise(*shape):
    return np.random.standard_normal(shape).astype(np.float32)


def several(count, *choices):
    return [pick(choices) for _ in range(count)]


def window(rank, kernel, dilate=True):
    attributes = {"kernel_shape": kernel, "strides": several(rank, 1, 1, 2, 3)}
    if random.random() < 0.25:
        attributes["strides"] = [min(pair) for pair in zip(kernel, attributes["strides"])]
        return {**attributes, "auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return {**attributes, "pads": [between(0, k - 1) for k in kernel * 2], "dilations": several(rank, 1, 1, 1 + dilate)}


# Each returns an operator's inputs and attributes. An input is a constant, or a shape in which letters may vary.


def conv(transposed=False):
    rank, groups = pick([1, 2, 2, 2, 3]), pick([1, 1, 1, 3, 20])
    channels, filters = several(2, 1, 1, 2) if groups == 20 else several(2, 1, 3, 8, 16, 35)
    kernel = several(rank, 1, 2, 3, 3, 5)
    attributes = {**window(rank, kernel), "group": groups}
    weights = noise(groups * channels, filters, *kernel) if transposed else noise(groups * filters, channels, *kernel)
    if transposed and "pads" in attributes:
        attributes["output_padding"] = [between(0, stride - 1) for stride in attributes["strides"]]
    return [("n", groups * channels, *"hwd"[:rank]), weights, noise(groups * filters)][: between(2, 3)], attributes


def pool(**extra):
    rank = pick([1, 2, 2, 3])
    attributes = window(rank, several(rank, 1, 2, 3, 3))
    return [("n", pick([1, 5, 16, 35]), *"hwd"[:rank])], {**attributes, **extra, "ceil_mode": between(0, "pads" in attributes)}


def resize():
    mode = pick(["nearest", "linear", "cubic"])
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": pick(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]),
        "nearest_mode": pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    }
    if between(0, 1) and mode != "nearest":
        return [(1, 3, "h", "w"), None, None, np.array([1, 3, between(2, 40), between(2, 40)])], attributes
    scales = several(2, 1, 2, 4) if attributes["coordinate_transformation_mode"] == "align_corners" else several(2, 0.5, 1, 2, 4)
    if attributes["coordinate_transformation_mode"] == "align_corners" and mode == "nearest":
        attributes["nearest_mode"] = "floor"
    return [("n", pick([3, 16]), "h", "w"), None, np.array([1, 1, *scales], np.float32)], attributes


def pad():
    mode = pick(["constant", "reflect", "edge", "wrap"])
    return [("n", "h", "w"), np.array([0, *several(2, 0, 1, 5), 0, *several(2, 0, 2, 3)])], {"mode": mode}


def slicing():
    limits = (0, 1, 3, 12, -1, -4, -12, END, -END)
    steps = several(2, 1, 1, 2, 3, -1, -2)
    ends = [pick(limits[:-2] if step < 0 else limits) for step in steps]
    return [("n", "h", "w"), *map(np.array, (several(2, *limits), ends, [2, 1], steps))], {}


def matmul():
    depth, width = several(2, 1, 7, 64, 100)
    right = pick([noise(depth, width), (depth, "w"), ("n", 1, depth, "w"), (3, depth, width), (depth,)])
    return [pick([("h", depth), ("n", 3, "h", depth), (depth,)]), right], {}


def gemm():
    depth, width, flip_a, flip_b = *several(2, 1, 7, 64, 100), between(0, 1), between(0, 1)
    operands = [(depth, "h") if flip_a else ("h", depth), noise(width, depth) if flip_b else noise(depth, width)]
    return [*operands, pick([noise(width), ("h", 1), noise()])], {"transA": flip_a, "transB": flip_b, "alpha": 0.5, "beta": 2.0}


def along_axis(*constants, **attributes):
    return lambda: ([("n", "h", pick([1, 19, 64, 130]), "w")[: between(3, 4)], *constants], {"axis": between(-3, 2), **attributes})


def reduction():
    return [("n", pick([3, 32, 70]), "h", "w"), np.array(random.sample(range(4), between(1, 4)))], {"keepdims": between(0, 1)}


def layer_norm():
    shape = pick([(1,), (19,), (384,), (5, 24)])
    return [("n", "h", *shape), noise(*shape), noise(*shape)], {"axis": -len(shape)}


def attention():
    depth, groups = pick([8, 20, 64]), pick([1, 2, 4])
    inputs = [("n", 4, "h", depth), ("n", groups, "w", depth), ("n", groups, "w", pick([depth, 24]))]
    return [*inputs, *pick([[], [("h", "w")], [("n", 1, "h", "w")]])], {"is_causal": between(0, 1), "softcap": pick([0.0, 0.0, 2.0])}


def einsum():
    equation = pick(["nhc,nwc->nhw", "nchw,nwk->nchk", "hc,cw,wk->hk", "nhc,c->hn", "h,w->wh", "nhwc->cn", "nhc,nhc->n"])
    sizes = {"c": pick([3, 48]), "k": pick([5, 32])}
    return [tuple(sizes.get(axis, axis) for axis in term) for term in equation.split("->")[0].split(",")], {"equation": equation}


OPERATORS = {
    "ArgMax": along_axis(),
    "Attention": attention,
    "AveragePool": lambda: pool(count_include_pad=between(0, 1)),
    "Conv": conv,
    "ConvTranspose": lambda: conv(transposed=True),
    "CumSum": lambda: ([("n", "h", "w"), np.array(between(0, 2))], {"exclusive": between(0, 1), "reverse": between(0, 1)}),
    "Einsum": einsum,
    "Gather": along_axis(np.array([[0, -1], [-1, 0]])),
    "Gemm": gemm,
    "GroupNormalization": lambda: ([("n", 24, "h", "w"), noise(24), noise(24)], {"num_groups": pick([1, 3, 24])}),
    "LayerNormalization": layer_norm,
    "LogSoftmax": along_axis(),
    "MatMul": matmul,
    "MaxPool": pool,
    "Pad": pad,
    "ReduceMax": reduction,
    "ReduceMean": reduction,
    "Resize": resize,
    "Slice": slicing,
    "Softmax": along_axis(),
    "TopK": lambda: ([("n", "h", "w"), np.array([between(1, 9)])], {"axis": between(1, 2), "largest": between(0, 1)}),
    "Transpose": lambda: ([("n", 35, "h", "w")], {"perm": random.sample(range(4), 4)}),
}


def write_case(folder, operator, dynamic):
    operands, attributes = OPERATORS[operator]()
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    shapes = {name: operand for name, operand in zip(names, operands) if isinstance(operand, tuple)}
    sizes = [{"n": between(1, 3), "h": between(9, 21), "w": between(9, 37), "d": between(9, 11)} for _ in range(1 + dynamic)]
    input_sets = [[noise(*(size.get(axis, axis) for axis in shape)) for shape in shapes.values()] for size in sizes]
    outputs = {"y": TensorProto.INT64 if operator == "ArgMax" else TensorProto.FLOAT}
    if operator == "TopK":
        outputs["positions"] = TensorProto.INT64
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, **attributes)],
        operator,
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name] if dynamic else x.shape) for name, x in zip(shapes, input_sets[0])],
        [helper.make_tensor_value_info(name, dtype, None) for name, dtype in outputs.items()],
        [numpy_helper.from_array(value, name) for name, value in zip(names, operands) if isinstance(value, np.ndarray)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 23)])
    cases.write_case(folder, model, cases.run_onnxruntime(model, input_sets), absolute=1e-7, of_largest=1e-4)


def write_cases(root):
    for operator in OPERATORS:
        for index in range(CASES_PER_OPERATOR * (3 if operator == "Conv" else 1)):
            random.seed(f"{operator}{index}")
            np.random.seed(index)
            write_case(root / f"{operator}_{index}", operator, index % 2)


if __name__ == "__main__":
    cases.main(write_cases)
