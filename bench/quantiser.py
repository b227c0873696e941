"""`trivet compile --quantize` beside ONNX Runtime's quantisers: the distance from float32 on held-out samples, and the size."""

import logging
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import contest
import int8_files
import samples
from contest import REFERENCE
from int8_files import Arrays
from report import SUBJECT, Row

BLOCK = 32


@dataclass(frozen=True)
class Case:
    network: str
    kind: str


CASES = {
    "minilm-int8": Case("minilm-published", "int8"),
    "minilm-int4": Case("minilm-published", "int4"),
    "resnet50-int8": Case("resnet50", "int8"),
    "minilm-fp8": Case("minilm-published", "fp8"),
    "resnet50-fp8": Case("resnet50", "fp8"),
}


def four_bits(model: Path, path: Path) -> Path:
    """Writes the matmuls' weights as MatMulNBits, with the settings of the published q4 files."""
    from onnxruntime.quantization import matmul_nbits_quantizer

    matmul_nbits_quantizer.logger.setLevel(logging.ERROR)
    quantiser = matmul_nbits_quantizer.MatMulNBitsQuantizer(str(model), block_size=BLOCK, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))
    return path


def save(arrays: list[Arrays], folder: Path) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"{i:03}.npz" for i in range(len(arrays))]
    for path, sample in zip(paths, arrays, strict=True):
        np.savez(path, allow_pickle=False, **sample)
    return paths


def run(module: Path, inputs: Path) -> Arrays:
    outputs = module.with_suffix(".npz")
    command = [os.environ["TRIVET"], "run", str(module), "--device=cpu", f"--input={inputs}", f"--output={outputs}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return dict(np.load(outputs))


def measure(name: str, models: Path, scratch: Path) -> Row:
    import networks  # PyTorch takes seconds to import

    case, folder = CASES[name], scratch / name
    folder.mkdir()
    model = networks.export(case.network, models, pretrained=True)
    flags = ["--target=cpu", f"--quantize={case.kind}"]
    calibration: list[Arrays] = []
    if networks.NETWORKS[case.network].symbolic:
        held_out = samples.sentences()
    else:
        calibration, held_out = samples.crops(samples.CALIBRATION_PHOTOGRAPHS), samples.crops(samples.HELD_OUT_PHOTOGRAPHS)
        save(calibration, folder / "calibration")
        flags.append(f"--calibrate={folder / 'calibration'}")

    ours, theirs = folder / "ours.trivet", folder / "theirs.onnx"
    contest.compile_module(model, ours, flags)
    got = {SUBJECT: int8_files.joined([run(ours, inputs) for inputs in save(held_out, folder / "held-out")])}
    files = {"module": ours, "float32 file": model}
    if case.kind != "fp8":
        files[f"{REFERENCE}'s file"] = four_bits(model, theirs) if case.kind == "int4" else int8_files.quantise(model, theirs, calibration)
        got[REFERENCE] = int8_files.evaluate(theirs, held_out)
    want = int8_files.evaluate(model, held_out)
    sizes = {f"{what}, MB": f"{path.stat().st_size / 1e6:.1f}" for what, path in files.items()}
    return Row(name, {who: 100 * int8_files.distance(want, outputs) for who, outputs in got.items()}, sizes)
