"""What the scripts beside this one share: they write test cases into a cache folder, once, and print where.

A case is NAME/model.onnx, NAME/tolerance.json and, for each set of data S, NAME/S/input_N.pb and NAME/S/output_N.pb.
Values that are not tensors (sequences, optionals) get no file.
"""

import hashlib
import json
import pathlib
import sys
import tempfile
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def write_values(folder, prefix, infos, values):
    for index, (info, value) in enumerate(zip(infos, values)):
        if not info.type.HasField("tensor_type"):
            continue
        if not isinstance(value, onnx.TensorProto):
            value = numpy_helper.from_array(np.asarray(value), info.name)
        (folder / f"{prefix}_{index}.pb").write_bytes(value.SerializeToString())


def write_case(folder, model, data_sets, relative=0.0, absolute=0.0, of_largest=0.0):
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "tolerance.json").write_text(json.dumps({"relative": relative, "absolute": absolute, "ofLargest": of_largest}))
    for index, (inputs, outputs) in enumerate(data_sets):
        (data := folder / str(index)).mkdir()
        write_values(data, "input", model.graph.input, inputs)
        write_values(data, "output", model.graph.output, outputs)


def run_onnxruntime(model, input_sets):
    """Returns each list of inputs with the outputs that ONNX Runtime gives."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [info.name for info in model.graph.input]
    return [(inputs, session.run(None, dict(zip(names, inputs)))) for inputs in input_sets]


def main(write_cases):
    warnings.simplefilter("ignore")
    script, cache = map(pathlib.Path, sys.argv[:2])
    digest = hashlib.sha256(script.read_bytes() + pathlib.Path(__file__).read_bytes()).hexdigest()[:12]
    root = cache / f"{script.stem}-{onnx.__version__}-{digest}"
    if not root.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            write_cases(written := pathlib.Path(scratch, "cases"))
            written.rename(root)
    print(root)
