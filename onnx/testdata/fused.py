"""The operators that ONNX Runtime's optimiser and model builder write for float models, with its outputs."""

import itertools
import pathlib
from collections.abc import Iterator
from typing import Any

import cases
import numpy as np
from onnx import ModelProto

from quantised import Array, Fed, Graph, noise

BATCH, TOKENS, HEADS, DEPTH = 2, 5, 4, 16
HIDDEN = HEADS * DEPTH
LENGTHS = np.array([5, 3], np.int32)


class SkipNorm(Graph):
    """A graph that leaves out the second and third outputs of its node."""

    def model(self) -> ModelProto:
        self.nodes[-1].output[1:3] = ["", ""]
        model = super().model()
        del model.graph.output[1:3]
        return model


def fed(*shape: int) -> Fed:
    return Fed(noise(*shape))


def integers(*values: int | list[int], dtype: type = np.int32) -> Fed:
    return Fed(np.array(values, dtype))


def angles(pairs: int) -> tuple[Array, Array]:
    turns = noise(20, pairs)
    return np.cos(turns), np.sin(turns)


def padding_masks(keys: int) -> dict[str, Fed | None]:
    rows = (np.arange(keys) < np.array([[keys], [keys - 2]])).astype(np.int32)
    return {
        "unmasked": None,
        "lengths": integers(keys, keys - 2),
        "rows": Fed(rows),
        "left": Fed(rows[:, ::-1].copy()),
        "squares": Fed(np.repeat(rows[:, None], TOKENS, 1)),
    }


def attention() -> Iterator[Graph]:
    x, weights, bias = fed(BATCH, TOKENS, 24), noise(24, 3 * HIDDEN) / 4, noise(3 * HIDDEN)
    for name, mask in {**padding_masks(TOKENS), "spans": integers(5, 4, 0, 1)}.items():
        yield Graph(name).then("ms.Attention", x, weights, bias, mask, num_heads=HEADS)
    scores = fed(1, HEADS, TOKENS, TOKENS)
    yield Graph("scores").then("ms.Attention", x, weights, bias, Fed(LENGTHS), None, scores, num_heads=HEADS, scale=0.1)
    yield Graph("widths").then("ms.Attention", x, weights[:, :160], bias[:160], num_heads=HEADS, qkv_hidden_sizes=[64, 64, 32])
    past = fed(2, BATCH, HEADS, 3, DEPTH)
    yield Graph("past").then("ms.Attention", x, weights, bias, padding_masks(8)["rows"], past, outputs=2, num_heads=HEADS, unidirectional=1)


def multi_head() -> Iterator[Graph]:
    operator, q, bias = "ms.MultiHeadAttention", fed(BATCH, TOKENS, HIDDEN), noise(3 * HIDDEN)
    k, v = fed(BATCH, 7, HIDDEN), fed(BATCH, 7, HIDDEN)
    for name, mask in padding_masks(7).items():
        yield Graph(name).then(operator, q, k, v, bias, mask, num_heads=HEADS)
    yield Graph("narrow").then(operator, q, k, fed(BATCH, 7, 32), None, None, fed(BATCH, 1, TOKENS, 7), num_heads=HEADS, scale=0.2)
    cached = fed(BATCH, HEADS, 7, DEPTH), fed(BATCH, HEADS, 7, DEPTH)
    yield Graph("cross").then(operator, q, *cached, bias, num_heads=HEADS)
    for tokens in (1, TOKENS):
        new = [fed(BATCH, tokens, HIDDEN) for _ in range(3)]
        yield Graph("past").then(operator, *new, bias, None, None, *cached, outputs=3, num_heads=HEADS, unidirectional=1)


def group_query() -> Iterator[Graph]:
    groups = 2
    # The new tokens, the past's capacity, the total length, and where each sequence ends.
    steps = {
        "prompt": (5, 0, 5, [5, 3]),
        "token": (1, 6, 7, [7, 4]),
        "chunk": (3, 4, 7, [7]),
        "roomy_prompt": (4, 9, 4, [4]),
        "roomy_token": (1, 9, 6, [6, 2]),
    }
    forms: dict[str, dict[str, Any]] = {
        "plain": {},
        "packed": {"do_rotary": 1, "scale": 0.3},
        "interleaved": {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0},
        "window": {"local_window_size": 3},
        "placed": {"do_rotary": 1},
        "biased": {"smooth_softmax": 1},
        "sinks": {},
    }
    for (step, (tokens, capacity, total, ends)), (form, attributes) in itertools.product(steps.items(), forms.items()):
        if step == "prompt" and form != "plain":  # what a query in the padding gives is not defined
            ends = [tokens, tokens]
        batch = len(ends)
        new: list[Fed | None] = [fed(batch, tokens, count * DEPTH) for count in (HEADS, groups, groups)]
        if form == "packed":
            new = [fed(batch, tokens, (HEADS + 2 * groups) * DEPTH), None, None]
        pasts = [fed(batch, groups, capacity, DEPTH) for _ in range(2)]
        lengths = Fed(np.array(ends, np.int32) - 1), np.array(total, np.int32)
        tables = angles(DEPTH // 2) if "do_rotary" in attributes else (None, None)
        positions = Fed(np.arange(batch * tokens).reshape(batch, tokens) + 2) if form == "placed" else None
        bias = fed(batch, 1, tokens, total) if form == "biased" else None
        sinks = noise(HEADS) if form == "sinks" else None
        operands = [*new, *pasts, *lengths, *tables, positions, bias, sinks]
        heads = {"num_heads": HEADS, "kv_num_heads": groups}
        yield Graph(f"{step}_{form}").then("ms.GroupQueryAttention", *operands, outputs=3, **heads, **attributes)


def rotary() -> Iterator[Graph]:
    table = Fed(np.array([[3, 4, 5, 6, 7], [0, 0, 0, 1, 19]]))
    shapes = [(BATCH, TOKENS, HIDDEN), (BATCH, HEADS, TOKENS, DEPTH)]
    for shape, positions, interleaved in itertools.product(shapes, (table, integers(4, dtype=np.int64)), (0, 1)):
        yield Graph("whole").then("ms.RotaryEmbedding", fed(*shape), positions, *angles(8), interleaved=interleaved)
    yield Graph("part").then("ms.RotaryEmbedding", fed(*shapes[0]), table, *angles(3), num_heads=HEADS, rotary_embedding_dim=6)


def norms() -> Iterator[Graph]:
    x, gamma, beta, bias = fed(BATCH, TOKENS, 24), noise(24), noise(24), noise(24)
    for skip in (fed(BATCH, TOKENS, 24), fed(TOKENS, 24)):
        yield SkipNorm("full").then("ms.SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=4, epsilon=0.1)
        yield SkipNorm("full").then("ms.SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=4, epsilon=0.1)
    yield Graph("bare").then("ms.SkipLayerNormalization", x, fed(1, TOKENS, 24), gamma)
    yield Graph("last").then("SimplifiedLayerNormalization", x, gamma, epsilon=0.1)
    yield Graph("two").then("SimplifiedLayerNormalization", x, noise(TOKENS, 24), axis=1, stash_type=1)
    ids, tables = integers([1, 8, 2, 0, 0], [7, 7, 3, 4, 5]), (noise(9, 24), noise(6, 24))
    mask, segments = integers([1, 1, 1, 0, 0], [1] * 5), integers([0, 0, 1, 1, 1], [0] * 5)
    embed = "ms.EmbedLayerNormalization"
    yield Graph("bert").then(embed, ids, segments, *tables, noise(2, 24), gamma, beta, mask, outputs=3)
    yield Graph("placed").then(embed, ids, None, *tables, None, gamma, beta, None, integers([5, 1, 2, 2, 0]), outputs=2, epsilon=0.1)


def layers() -> Iterator[Graph]:
    x, bias = Fed(noise(3, 17) * 3), noise(17)
    yield Graph("exact").then("ms.Gelu", x)
    yield Graph("exact").then("ms.BiasGelu", x, bias)
    yield Graph("bare").then("ms.FastGelu", x)
    yield Graph("biased").then("ms.FastGelu", x, bias)
    yield Graph("usual").then("ms.QuickGelu", x)
    yield Graph("silu").then("ms.QuickGelu", x, alpha=1.0)
    for a, b, batch in itertools.product((0, 1), repeat=3):
        left, right = [[2, 3, *([5, 4] if a else [4, 5])], [2, 3, *([6, 5] if b else [5, 6])]]
        if batch:
            left, right = ([shape[2], *shape[:2], shape[3]] for shape in (left, right))
        flips: dict[str, Any] = {"transA": a, "transB": b, "transBatchA": batch, "transBatchB": batch}
        yield Graph("batched").then("ms.FusedMatMul", fed(*left), fed(*right), alpha=0.3, **flips)
    yield Graph("vector").then("ms.FusedMatMul", fed(5), fed(2, 6, 5), transA=1, transB=1)
    image, kernel = fed(1, 4, 6, 7), noise(6, 2, 3, 3)
    activations = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.2], "Clip": [-0.5, 2.0], "HardSigmoid": [0.3, 0.4]}
    for name, parameters in activations.items():
        given = {"activation_params": parameters} if parameters else {}
        residual = fed(1, 6, 6, 7) if name == "Relu" else None
        yield Graph(name).then("ms.FusedConv", image, kernel, noise(6), residual, group=2, pads=[1] * 4, activation=name, **given)
    coefficients: dict[str, dict[str, float]] = {
        "Relu": {},
        "Softplus": {},
        "Softsign": {},
        "Elu": {"activation_alpha": 0.7},
        "ThresholdedRelu": {"activation_alpha": 0.7},
        "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 0.9},
    }
    for name, named in coefficients.items():
        yield Graph(name).then("ms.FusedGemm", x, noise(5, 17) / 4, noise(5), transB=1, alpha=0.5, activation=name, **named)


def write_cases(root: pathlib.Path) -> None:
    for family in [attention, multi_head, group_query, rotary, norms, layers]:
        for i, graph in enumerate(family()):
            graph.write(root / f"{graph.nodes[-1].op_type}_{graph.name}_{i}")


if __name__ == "__main__":
    cases.main(write_cases)
