"""Evaluates one expression for each line of standard input, with NumPy and ONNX Runtime.

Usage: oracle.py INPUTS.npz OUTPUTS.npz. Line i sees the arrays i.x0, i.x1, ... as x0, x1, ...
"""

import sys

import numpy as np
import onnx
import onnxruntime


def ort(operator, *inputs, **attributes):
    names = [f"x{i}" for i in range(len(inputs))]
    described = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs)
    ]
    node = onnx.helper.make_node(operator, names, ["y"], **attributes)
    graph = onnx.helper.make_graph([node], "g", described, [onnx.ValueInfoProto(name="y")])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, dict(zip(names, inputs)))[0]


def view(memory, lens, strides):
    """What a shape with these strides sees in memory."""
    return np.lib.stride_tricks.as_strided(memory.reshape(-1), lens, [s * memory.itemsize for s in strides])


def store(y, strides, *shape):
    """The memory, of the given shape, in which a shape with these strides sees y."""
    memory = np.zeros(shape, y.dtype)
    view(memory, y.shape, strides)[...] = y
    return memory


arrays, results = np.load(sys.argv[1]), {}
for i, line in enumerate(sys.stdin):
    operands = {name.split(".")[1]: arrays[name] for name in arrays if name.startswith(f"{i}.")}
    results[str(i)] = eval(line, {**vars(np), "ort": ort, "view": view, "store": store}, operands)
np.savez(sys.argv[2], **results)
