"""Runs engines side by side. Each is a process of its own, and they take turns, so that noise hits all alike."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import report

REFERENCE = "ONNX Runtime"
PEERS = {"onnxruntime": REFERENCE, "openvino": "OpenVINO", "tvm": "untuned TVM"}
# Longer than any engine's threads spin after a run, so that none takes cores from the next.
SETTLE_SECONDS = 0.25
# After two turns, an engine that is this many times slower than the leader takes no more: noise is far smaller.
FAR_BEHIND = 10

# A program and its arguments up to the model's path; see bench/worker for the rest, and for the protocol.
Command = list[str | Path]


@dataclass
class Result:
    error: float
    open_ms: float
    min_ms: float = np.inf
    peak_mib: float = 0


@dataclass
class Entry:
    command: Command
    inputs: dict[str, np.ndarray]
    # Returns the error of the outputs, or raises ValueError if they are wrong.
    judge: Callable[[dict[str, np.ndarray]], float]


def fixed_shapes(inputs: dict[str, np.ndarray]) -> list[str]:
    """Returns the flags that compile a model for the sizes of these inputs."""
    return [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]


def trivet_worker(*modules: Path) -> Command:
    return [os.environ["TRIVET_WORKER"], os.pathsep.join(map(str, modules))]


def peer_worker(engine: str, model: Path) -> Command:
    return [sys.executable, Path(__file__).with_name("peer.py"), engine, model]


def compile_module(model: Path, module: Path, flags: list[str], cache: Path | None = None) -> float:
    """Compiles model to module, and returns the seconds that took."""
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    start = time.perf_counter()
    command = [os.environ["TRIVET"], "compile", model, "-o", module, "--quiet", *flags]
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def reply(name: str, worker: subprocess.Popen) -> dict[str, float]:
    line = worker.stdout.readline()
    if not line:
        raise RuntimeError(f"{name} exited with status {worker.wait()}")
    return json.loads(line)


def run(
    commands: dict[str, Command], inputs: dict[str, np.ndarray], threads: int, rounds: int, seconds: float,
    exact: dict[str, np.ndarray] | None = None,
) -> dict[str, Result]:
    """Checks each engine's outputs against the reference's, or against exact ones, then keeps its best time over the rounds."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        inputs_path, outputs_path = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(inputs_path, **inputs)
        workers, results, want = {}, {}, None
        for name in sorted(commands, key=lambda name: name != REFERENCE):
            command = [*commands[name], inputs_path, outputs_path, str(threads)]
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            workers[name] = running.enter_context(worker)
            opened = reply(name, worker)
            got = dict(np.load(outputs_path))
            outputs_path.unlink()
            want = want or got
            results[name] = Result(report.check(name, exact if exact and name != REFERENCE else want, got), opened["open_ms"])
            time.sleep(SETTLE_SECONDS)
        take_turns(workers, results, threads, rounds, seconds)
    return {name: results[name] for name in commands}


def run_judged(entries: dict[str, Entry], threads: int, rounds: int, seconds: float) -> tuple[dict[str, Result], list[str]]:
    """Starts all the engines at once, and times those whose outputs pass. Returns their results, and why the others failed."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        workers, outputs, results, failures = {}, {}, {}, []
        for i, (name, entry) in enumerate(entries.items()):
            inputs_path, outputs[name] = Path(folder, f"inputs{i}.npz"), Path(folder, f"outputs{i}.npz")
            np.savez(inputs_path, **entry.inputs)
            command = [*entry.command, inputs_path, outputs[name], str(threads)]
            workers[name] = running.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        for name, worker in workers.items():
            try:
                opened = reply("it", worker)
                results[name] = Result(entries[name].judge(dict(np.load(outputs[name]))), opened["open_ms"])
            except (RuntimeError, ValueError) as error:
                failures.append(f"{name}: {error}")
        time.sleep(SETTLE_SECONDS)
        take_turns({name: workers[name] for name in results}, results, threads, rounds, seconds)
    return results, failures


def take_turns(workers: dict[str, subprocess.Popen], results: dict[str, Result], threads: int, rounds: int, seconds: float) -> None:
    for turn in range(rounds):
        for name, worker in workers.items():
            if turn >= 2 and results[name].min_ms > FAR_BEHIND * min(r.min_ms for r in results.values()):
                continue
            print(seconds, file=worker.stdin, flush=True)
            timing = reply(name, worker)
            results[name].min_ms = min(results[name].min_ms, timing["min_ms"])
            results[name].peak_mib = timing["peak_mib"]
            time.sleep(SETTLE_SECONDS if threads > 1 else 0)
