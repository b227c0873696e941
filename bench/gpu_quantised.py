"""The workloads of `bench/run gpu quantised`: matmuls and whole models in int8 and fp8, and the vendor's matmuls."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

import int8_files
import networks
import report
import torch_peer
import workloads
from int8_files import Arrays, Prepared

SIDE, BATCH = 4096, 32
FP8 = torch.float8_e4m3fn
# Standard normal values are divided by these, which spreads them over each type's range.
STEPS = {"int8": 1 / 32, "fp8": 1 / 64}
# The result is float16. Hopper's tensor cores also keep fewer bits of an fp8 sum than float32 has.
TOLERANCES = {"int8": 2e-3, "fp8": 2e-2}
HALF_DISTANCE = 2e-2
SIMULATED_ROWS = 4


class Matmul:
    """A square matmul of 8-bit operands, scaled to a float16 result. The second is a constant."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.scale = STEPS[kind] ** 2 / SIDE**0.5
        levels = torch.from_numpy(workloads.normal(2, SIDE, SIDE)) / STEPS[kind]
        self.x, self.w = levels.round().clamp(-127, 127).to(torch.int8) if kind == "int8" else levels.clamp(-448, 448).to(FP8)

    def inputs(self) -> Arrays:
        """A graph's input cannot be fp8, so that one comes as the float16 that has the same values."""
        return {"x": (self.x if self.kind == "int8" else self.x.half()).numpy()}

    def export(self, path: Path) -> Path:
        scale = numpy_helper.from_array(np.array(self.scale, np.float32), "scale")
        if self.kind == "int8":
            element, constants = TensorProto.INT8, [scale, numpy_helper.from_array(self.w.numpy(), "w")]
            nodes = [
                make_node("MatMulInteger", ["x", "w"], ["sums"]),
                make_node("Cast", ["sums"], ["wide"], to=TensorProto.FLOAT),
                make_node("Mul", ["wide", "scale"], ["product"]),
            ]
        else:
            bits = self.w.view(torch.uint8).numpy().tobytes()
            element, constants = TensorProto.FLOAT16, [
                scale,
                helper.make_tensor("w", TensorProto.FLOAT8E4M3FN, [SIDE, SIDE], bits, raw=True),
                helper.make_tensor("zero", TensorProto.FLOAT8E4M3FN, [], b"\0", raw=True),
                numpy_helper.from_array(np.array(1, np.float32), "one"),
            ]  # fmt: skip
            nodes = [
                make_node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT),
                make_node("QuantizeLinear", ["wide", "one", "zero"], ["q"]),
                make_node("DequantizeLinear", ["q", "one", "zero"], ["a"]),
                make_node("DequantizeLinear", ["w", "scale", "zero"], ["b"]),
                make_node("MatMul", ["a", "b"], ["product"]),
            ]
        nodes.append(make_node("Cast", ["product"], ["y"], to=TensorProto.FLOAT16))
        x = helper.make_tensor_value_info("x", element, [SIDE, SIDE])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT16, [SIDE, SIDE])
        graph = helper.make_graph(nodes, path.stem, [x], [y], constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
        return path

    def want(self) -> Arrays:
        return {"y": (self.x.float().cuda().double() @ self.w.float().cuda().double() * self.scale).float().cpu().numpy()}

    def vendor_microseconds(self) -> float:
        """Returns the best of the vendor's ways, each checked. Its int8 matmul gives int32 sums, unscaled."""
        x, w = self.x.cuda(), self.w.T.contiguous().cuda().T
        if self.kind == "int8":
            calls, unscaled = [partial(torch._int_mm, x, w)], self.scale
        else:
            one, scale = torch.tensor(1.0).cuda(), torch.tensor(self.scale).cuda()
            scaled = partial(torch._scaled_mm, x, w, scale_a=one, scale_b=scale, out_dtype=torch.half)
            calls, unscaled = [partial(scaled, use_fast_accum=fast) for fast in (False, True)], 1.0
        want = self.want()
        for call in calls:
            report.check("the vendor", want, {"y": (call().float() * unscaled).cpu().numpy()}, TOLERANCES[self.kind])
        return min(torch_peer.best_microseconds(call) for call in calls)


def through_fp8(tensor: torch.Tensor) -> torch.Tensor:
    scale = tensor.abs().max() / torch.finfo(FP8).max
    return (tensor / scale).to(FP8).float() * scale


def prepare_fp8(name: str, folder: Path, pretrained: bool, batch: int) -> Prepared:
    """Exports a network for --quantize fp8. The reference is PyTorch, with each linear layer's operands rounded to fp8."""
    model, inputs = networks.export(name, folder, pretrained, batch), networks.inputs(name, batch)
    want, module = int8_files.evaluate(model, [inputs]), networks.module(name, pretrained)
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.copy_(through_fp8(layer.weight))
                layer.register_forward_pre_hook(lambda _, arguments: through_fp8(arguments[0]))
        simulated = module(*(torch.from_numpy(array[:SIMULATED_ROWS]) for array in inputs.values())).numpy()
    output = networks.NETWORKS[name].outputs[0]
    return Prepared(model, model, inputs, want, int8_files.distance({output: want[output][:SIMULATED_ROWS]}, {output: simulated}))


# How each network is prepared, and the flags that its quantised file is compiled with.
MODELS = {
    "resnet50-int8": (partial(int8_files.prepare, "resnet50"), ["--precision=f16"]),
    "bert-base-fp8": (partial(prepare_fp8, "bert-base"), ["--precision=f16", "--quantize=fp8"]),
}
