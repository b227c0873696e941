"""Branches, loops, sequences and recurrent layers in the forms that ONNX's own tests leave out, with ONNX Runtime's outputs."""

import itertools
import pathlib
from collections.abc import Iterator
from typing import Any

import cases
import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper, numpy_helper, parser

Array = NDArray[Any]
Case = tuple[str, ModelProto, list[list[Array]]]
random = np.random.default_rng(1)
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "DynamicQuantizeLSTM": 4}
FEATURES, WIDTH = 5, 12


def normal(*shape: int) -> Array:
    return random.normal(0, 0.5, shape).astype(np.float32)


def ints(value: int | list[int]) -> Array:
    return np.array(value, np.int64)


def layer(name: str, operator: str, given: str, per_column: bool = False, **attributes: object) -> Case:
    """A recurrent layer with symbolic steps and batch. given lists its optional inputs."""
    directions, columns = 1 + (attributes.get("direction") == "bidirectional"), GATES[operator] * WIDTH
    constants = {"w": normal(directions, columns, FEATURES), "r": normal(directions, columns, WIDTH)}
    constants |= {"bias": normal(directions, 2 * columns), "peepholes": normal(directions, 3 * WIDTH)}
    optional = ["bias", "lengths", "hidden"] + ["cell", "peepholes"] * ("LSTM" in operator)
    inputs = ["x", "w", "r", *(each if each in given else "" for each in optional)]
    quantised = operator.startswith("Dynamic")
    for each in ("w", "r") if quantised else ():
        shape = (directions, columns) if per_column else (directions,)
        constants[each] = random.integers(-63, 64, constants[each].swapaxes(1, 2).shape, np.int8)  # 7 bits never saturate
        constants |= {f"{each}_scale": random.uniform(0.005, 0.01, shape).astype(np.float32), f"{each}_zero": np.zeros(shape, np.int8)}
        inputs += [f"{each}_scale", f"{each}_zero"]

    def fed(steps: int, lengths: list[int]) -> dict[str, Array]:
        batch = len(lengths)
        arrays = {"x": normal(steps, batch, FEATURES), "lengths": np.array(lengths, np.int32)}
        arrays |= {"hidden": normal(directions, batch, WIDTH), "cell": normal(directions, batch, WIDTH)}
        return {each: value for each, value in arrays.items() if each in inputs}

    sets = [fed(6, [6]), fed(1, [1])] if quantised else [fed(7, [4, 7, 0]), fed(1, [1]), fed(3, [2, 1])]
    shapes: dict[str, list[str | int]] = {"x": ["steps", "batch", FEATURES], "lengths": ["batch"]}
    state: list[str | int] = [directions, "batch", WIDTH]
    outputs = ["y", "last_hidden"] + ["last_cell"] * ("LSTM" in operator)
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, outputs, domain="com.microsoft" * quantised, hidden_size=WIDTH, **attributes)],
        name,
        [
            helper.make_tensor_value_info(each, helper.np_dtype_to_tensor_dtype(value.dtype), shapes.get(each, state))
            for each, value in sets[0].items()
        ],
        [helper.make_tensor_value_info(each, 1, None) for each in outputs],
        [numpy_helper.from_array(value, each) for each, value in constants.items() if each in inputs],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)])
    return f"{operator}_{name}", model, [list(each.values()) for each in sets]


def layers() -> Iterator[Case]:
    for operator, direction in itertools.product(("RNN", "GRU", "LSTM"), ("reverse", "bidirectional")):
        yield layer(direction, operator, "bias lengths hidden cell", direction=direction)
    for operator in ("RNN", "GRU", "LSTM"):
        yield layer("clipped", operator, "bias", clip=0.4)
    yield layer("reset_after", "GRU", "bias hidden", linear_before_reset=1, direction="bidirectional")
    yield layer("peepholes", "LSTM", "bias peepholes hidden cell", direction="bidirectional")
    yield layer("coupled", "LSTM", "cell", input_forget=1)
    functions = ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Affine"]
    coefficients = {"activation_alpha": [0.3, 0.1, 0.8, 0.7], "activation_beta": [0.4, 1.2, 0.1]}
    yield layer("activations", "LSTM", "bias", False, direction="bidirectional", activations=functions, **coefficients)
    yield layer("relu", "RNN", "hidden", activations=["Relu"])
    yield layer("whole", "DynamicQuantizeLSTM", "bias hidden cell", direction="bidirectional")
    yield layer("columns", "DynamicQuantizeLSTM", "", per_column=True)


def graph(name: str, text: str, *sets: list[Array]) -> Case:
    constants = "<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, bool yes = {1}, float none = {0}>"
    signature, _, nodes = text.partition("{")
    return name, parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {name} {signature} {constants} {{{nodes}'), list(sets)


def branches() -> Iterator[Case]:
    yield graph(
        "squeeze_if_single",
        """(float[n, m] x) => (float[n] y) {
            shape = Shape(x)  last = Gather(shape, one)  single = Equal(last, one)
            y = If(single) <then_branch = a () => (a) { a = Squeeze(x, second) }, else_branch = b () => (b) { b = Identity(x) }> }""",
        [normal(3, 1)],
    )
    yield graph(
        "side_that_does_not_fit",
        """(float[2, 3] x, bool wide) => (float[2, 2] y) {
            y = If(wide) <then_branch = a () => (a) { shape = Shape(x)  doubled = Add(shape, shape)  a = Reshape(x, doubled) },
                          else_branch = b () => (b) { across = Transpose(x)  b = MatMul(x, across) }> }""",
        [normal(2, 3), np.array(False)],
    )
    yield graph(
        "lists_from_sides",
        """(float[n] x, bool long) => (float[?] y, int64 count) {
            list = If(long) <then_branch = a () => (seq(float) a) { m = Neg(x) a = SequenceConstruct(x, m, x) },
                             else_branch = b () => (seq(float) b) { b = SequenceConstruct(x) }>
            y = ConcatFromSequence<axis = 0>(list)  count = SequenceLength(list) }""",
        [normal(2), np.array(True)],
        [normal(3), np.array(False)],
    )


def loops() -> Iterator[Case]:
    yield graph(
        "growing_state",
        """(float[1, n] x, int64 trips) => (float[?, n] y) {
            y = Loop(trips, yes, x) <body = b (int64 i, bool go, all) => (bool on, more) {
                on = Identity(go)  sum = ReduceSum(all, first)  more = Concat<axis = 0>(all, sum) }> }""",
        [normal(1, 3), ints(4)],
        [normal(1, 2), ints(0)],
    )
    yield graph(
        "ragged_list",
        """(float[2, n] x, int64[n] extents, float[m] z) => (float[2, ?] y) {
            columns = SplitToSequence<axis = 1>(x)  parts = SplitToSequence(z, extents)  trips = Size(extents)  empty = SequenceEmpty()
            list = Loop(trips, yes, empty) <body = b (int64 i, bool go, seq(float) before) => (bool on, seq(float) after) {
                on = Identity(go)  column = SequenceAt(columns, i)  part = SequenceAt(parts, i)
                piece = Mul(column, part)  after = SequenceInsert(before, piece) }>
            y = ConcatFromSequence<axis = 1>(list) }""",
        [normal(2, 3), ints([2, 0, 3]), normal(5)],
        [normal(2, 1), ints([1]), normal(1)],
    )
    yield graph(
        "filter_in_nested_loops",
        """(float[n, m, 2] x, float[2] seed) => (float[2, ?] y, float[2] last) {
            shape = Shape(x)  rows = Gather(shape, zero)  columns = Gather(shape, one)  start = SequenceConstruct(seed)
            list = Loop(rows, yes, start) <body = outer (int64 i, bool go, seq(float) before) => (bool on, seq(float) after) {
                on = Identity(go)  row = Gather(x, i)
                after = Loop(columns, yes, before) <body = inner (int64 j, bool go2, seq(float) some) => (bool on2, seq(float) more) {
                    on2 = Identity(go2)  pair = Gather(row, j)  head = Gather(pair, zero)  keep = Greater(head, none)
                    more = If(keep) <then_branch = a () => (seq(float) a) { a = SequenceInsert(some, pair) },
                                     else_branch = b () => (seq(float) b) { b = Identity(some) }> }> }>
            y = ConcatFromSequence<axis = 1, new_axis = 1>(list)  back = Neg(one)  last = SequenceAt(list, back) }""",
        [normal(3, 4, 2), normal(2)],
        [-abs(normal(2, 1, 2)), normal(2)],
        [normal(0, 3, 2), normal(2)],
    )
    yield graph(
        "positions_from_data",
        """(float[n, 2] x, int64 each, int64 at) => (float[?, 2] y, float[?, 2] part) {
            parts = SplitToSequence(x, each)  part = SequenceAt(parts, at)  fewer = SequenceErase(parts, at)  minus = Neg(part)
            list = SequenceInsert(fewer, minus, zero)
            doubled = SequenceMap(list) <body = b (float[?, 2] a) => (float[?, 2] twice) { twice = Add(a, a) }>
            y = ConcatFromSequence<axis = 0>(doubled) }""",
        [normal(7, 2), ints(3), ints(-1)],
        [normal(4, 2), ints(1), ints(2)],
    )
    yield graph(
        "reads_its_list",
        """(float[n, 3] x) => (float[?, 3] y) {
            rows = SplitToSequence<keepdims = 0>(x, one)  trips = SequenceLength(rows)  head = SequenceAt(rows, zero)
            start = SequenceConstruct(head)  back = Neg(one)
            list = Loop(trips, yes, start) <body = b (int64 i, bool go, seq(float[?]) before) => (bool on, seq(float[?]) after) {
                on = Identity(go)  last = SequenceAt(before, back)  row = SequenceAt(rows, i)
                next = Mul(last, row)  after = SequenceInsert(before, next) }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(list) }""",
        [normal(4, 3)],
        [normal(1, 3)],
    )
    yield graph(
        "reads_a_list_that_starts_empty",
        """(float[n] x, int64 most) => (float[?] y, int64 count) {
            empty = SequenceEmpty()  begins = Greater(most, zero)
            list = Loop("", begins, empty) <body = b (int64 i, bool go, seq(float[?]) before) => (bool on, seq(float[?]) after) {
                later = Greater(i, zero)
                after = If(later) <else_branch = b () => (seq(float[?]) b) { b = SequenceInsert(before, x) },
                    then_branch = a () => (seq(float[?]) a) {
                        last = SequenceAt(before, zero)  longer = Concat<axis = 0>(x, last)  a = SequenceInsert(before, longer, zero) }>
                length = SequenceLength(after)  on = Less(length, most) }>
            more = SequenceInsert(list, x)  y = ConcatFromSequence<axis = 0>(more)  count = SequenceLength(list) }""",
        [normal(2), ints(3)],
        [normal(3), ints(0)],
    )
    yield graph(
        "replaces_in_nested_loops",
        """(float[2] x, int64 trips) => (float[?] y, float[?] z) {
            minus = Neg(x)  pair = SequenceConstruct(x, minus)  single = SequenceConstruct(minus)  two = Add(one, one)
            list, log = Loop(trips, yes, pair, single) <body = outer (int64 i, bool go, seq(float[?]) before, seq(float[?]) short)
                    => (bool on, seq(float[?]) after, seq(float[?]) long) {
                on = Identity(go)
                after = Loop(two, yes, before) <body = inner (int64 j, bool go2, seq(float[?]) old) => (bool on2, seq(float[?]) new) {
                    on2 = Identity(go2)  was = SequenceAt(old, j)  is = Mul(was, x)
                    fewer = SequenceErase(old, j)  new = SequenceInsert(fewer, is, j) }>
                head = SequenceAt(after, zero)  long = SequenceInsert(short, head) }>
            y = ConcatFromSequence<axis = 0>(list)  z = ConcatFromSequence<axis = 0>(log) }""",
        [normal(2), ints(3)],
        [normal(2), ints(0)],
    )
    yield graph(
        "scan_backwards_across",
        """(float[3] state, float[3, n] x, float[n, 3] z) => (float[3] last, float[3, n] sums, float[n, 3] products) {
            last, sums, products = Scan(state, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [1, 0], scan_output_directions = [0, 1],
                body = b (float[3] s, float[3] a, float[3] b) => (float[3] next, float[3] sum, float[3] product) {
                    next = Add(s, a)  sum = Identity(next)  product = Mul(next, b) }> }""",
        [normal(3), normal(3, 5), normal(5, 3)],
        [normal(3), normal(3, 1), normal(1, 3)],
    )


def write_cases(root: pathlib.Path) -> None:
    for name, model, sets in itertools.chain(layers(), branches(), loops()):
        cases.write_case(root / name, model, cases.run_onnxruntime(model, sets), of_largest=1e-5)


if __name__ == "__main__":
    cases.main(write_cases)
