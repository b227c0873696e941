"""Decoders of published shapes with random weights: as onnxruntime-genai exports them, and in PyTorch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper

BLOCK = 32  # weights that share a scale
ZERO = 8  # the code of 0 among four bits
EPSILON = 1e-5
POSITIONS = 4096


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    inner: int
    heads: int
    groups: int
    vocabulary: int

    @property
    def depth(self) -> int:
        return self.width // self.heads


SHAPES = {
    "SmolLM2-135M": Shape(30, 576, 1536, 9, 3, 49152),
    "Llama-3.2-1B": Shape(16, 2048, 8192, 32, 8, 128256),
    "Qwen2.5-1.5B": Shape(28, 1536, 8960, 12, 2, 151936),
    "tiny": Shape(2, 192, 512, 6, 2, 1000),
}


class Llama:
    """Each matrix is codes of four bits times their blocks' scales, so both precisions hold the same weights."""

    def __init__(self, shape: Shape, device: str) -> None:
        self.shape, self.device = shape, device
        torch.manual_seed(0)
        sizes = {"qkv": ((shape.heads + 2 * shape.groups) * shape.depth, shape.width), "o": (shape.width, shape.width)}
        sizes |= {"gate": (shape.inner, shape.width), "up": (shape.inner, shape.width), "down": (shape.width, shape.inner)}
        sizes = {f"{i}.{name}": size for i in range(shape.layers) for name, size in sizes.items()} | {
            "words": (shape.vocabulary, shape.width)
        }
        self.codes = {
            name: torch.randint(1, 2 * ZERO, (n, k // BLOCK, BLOCK), dtype=torch.uint8, device=device) for name, (n, k) in sizes.items()
        }
        self.scales = {name: ((torch.rand(n, k // BLOCK, 1, device=device) + 0.5) / (4 * k**0.5)).half() for name, (n, k) in sizes.items()}
        self.matrices = {name: ((codes.half() - ZERO) * self.scales[name]).flatten(1) for name, codes in self.codes.items()}
        self.gains = (torch.rand(2 * shape.layers + 1, shape.width, device=device) + 0.5).half()
        angles = torch.outer(torch.arange(POSITIONS), 1e5 ** -torch.arange(0, 1, 2 / shape.depth)).to(device)
        self.cos, self.sin = angles.cos().half(), angles.sin().half()

    def weight_bytes(self) -> int:
        return sum(matrix.nbytes for matrix in self.matrices.values())

    def caches(self, length: int, dtype: torch.dtype) -> list[torch.Tensor]:
        shape = (1, self.shape.groups, length, self.shape.depth)
        return [torch.zeros(shape, dtype=dtype, device=self.device) for _ in range(2 * self.shape.layers)]

    def logits(self, tokens: torch.Tensor, positions: torch.Tensor, caches: list[torch.Tensor]) -> torch.Tensor:
        """Writes some tokens into the caches, and computes in their type."""
        shape, dtype = self.shape, caches[0].dtype
        cos, sin = self.cos[positions].to(dtype), self.sin[positions].to(dtype)
        visible = torch.arange(caches[0].shape[2], device=self.device) <= positions[:, None]

        def linear(x: torch.Tensor, name: str) -> torch.Tensor:
            return F.linear(x, self.matrices[name].to(dtype))

        def norm(x: torch.Tensor, number: int) -> torch.Tensor:
            return F.rms_norm(x, (shape.width,), self.gains[number].to(dtype), EPSILON)

        def rotated(x: torch.Tensor) -> torch.Tensor:
            low, high = x.chunk(2, -1)
            return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

        x = self.matrices["words"][tokens].to(dtype)[None]
        for i in range(shape.layers):
            heads = linear(norm(x, 2 * i), f"{i}.qkv").unflatten(-1, (-1, shape.depth)).transpose(1, 2)
            q, k, v = heads.split([shape.heads, shape.groups, shape.groups], 1)
            keys, values = caches[2 * i].index_copy_(2, positions, rotated(k)), caches[2 * i + 1].index_copy_(2, positions, v)
            mixed = F.scaled_dot_product_attention(rotated(q), keys, values, visible, enable_gqa=True)
            x = x + linear(mixed.transpose(1, 2).flatten(2), f"{i}.o")
            y = norm(x, 2 * i + 1)
            x = x + linear(F.silu(linear(y, f"{i}.gate")) * linear(y, f"{i}.up"), f"{i}.down")
        return linear(norm(x, -1), "words")[0]

    def shortfall(self, prompt: list[int], tokens: list[int]) -> float:
        """Returns how far the logit of any of the tokens is below the best one's, in float32."""
        text = torch.tensor(prompt + tokens, device=self.device)
        logits = self.logits(text, torch.arange(len(text), device=self.device), self.caches(len(text), torch.float))[len(prompt) - 1 : -1]
        return float((logits.amax(1) - logits.gather(1, text[len(prompt) :, None])[:, 0]).max())


class Export:
    """Writes the graph that onnxruntime-genai's builder does for CUDA, with tied embeddings."""

    def __init__(self, llama: Llama, precision: str, path: Path) -> None:
        self.llama, self.is_narrow, self.path = llama, precision == "int4", path
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, TensorProto] = {}
        with path.with_suffix(".data").open("wb") as self.data:
            graph = self.graph()
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]), path)

    def constant(self, name: str, value: torch.Tensor) -> str:
        if name not in self.constants:
            array = value.contiguous().cpu().numpy()
            place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": array.nbytes}
            self.constants[name] = TensorProto(
                name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype), data_location=TensorProto.EXTERNAL,
                external_data=[onnx.StringStringEntryProto(key=key, value=str(text)) for key, text in place.items()],
            )  # fmt: skip
            self.data.write(array.data)
        return name

    def add(
        self, op: str, inputs: list[str], outputs: list[str] | None = None, domain: str = "", **attributes: float | list[int] | TensorProto
    ) -> str:
        outputs = outputs or [f"{op}_{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, outputs, domain=domain))
        self.nodes[-1].attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        return outputs[0]

    def integers(self, values: int | list[int]) -> str:
        return self.add("Constant", [], value=onnx.numpy_helper.from_array(np.array(values, np.int64)))

    def narrow(self, name: str) -> list[str]:
        codes = self.llama.codes[name]
        return [
            self.constant(name, codes[..., ::2] | codes[..., 1::2] << 4),
            self.constant(f"{name}.scales", self.llama.scales[name][..., 0]),
        ]

    def linear(self, x: str, name: str, outputs: list[str] | None = None) -> str:
        matrix = self.llama.matrices[name]
        if self.is_narrow:
            return self.add(
                "MatMulNBits", [x, *self.narrow(name)], outputs, "com.microsoft", N=len(matrix), K=matrix.shape[1], bits=4, block_size=BLOCK
            )
        return self.add("MatMul", [x, self.constant(name, matrix.T)], outputs)

    def embedded(self) -> str:
        words = self.llama.matrices["words"]
        if not self.is_narrow:
            return self.add("Gather", [self.add("Transpose", [self.constant("words", words.T)], perm=[1, 0]), "input_ids"])
        codes, scales = self.narrow("words")
        rows = self.add("Reshape", [codes, self.integers([len(words), -1])])
        return self.add(
            "GatherBlockQuantized", [rows, "input_ids", scales], None, "com.microsoft", bits=4, block_size=BLOCK, quantize_axis=1
        )

    def add_and_norm(self, x: str, update: str, number: int) -> tuple[str, str]:
        inputs, outputs = [x, update, self.constant(f"gain{number}", self.llama.gains[number])], [f"norm{number}", "", "", f"sum{number}"]
        return outputs[-1], self.add("SkipSimplifiedLayerNormalization", inputs, outputs, "com.microsoft", epsilon=EPSILON)

    def graph(self) -> onnx.GraphProto:
        shape, one = self.llama.shape, self.integers([1])
        last = self.add("Sub", [self.add("ReduceSum", ["attention_mask", one], keepdims=0), one])
        total = self.add("Gather", [self.add("Shape", ["attention_mask"]), self.integers(1)])
        shared = [self.add("Cast", [length], to=TensorProto.INT32) for length in (last, total)]
        shared += [self.constant("cos", self.llama.cos), self.constant("sin", self.llama.sin)]
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", axis])
            for name, axis in [("input_ids", "new"), ("attention_mask", "total")]
        ]
        outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT16, ["batch", "new", shape.vocabulary])]
        x = self.embedded()
        y = self.add("SimplifiedLayerNormalization", [x, self.constant("gain0", self.llama.gains[0])], epsilon=EPSILON)
        for i in range(shape.layers):
            past, present = ([f"{tense}.{i}.{part}" for part in ("key", "value")] for tense in ("past_key_values", "present"))
            inputs += [
                helper.make_tensor_value_info(name, TensorProto.FLOAT16, ["batch", shape.groups, "past", shape.depth]) for name in past
            ]
            outputs += [
                helper.make_tensor_value_info(name, TensorProto.FLOAT16, ["batch", shape.groups, "total", shape.depth]) for name in present
            ]
            mixed = self.add(
                "GroupQueryAttention", [self.linear(y, f"{i}.qkv"), "", "", *past, *shared], [f"mixed{i}", *present], "com.microsoft",
                num_heads=shape.heads, kv_num_heads=shape.groups, scale=shape.depth**-0.5, do_rotary=1,
            )  # fmt: skip
            x, y = self.add_and_norm(x, self.linear(mixed, f"{i}.o"), 2 * i + 1)
            gate = self.linear(y, f"{i}.gate")
            gated = self.add("Mul", [self.add("Mul", [gate, self.add("Sigmoid", [gate])]), self.linear(y, f"{i}.up")])
            x, y = self.add_and_norm(x, self.linear(gated, f"{i}.down"), 2 * i + 2)
        self.linear(y, "words", ["logits"])
        return helper.make_graph(self.nodes, "llama", inputs, outputs, list(self.constants.values()))
