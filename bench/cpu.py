"""Trivet beside its peers on the CPU, at batch 1. Outputs are checked before anything is timed."""

import argparse
import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

import cliffs
import contest
import control
import matvec
import quantised
import quantiser
import report
import slow_graphs
import voices
import workloads
from contest import PEERS, Result
from report import SUBJECT, Row, Table, on_threads

HEADLINE = ["resnet50", "mobilenetv2", "minilm"]
LARGE = ["vit", "detector", "whisper-encoder"]
ON_REQUEST = [*LARGE, "bert-base", "distilgpt2"]
PRETRAINED = ["minilm-published", "resnet50", "vit", "distilgpt2", "whisper-encoder"]
LENGTHS = {f"minilm-length-{length}": length for length in (8, 37, 128, 512)}
KERNELS = {
    "Matmul": workloads.MATMULS,
    "Convolution layers": workloads.LAYERS,
    "Norms, activations and pools": workloads.OPERATORS,
    "Awkward sizes": workloads.AWKWARD,
}

Arrays = dict[str, np.ndarray]
# The compile flags of each of Trivet's entries in a contest, by its name.
Builds = dict[str, list[str]]


def times(results: dict[str, Result]) -> dict[str, float]:
    return {name: result.min_ms for name, result in results.items()}


class Suites:
    """Each public method is a suite, which yields its tables."""

    def __init__(self, options: argparse.Namespace, scratch: Path):
        self.options, self.scratch = options, scratch
        self.modules: dict[tuple, Path] = {}
        self.failures: list[str] = []

    def models(self) -> Iterator[Table]:
        """whole models, at each number of threads"""

        def measure(name: str, threads: int) -> Row:
            model, inputs = self._network(name)
            return Row(name, times(self._race(model, inputs, {SUBJECT: contest.fixed_shapes(inputs)}, threads)))

        for title, names in {"Models": HEADLINE, "Larger models": LARGE}.items():
            for threads in self.options.threads:
                rows = self._rows(names, partial(measure, threads=threads))
                yield Table(f"{title} on {on_threads(threads)}", "ms", rows, series=on_threads(threads))

    def peers(self) -> Iterator[Table]:
        """three models beside OpenVINO and TVM too, on one thread"""

        def measure(name: str) -> Row:
            model, inputs = self._network(name)
            return Row(name, times(self._race(model, inputs, {SUBJECT: contest.fixed_shapes(inputs)}, engines=PEERS)))

        yield Table("More peers on one thread", "ms", self._rows(HEADLINE, measure))

    def variants(self) -> Iterator[Table]:
        """the AVX2 code beside the target's; the peers use all that the processor has"""

        def measure(name: str) -> Row:
            model, inputs = self._network(name)
            builds = {SUBJECT: contest.fixed_shapes(inputs), "Trivet with AVX2": [*contest.fixed_shapes(inputs), "--target=cpu:avx2"]}
            return Row(name, times(self._race(model, inputs, builds)))

        yield Table("Instruction sets on one thread", "ms", self._rows(HEADLINE, measure))

    def sizes(self) -> Iterator[Table]:
        """one MiniLM module with symbolic sizes, beside a module built for each length"""

        def measure(name: str) -> Row:
            model, inputs = self._network("minilm", LENGTHS[name])
            return Row(name, times(self._race(model, inputs, {SUBJECT: [], "Trivet, fixed sizes": contest.fixed_shapes(inputs)})))

        yield Table("Symbolic sizes on one thread", "ms", self._rows(LENGTHS, measure))

    def startup(self) -> Iterator[Table]:
        """the time to compile and to open, and peak memory"""
        opening, memory = Table("Opening a model", "ms"), Table("Peak memory", "MiB")

        def measure(name: str) -> Row:
            model, inputs = self._network(name)
            flags = [*contest.fixed_shapes(inputs), f"--target={self.options.target}"]
            with tempfile.TemporaryDirectory() as cache:
                cold, cached = (contest.compile_module(model, Path(cache, "m.trivet"), flags, cache) for _ in range(2))
            threads = max(self.options.threads)
            # A fresh process for each round, as a service would have.
            starts = [
                self._race(model, inputs, {SUBJECT: contest.fixed_shapes(inputs)}, threads, rounds=1)
                for _ in range(self.options.rounds)
            ]
            opening.rows.append(Row(name, {who: min(start[who].open_ms for start in starts) for who in starts[0]}))
            memory.rows.append(Row(name, {who: max(start[who].peak_mib for start in starts) for who in starts[0]}))
            return Row(name, notes={"cold, s": f"{cold:.1f}", "cached, s": f"{cached:.1f}"})

        yield Table(f"Compiling for {self.options.target}", "s", self._rows(HEADLINE, measure))
        yield from (opening, memory)

    def compiling(self) -> Iterator[Table]:
        """graphs that are easily slow to compile, cold and for the default target, and again with ten times the steps"""

        def seconds(name: str, steps: int) -> float:
            with tempfile.TemporaryDirectory() as cache:
                return contest.compile_module(slow_graphs.graph(name, steps).save(Path(cache, "m.onnx")), Path(cache, "m.trivet"), [], cache)

        def measure(name: str) -> Row:
            steps = slow_graphs.GRAPHS[name][1]
            few, many = seconds(name, steps), seconds(name, 10 * steps)
            return Row(name, notes={"steps": str(steps), "s": f"{few:.1f}", "ten times as many, s": f"{many:.1f}", "ratio": report.times(many / few)})

        yield Table("Compiling awkward graphs", "s", self._rows(slow_graphs.GRAPHS, measure))

    def kernels(self) -> Iterator[Table]:
        """single operators on one thread; each engine's time includes its changes of layout"""

        def measure(name: str, group: dict[str, workloads.Workload]) -> Row:
            workload = group[name]
            model = workloads.export(workload, self.scratch / f"{name}.onnx")
            builds = {SUBJECT: []}
            if self.options.tune:
                search = [f"--tune-budget={self.options.tune}s", f"--tune-records={self.scratch / name}.json"]
                builds["Trivet, tuned"] = ["--tune", *search]
            row = Row(name, times(self._race(model, workloads.inputs(workload), builds)))
            if workload.flops():
                # The clock moves, so the peak is measured beside each workload.
                speed, peak = workload.flops() / row.costs[SUBJECT] / 1e6, self._fma_peak()
                row.notes = {"GFLOP/s": f"{speed:.1f}", "of FMA peak": f"{speed / peak:.0%} of {peak:.0f}"}
            return row

        for title, group in KERNELS.items():
            yield Table(f"{title} on one thread", "ms", self._rows(group, partial(measure, group=group)), series="one thread")

    def cliffs(self) -> Iterator[Table]:
        """small graphs that are easily slow, on one thread: listed ones, and --draws more of each kind"""

        def measure(name: str) -> Row:
            graph = cliffs.graph(name)
            model = graph.save(self.scratch / f"{name}.onnx")
            commands = {SUBJECT: contest.trivet_worker(self._module(model, [])), contest.REFERENCE: contest.peer_worker("onnxruntime", model)}
            results = contest.run(commands, graph.inputs, 1, self.options.rounds, self.options.seconds, graph.exact)
            return Row(name, times(results), {"inputs; * is symbolic": graph.describe()})

        yield Table("Cliffs on one thread", "ms", self._rows(cliffs.names(self.options.draws, self.options.seed), measure))

    def voices(self) -> Iterator[Table]:
        """Piper, and Kokoro in float32 and quantised, as published"""
        suite = voices.Suite(self.options, self.scratch, self._module)
        for threads in self.options.threads:
            yield Table(f"Voices on {on_threads(threads)}", "ms", self._rows(voices.WORKLOADS, partial(suite.measure, threads=threads)))

    def accuracy(self) -> Iterator[Table]:
        """published models against ONNX Runtime, with symbolic sizes where they have them; nothing is timed"""

        def measure(name: str) -> Row:
            result = self._race(*self._network(name), {SUBJECT: []}, max(self.options.threads), rounds=0)[SUBJECT]
            return Row(name, notes={"largest error / largest output": f"{result.error:.1e}"})

        yield Table("Accuracy", "", self._rows(PRETRAINED, measure))

    def quantised(self) -> Iterator[Table]:
        """three models in int8 and bfloat16, with each of --variants; OpenVINO joins with --peers openvino"""
        names = [*filter(self._wanted, HEADLINE), *(name for name in ON_REQUEST if name in self.options.only)]
        return quantised.Suite(self.options, self.scratch, self.failures).tables(names)

    def matvec(self) -> Iterator[Table]:
        """a matrix from main memory times a vector, in each type of weight; --only takes shapes, such as 4096x4096"""
        return matvec.tables(self.options, self.failures)

    def quantiser(self) -> Iterator[Table]:
        """the error and the size of --quantize beside ONNX Runtime's quantisers, with published weights; nothing is timed"""
        measure = partial(quantiser.measure, models=self.options.models, scratch=self.scratch)
        yield Table("Quantisers", "% from float32", self._rows(quantiser.CASES, measure))

    def control(self) -> Iterator[Table]:
        """Silero, recurrent layers and empty loops, with symbolic sizes"""

        def measure(name: str, group: dict[str, control.Workload], scale: float, threads: int = 1) -> Row:
            results = self._race(*group[name](self.scratch), {SUBJECT: []}, threads)
            return Row(name, {who: ms * scale for who, ms in times(results).items()}, {"error": f"{results[SUBJECT].error:.1e}"})

        yield Table("Silero on one thread", "µs", self._rows(control.DETECTORS, partial(measure, group=control.DETECTORS, scale=1e3)))
        for threads in self.options.threads:
            rows = self._rows(control.LAYERS, partial(measure, group=control.LAYERS, scale=1, threads=threads))
            yield Table(f"Recurrent layers on {on_threads(threads)}", "ms", rows)
        rows = self._rows(control.LOOPS, partial(measure, group=control.LOOPS, scale=1e6 / control.TRIPS))
        yield Table("Empty loops on one thread", "ns a trip", rows)

    def export(self) -> Iterator[Table]:
        """only write the ONNX files, ImageNet's labels and a photograph"""

        def write(name: str) -> Row:
            return Row(name, notes={"file": str(self._network(name)[0])})

        from matplotlib import cbook

        import networks

        rows = self._rows(networks.NETWORKS, write)
        self.options.models.mkdir(parents=True, exist_ok=True)
        (self.options.models / "imagenet-labels.txt").write_text("\n".join(networks.imagenet_labels()) + "\n")
        # The US Navy's portrait of Grace Hopper, which is in the public domain.
        shutil.copyfile(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), self.options.models / "photograph.jpg")
        yield Table("Exported", "", rows)

    def _wanted(self, name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in self.options.only)

    def _rows(self, names: Iterable[str], measure: Callable[[str], Row]) -> list[Row]:
        """Measures the chosen workloads. One that fails keeps its row, and fails the command at the end."""
        rows = []
        for name in names:
            if self._wanted(name):
                print(f"{name}...", file=sys.stderr)
                try:
                    rows.append(measure(name))
                except (subprocess.CalledProcessError, RuntimeError, ValueError) as error:
                    self.failures.append(f"{name}: {error}")
                    rows.append(Row(name, notes={"result": "failed"}))
        return rows

    def _network(self, name: str, length: int = 128) -> tuple[Path, Arrays]:
        import networks  # PyTorch takes seconds to import, and the kernels do without it

        model = networks.export(name, self.options.models, pretrained=not self.options.random_weights)
        return model, networks.inputs(name, length=length)

    def _module(self, model: Path, flags: list[str]) -> Path:
        key = (model, *flags)
        if key not in self.modules:
            module = self.scratch / f"{len(self.modules)}.trivet"
            target = [] if any(flag.startswith("--target") for flag in flags) else [f"--target={self.options.target}"]
            contest.compile_module(model, module, flags + target)
            self.modules[key] = module
        return self.modules[key]

    def _race(
        self,
        model: Path,
        inputs: Arrays,
        builds: Builds,
        threads: int = 1,
        rounds: int | None = None,
        engines: Iterable[str] = (),
    ) -> dict[str, Result]:
        commands = {name: contest.trivet_worker(self._module(model, flags)) for name, flags in builds.items()}
        commands |= {PEERS[engine]: contest.peer_worker(engine, model) for engine in engines or self.options.peers}
        rounds = self.options.rounds if rounds is None else rounds
        return contest.run(commands, inputs, threads, rounds, self.options.seconds)

    def _fma_peak(self) -> float:
        program = self.scratch / "fma_peak"
        if not program.exists():
            source = Path(__file__).with_name("fma_peak.c")
            subprocess.run(["cc", "-O2", "-march=native", "-ffp-contract=fast", source, "-o", program], check=True)
        return float(subprocess.check_output([program]))


SUITES = [name for name in vars(Suites) if not name.startswith("_")]
CORES = len(os.sched_getaffinity(0))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:10}{getattr(Suites, name).__doc__}" for name in SUITES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=[*SUITES, "all"], metavar="SUITE", help="one of those below, or all")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="only these workloads; * matches anything")
    add("--peers", nargs="+", default=[], choices=PEERS, help="more engines beside ONNX Runtime")
    add("--threads", nargs="+", type=int, default=sorted({1, CORES}), metavar="N", help="default: 1 and all")
    add("--target", default="cpu:native", help="default: %(default)s")
    add(
        "--variants", nargs="+", default=quantised.DEFAULT_VARIANTS, choices=quantised.VARIANTS,
        help=f"the tables of quantised; default: {' '.join(quantised.DEFAULT_VARIANTS)}",
    )  # fmt: skip
    add("--symbolic", action="store_true", help="in quantised, leave a text model's batch and length symbolic")
    add("--profile", action="store_true", help="in quantised, also write each module's profile to --out")
    add("--draws", type=int, default=2, help="in cliffs, drawn graphs of each kind; default: %(default)s")
    add("--seed", type=int, default=1, help="the number of the first of those; default: %(default)s")
    add("--tune", type=float, metavar="SECONDS", help="also time each kernel after tuning it for this long")
    add("--rounds", type=int, default=7, help="turns that each engine takes; default: %(default)s")
    add("--seconds", type=float, default=0.25, help="length of a turn; default: %(default)s")
    add("--random-weights", action="store_true", help="download nothing")
    add("--models", type=Path, default=os.environ["TRIVET_MODELS"], help="ONNX files; default: %(default)s")
    add("--out", type=Path, default=Path(__file__).with_name("results"), help="reports; default: %(default)s")
    options = parser.parse_args()
    options.peers = list(dict.fromkeys(["onnxruntime", *options.peers]))
    if "all" in options.suites:
        options.suites = [name for name in SUITES if name != "export"]
    return options


def machine(options: argparse.Namespace) -> dict[str, str]:
    engines = PEERS if "peers" in options.suites else options.peers
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": f"{processor[1] if processor else os.uname().machine}, {CORES} cores",
        "C compiler": subprocess.check_output(["cc", "--version"], text=True).splitlines()[0],
        "target": options.target,
        "weights": "random" if options.random_weights else "pretrained; random for MobileNetV2 and the detector",
        "method": f"best run in {options.rounds} alternating turns of {options.seconds} s",
    } | {PEERS[engine]: metadata.version({"tvm": "apache-tvm"}.get(engine, engine)) for engine in engines}


def main() -> None:
    options = parse_options()
    facts, measured = machine(options), False
    with tempfile.TemporaryDirectory() as scratch:
        suites = Suites(options, Path(scratch))
        for name in options.suites:
            tables = []
            for table in getattr(suites, name)():
                if table.rows:
                    measured = True
                    tables.append(table)
                    print(table.markdown(), flush=True)
                    report.save(f"cpu-{name}", facts, tables, options.out)
            report.overview(tables, contest.REFERENCE, options.out / f"cpu-{name}.svg")
    if not measured:
        sys.exit(f"no workload of {', '.join(options.suites)} matches {' '.join(options.only)}")
    if suites.failures:
        sys.exit("\n".join(["failed:", *suites.failures]))


if __name__ == "__main__":
    main()
