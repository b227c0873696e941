"""Graphs that are apt to take long to compile, each of a given number of steps."""

from collections.abc import Callable

import numpy as np

from cliffs import ALL, Graph


def constant_products(g: Graph, steps: int) -> None:
    x = g.input(1, 2048)
    for _ in range(steps):
        x = g.op("MatMul", x, g.op("MatMul", g.weights(2048, 2048), g.weights(2048, 2048)))


def sines(g: Graph, steps: int) -> None:
    x = g.input(1, symbolic=ALL)
    for step in range(steps):
        x = g.op(["Sin", "Cos"][step % 2], x)


def sequence(g: Graph, steps: int) -> None:
    g.op("ConcatFromSequence", g.op("SplitToSequence", g.input(steps, 1)), axis=1)


def reflections(g: Graph, steps: int) -> None:
    x = g.input(1, 1, 1, symbolic=ALL)
    for _ in range(steps):
        x = g.op("Slice", g.op("Pad", x, [0, 0, 3, 0, 0, 3], mode="reflect"), [1], [-2], [2])


def unrolled_recurrence(g: Graph, steps: int) -> None:
    x, state = g.input(steps, 1, 64, symbolic=[1]), g.input(1, 64, symbolic=[0])
    w, r = g.weights(64, 64), g.weights(64, 64)
    for step in range(steps):
        projected = g.op("MatMul", g.op("Gather", x, g.constant(np.array(step))), w)
        state = g.op("Tanh", g.op("Add", projected, g.op("MatMul", state, r)))


def prime_transform(g: Graph, points: int) -> None:
    g.op("DFT", g.input(1, points, 1))


GRAPHS: dict[str, tuple[Callable[[Graph, int], None], int]] = {
    "constant-products": (constant_products, 1),
    "sines": (sines, 4),
    "sequence": (sequence, 400),
    "reflections": (reflections, 100),
    "unrolled-recurrence": (unrolled_recurrence, 300),
    "prime-transform": (prime_transform, 10007),
}


def graph(name: str, steps: int) -> Graph:
    made = Graph(None)
    GRAPHS[name][0](made, steps)
    return made
