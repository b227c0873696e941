"""Small configurations of well-known networks, as PyTorch's two exporters write them, with ONNX Runtime's outputs.

Weights are seeded random numbers. Each model is run at every size in its list; axes that vary there are dynamic.
"""

import contextlib
import io
import sys
import tempfile
from dataclasses import dataclass
from typing import Callable

import onnx
import torch
import torchvision.models as vision
import transformers
from torch import nn
from torch.nn import functional

import cases


@dataclass
class Network:
    build: Callable[[], nn.Module]
    inputs: Callable[..., dict[str, torch.Tensor]]
    sizes: list[tuple[int, ...]]
    exports: str  # ts or dynamo, the opset, and h for float16


def image(batch, height, width):
    return {"image": torch.randn(batch, 3, height, width)}


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length - length // 3 :] = 0
    return {"input_ids": torch.randint(3, 99, (batch, length)), "attention_mask": mask}


def translation(batch, length, target):
    return {**text(batch, length), "decoder_input_ids": torch.randint(3, 99, (batch, target))}


def cached_text(batch, length, past):
    return {"input_ids": text(batch, length)["input_ids"], **{name: torch.randn(batch, 2, past, 8) for name in ("keys", "values")}}


class Named(nn.Module):
    """Calls a Hugging Face model with positional inputs."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs)))[0]


def hf(kind, names=("input_ids", "attention_mask"), part="", attention="sdpa", **config):
    def build():
        cls = getattr(transformers, kind)
        settings = cls.config_class(**config, attn_implementation=attention)
        settings.use_cache, settings.initializer_range = False, 0.15
        return Named(cls(settings).get_submodule(part), names)

    return build


class CachedDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = hf("LlamaForCausalLM", **{**SMALL, "num_hidden_layers": 1}, num_key_value_heads=2)().model

    def forward(self, ids, keys, values):
        cache = transformers.DynamicCache([(keys, values)])
        return self.model(ids, past_key_values=cache, use_cache=True).logits, cache.layers[0].keys


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        block = lambda i, o, norm: nn.Sequential(nn.Conv2d(i, o, 3, padding=1, padding_mode="reflect"), norm, nn.SiLU())
        self.fine, self.middle = block(3, 8, nn.InstanceNorm2d(8, affine=True)), block(8, 16, nn.GroupNorm(4, 16))
        self.coarse, self.up = block(16, 24, nn.BatchNorm2d(24)), nn.ConvTranspose2d(24, 8, 4, 2, 1)
        self.join, self.head = block(24, 8, nn.PReLU(8)), nn.Sequential(nn.Conv2d(16, 12, 1), nn.PixelShuffle(2))

    def forward(self, x):
        fine = self.fine(x)
        middle = self.middle(functional.max_pool2d(fine, 2))
        y = self.up(self.coarse(functional.avg_pool2d(middle, 2)))
        y = functional.pad(y, [0, middle.shape[3] - y.shape[3], 0, middle.shape[2] - y.shape[2]])
        y = functional.interpolate(self.join(torch.cat([y, middle], 1)), size=fine.shape[2:], mode="bilinear")
        return self.head(torch.cat([y, fine], 1)).log_softmax(1)


class Video(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv3d(3, 8, 3, (1, 2, 2), 1), nn.ReLU(), nn.MaxPool3d(2, ceil_mode=True),
            nn.Conv3d(8, 16, (3, 1, 1), padding="same", groups=2), nn.Mish(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(16, 5),
        )  # fmt: skip


def torch_encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 48, batch_first=True), 2, enable_nested_tensor=False)


def efficientnet():
    block = vision.efficientnet.MBConvConfig
    return vision.EfficientNet([block(1, 3, 1, 16, 8, 1), block(6, 5, 2, 8, 24, 2), block(4, 3, 2, 24, 40, 2)], 0.2, num_classes=10)


SMALL = dict(vocab_size=100, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, intermediate_size=48)
T5 = dict(vocab_size=100, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)
SEQ2SEQ = dict(d_model=32, encoder_layers=2, decoder_layers=1, encoder_attention_heads=4, decoder_attention_heads=4, encoder_ffn_dim=48, decoder_ffn_dim=48)  # fmt: skip
TRANSLATION = ("input_ids", "attention_mask", "decoder_input_ids")
LENGTHS, IMAGES, BATCHES = [(2, 12), (1, 1), (3, 37)], [(2, 64, 96), (1, 75, 67)], [(2, 64, 64), (1, 64, 64)]

NETWORKS = {
    "resnext": Network(lambda: vision.ResNet(vision.resnet.Bottleneck, [1] * 4, 10, groups=4, width_per_group=4), image, IMAGES, "ts11 ts17h"),
    "mobilenetv3": Network(lambda: vision.mobilenet_v3_small(width_mult=0.5, num_classes=10), image, IMAGES, "ts11 ts14 dynamo18 ts17h"),
    "efficientnet": Network(efficientnet, image, IMAGES, "ts13"),
    "mobilenetv2_tf": Network(hf("MobileNetV2Model", ("pixel_values",), attention="eager", depth_multiplier=0.25), image, BATCHES, "ts13"),
    "shufflenet": Network(lambda: vision.ShuffleNetV2([2, 2, 2], [12, 24, 48, 96, 64], 10), image, IMAGES, "ts12"),
    "densenet": Network(lambda: vision.DenseNet(8, (2, 4, 3), 16, 2, num_classes=10), image, IMAGES, "ts11"),
    "squeezenet": Network(lambda: vision.squeezenet1_1(num_classes=10), image, IMAGES, "ts15"),
    "convnext": Network(hf("ConvNextV2Model", ("pixel_values",), attention="eager", depths=[1, 1, 2, 1], hidden_sizes=[16, 24, 32, 48]), image, IMAGES, "ts12 dynamo20"),
    "swin": Network(lambda: vision.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [5, 5], num_classes=10), image, BATCHES, "ts17 dynamo18"),
    "vit": Network(hf("ViTModel", ("pixel_values",), **SMALL, image_size=64), image, BATCHES, "ts14 dynamo23 ts17h"),
    "segformer": Network(hf("SegformerForSemanticSegmentation", ("pixel_values",), depths=[1] * 4, hidden_sizes=[8, 16, 40, 32], decoder_hidden_size=16), image, IMAGES, "ts16"),
    "unet": Network(UNet, image, IMAGES, "ts11 ts20 dynamo21"),
    "video": Network(Video, lambda n, t, s: {"clip": torch.randn(n, 3, t, s, s)}, [(2, 5, 14), (1, 8, 21)], "ts13"),
    "torch_encoder": Network(torch_encoder, lambda n, t: {"x": torch.randn(n, t, 32)}, LENGTHS, "dynamo18"),
    "bert": Network(hf("BertModel", **SMALL), text, LENGTHS, "ts14 dynamo18 dynamo23 dynamo18h ts14h"),
    "bert_eager": Network(hf("BertModel", attention="eager", **SMALL), text, LENGTHS, "ts14 ts20h"),
    "distilbert": Network(hf("DistilBertForSequenceClassification", vocab_size=100, dim=32, n_layers=2, n_heads=4, hidden_dim=48), text, LENGTHS, "ts17"),
    "roberta": Network(hf("RobertaModel", **SMALL), text, LENGTHS, "ts14 dynamo20"),
    "mpnet": Network(hf("MPNetModel", attention="eager", **SMALL), text, LENGTHS, "ts14 dynamo18"),
    "deberta": Network(hf("DebertaV2Model", attention="eager", **SMALL, relative_attention=True, position_buckets=16, pos_att_type=["p2c", "c2p"]), text, LENGTHS, "ts14 dynamo18"),
    "modernbert": Network(hf("ModernBertModel", **SMALL, pad_token_id=0, local_attention=8), text, LENGTHS, "ts17"),
    "clip_text": Network(hf("CLIPTextModelWithProjection", **SMALL, eos_token_id=2, projection_dim=16), text, LENGTHS, "ts17"),
    "t5_encoder": Network(hf("T5EncoderModel", attention="eager", **T5), text, LENGTHS, "ts14 dynamo18"),
    "t5": Network(hf("T5ForConditionalGeneration", TRANSLATION, attention="eager", **T5), translation, [(2, 12, 5), (1, 7, 1)], "ts17"),
    "bart": Network(hf("BartModel", TRANSLATION, vocab_size=100, **SEQ2SEQ), translation, [(2, 12, 5), (1, 7, 9)], "ts17"),
    "gpt2": Network(hf("GPT2LMHeadModel", vocab_size=100, n_embd=32, n_layer=2, n_head=4), text, LENGTHS, "ts14 dynamo20 dynamo18h"),
    "llama": Network(hf("LlamaForCausalLM", **SMALL, num_key_value_heads=2), text, LENGTHS, "ts17 dynamo18 dynamo22 ts17h"),
    "llama_cached": Network(CachedDecoder, cached_text, [(2, 3, 5), (1, 1, 20)], "ts17 dynamo18"),
    "whisper": Network(hf("WhisperModel", ("input_features",), "encoder", **SEQ2SEQ, num_mel_bins=16, max_source_positions=50), lambda n: {"mel": torch.randn(n, 16, 100)}, [(2,), (1,)], "ts14 dynamo18"),
    "wav2vec2": Network(hf("Wav2Vec2ForCTC", ("input_values",), **SMALL, conv_dim=[16] * 7, num_conv_pos_embeddings=16, num_conv_pos_embedding_groups=4), lambda n, t: {"audio": torch.randn(n, t)}, [(2, 4000), (1, 6543)], "ts14 dynamo18"),
}  # fmt: skip


def calibrated(module, sample):
    """Takes batch-norm statistics from the sample. Without them, random weights give an output near zero."""
    for layer in module.eval().modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.uniform_(layer.bias, 0.1, 0.5)
    module(*sample.values())
    return module.eval()


def dynamic_axes(samples):
    """Names each axis that varies. Axes that vary together share a name."""
    names, axes = {}, {}
    for name in samples[0]:
        extents = zip(*(sample[name].shape for sample in samples))
        axes[name] = {i: names.setdefault(e, f"size{len(names)}") for i, e in enumerate(extents) if len(set(e)) > 1}
    return axes


def export(module, samples, dynamo, opset):
    axes, arguments = dynamic_axes(samples), tuple(samples[0].values())
    shapes = tuple({axis: torch.export.Dim.DYNAMIC for axis in varying} for varying in axes.values())
    dynamic = {"dynamic_shapes": (shapes,) if isinstance(module, Named) else shapes} if dynamo else {"dynamic_axes": axes}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = f"{folder}/model.onnx"
        torch.onnx.export(module, arguments, path, input_names=list(axes), opset_version=opset, dynamo=dynamo, **dynamic)
        return onnx.load(path)


@torch.no_grad()
def write_case(folder, network, how):
    torch.manual_seed(0)
    samples, half = [network.inputs(*size) for size in network.sizes], how.endswith("h")
    module = calibrated(network.build(), samples[0])
    if half:
        module, samples = module.half(), [{k: v.half() if v.is_floating_point() else v for k, v in s.items()} for s in samples]
    model = export(module, samples, how.startswith("dynamo"), int("".join(filter(str.isdigit, how))))
    data_sets = cases.run_onnxruntime(model, [[value.numpy() for value in sample.values()] for sample in samples])
    cases.write_case(folder, model, data_sets, of_largest=3e-2 if half else 1e-4)


def write_cases(root):
    for name, network in NETWORKS.items():
        for how in network.exports.split():
            print("exporting", name, how, file=sys.stderr)
            write_case(root / f"{name}_{how}", network, how)


if __name__ == "__main__":
    cases.main(write_cases)
