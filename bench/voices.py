"""Piper and Kokoro as published, with their sizes symbolic. The length of the sound comes from the data."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import contest
import int8_files
import quantiser
from contest import REFERENCE
from int8_files import Arrays
from report import SUBJECT, Row

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# ONNX Runtime's own outputs move by up to 1e-3 with its optimiser.
FLOAT_LIMIT = 5e-3
# The quantised Kokoro's sound from ONNX Runtime itself moves by up to 0.1 when the style moves by a millionth.
QUANTISED_LIMIT = 0.2
# Rounding may give a phoneme of the quantised Kokoro a frame more or less.
LENGTH_MARGIN = 0.05

# Kokoro rounds each duration, and takes the phase of frequencies that hold nothing but rounding errors. So two correct runs give
# different samples, as ONNX Runtime's do with its optimiser on and off. To check it, both engines are handed the same values there.
HANDED_OVER: dict[str, list[int | str]] = {
    "/encoder/Round_output_0": [1, "sequence_length"],
    "/decoder/decoder/generator/Concat_3_output_0": [1, 22, "frames"],
}
# What is compared in their place: the durations before rounding, and the magnitudes.
COMPARED = ["/encoder/Div_output_0", "/decoder/decoder/generator/Sqrt_output_0"]


def piper_inputs(phonemes: int) -> Arrays:
    ids = np.zeros((1, 2 * phonemes + 1), np.int64)  # with padding between them
    ids[0, 1::2] = np.random.default_rng(0).integers(14, 60, phonemes)
    return {"input": ids, "input_lengths": np.array(ids.shape[1:], np.int64), "scales": np.array([0, 1, 0], np.float32)}


def kokoro_inputs(phonemes: int) -> Arrays:
    hello_world = [50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4]
    ids = np.pad(np.resize(np.array(hello_world, np.int64), phonemes), 1)
    style = np.random.default_rng(0).normal(0, 0.2, (1, 256)).astype(np.float32)
    return {"input_ids": ids[None], "style": style, "speed": np.ones(1, np.float32)}


@dataclass(frozen=True)
class Voice:
    repository: str
    file: str
    inputs: Callable[[int], Arrays]
    lengths: tuple[int, ...]  # in phonemes

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, self.file))


VOICES = {
    "piper": Voice("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", piper_inputs, (8, 50, 150)),
    "kokoro": Voice(KOKORO, "onnx/model.onnx", kokoro_inputs, (14, 50)),
    "kokoro-quantised": Voice(KOKORO, "onnx/model_quantized.onnx", kokoro_inputs, (14, 50)),
}
WORKLOADS = {f"{name}-{length}": (name, length) for name, voice in VOICES.items() for length in voice.lengths}


def with_outputs(source: Path, names: list[str]) -> onnx.ModelProto:
    model = onnx.load(source)
    model.graph.output.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    return model


def cut_open(source: Path, path: Path) -> Path:
    """Saves a Kokoro that takes HANDED_OVER as inputs, and gives COMPARED too."""
    model = with_outputs(source, COMPARED)
    for node in [node for node in model.graph.node if node.output[0] in HANDED_OVER]:
        model.graph.node.remove(node)
    model.graph.input.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in HANDED_OVER.items())
    del model.graph.value_info[:]
    onnx.save(model, path)
    return path


def require_within(distance: float, limit: float, what: str) -> float:
    if distance > limit:
        raise ValueError(f"{what} is off by {distance:.2g}; the limit is {limit:.2g}")
    return distance


class Suite:
    def __init__(self, options: argparse.Namespace, scratch: Path, compiled: Callable[[Path, list[str]], Path]) -> None:
        self.options, self.scratch, self.compiled = options, scratch, compiled
        self.errors: dict[str, str] = {}

    def measure(self, workload: str, threads: int) -> Row:
        name, length = WORKLOADS[workload]
        voice = VOICES[name]
        model, inputs = voice.download(), voice.inputs(length)
        if voice.repository == KOKORO and name not in self.errors:
            self.errors[name] = self._check_in_parts(name)
        want = int8_files.evaluate(model, [inputs])
        [(output, sound)] = want.items()

        def judge(who: str, got: Arrays) -> float:
            if voice.repository != KOKORO:
                return require_within(int8_files.distance(want, got), FLOAT_LIMIT, who)
            if not np.isfinite(got[output]).all():
                raise ValueError(f"{who}'s sound is not finite")
            return require_within(abs(got[output].size / sound.size - 1), LENGTH_MARGIN * (name != "kokoro"), f"the length of {who}'s")

        commands = {SUBJECT: contest.trivet_worker(self.compiled(model, [])), REFERENCE: contest.peer_worker("onnxruntime", model)}
        entries = {who: contest.Entry(command, inputs, partial(judge, who)) for who, command in commands.items()}
        results, failures = contest.run_judged(entries, threads, self.options.rounds, self.options.seconds)
        if failures:
            raise ValueError("; ".join(failures))
        notes = {"samples": str(sound.size), "distance": self.errors.get(name, f"{results[SUBJECT].error:.1e}")}
        return Row(workload, {who: result.min_ms for who, result in results.items()}, notes)

    def _check_in_parts(self, name: str) -> str:
        """Holds the durations, the magnitudes and the sound to those of ONNX Runtime on the float32 file, and lists their distances."""
        voice, folder = VOICES[name], self.scratch / name
        folder.mkdir(exist_ok=True)
        inputs = voice.inputs(voice.lengths[0])
        onnx.save(with_outputs(VOICES["kokoro"].download(), [*COMPARED, *HANDED_OVER]), folder / "exposed.onnx")
        want = int8_files.evaluate(folder / "exposed.onnx", [inputs])
        for handed, shape in HANDED_OVER.items():
            inputs[handed] = want.pop(handed).reshape([-1 if isinstance(d, str) else d for d in shape])
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
        model = cut_open(voice.download(), folder / "cut.onnx")
        ours, theirs = quantiser.run(self.compiled(model, []), folder / "inputs.npz"), int8_files.evaluate(model, [inputs])
        distances = []
        for output in [*COMPARED, "waveform"]:
            own, peers = (int8_files.distance({output: want[output].ravel()}, {output: got[output].ravel()}) for got in (ours, theirs))
            require_within(own, max(FLOAT_LIMIT, int8_files.SLACK * peers), output)
            distances.append(f"{own:.1e}" + (f" ({peers:.1e})" if name != "kokoro" else ""))
        if name != "kokoro":
            direct = int8_files.distance({"waveform": theirs["waveform"]}, ours)
            distances.append(f"{require_within(direct, QUANTISED_LIMIT, 'the sound'):.1e} from ONNX Runtime's sound")
        return ", ".join(distances)
