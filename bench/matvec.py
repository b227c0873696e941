"""A matrix times a vector in each type of weight, on one thread. Its time should follow the matrix's bytes."""

import argparse
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

import contest
import report
from report import Row, Table

Arrays = dict[str, np.ndarray]

DEFAULT_SHAPE = "49152x576"
BLOCK = 32
FLOAT_TOLERANCE, INT8_VECTOR_TOLERANCE = 1e-4, 3e-2
# Smaller matrices go several to a module, up to about this many weights, so that the modules stay few.
MODULE_WEIGHTS, MODULE_MATRICES = 1 << 24, 128
# A run reads this many times the last cache's size, and at least this many bytes.
CACHE_MULTIPLE, LEAST_BYTES = 3, 512 << 20


@dataclass(frozen=True)
class Product:
    """Nodes from x to y, their constants, and the float32 matrix [columns, rows] that those stand for."""

    nodes: list[onnx.NodeProto]
    constants: Arrays
    matrix: np.ndarray
    tolerance: float = FLOAT_TOLERANCE


def float32(w: np.ndarray) -> Product:
    return Product([make_node("MatMul", ["x", "w"], ["y"])], {"w": w}, w)


def float16(w: np.ndarray) -> Product:
    half = w.astype(np.float16)
    nodes = [make_node("Cast", ["w"], ["wide"], to=TensorProto.FLOAT), make_node("MatMul", ["x", "wide"], ["y"])]
    return Product(nodes, {"w": half}, half.astype(np.float32))


def int8(w: np.ndarray, int8_vector: bool) -> Product:
    scale = np.abs(w).max(axis=0) / 127
    constants = {"w": np.rint(w / scale).astype(np.int8), "scale": scale}
    matrix = constants["w"] * scale
    if not int8_vector:
        nodes = [make_node("DequantizeLinear", ["w", "scale"], ["wide"], axis=1), make_node("MatMul", ["x", "wide"], ["y"])]
        return Product(nodes, constants, matrix)
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["q", "x_scale", "x_zero"]),
        make_node("MatMulInteger", ["q", "w", "x_zero"], ["sums"]),
        make_node("Cast", ["sums"], ["wide"], to=TensorProto.FLOAT),
        make_node("Mul", ["x_scale", "scale"], ["scales"]),
        make_node("Mul", ["wide", "scales"], ["y"]),
    ]
    return Product(nodes, constants, matrix, INT8_VECTOR_TOLERANCE)


def int4(w: np.ndarray, int8_vector: bool) -> Product:
    columns, rows = w.shape
    blocks = np.pad(w.T, [(0, 0), (0, -columns % BLOCK)]).reshape(rows, -1, BLOCK)
    scale = np.abs(blocks).max(axis=2, keepdims=True) / 7
    levels = np.rint(blocks / scale)
    nibbles = (levels + 8).astype(np.uint8)
    constants = {"w": nibbles[..., 0::2] | nibbles[..., 1::2] << 4, "scale": scale[..., 0]}
    node = make_node(
        "MatMulNBits", ["x", "w", "scale"], ["y"], domain="com.microsoft",
        K=columns, N=rows, bits=4, block_size=BLOCK, accuracy_level=4 if int8_vector else 0,
    )  # fmt: skip
    matrix = (levels * scale).reshape(rows, -1)[:, :columns].T
    return Product([node], constants, matrix, INT8_VECTOR_TOLERANCE if int8_vector else FLOAT_TOLERANCE)


FORMS: dict[str, Callable[[np.ndarray], Product]] = {
    "float32": float32,
    "float16": float16,
    "int8": partial(int8, int8_vector=True),
    "int8, float vector": partial(int8, int8_vector=False),
    "int4": partial(int4, int8_vector=True),
    "int4, float vector": partial(int4, int8_vector=False),
}


def export(products: list[Product], path: Path) -> None:
    """Writes independent products as one model, from x0, x1... to y0, y1..."""
    graph = helper.make_graph([], path.stem, [], [])
    for i, product in enumerate(products):
        columns, rows = product.matrix.shape
        graph.input.append(helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, columns]))
        graph.output.append(helper.make_tensor_value_info(f"y{i}", TensorProto.FLOAT, [1, rows]))
        graph.initializer.extend(numpy_helper.from_array(value, f"{name}{i}") for name, value in product.constants.items())
        for node in product.nodes:
            node.input[:], node.output[:] = [f"{name}{i}" for name in node.input], [f"{name}{i}" for name in node.output]
        graph.node.extend(product.nodes)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def bytes_of_a_run() -> int:
    cache = subprocess.run(["getconf", "LEVEL3_CACHE_SIZE"], capture_output=True, text=True).stdout.strip()
    return max(CACHE_MULTIPLE * int(cache) if cache.isdigit() else 0, LEAST_BYTES)


@dataclass(frozen=True)
class Built:
    entry: contest.Entry
    matrix_bytes: int
    products: int  # in one run


def build(form: str, matrices: list[np.ndarray], inputs: Arrays, folder: Path, target: str) -> Built:
    """Compiles one form, and copies its module until the copies, run in turn, are far more than the caches hold."""
    products = [FORMS[form](w) for w in matrices]
    model = folder / f"{list(FORMS).index(form)}.onnx"
    export(products, model)
    module = model.with_suffix(".trivet")
    contest.compile_module(model, module, [f"--target={target}"])
    matrix_bytes = sum(constant.nbytes for constant in products[0].constants.values())
    copies = math.ceil(bytes_of_a_run() / (matrix_bytes * len(products)))
    modules = [module, *(shutil.copyfile(module, model.with_suffix(f".{i}.trivet")) for i in range(1, copies))]
    want = {f"y{i}": inputs[f"x{i}"] @ product.matrix for i, product in enumerate(products)}
    check = partial(report.check, "it", want, tolerance=products[0].tolerance)
    return Built(contest.Entry(contest.trivet_worker(*modules), inputs, check), matrix_bytes, copies * len(products))


def table(rows: int, columns: int, options: argparse.Namespace, failures: list[str]) -> Table:
    random = np.random.default_rng(0)
    count = min(math.ceil(MODULE_WEIGHTS / (rows * columns)), MODULE_MATRICES)
    matrices = [random.standard_normal((columns, rows), np.float32) for _ in range(count)]
    inputs = {f"x{i}": random.standard_normal((1, columns), np.float32) for i in range(count)}
    built: dict[str, Built] = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {form: pool.submit(build, form, matrices, inputs, Path(folder), options.target) for form in FORMS}
        for form, job in jobs.items():
            try:
                built[form] = job.result()
            except subprocess.CalledProcessError as error:
                failures.append(f"{rows}x{columns}, {form}: {error}")
        results, wrong = contest.run_judged({form: one.entry for form, one in built.items()}, 1, options.rounds, options.seconds)
    failures += [f"{rows}x{columns}, {failure}" for failure in wrong]

    ms = {form: result.min_ms / built[form].products for form, result in results.items()}
    speeds = {form: built[form].matrix_bytes / ms[form] / 1e6 for form in ms}

    def notes(form: str) -> dict[str, str]:
        return {
            "MB": report.figure(built[form].matrix_bytes / 1e6),
            "ms": report.figure(ms[form]),
            "GB/s": f"{speeds[form]:.1f}",
            "time per byte / float32's": f"{speeds['float32'] / speeds[form]:.2f}" if "float32" in speeds else "",
            "matrices in a run": str(built[form].products),
            "error": f"{results[form].error:.1e}",
        }

    lines = [Row(form, notes=notes(form) if form in ms else {"result": "failed"}) for form in FORMS]
    return Table(f"A {rows}x{columns} matrix times a vector, from main memory, on one thread", "ms", lines)


def tables(options: argparse.Namespace, failures: list[str]) -> Iterator[Table]:
    for name in options.only:
        if shape := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", DEFAULT_SHAPE if name == "*" else name):
            yield table(int(shape[1]), int(shape[2]), options, failures)
