"""The int8 files that the benchmarks run, made by ONNX Runtime's quantisers, and the check of a quantised result."""

import logging
import multiprocessing
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnxruntime import quantization

import contest
import peer

Arrays = dict[str, np.ndarray]

CORES = len(os.sched_getaffinity(0))
CALIBRATION_IMAGES = 8
# How much further from float32 than the reference a correct engine may be. Float noise near a tie moves a value a whole
# step, and later layers spread it, so two correct engines differ from each other about as much as from float32.
SLACK = 1.5


class Samples:
    """Calibration data in the form that ONNX Runtime reads."""

    def __init__(self, samples: Iterable[Arrays]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


def quantise(model: Path, path: Path, calibration: list[Arrays]) -> Path:
    """Writes int8 weights with a scale for each channel. Activations are uint8: QDQ with samples, dynamic without."""
    logging.getLogger().setLevel(logging.ERROR)  # it advises a preprocessing that these exports do not need
    partial, kinds = path.with_suffix(".partial.onnx"), quantization.QuantType
    if calibration:
        quantization.quantize_static(
            model, partial, Samples(calibration), quantization.QuantFormat.QDQ,
            per_channel=True, activation_type=kinds.QUInt8, weight_type=kinds.QInt8,
        )  # fmt: skip
    else:
        quantization.quantize_dynamic(model, partial, per_channel=True, weight_type=kinds.QInt8)
    return partial.rename(path)


def evaluate(model: Path, samples: list[Arrays]) -> Arrays:
    """Returns ONNX Runtime's outputs, joined over the samples."""
    session = ort.InferenceSession(model, peer.session_options(ort, CORES), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return joined([dict(zip(names, session.run(None, sample), strict=True)) for sample in samples])


def joined(results: list[Arrays]) -> Arrays:
    if len(results) == 1:
        return results[0]
    return {name: np.concatenate([result[name].ravel() for result in results]) for name in results[0]}


def distance(want: Arrays, got: Arrays) -> float:
    """Returns the root mean square of the worst output's error, as a fraction of that output's own."""
    worst = 0.0
    for name, expected in want.items():
        if got[name].shape != expected.shape:
            raise ValueError(f"output {name} has shape {got[name].shape}, want {expected.shape}")
        exact = expected.astype(np.float64)
        worst = max(worst, float(np.nan_to_num(np.linalg.norm(got[name] - exact) / np.linalg.norm(exact), nan=np.inf)))
    return worst


@dataclass(frozen=True)
class Prepared:
    """A network, its quantised file, and what a result is judged by."""

    model: Path
    quantised: Path
    inputs: Arrays
    want: Arrays  # in float32
    reference_distance: float  # from want, of a quantised result that is known to be right

    def limit(self) -> float:
        return SLACK * self.reference_distance

    def fixed_shapes(self) -> list[str]:
        return contest.fixed_shapes(self.inputs)


def prepare(name: str, folder: Path, pretrained: bool, batch: int = 1) -> Prepared:
    """Writes the network's float and int8 files to folder, unless they are there, and its inputs beside them."""
    import networks  # PyTorch takes seconds to import

    model, inputs = networks.export(name, folder, pretrained, batch), networks.inputs(name, batch)
    path = model.with_name(f"{model.stem}-int8.onnx")
    if not path.exists():
        quantise(model, path, [] if networks.NETWORKS[name].symbolic else other_noise(inputs, max(CALIBRATION_IMAGES // batch, 1)))
    np.savez(model.with_suffix(".npz"), allow_pickle=False, **inputs)
    want = evaluate(model, [inputs])
    return Prepared(model, path, inputs, want, distance(want, evaluate(path, [inputs])))


def other_noise(inputs: Arrays, count: int) -> list[Arrays]:
    random = np.random.default_rng(1)
    return [{name: random.standard_normal(array.shape, np.float32) for name, array in inputs.items()} for _ in range(count)]


def processes() -> ProcessPoolExecutor:
    """Exporting and quantising hold Python's lock, so networks are prepared in processes of their own."""
    return ProcessPoolExecutor(max(CORES // 2, 1), multiprocessing.get_context("spawn"))
