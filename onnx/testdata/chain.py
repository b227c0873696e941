"""A graph that ONNX Runtime computes node by node while it is built, so that a step can see shapes and be taken back.

Two correct engines round differently, and a comparison or a cancellation can make much of that. So each value has two twins,
which get opposite noise at every node, and a node that drives them apart is rejected.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import cases
import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, RuntimeException
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

T = TypeVar("T")
Infos = list[onnx.ValueInfoProto]
NOISE, TOLERANCE = 1e-5, 3e-4  # of a value's largest element
TWINS = (0, 1, -1)  # the sign of each one's noise
MOST_ELEMENTS, MOST_AXES = 60_000, 6
EXTENTS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 16, 17, 24, 32, 33, 48, 64)


class Rejected(Exception):
    """A step does not suit its operand."""


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yields the node's inputs, and what its subgraphs take from outside."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {info.name for info in graph.input} | {name for inner in graph.node for name in inner.output}
        yield from (name for inner in graph.node for name in names_read(inner) if name not in own)


def largest(array: np.ndarray) -> float:
    return float(np.abs(array.astype(np.float64)).max())


class Chain:
    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.graph: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.values: dict[str, list[np.ndarray]] = {}  # for each set of sizes, each twin
        self.results = ["x"]  # of the steps
        self.names = 0

        sizes, room = [], 3000
        for _ in range(self.pick(2, 3, 3, 4, 4, 4)):
            sizes.append(self.pick(*(n for n in EXTENTS if n <= room)))
            room //= sizes[-1]
        sizes = self.shuffled(sizes)
        self.dims = [f"s{axis}" if self.chance(3) else size for axis, size in enumerate(sizes)]
        shapes = [[size + more * (1 + axis) * isinstance(self.dims[axis], str) for axis, size in enumerate(sizes)] for more in (0, 1, 3)]
        self.values["x"] = [x for shape in shapes for x in [self.numbers.standard_normal(shape, np.float32)] * len(TWINS)]

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def between(self, least: int, most: int) -> int:
        return self.random.randint(least, most)

    def chance(self, one_in: int) -> bool:
        return self.between(1, one_in) == 1

    def shuffled(self, items: list[T]) -> list[T]:
        return self.random.sample(items, len(items))

    def extent(self) -> int:
        return self.pick(*EXTENTS)

    def axis(self, x: str) -> int:
        return self.between(0, self.rank(x) - 1)

    def require(self, holds: bool) -> None:
        if not holds:
            raise Rejected

    def shapes(self, x: str) -> list[tuple[int, ...]]:
        return [array.shape for array in self.values[x]]

    def rank(self, x: str) -> int:
        return len(self.shapes(x)[0])

    def fixed(self, x: str) -> list[int | None]:
        """Returns the extents that are the same at every set of sizes."""
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*self.shapes(x), strict=True)]

    def size(self, x: str, axis: int) -> int:
        size = self.fixed(x)[axis] if axis < self.rank(x) else None
        if size is None:
            raise Rejected
        return size

    def like(self, x: str) -> str:
        """Returns an earlier result of the same shape, or x."""
        return self.pick(*[name for name in self.results if name != x and self.shapes(name) == self.shapes(x)] or [x])

    def name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def constant(self, array: np.ndarray) -> str:
        self.constants[name := self.name()] = array
        return name

    def floats(self, values: ArrayLike) -> str:
        return self.constant(np.array(values, np.float32))

    def ints(self, values: ArrayLike) -> str:
        return self.constant(np.array(values, np.int64))

    def weights(self, *shape: int, terms: int = 1) -> str:
        self.require(np.prod(shape) <= MOST_ELEMENTS)
        return self.floats(self.numbers.standard_normal(shape) / np.sqrt(terms))

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        return self.nodes(operator, inputs, 1, **attributes)[0]

    def nodes(self, operator: str, inputs: Sequence[str], outputs: int, **attributes: object) -> list[str]:
        node = helper.make_node(operator, inputs, [self.name() for _ in range(outputs)], **attributes)
        read = [name for name in dict.fromkeys(names_read(node)) if name in self.values]
        model = self.model_of([node], [self.info(name) for name in read], [onnx.ValueInfoProto(name=name) for name in node.output])
        try:
            runs = cases.run_onnxruntime(model, [[self.values[name][i] for name in read] for i in range(len(self.values["x"]))])
        except (Fail, InvalidArgument, InvalidGraph, NoKernel, RuntimeException) as refusal:
            raise Rejected from refusal
        for name, arrays in zip(node.output, zip(*(results for _, results in runs), strict=True), strict=True):
            self.values[name] = [twin for i in range(0, len(arrays), len(TWINS)) for twin in self.with_noise(arrays[i:i + len(TWINS)])]
        self.graph.append(node)
        return list(node.output)

    def with_noise(self, twins: Sequence[np.ndarray]) -> list[np.ndarray]:
        exact = twins[0]
        self.require(0 < exact.size <= MOST_ELEMENTS and exact.ndim <= MOST_AXES and largest(exact) < 1e6)
        self.require(all(twin.shape == exact.shape for twin in twins))
        if exact.dtype != np.float32:
            self.require(all(np.array_equal(twin, exact) for twin in twins))
            return list(twins)
        self.require(all(largest(twin - exact) <= TOLERANCE * largest(exact) for twin in twins))
        noise = NOISE * largest(exact) * self.numbers.choice([-1, 1], exact.shape) * (exact != 0)
        return [np.asarray(twin + sign * noise, np.float32) for twin, sign in zip(twins, TWINS, strict=True)]

    def attempt(self, step: Callable[[], str]) -> None:
        """Adds a step's result. The nodes of one that is rejected stay, unread."""
        graph = self.graph
        try:
            result = step()
            self.require(all(array.any() for array in self.values[result]))  # or there is no scale to measure errors by
            self.results.append(result)
        finally:
            self.graph = graph

    def subgraph(self, body: Callable[[], list[str]], inputs: Sequence[str] = ()) -> onnx.GraphProto:
        outer, self.graph = self.graph, []
        outputs = [self.node("Identity", name) for name in body()]
        nodes, self.graph = self.graph, outer
        return helper.make_graph(needed(nodes, outputs), self.name(), list(map(self.info, inputs)), list(map(self.info, outputs)))

    def branch(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        sides = [self.subgraph(lambda side=side: [side()]) for side in (then, otherwise)]
        self.require(len({self.rank(side.output[0].name) for side in sides}) == 1)
        return self.node("If", condition, then_branch=sides[0], else_branch=sides[1])

    def loop(self, trips: int, x: str, body: Callable[[str], str]) -> str:
        trip, going, carried = self.name(), self.name(), self.name()
        count = len(self.values[x])
        self.values |= {trip: [np.array(0, np.int64)] * count, going: [np.array(True)] * count, carried: self.values[x]}
        graph = self.subgraph(lambda: [going, body(carried)], [trip, going, carried])
        self.require(self.rank(graph.output[1].name) == self.rank(x))
        return self.node("Loop", self.ints(trips), self.constant(np.array(True)), x, body=graph)

    def info(self, name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.values[name][0].dtype), [None] * self.rank(name))

    def inputs(self) -> list[list[np.ndarray]]:
        return [[x] for x in self.values["x"][::len(TWINS)]]

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.dims)
        return self.model_of(needed(self.graph, outputs), [x], list(map(self.info, outputs)))

    def model_of(self, nodes: list[onnx.NodeProto], inputs: Infos, outputs: Infos) -> onnx.ModelProto:
        read = dict.fromkeys(name for node in nodes for name in names_read(node))
        weights = [numpy_helper.from_array(self.constants[name], name) for name in read if name in self.constants]
        graph = helper.make_graph(nodes, "chain", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def needed(nodes: list[onnx.NodeProto], outputs: list[str]) -> list[onnx.NodeProto]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(names_read(node))
            kept.append(node)
    return kept[::-1]
