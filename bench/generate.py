"""Writing token by token on the CPU, beside onnxruntime-genai with the same file."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxruntime_genai as genai

import contest
import report
from report import SUBJECT, Row, Table

PEER = "onnxruntime-genai"
TEXT = "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday. "
# How far a chosen token's logit may be below the best one's. The peer rounds its activations to int8, so it may write another text.
SHORTFALL = {SUBJECT: 1e-2, PEER: 1.5}


@dataclass
class Written:
    tokens: list[int]
    prompt_ms: float  # until the first new token
    step_ms: float  # for each one after it


def exported(repository: str, precision: str, models: Path) -> Path:
    folder = models / f"{repository.split('/')[-1]}-genai-{precision}"
    if not (folder / "genai_config.json").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", repository, "-p", precision, "-e", "cpu"]
        places = ["-o", str(folder), "-c", str(models / "downloads"), "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *places], check=True, stdout=sys.stderr)
    return folder


def with_trivet(module: Path, threads: int, prompt: list[int], count: int) -> Written:
    """Runs the command, so the prompt's time includes making the caches and touching memory for the first time."""
    flags = ["--tokens", ",".join(map(str, prompt)), "--max-tokens", str(count), "--threads", str(threads), "--ignore-eos", "--json"]
    reply = json.loads(subprocess.check_output([os.environ["TRIVET"], "generate", str(module), *flags]))
    return Written(reply["tokens"], 1e3 * len(prompt) / reply["prompt_tokens_per_s"], 1e3 / reply["tokens_per_s"])


def open_peer(folder: Path, threads: int) -> Any:  # noqa: ANN401
    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    return genai.Model(config)


def with_peer(model: Any, prompt: list[int], count: int) -> Written:  # noqa: ANN401
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(do_sample=False, min_length=len(prompt) + count, max_length=len(prompt) + count)
    generator = genai.Generator(model, parameters)
    start = time.perf_counter()
    generator.append_tokens(prompt)
    generator.generate_next_token()
    first = time.perf_counter()
    for _ in range(count - 1):
        generator.generate_next_token()
    step = (time.perf_counter() - first) / (count - 1)
    return Written([int(token) for token in generator.get_sequence(0)[len(prompt) :]], 1e3 * (first - start), 1e3 * step)


def open_reference(folder: Path) -> onnxruntime.InferenceSession:
    """Returns ONNX Runtime's session for the same weights, with all arithmetic in floats."""
    model = onnx.load(folder / "model.onnx")
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute if attribute.name == "accuracy_level"):
        attribute.i = 0
    return onnxruntime.InferenceSession(model.SerializeToString())


def shortfall(reference: onnxruntime.InferenceSession, depth: int, prompt: list[int], tokens: list[int]) -> float:
    text = np.array([prompt + tokens])
    inputs = {"input_ids": text, "attention_mask": np.ones_like(text)}
    inputs |= {past.name: np.zeros([1, past.shape[1], 0, depth], np.float32) for past in reference.get_inputs() if past.name not in inputs}
    logits = reference.run(["logits"], inputs)[0][0, len(prompt) - 1 : -1]
    return float((logits.max(1) - logits[np.arange(len(tokens)), tokens]).max())


def race(contestants: dict[str, Callable[[], Written]], measure: Callable[[list[int]], float], length: int, rounds: int) -> list[Row]:
    """Checks what each writes, and then gives their best times over turns that alternate."""
    for name, write in contestants.items():
        if not (gap := measure(write().tokens)) <= SHORTFALL[name]:
            raise ValueError(f"after {length} tokens, {name} wrote one whose logit is {gap} below the best")
    turns: dict[str, list[Written]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, write in contestants.items():
            turns[name].append(write())
            time.sleep(contest.SETTLE_SECONDS)
    prompt = {name: min(turn.prompt_ms for turn in own) for name, own in turns.items()}
    step = {name: min(turn.step_ms for turn in own) for name, own in turns.items()}
    return [
        Row(f"a prompt of {length}", prompt, {"tokens a second": f"{1e3 * length / prompt[SUBJECT]:.0f}"}),
        Row(f"each token after {length}", step, {"tokens a second": f"{1e3 / step[SUBJECT]:.0f}"}),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run generate", description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="default: %(default)s")
    add("--precision", default="int4", choices=["int4", "fp32"], help="default: %(default)s")
    add("--threads", type=int, default=1, help="both engines are held to so many cores; default: %(default)s")
    add("--prompts", type=int, nargs="+", default=[20, 128, 2000], help="their lengths; default: %(default)s")
    add("--tokens", type=int, default=64, help="new ones; default: %(default)s")
    add("--rounds", type=int, default=3, help="turns that each engine takes; default: %(default)s")
    add("--models", type=Path, default=os.environ["TRIVET_MODELS"], help="exported models; default: %(default)s")
    add("--out", type=Path, default=Path(__file__).with_name("results"), help="reports; default: %(default)s")
    options = parser.parse_args()
    folder = exported(options.model, options.precision, options.models)
    table = Table(f"Generating in {options.precision} on {report.on_threads(options.threads)}", "ms", [])
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, "decoder.trivet")
        contest.compile_module(folder / "model.onnx", module, ["--target=cpu:native"])
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        peer, reference = open_peer(folder, options.threads), open_reference(folder)
        depth = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]
        for length in options.prompts:
            prompt = [int(token) for token in genai.Tokenizer(peer).encode(TEXT * length)[:length]]
            contestants: dict[str, Callable[[], Written]] = {
                SUBJECT: partial(with_trivet, module, options.threads, prompt, options.tokens),
                PEER: partial(with_peer, peer, prompt, options.tokens),
            }
            table.rows += race(contestants, partial(shortfall, reference, depth, prompt), length, options.rounds)
    print(table.markdown())
    report.save("generate", {name: metadata.version(name) for name in (PEER, "onnxruntime")}, [table], options.out)


if __name__ == "__main__":
    main()
