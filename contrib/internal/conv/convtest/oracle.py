"""Reads convolutions as JSON, and writes each one's x, w and ONNX Runtime's y to the npz file named."""

import json
import sys

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

random = np.random.default_rng(0)
arrays = {}
for case in json.load(sys.stdin):
    options = case["Options"]
    node = helper.make_node(
        "ConvTranspose" if options["Mode"] == 1 else "Conv",
        ["x", "w"],
        ["y"],
        strides=options["Stride"],
        pads=options["Padding"] * 2,
        dilations=options["Dilation"],
        group=options["Groups"],
    )
    x, w, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xwy")
    graph = helper.make_graph([node], "convolution", [x, w], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    values = {name: random.standard_normal(case[name.upper()], np.float32) for name in "xw"}
    values["y"] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, values)[0]
    arrays |= {f"{case['Name']}.{name}": value for name, value in values.items()}
np.savez(sys.argv[1], **arrays)
