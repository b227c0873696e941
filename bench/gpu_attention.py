"""Shapes of attention, as ONNX models and in PyTorch."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper
from torch.nn.attention import SDPBackend, sdpa_kernel

import torch_peer

HALF_WAYS = {"flash attention": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
SINGLE_WAYS = {"memory-efficient": SDPBackend.EFFICIENT_ATTENTION, "unfused": SDPBackend.MATH}


@dataclass(frozen=True)
class Attention:
    batch: int
    heads: int
    length: int
    depth: int
    causal: bool = False
    sharing: int = 1  # heads that have the same keys
    symbolic: bool = False
    dtype: type = np.float16

    def name(self) -> str:
        marks = {"causal": self.causal, "grouped": self.sharing > 1, "symbolic": self.symbolic, "float32": self.dtype is np.float32}
        return "-".join([f"{self.batch}x{self.heads}x{self.length}x{self.depth}", *(mark for mark, holds in marks.items() if holds)])

    def head_counts(self) -> dict[str, int]:
        return {"q": self.heads, "k": self.heads // self.sharing, "v": self.heads // self.sharing}

    def inputs(self) -> dict[str, np.ndarray]:
        random = torch.Generator("cuda").manual_seed(0)
        shapes = {name: (self.batch, heads, self.length, self.depth) for name, heads in self.head_counts().items()}
        return {
            name: torch.randn(shape, generator=random, device="cuda").cpu().numpy().astype(self.dtype) for name, shape in shapes.items()
        }

    def export(self, path: Path) -> Path:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        batch, length = ("batch", "length") if self.symbolic else (self.batch, self.length)
        *inputs, output = (
            helper.make_tensor_value_info(name, element, [batch, heads, length, self.depth])
            for name, heads in (self.head_counts() | {"y": self.heads}).items()
        )
        graph = helper.make_graph(
            [helper.make_node("Attention", ["q", "k", "v"], ["y"], is_causal=int(self.causal))], path.stem, inputs, [output]
        )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10), path)
        return path

    def by_pytorch(self, inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, dict[str, float]]:
        """Returns the result, computed in float32, and the microseconds of each way that takes the shape."""
        operands = [torch.from_numpy(inputs[name]).cuda() for name in "qkv"]

        def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            return F.scaled_dot_product_attention(q, k, v, is_causal=self.causal, enable_gqa=self.sharing > 1)

        with sdpa_kernel(SDPBackend.MATH):
            want = attend(*(operand.float() for operand in operands)).cpu().numpy()
        times = {}
        for name, way in (HALF_WAYS if self.dtype is np.float16 else SINGLE_WAYS).items():
            with sdpa_kernel(way), warnings.catch_warnings(action="ignore"):
                try:
                    times[name] = torch_peer.best_microseconds(lambda: attend(*operands))
                except RuntimeError as error:
                    if "No available kernel" not in str(error):
                        raise
        return want, times


SHAPES = [
    Attention(32, 12, 197, 64), Attention(8, 6, 1500, 64), Attention(4, 16, 4096, 128), Attention(4, 16, 4096, 128, causal=True),
    Attention(1, 32, 2048, 64, causal=True), Attention(2, 8, 2048, 256), Attention(1, 32, 3000, 128, causal=True, sharing=4, symbolic=True),
    Attention(16, 16, 577, 80, symbolic=True), Attention(32, 12, 128, 32), Attention(32, 12, 128, 32, dtype=np.float32),
    Attention(8, 6, 1500, 64, dtype=np.float32), Attention(1, 16, 2048, 128, causal=True, dtype=np.float32),
]  # fmt: skip
