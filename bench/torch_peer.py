"""PyTorch at its best on an NVIDIA GPU, in float16. As a program it serves one model's timings; see gpu.py."""

import copy
import fcntl
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.optimization import fuse

import networks
import report
import workloads

TOLERANCE = 2e-2
GRAPH, COMPILED, FUSED = "PyTorch graph", "torch.compile", "cuDNN fused"
HALF = [GRAPH, COMPILED, FUSED]  # the ways that are in float16

Call = Callable[[], torch.Tensor]

torch.backends.cudnn.benchmark = True
torch.set_grad_enabled(False)


def on_gpu(array: np.ndarray | torch.Tensor, dtype: torch.dtype = torch.half) -> torch.Tensor:
    tensor = torch.as_tensor(array).cuda()
    tensor = tensor.to(dtype) if tensor.is_floating_point() else tensor
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def capture(call: Call, calls: int) -> tuple[torch.Tensor, Callable[[], list[float]]]:
    """Records a CUDA graph of several calls. Returns its output, and a timer that samples one call in microseconds."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls - 1):
            call()
        output = call()
    graph.replay()

    def microseconds() -> list[float]:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(16)]
        graph.replay()
        events[0].record()
        for event in events[1:]:
            graph.replay()
            event.record()
        torch.cuda.synchronize()
        return [a.elapsed_time(b) * 1000 / calls for a, b in pairwise(events)]

    microseconds.keeps = call  # the graph reads the tensors that call holds
    return output, microseconds


def best_microseconds(call: Call) -> float:
    return min(capture(call, 16)[1]())


def kernel(workload: workloads.Workload, x: np.ndarray, planar: bool) -> tuple[np.ndarray, list[Call]]:
    """Returns the result, computed in float64, and the vendor's ways to it. Images are NCHW if planar, else NHWC."""

    def host(y: torch.Tensor) -> np.ndarray:
        return y.float().cpu().numpy()

    x, constants = torch.from_numpy(x).cuda(), {name: on_gpu(value) for name, value in workload.constants().items()}
    if isinstance(workload, workloads.Matmul):
        w, transposed = constants["w"], constants["w"].T.contiguous().T
        return host(x.double() @ w.double()), [lambda: x @ w, lambda: x @ transposed]
    if isinstance(workload, workloads.Conv):
        w, b = constants["w"], constants["b"]
        x, w = (x, torch.empty(w.shape, dtype=w.dtype, device=w.device).copy_(w)) if planar else (x.permute(0, 3, 1, 2), w)
        window = [workload.stride] * 2, [workload.kernel // 2] * 2, [1, 1], workload.groups
        calls = [lambda: F.conv2d(x, w, None, *window), lambda: torch.cudnn_convolution_relu(x, w, b, *window)]
        with torch.backends.cudnn.flags(enabled=False):
            want = F.conv2d(x.double(), w.double(), b.double(), *window).relu()
        return host(want if planar else want.permute(0, 2, 3, 1)), calls
    operator = {
        "Add": torch.add,
        "Softmax": lambda x: x.softmax(-1),
        "LayerNormalization": lambda x, *vectors: F.layer_norm(x, x.shape[-1:], *vectors),
    }[workload.op]
    want = operator(x.double(), *(c.double() for c in constants.values()))
    return host(want), [lambda: operator(x, *constants.values())]


def copy_microseconds(shape: tuple[int, ...]) -> float:
    source = torch.randn(shape, device="cuda", dtype=torch.half)
    destination = torch.empty_like(source)
    # In a graph, copy_ goes to a copy engine, which may be slower than a kernel.
    return min(best_microseconds(lambda: destination.copy_(source)), best_microseconds(lambda: torch.neg(source, out=destination)))


def fused_resnet(net: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """Runs torchvision's ResNet with cuDNN's calls that fold in the bias, the residual and the ReLU."""

    def window(conv: nn.Conv2d) -> tuple:
        return conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups

    def convolve(conv: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
        return torch.cudnn_convolution_relu(x, conv.weight, *window(conv))

    x = net.maxpool(convolve(net.conv1, x))
    for layer in (net.layer1, net.layer2, net.layer3, net.layer4):
        for block in layer.children():
            residual = block.downsample.get_submodule("0")(x) if hasattr(block, "downsample") else x
            y = convolve(block.conv2, convolve(block.conv1, x))
            x = torch.cudnn_convolution_add_relu(y, block.conv3.weight, residual, 1, *window(block.conv3))
    return net.fc(x.mean((2, 3)))


def merged(*parts: nn.Linear) -> nn.Linear:
    whole = nn.Linear(parts[0].in_features, sum(part.out_features for part in parts))
    whole.weight.copy_(torch.cat([part.weight for part in parts]))
    whole.bias.copy_(torch.cat([part.bias for part in parts]))
    return whole


class FusedBert(nn.Module):
    """BERT with one projection for queries, keys and values, and PyTorch's fused attention."""

    def __init__(self, bert: nn.Module):
        super().__init__()
        self.bert, self.heads = bert, bert.config.num_attention_heads
        self.projections = nn.ModuleList(merged(x.attention.self.query, x.attention.self.key, x.attention.self.value) for x in bert.encoder.layer)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        x = self.bert.embeddings(input_ids=ids, token_type_ids=types)
        bias = torch.where(mask != 0, 0, -torch.inf).to(x.dtype)[:, None, None, :]
        for layer, projection in zip(self.bert.encoder.layer, self.projections):
            q, k, v = projection(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2)
            x = layer.attention.output(mixed, x)
            x = layer.output(layer.intermediate(x), x)
        return x


class FusedViT(nn.Module):
    """ViT with the same, and with its patches multiplied as rows, since cuDNN is slow at so wide a filter."""

    def __init__(self, model: nn.Module):
        super().__init__()
        self.vit, self.classifier, self.config = model.vit, model.classifier, model.config
        self.projections = nn.ModuleList(merged(x.attention.q_proj, x.attention.k_proj, x.attention.v_proj) for x in self.vit.layers)
        patches = self.vit.embeddings.patch_embeddings.projection
        self.patches = nn.Linear(patches.weight[0].numel(), patches.out_channels)
        self.patches.weight.copy_(patches.weight.permute(0, 2, 3, 1).flatten(1))
        self.patches.bias.copy_(patches.bias)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        side, embeddings = self.config.patch_size, self.vit.embeddings
        rows = image.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)
        x = torch.cat([embeddings.cls_token.expand(len(rows), -1, -1), self.patches(rows)], 1) + embeddings.position_embeddings
        for layer, projection in zip(self.vit.layers, self.projections):
            q, k, v = projection(layer.layernorm_before(x)).unflatten(-1, (3, self.config.num_attention_heads, -1)).permute(2, 0, 3, 1, 4)
            x = x + layer.attention.o_proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
            x = x + layer.mlp(layer.layernorm_after(x))
        return self.classifier(self.vit.layernorm(x)[:, 0])


@contextmanager
def alone(lock_path: str) -> Iterator[None]:
    """Keeps other peers' searches off the GPU while cuDNN times its algorithms."""
    with open(lock_path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def serve(name: str, batch: int, want_path: str, lock_path: str) -> None:
    """Prepares and checks each variant, saves the float32 output, prints a line, and times them when given a line."""
    module, arrays = networks.module(name, pretrained=False), networks.inputs(name, batch).values()
    want = {networks.NETWORKS[name].outputs[0]: module(*map(torch.from_numpy, arrays)).numpy()}
    np.savez(want_path, **want)
    if name == "minilm":
        module = FusedBert(module.model)
    elif name == "vit":
        module = FusedViT(module.model)
    elif any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        module = fuse(module)
    single = module.cuda().to(memory_format=torch.channels_last).eval()
    module, inputs = copy.deepcopy(single).half(), [on_gpu(array) for array in arrays]
    single_inputs = [on_gpu(array, torch.float) for array in arrays]
    variants = {GRAPH: lambda: module(*inputs)}
    if name == "resnet50":
        variants[FUSED] = lambda: fused_resnet(module, *inputs)
    with alone(lock_path):
        graphs = {variant: capture(call, 4) for variant, call in variants.items()}
        for precision in ("f32", "tf32"):
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
            graphs[f"{GRAPH}, {precision}"] = capture(lambda: single(*single_inputs), 4)
    compiled = torch.compile(copy.deepcopy(module), options={"freezing": True})
    graphs[COMPILED] = capture(lambda: compiled(*inputs), 4)
    for variant, (output, _) in graphs.items():
        report.check(variant, want, dict.fromkeys(want, output.float().cpu().numpy()), TOLERANCE)
    print("{}", flush=True)
    for _ in sys.stdin:
        print(json.dumps({variant: statistics.median(timer()) for variant, (_, timer) in graphs.items()}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
