"""Operators whose results have sizes from data, with ONNX Runtime's outputs for several inputs each."""

import itertools
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import cases
import numpy as np
from onnx import parser

from quantised import Array, noise, random

Case = tuple[str, str, Sequence[Sequence[Any]]]


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def few(*shape: int) -> Array:
    return random.integers(0, 3, shape).astype(np.float32)


def selections() -> Iterator[Case]:
    sparse = [[few(5, 37)], [np.zeros((2, 3), np.float32)], [few(0, 3)], [floats(np.nan, -0.0, 0.25).reshape(1, 3)]]
    yield "NonZero", "(float[m,n] x) => (int64[?,?] y) {y = NonZero(x)}", sparse
    for name, axis in ("flat", ""), ("columns", "<axis=-1>"):
        shape = "?,?" if axis else "?"
        masked = [[noise(4, 9), few(length) > limit] for length, limit in ((9, 0), (4, 1), (9, 5), (0, 0))]
        yield f"Compress_{name}", f"(float[m,n] x, bool[k] c) => (float[{shape}] y) {{y = Compress{axis}(x, c)}}", masked
    for is_sorted, axis in itertools.product((0, 1), ("", ",axis=0", ",axis=1")):
        results = f"float[{'?,?' if axis else '?'}] y, int64[?] i, int64[?] j, int64[?] c"
        text = f"(float[m,n] x) => ({results}) {{y, i, j, c = Unique<sorted={is_sorted}{axis}>(x)}}"
        yield f"Unique_{is_sorted}{axis[-1:]}", text, [[few(40, 2)], [few(2, 40)], [few(1, 1)]]


def suppressions() -> Iterator[Case]:
    inputs = "float[n,k,4] b, float[n,c,k] s, int64[1] limit, float[1] overlap, float[1] least"
    settings = (2, 3, 150, 20, 0.3, 0.5), (1, 2, 70, 2**62, 0.0, -9), (1, 1, 9, 5, 0.5, 9), (1, 1, 9, 0, 0.5, 0), (1, 2, 0, 5, 0.5, 0)
    sets = [
        [np.abs(noise(n, k, 4)), noise(n, c, k).round(1), ints(limit), floats(overlap), floats(least)]
        for n, c, k, limit, overlap, least in settings
    ]
    for centred, used in itertools.product((0, 1), ("limit", "limit, overlap, least")):
        text = f"({inputs}) => (int64[?,3] y) {{y = NonMaxSuppression<center_point_box={centred}>(b, s, {used})}}"
        yield f"NonMaxSuppression_{centred}_{len(used)}", text, sets


def slices() -> Iterator[Case]:
    far = 2**63 - 1
    spans = (1, 5, 2), (-3, far, 1), (far, -far - 1, -1), (4, 2, 1), (-99, 99, far), (5, -99, -2), (-99, -99, -1), (7, 7, 1)
    inputs = "float[m,n] x, int64[1] s, int64[1] e, int64[1] a, int64[1] d"
    sets = [[noise(7, 6), ints(start), ints(end), ints(i % 3 - 1), ints(step)] for i, (start, end, step) in enumerate(spans)]
    yield "Slice_all", f"({inputs}) => (float[?,?] y) {{y = Slice(x, s, e, a, d)}}", sets
    yield "Slice_ends", f"({inputs}) => (float[?,?] y) {{y = Slice(x, s, e)}}", sets
    window = "(float[m,n] x, int64[1] s) => (float[?,?] y) <int64[1] k = {3}> {e = Add(s, k) y = Slice(x, s, e)}"
    yield "Slice_window", window, [[noise(7, 2), ints(start)] for start in (0, 4, -7, -4)]
    chunks = """(float[n] x, int64 t) => (float[?] y) <bool go = {1}, int64[1] k = {4}> {
        y = Loop(t, go) <body = b (int64 i, bool c) => (bool d, float z) {
            d = Identity(c) s = Mul(i, k) e = Add(s, k) part = Slice(x, s, e) z = ReduceSum<keepdims=0>(part)}>}"""
    yield "Slice_chunks", chunks, [[noise(10), np.array(3)]]


def shapes() -> Iterator[Case]:
    x = noise(2, 3, 4)
    targets = [[x, ints(*shape)] for shape in ((4, 3, 2), (0, -1, 2), (-1, 0, 1), (1, 1, -1))] + [[noise(0, 3, 4), ints(0, 6, 2)]]
    yield "Reshape", "(float[l,m,n] x, int64[3] s) => (float[?,?,?] y) {y = Reshape(x, s)}", targets
    mixed = "(float[l,m,n] x, int64[1] k) => (float[?,?,?] y) <int64[2] r = {-1,2}> {s = Concat<axis=0>(k, r) y = Reshape(x, s)}"
    yield "Reshape_mixed", mixed, [[x, ints(k)] for k in (0, 3, 12)]
    stretched = [[noise(3, 1, 2), ints(*shape)] for shape in ((2, 1, 5, 1), (1, 3, 0, 2))]
    yield "Expand", "(float[n,1,2] x, int64[4] s) => (float[?,?,?,?] y) {y = Expand(x, s)}", stretched
    pads = [[noise(3, 4), ints(*amounts)] for amounts in ((1, 0, 2, 3), (-1, 2, 0, -3))]
    yield "Pad", "(float[m,n] x, int64[4] p) => (float[?,?] y) {y = Pad(x, p)}", pads
    yield "Tile", "(float[m,n] x, int64[2] r) => (float[?,?] y) {y = Tile(x, r)}", [[noise(2, 3), ints(2, r)] for r in (0, 3)]
    counts = [[noise(2, 9), ints(k)] for k in (0, 4, 9)]
    yield "TopK", "(float[m,n] x, int64[1] k) => (float[?,?] y, int64[?,?] i) {y, i = TopK(x, k)}", counts
    for name, dtype, ranges in (
        ("int32", np.int32, ((-3, 8, 2), (8, -3, -4), (5, 5, 1), (5, 0, 1))),
        ("float", np.float32, ((-1, 2.3, 0.25), (3, -1.1, -0.5), (2, 1, 1))),
    ):
        text = f"({name} a, {name} b, {name} d) => ({name}[?] y) {{y = Range(a, b, d)}}"
        yield f"Range_{name}", text, [[np.array(value, dtype) for value in values] for values in ranges]


def resizes() -> Iterator[Case]:
    alignments = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
    roundings = [f'nearest_mode="{rounding}"' for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")]
    modes = 'mode="linear"', 'mode="linear",antialias=1', *roundings
    for (i, mode), alignment in itertools.product(enumerate(modes), alignments):
        resize = f'Resize<{mode},coordinate_transformation_mode="{alignment}">'
        if i > 0 and alignment not in (("half_pixel",) if "antialias" in mode else ("half_pixel", "asymmetric")):
            continue
        head = "(float[1,2,h,w] x, float[2] f) => (float[?,?,?,?] y) <float[2] same = {1,1}>"
        sets = [[noise(1, 2, 7, 90), floats(*scales)] for scales in ((2, 1.3), (0.6, 7 / 3), (1, 0.7))]
        yield f"Resize_scales_{i}_{alignment}", f"{head} {{s = Concat<axis=0>(same, f) y = {resize}(x, , s)}}", sets
        constant = f"(float[1,1,h,w] x) => (float[?,?,?,?] y) <float[4] s = {{1,1,1.1,1.3}}> {{y = {resize}(x, , s)}}"
        yield f"Resize_constant_{i}_{alignment}", constant, [[noise(1, 1, 10, 90)], [noise(1, 1, 200, 4)]]
    sized = '(float[1,2,h,w] x, int64[4] s) => (float[?,?,?,?] y) {y = Resize<mode="linear">(x, , , s)}'
    yield "Resize_sizes", sized, [[noise(1, 2, 4, 5), ints(1, 2, *size)] for size in ((9, 3), (4, 11))]


def write_cases(root: pathlib.Path) -> None:
    for name, text, sets in itertools.chain(selections(), suppressions(), slices(), shapes(), resizes()):
        model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> g {text}')
        cases.write_case(root / name, model, cases.run_onnxruntime(model, sets), of_largest=5e-5)


if __name__ == "__main__":
    cases.main(write_cases)
