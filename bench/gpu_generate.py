"""Writing token by token on an NVIDIA GPU, with random weights: beside the memory's speed, and beside compiled PyTorch.

Trivet's times are on the host's clock, around a loop of package generate: they include making the cache and choosing each token.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

import contest
import llamas
import report
import torch_peer
from llamas import Llama
from report import SUBJECT, Row, Table

PEER = "PyTorch, compiled"
PRECISIONS = ["f16", "int4"]
SHORTFALL = 0.05  # how far a chosen token's logit may be below the best one's; they deviate by about 1
PROMPT, SHORT, LONG = 512, 20, 1950
NEW = 64  # tokens, which takes the long text to about 2,000
DRAWING = {"temperature": 0.8, "topk": 40, "topp": 0.9}


@dataclass
class Written:
    tokens: list[int]
    prompt_us: float  # until the first new token
    step_us: float  # for each one after it


Writer = Callable[[list[int]], Written]


def with_trivet(worker: subprocess.Popen[str], module: Path, options: dict[str, float], prompt: list[int]) -> Written:
    request = {"module": str(module), "device": "cuda:0", "prompt": prompt, "maxtokens": NEW, **options}
    print(json.dumps(request), file=worker.stdin, flush=True)
    assert worker.stdout
    reply = json.loads(worker.stdout.readline())
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return Written(reply["tokens"], reply["prompt_us"], reply["us"])


def open_peer(llama: Llama) -> Writer:
    """Its step is one graph, over a cache that just holds a short text. Its prompt is not compiled, and not reported."""
    caches = llama.caches(2 * NEW, torch.half)
    token, position = (torch.zeros(1, dtype=torch.long, device="cuda") for _ in range(2))

    def advance() -> torch.Tensor:
        token.copy_(llama.logits(token, position, caches).argmax(1))
        return position.add_(1)

    step = torch.compile(advance, fullgraph=True, dynamic=False)
    for _ in range(3):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def write(prompt: list[int]) -> Written:
        token.copy_(llama.logits(torch.tensor(prompt, device="cuda"), torch.arange(len(prompt), device="cuda"), caches)[-1].argmax())
        position.fill_(len(prompt))
        tokens, start = [int(token)], time.perf_counter()
        for _ in range(NEW - 1):
            graph.replay()
            tokens.append(int(token))
        return Written(tokens, 0, 1e6 * (time.perf_counter() - start) / (NEW - 1))

    return write


def race(llama: Llama, writers: dict[str, Writer], length: int, rounds: int, check: bool = True) -> dict[str, Written]:
    """Checks what each writes, and then gives their best times over turns that alternate."""
    prompt = np.random.default_rng(length).integers(llama.shape.vocabulary, size=length).tolist()
    for name, write in writers.items():
        if check and not (gap := llama.shortfall(prompt, write(prompt).tokens)) <= SHORTFALL:
            raise ValueError(f"after {length} tokens, {name} wrote one whose logit is {gap} below the best")
    turns = [{name: write(prompt) for name, write in writers.items()} for _ in range(rounds)]
    return {name: Written([], min(turn[name].prompt_us for turn in turns), min(turn[name].step_us for turn in turns)) for name in writers}


def measure(name: str, llama: Llama, ours: dict[str, Callable[..., Written]], peer: dict[str, Writer], rounds: int) -> Table:
    greedy: dict[str, Writer] = {who: partial(write, {}) for who, write in ours.items()}
    drawing: dict[str, Writer] = {who: partial(write, DRAWING) for who, write in ours.items()}
    copied = (1 << 15, 1 << 14)
    bytes_per_us = 2 * np.prod(copied) * torch.half.itemsize / torch_peer.copy_microseconds(copied)  # read and written
    table = Table(f"Generating with the shapes of {name}", "us")
    for title, times in {
        f"each token after {SHORT}": race(llama, greedy | peer, SHORT, rounds),
        f"the same, drawn among {DRAWING['topk']}": race(llama, drawing, SHORT, rounds, check=False),
        f"each token after {LONG}": race(llama, greedy, LONG, rounds),
    }.items():
        step = times[SUBJECT].step_us
        notes = {"tokens a second": f"{1e6 / step:.0f}", "of the copy's bandwidth": f"{llama.weight_bytes() / step / bytes_per_us:.0%}"}
        table.rows.append(Row(title, {who: written.step_us for who, written in times.items()}, notes))
    prompts = {who: written.prompt_us for who, written in race(llama, greedy, PROMPT, rounds).items()}
    table.rows.append(Row(f"a prompt of {PROMPT}", prompts, {"tokens a second": f"{1e6 * PROMPT / prompts[SUBJECT]:.0f}"}))
    return table


def build(llama: Llama, precision: str, stem: Path) -> Path:
    model, module = Path(f"{stem}-{precision}.onnx"), Path(f"{stem}-{precision}.trivet")
    llamas.Export(llama, precision, model)
    contest.compile_module(model, module, ["--target=cuda"])
    return module


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run gpu generate", description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=list(llamas.SHAPES), default=["SmolLM2-135M", "Llama-3.2-1B"], help="default: %(default)s")
    add(
        "--peer", nargs="*", choices=list(llamas.SHAPES), default=["SmolLM2-135M"], help="those that PyTorch runs too; default: %(default)s"
    )
    add("--rounds", type=int, default=4, help="turns that each engine takes; default: %(default)s")
    add("--out", type=Path, default=Path(__file__).with_name("results"), help="reports; default: %(default)s")
    options = parser.parse_args()
    models, tables = {name: Llama(llamas.SHAPES[name], "cuda") for name in options.shapes}, []
    worker = subprocess.Popen([os.environ["TRIVET_GPU_WORKER"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with worker, tempfile.TemporaryDirectory() as scratch:
        with ThreadPoolExecutor() as pool:
            jobs = {
                name: [pool.submit(build, llama, precision, Path(scratch, name)) for precision in PRECISIONS]
                for name, llama in models.items()
            }
        peers = {name: {PEER: open_peer(llama)} if name in options.peer else {} for name, llama in models.items()}
        for name, llama in models.items():
            half, narrow = (partial(with_trivet, worker, job.result()) for job in jobs[name])
            tables.append(measure(name, llama, {SUBJECT: half, "Trivet in int4": narrow}, peers[name], options.rounds))
            print(tables[-1].markdown(), flush=True)
    report.save("gpu-generate", {"GPU": torch.cuda.get_device_name(), "PyTorch": torch.__version__}, tables, options.out)


if __name__ == "__main__":
    main()
