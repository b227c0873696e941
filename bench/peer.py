"""Runs an ONNX model in another engine, speaking the protocol of bench/worker.

usage: peer.py ENGINE MODEL INPUTS.npz OUTPUTS.npz THREADS
"""

import ctypes
import importlib
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

# Both libraries would report their use to their makers. OpenVINO does without when this import fails.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

Arrays = dict[str, np.ndarray]
# Each engine's function loads a model and returns one of these, which runs it once. That gives the outputs,
# and the engine's quickest way to run again.
Prepare = Callable[[], tuple[Arrays, Callable[[], object]]]


def session_options(ort, threads: int):
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Without VNNI, its sums of uint8 by int8 would saturate. With VNNI they are exact, and this would only slow them.
    if not {"avx512_vnni", "avx_vnni"} & set(Path("/proc/cpuinfo").read_text().split()):
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def forgo_amx() -> None:
    """Linux grants AMX only to a process whose signal stacks can hold its registers. Without it, ONNX Runtime uses VNNI."""

    class SignalStack(ctypes.Structure):
        _fields_ = (("base", ctypes.c_void_p), ("flags", ctypes.c_int), ("size", ctypes.c_size_t))

    libc, too_small = ctypes.CDLL(None, use_errno=True), 8192
    libc.malloc.restype = ctypes.c_void_p
    if libc.sigaltstack(ctypes.byref(SignalStack(libc.malloc(too_small), 0, too_small)), None):
        raise OSError(ctypes.get_errno(), "sigaltstack")
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    if libc.syscall(arch_prctl, request_permission, tile_data) == 0:
        raise OSError("this kernel grants AMX whatever the signal stack")


def onnxruntime(ort, model: str, inputs: Arrays, threads: int) -> Prepare:
    session = ort.InferenceSession(model, session_options(ort, threads), providers=["CPUExecutionProvider"])

    def prepare():
        outputs = dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs)))
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return outputs, lambda: session.run_with_iobinding(binding)

    return prepare


def openvino(ov, model: str, inputs: Arrays, threads: int, float32: bool = True) -> Prepare:
    core = ov.Core()
    graph = core.read_model(model)
    graph.reshape({name: array.shape for name, array in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    if float32:  # left alone, OpenVINO computes in bfloat16 wherever the processor can
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(graph, "CPU", settings).create_infer_request()

    def prepare():
        outputs = {name: array for port, array in request.infer(inputs).items() for name in port.names}
        return outputs, lambda: request.infer(share_outputs=True)

    return prepare


def folded(model: str, inputs: Arrays):
    """The model at the inputs' sizes with its constants folded, because TVM's importer fails on shape arithmetic."""
    import onnx
    import onnxruntime as ort

    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = file.name
        for value in onnx.load(model).graph.input:
            for axis, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape):
                if axis.dim_param:
                    options.add_free_dimension_override_by_name(axis.dim_param, size)
        ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return onnx.load(file.name)


def tvm(tvm, model: str, inputs: Arrays, threads: int) -> Prepare:
    """TVM's default pipeline for this processor, untuned, as Trivet is."""
    from tvm.relax.frontend.onnx import from_onnx

    os.environ["TVM_NUM_THREADS"] = str(threads)
    proto = folded(model, inputs)
    graph = from_onnx(proto, {name: list(array.shape) for name, array in inputs.items()})
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    pipeline = tvm.relax.get_default_pipeline(target)
    main = tvm.relax.VirtualMachine(tvm.compile(graph, target, relax_pipeline=pipeline), tvm.cpu())["main"]
    arguments = [tvm.runtime.tensor(inputs[value.name]) for value in proto.graph.input]

    def prepare():
        results = main(*arguments) if len(proto.graph.output) > 1 else [main(*arguments)]
        return {value.name: y.numpy() for value, y in zip(proto.graph.output, results)}, lambda: main(*arguments)

    return prepare


ENGINES = {
    "onnxruntime": onnxruntime,
    "onnxruntime:vnni": onnxruntime,
    "openvino": openvino,
    "openvino:default": partial(openvino, float32=False),
    "tvm": tvm,
}


def peak_mib() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def announce(reply: dict[str, float]) -> None:
    print(json.dumps(reply), file=sys.__stdout__, flush=True)


def main(engine: str, model: str, inputs_path: str, outputs_path: str, threads: str) -> None:
    sys.stdout = sys.stderr  # what an engine prints is not a reply
    interpreter_mib = peak_mib()  # Python and NumPy are not the engine's cost
    inputs = dict(np.load(inputs_path))
    if engine == "onnxruntime:vnni":
        forgo_amx()
    library = importlib.import_module(engine.partition(":")[0])
    start = time.perf_counter()
    prepare = ENGINES[engine](library, model, inputs, int(threads))
    open_ms = (time.perf_counter() - start) * 1e3
    outputs, run = prepare()
    np.savez(outputs_path, **outputs)
    announce({"open_ms": open_ms})

    for line in sys.stdin:
        times = []
        deadline = time.perf_counter() + float(line)
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            times.append((time.perf_counter() - start) * 1e3)
        announce({"min_ms": min(times), "peak_mib": peak_mib() - interpreter_mib})


if __name__ == "__main__":
    main(*sys.argv[1:])
