"""The whole models that the benchmarks run: PyTorch definitions, sample inputs and ONNX export."""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from detector import Detector

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Network:
    # build(pretrained) makes the module. Random weights need no network access.
    build: Callable[[bool], nn.Module]
    # inputs(batch, length) makes seeded inputs, in the order of the module's arguments.
    inputs: Callable[[int, int], Arrays]
    outputs: tuple[str, ...]
    # Axes of every input that stay symbolic in the ONNX file.
    symbolic: dict[int, str] = field(default_factory=dict)
    # The repository and path of an ONNX file to use as published, instead of exporting.
    published: tuple[str, str] | None = None


def noise(name: str, *shape: int) -> Callable[[int, int], Arrays]:
    return lambda batch, _: {name: np.random.default_rng(0).standard_normal((batch, *shape), np.float32)}


def tokens(*names: str) -> Callable[[int, int], Arrays]:
    def make(batch: int, length: int) -> Arrays:
        ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
        mask = np.ones_like(ids)
        mask[:, length - length // 8 :] = 0  # some padding, so that ignoring the mask gives a wrong result
        arrays = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return {name: arrays[name] for name in names}

    return make


def calibrated(module: nn.Module, size: int) -> nn.Module:
    """Takes batch-norm statistics from random images. Without them, random weights give an output near zero."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            # A scale below 1 keeps the network from amplifying rounding errors, as trained ones do not.
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.uniform_(layer.bias, 0.1, 0.5)
    with torch.no_grad():
        module.train()(torch.randn(2, 3, size, size))
    return module


def resnet50(pretrained: bool) -> nn.Module:
    import torchvision

    module = torchvision.models.resnet50()
    if not pretrained:
        return calibrated(module, 224)
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    # timm's ResNet-50 has torchvision's layers, under the same names.
    module.load_state_dict(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")))
    return module


def mobilenetv2(_: bool) -> nn.Module:
    import torchvision

    return calibrated(torchvision.models.mobilenet_v2(), 224)


def efficientnet_b0(_: bool) -> nn.Module:
    import torchvision

    return calibrated(torchvision.models.efficientnet_b0(), 224)


def convnext_tiny(_: bool) -> nn.Module:
    import torchvision

    return torchvision.models.convnext_tiny(layer_scale=0.5)  # with the usual 1e-6, no block would show in the output


class Transformer(nn.Module):
    """Calls a Hugging Face model with positional inputs, and returns its first output."""

    def __init__(self, model: nn.Module, names: tuple[str, ...]):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs)))[0]


def transformer(kind: str, repository: str, names: tuple[str, ...], part: str = "", **config):
    """Builds the transformers class `kind`, or its submodule `part`. config has the repository's sizes."""

    def build(pretrained: bool) -> nn.Module:
        import transformers

        cls = getattr(transformers, kind)
        model = cls.from_pretrained(repository) if pretrained else cls(cls.config_class(**config))
        model.config.use_cache = False
        return Transformer(model.get_submodule(part), names)

    return build


BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
GPT_INPUTS = ("input_ids", "attention_mask")
TEXT_AXES = {0: "batch_size", 1: "sequence_length"}

minilm = transformer(
    "BertModel", "sentence-transformers/all-MiniLM-L6-v2", BERT_INPUTS,
    hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536,
)  # fmt: skip
bert = transformer("BertModel", "google-bert/bert-base-uncased", BERT_INPUTS)
vit = transformer("ViTForImageClassification", "google/vit-base-patch16-224", ("pixel_values",), num_labels=1000)
whisper = transformer("WhisperModel", "openai/whisper-tiny", ("input_features",), part="encoder")
distilgpt2 = transformer("GPT2LMHeadModel", "distilbert/distilgpt2", GPT_INPUTS, n_layer=6)

NETWORKS = {
    "resnet50": Network(resnet50, noise("image", 3, 224, 224), ("logits",)),
    "mobilenetv2": Network(mobilenetv2, noise("image", 3, 224, 224), ("logits",)),
    "minilm": Network(minilm, tokens(*BERT_INPUTS), ("last_hidden_state",), TEXT_AXES),
    "minilm-published": Network(
        minilm, tokens(*BERT_INPUTS), ("last_hidden_state",), TEXT_AXES,
        published=("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    ),
    "bert-base": Network(bert, tokens(*BERT_INPUTS), ("last_hidden_state",), TEXT_AXES),
    "vit": Network(vit, noise("pixel_values", 3, 224, 224), ("logits",)),
    "convnext-t": Network(convnext_tiny, noise("image", 3, 224, 224), ("logits",)),
    "efficientnet-b0": Network(efficientnet_b0, noise("image", 3, 224, 224), ("logits",)),
    "detector": Network(lambda _: calibrated(Detector(), 256), noise("image", 3, 640, 640), ("boxes", "scores")),
    "whisper-encoder": Network(whisper, noise("input_features", 80, 3000), ("last_hidden_state",)),
    "distilgpt2": Network(distilgpt2, tokens(*GPT_INPUTS), ("logits",), TEXT_AXES),
}  # fmt: skip


def module(name: str, pretrained: bool) -> nn.Module:
    """Returns the network in PyTorch, with the weights that export gives it."""
    torch.manual_seed(0)
    return NETWORKS[name].build(pretrained).eval()


def inputs(name: str, batch: int = 1, length: int = 128) -> Arrays:
    return NETWORKS[name].inputs(batch, length)


def export(name: str, folder: Path, pretrained: bool, batch: int = 1) -> Path:
    """Returns the network's ONNX file in folder, writing it first if it is not there."""
    network = NETWORKS[name]
    suffix = ("" if pretrained else "-random") + ("" if batch == 1 or network.symbolic else f"-batch{batch}")
    path = folder / f"{name}{suffix}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    if pretrained and network.published:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*network.published), partial)
    else:
        sample = inputs(name, batch)
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                module(name, pretrained),
                tuple(map(torch.from_numpy, sample.values())),
                partial,
                input_names=list(sample),
                output_names=list(network.outputs),
                dynamic_axes={tensor: network.symbolic for tensor in (*sample, *network.outputs)},
                opset_version=17,
                dynamo=False,
            )
    return partial.rename(path)


def imagenet_labels() -> list[str]:
    import torchvision

    return torchvision.models.ResNet50_Weights.DEFAULT.meta["categories"]
