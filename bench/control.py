"""Models with branches and loops, compiled with their sizes symbolic: Silero, recurrent layers, and loops that do next to nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

Arrays = dict[str, np.ndarray]
# A workload writes its model to a folder, unless it has one elsewhere, and returns that with inputs.
Workload = Callable[[Path], tuple[Path, Arrays]]

OPSET, IR_VERSION = 21, 10
TRIPS = 100_000


def normal(scale: float, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)


def silero(rate: int, batch: int, _: Path) -> tuple[Path, Arrays]:
    """One step of the voice detector as its makers package it: 32 ms of sound, after 4 ms of context."""
    try:
        model = metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    except metadata.PackageNotFoundError as error:
        raise RuntimeError("it needs: pip install --no-deps silero-vad") from error
    sound = normal(0.1, batch, rate * 36 // 1000)
    return Path(str(model)), {"input": sound, "state": normal(0.1, 2, batch, 128), "sr": np.array(rate, np.int64)}


@dataclass(frozen=True)
class Recurrent:
    """Layers as PyTorch exports them. The input is as wide as a state."""

    operator: str
    layers: int
    directions: int
    width: int
    steps: int
    batch: int = 1

    def __call__(self, folder: Path) -> tuple[Path, Arrays]:
        columns, features = {"GRU": 3, "LSTM": 4}[self.operator] * self.width, self.width
        constants = {"merged": np.array([0, 0, self.directions * self.width], np.int64)}
        nodes: list[onnx.NodeProto] = []
        for i in range(self.layers):
            shapes = {f"w{i}": (columns, features), f"r{i}": (columns, self.width), f"b{i}": (2 * columns,)}
            constants |= {name: normal(self.width**-0.5, i + 1, self.directions, *shape)[i] for name, shape in shapes.items()}
            layer = helper.make_node(self.operator, [f"x{i}", *shapes], [f"y{i}"], hidden_size=self.width)
            layer.attribute.append(helper.make_attribute("direction", "bidirectional" if self.directions == 2 else "forward"))
            if self.operator == "GRU":
                layer.attribute.append(helper.make_attribute("linear_before_reset", 1))
            transpose = helper.make_node("Transpose", [f"y{i}"], [f"t{i}"], perm=[0, 2, 1, 3])
            nodes += [layer, transpose, helper.make_node("Reshape", [f"t{i}", "merged"], [f"x{i + 1}"])]
            features = self.directions * self.width
        graph = helper.make_graph(
            nodes,
            self.operator,
            [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, ["steps", "batch", self.width])],
            [helper.make_tensor_value_info(f"x{self.layers}", onnx.TensorProto.FLOAT, ["steps", "batch", features])],
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        path = folder / f"{self.operator}-{self.layers}-{self.directions}-{self.width}.onnx"
        onnx.save(helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]), path)
        return path, {"x0": normal(1, self.steps, self.batch, self.width)}


def counting(name: str, condition: str, folder: Path) -> tuple[Path, Arrays]:
    """A loop that only adds one to a number."""
    text = f"""<ir_version: {IR_VERSION}, opset_import: ["": {OPSET}]>
        {name} (int64 trips, float x) => (float y) <bool yes = {{1}}, float one = {{1}}, float most = {{{2 * TRIPS}}}> {{
            y = Loop(trips, yes, x) <body = trip (int64 i, bool go, float a) => (bool on, float b) {{
                b = Add(a, one)  on = {condition} }}> }}"""
    onnx.save(parser.parse_model(text), folder / f"{name}.onnx")
    return folder / f"{name}.onnx", {"trips": np.array(TRIPS, np.int64), "x": np.array(0, np.float32)}


DETECTORS: dict[str, Workload] = {
    "silero": partial(silero, 16000, 1),
    "silero-8khz": partial(silero, 8000, 1),
    "silero-batch-16": partial(silero, 16000, 16),
}
LAYERS: dict[str, Workload] = {
    "bilstm-2x256": Recurrent("LSTM", layers=2, directions=2, width=256, steps=200),
    "bilstm-2x256-batch-8": Recurrent("LSTM", layers=2, directions=2, width=256, steps=50, batch=8),
    "lstm-1x100": Recurrent("LSTM", layers=1, directions=1, width=100, steps=500),
    "lstm-1x512": Recurrent("LSTM", layers=1, directions=1, width=512, steps=80),
    "bigru-2x192": Recurrent("GRU", layers=2, directions=2, width=192, steps=150),
}
LOOPS: dict[str, Workload] = {
    "loop-counted": partial(counting, "counted", "Identity(go)"),
    "loop-conditional": partial(counting, "conditional", "Less(b, most)"),
}
