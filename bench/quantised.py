"""Whole models in int8 and bfloat16 on the CPU, with each instruction set beside the peers that use the same."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import contest
import int8_files
import report
from contest import REFERENCE, Command, Result
from int8_files import Prepared
from report import SUBJECT, Row, Table


@dataclass(frozen=True)
class Variant:
    title: str
    flags: tuple[str, ...]
    needs: str  # a flag of /proc/cpuinfo
    openvino_isa: str  # the most that OpenVINO may use, as ONEDNN_MAX_CPU_ISA spells it; empty for all
    int8: bool = True


VARIANTS = {
    "vnni": Variant("int8 with VNNI", ("--target=cpu:vnni",), "avx512_vnni", "AVX512_CORE_VNNI"),
    "amx": Variant("int8 with AMX", ("--target=cpu:amx",), "amx_int8", ""),
    "bf16": Variant("bfloat16 with AMX", ("--target=cpu:amx", "--cpu-precision=bf16"), "amx_bf16", "", int8=False),
    "avxvnni": Variant("int8 with AVX-VNNI", ("--target=cpu:avxvnni",), "avx_vnni", "AVX2_VNNI"),
    "avx2": Variant("int8 with AVX2", ("--target=cpu:avx2",), "avx2", "AVX2"),
}
DEFAULT_VARIANTS = ["vnni", "amx", "bf16", "avx2"]


def onnxruntime_instructions(features: set[str], engine: str) -> str:
    """What ONNX Runtime's library, MLAS, picks for int8. It can be denied AMX, but not VNNI."""
    if "amx_int8" in features and engine == "onnxruntime":
        return "AMX in matmuls, VNNI in convolutions"
    return "VNNI" if features & {"avx512_vnni", "avx_vnni"} else "no dot instructions"


class Suite:
    def __init__(self, options: argparse.Namespace, scratch: Path, failures: list[str]) -> None:
        self.options, self.scratch, self.failures = options, scratch, failures
        self.features = set(Path("/proc/cpuinfo").read_text().split())
        self.variants = {key: VARIANTS[key] for key in options.variants if VARIANTS[key].needs in self.features}
        self.networks: dict[str, Prepared] = {}
        self.modules: dict[tuple[str, str], Path] = {}

    def tables(self, names: list[str]) -> Iterator[Table]:
        for key in self.options.variants:
            if key not in self.variants:
                print(f"{VARIANTS[key].title} is left out: this processor lacks {VARIANTS[key].needs}.\n", flush=True)
        if not self.variants:
            return
        self._build(names)
        for threads in self.options.threads:
            results = {name: self._race(name, threads) for name in names}
            for key, variant in self.variants.items():
                rows = [self._row(name, key, results[name]) for name in names]
                yield Table(f"{variant.title} on {report.on_threads(threads)}", "ms", rows)
        if self.options.profile:
            self._save_profiles()

    def _build(self, names: list[str]) -> None:
        """Prepares the networks at once, and compiles each as soon as it is ready."""
        prepare = partial(int8_files.prepare, folder=self.options.models, pretrained=not self.options.random_weights)
        with int8_files.processes() as preparers, ThreadPoolExecutor(int8_files.CORES) as compilers:
            jobs = []
            for name, network in zip(names, preparers.map(prepare, names), strict=True):
                print(f"compiling {name}...", file=sys.stderr)
                self.networks[name] = network
                jobs += [compilers.submit(self._compile, name, key) for key in self.variants]
            for job in jobs:
                job.result()

    def _file(self, name: str, key: str) -> Path:
        return self.networks[name].quantised if self.variants[key].int8 else self.networks[name].model

    def _onnxruntime(self, key: str) -> str:
        return "onnxruntime:vnni" if "amx_int8" in self.features and key != "amx" else "onnxruntime"

    def _compile(self, name: str, key: str) -> None:
        shapes = [] if self.options.symbolic else self.networks[name].fixed_shapes()
        module, flags = self.scratch / f"{name}-{key}.trivet", [*shapes, *self.variants[key].flags]
        try:
            contest.compile_module(self._file(name, key), module, flags)
            self.modules[name, key] = module
        except subprocess.CalledProcessError as error:
            self.failures.append(f"{name}, {key}: {error}")

    def _race(self, name: str, threads: int) -> dict[str, Result]:
        """Times every variant of a network in one contest."""
        print(f"timing {name} on {report.on_threads(threads)}...", file=sys.stderr)
        network = self.networks[name]
        commands: dict[str, Command] = {}
        for key, variant in self.variants.items():
            if (name, key) in self.modules:
                commands[f"{SUBJECT}, {key}"] = contest.trivet_worker(self.modules[name, key])
            if variant.int8:
                commands[self._onnxruntime(key)] = contest.peer_worker(self._onnxruntime(key), network.quantised)
            if "openvino" in self.options.peers:
                held = ["env", f"ONEDNN_MAX_CPU_ISA={variant.openvino_isa}"] if variant.openvino_isa else []
                engine = "openvino" if variant.int8 else "openvino:default"
                commands[f"OpenVINO, {key}"] = [*held, *contest.peer_worker(engine, self._file(name, key))]

        def judge(who: str, got: int8_files.Arrays) -> float:
            distance = int8_files.distance(network.want, got)
            # A peer that is further off, as one whose sums saturate is, still gets timed, and its row says so.
            if who.startswith(SUBJECT) and distance > network.limit():
                raise ValueError(f"it is {distance:.2%} from float32; the limit is {network.limit():.2%}")
            return distance

        entries = {who: contest.Entry(command, network.inputs, partial(judge, who)) for who, command in commands.items()}
        results, failures = contest.run_judged(entries, threads, self.options.rounds, self.options.seconds)
        self.failures += [f"{name}, {failure}" for failure in failures]
        return results

    def _row(self, name: str, key: str, results: dict[str, Result]) -> Row:
        entries = {SUBJECT: f"{SUBJECT}, {key}", REFERENCE: self._onnxruntime(key), "OpenVINO": f"OpenVINO, {key}"}
        if not self.variants[key].int8:
            del entries[REFERENCE]
        ran = {who: results[entry] for who, entry in entries.items() if entry in results}
        limit = self.networks[name].limit()
        distances = [f"{result.error:.2%}" + (" (past the limit)" if result.error > limit else "") for result in ran.values()]
        row = Row(name, {who: result.min_ms for who, result in ran.items()}, {"each from float32": ", ".join(distances)})
        if REFERENCE in ran:
            row.notes[f"{REFERENCE} used"] = onnxruntime_instructions(self.features, self._onnxruntime(key))
        if SUBJECT not in ran:
            row.notes["result"] = "failed"
        return row

    def _save_profiles(self) -> None:
        """Writes each module's kernels and their times, on the first number of threads, to one file."""
        self.options.out.mkdir(parents=True, exist_ok=True)
        with (self.options.out / "cpu-quantised-profiles.txt").open("w") as file:
            for (name, key), module in sorted(self.modules.items()):
                print(f"\n### {name}, {self.variants[key].title}\n", file=file, flush=True)
                inputs = self.networks[name].model.with_suffix(".npz")
                flags = ["--profile", "--quiet", "--device=cpu", "--time=200ms", f"--threads={self.options.threads[0]}"]
                if subprocess.run([os.environ["TRIVET"], "bench", module, "--input", inputs, *flags], stdout=file).returncode:
                    self.failures.append(f"{name}, {key}: the profile failed")
