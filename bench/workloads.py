"""Single operators as small ONNX models. A second operand, filter or bias is a constant."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Matmul:
    """[m,k] times [k,n]."""

    m: int
    n: int
    k: int

    def shape(self, batch: int = 1) -> tuple[int, ...]:
        return (batch * self.m, self.k)

    def flops(self, batch: int = 1) -> int:
        return 2 * batch * self.m * self.n * self.k

    def constants(self) -> dict[str, np.ndarray]:
        return {"w": normal(self.k, self.n) / math.sqrt(self.k)}

    def nodes(self) -> list[onnx.NodeProto]:
        return [helper.make_node("MatMul", ["x", "w"], ["y"])]


@dataclass(frozen=True)
class Conv:
    """Convolution, bias and ReLU on a square image, padded by half the kernel."""

    image: int
    inputs: int
    outputs: int
    kernel: int
    stride: int = 1
    groups: int = 1

    def shape(self, batch: int = 1) -> tuple[int, ...]:
        return (batch, self.inputs, self.image, self.image)

    def flops(self, batch: int = 1) -> int:
        side = (self.image + 2 * (self.kernel // 2) - self.kernel) // self.stride + 1
        return 2 * batch * side**2 * self.outputs * self.inputs // self.groups * self.kernel**2

    def constants(self) -> dict[str, np.ndarray]:
        w = normal(self.outputs, self.inputs // self.groups, self.kernel, self.kernel)
        return {"w": w / math.sqrt(w[0].size), "b": normal(self.outputs)}

    def nodes(self) -> list[onnx.NodeProto]:
        window = {"kernel_shape": [self.kernel] * 2, "strides": [self.stride] * 2, "pads": [self.kernel // 2] * 4}
        return [
            helper.make_node("Conv", ["x", "w", "b"], ["sum"], group=self.groups, **window),
            helper.make_node("Relu", ["sum"], ["y"]),
        ]


@dataclass(frozen=True)
class Operator:
    """One ONNX operator that does little arithmetic for each byte."""

    op: str
    dims: tuple[int, ...]
    attributes: dict = field(default_factory=dict)
    # Names of the constants after x, each a vector along its last axis.
    vectors: tuple[str, ...] = ()

    def shape(self, batch: int = 1) -> tuple[int, ...]:
        return (batch * self.dims[0], *self.dims[1:])

    def flops(self, batch: int = 1) -> int:
        return 0

    def constants(self) -> dict[str, np.ndarray]:
        return dict(zip(self.vectors, normal(len(self.vectors), self.dims[-1])))

    def nodes(self) -> list[onnx.NodeProto]:
        return [helper.make_node(self.op, ["x", *self.vectors], ["y"], **self.attributes)]


Workload = Matmul | Conv | Operator


def matmuls(*sizes: tuple[int, int, int]) -> dict[str, Workload]:
    return {f"mm_{m}x{n}x{k}": Matmul(m, n, k) for m, n, k in sizes}


def pool(op: str, dims: tuple[int, ...], kernel: int, stride: int, pad: int) -> Operator:
    return Operator(op, dims, {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4})


# A large square, then MiniLM's feed-forward layers.
MATMULS = matmuls((1024, 1024, 1024), (128, 1536, 384), (128, 384, 1536))

# ResNet-50's layers, and MobileNetV2's depthwise one.
LAYERS = {
    "stem": Conv(224, 3, 64, 7, 2),
    "c2_3x3": Conv(56, 64, 64, 3),
    "c2_expand": Conv(56, 64, 256, 1),
    "c3_down": Conv(56, 128, 128, 3, 2),
    "c3_3x3": Conv(28, 128, 128, 3),
    "c4_3x3": Conv(14, 256, 256, 3),
    "c4_reduce": Conv(14, 1024, 256, 1),
    "c5_3x3": Conv(7, 512, 512, 3),
    "c5_expand": Conv(7, 512, 2048, 1),
    "dw": Conv(56, 144, 144, 3, groups=144),
}

# At the sizes that MiniLM and ResNet-50 give them.
OPERATORS = {
    "softmax": Operator("Softmax", (12, 128, 128)),
    "layer_norm": Operator("LayerNormalization", (128, 384), vectors=("scale", "bias")),
    "gelu": Operator("Gelu", (128, 1536)),
    "max_pool": pool("MaxPool", (1, 64, 112, 112), 3, 2, 1),
    "average_pool": pool("AveragePool", (1, 256, 28, 28), 2, 2, 0),
    "global_pool": Operator("GlobalAveragePool", (1, 2048, 7, 7)),
}

# Primes, ones, very thin and very deep.
AWKWARD = {
    **matmuls((509, 251, 127), (1, 1000, 2048), (4096, 1, 1024), (2048, 2048, 7), (13, 17, 32771)),
    "conv_primes": Conv(37, 19, 53, 3),
    "conv_one_output": Conv(97, 32, 1, 5),
    "conv_deep": Conv(3, 2039, 257, 3),
    "dw_primes": Conv(29, 67, 67, 5, 2, groups=67),
    "softmax_short_rows": Operator("Softmax", (10007, 7)),
}


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def inputs(workload: Workload, batch: int = 1) -> dict[str, np.ndarray]:
    return {"x": np.random.default_rng(0).standard_normal(workload.shape(batch), np.float32)}


def export(workload: Workload, path: Path, batch: int = 1, dtype: type = np.float32) -> Path:
    """Writes the workload as a model from x to y, both of dtype, and returns path."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        workload.nodes(),
        path.stem,
        [helper.make_tensor_value_info("x", element, workload.shape(batch))],
        [helper.make_tensor_value_info("y", element, None)],
        [numpy_helper.from_array(value.astype(dtype), name) for name, value in workload.constants().items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path
