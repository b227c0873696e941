"""Writes the onnx package's node tests under a folder, for the Go tests to read.

Each case becomes NAME/model.onnx, NAME/input_N.pb, NAME/output_N.pb and NAME/tolerance.json.
Values that are not tensors (sequences, optionals) get no file.
"""

import json
import pathlib
import sys
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def write_values(folder, prefix, infos, values):
    for index, (info, value) in enumerate(zip(infos, values)):
        if not info.type.HasField("tensor_type"):
            continue
        if not isinstance(value, onnx.TensorProto):
            value = numpy_helper.from_array(np.asarray(value), info.name)
        (folder / f"{prefix}_{index}.pb").write_bytes(value.SerializeToString())


def main(root):
    warnings.simplefilter("ignore")
    for case in collect_testcases(None):
        folder = root / case.name.removeprefix("test_")
        folder.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        (folder / "tolerance.json").write_text(json.dumps({"relative": case.rtol, "absolute": case.atol}))
        inputs, outputs = case.data_sets[0]
        write_values(folder, "input", case.model.graph.input, inputs)
        write_values(folder, "output", case.model.graph.output, outputs)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
