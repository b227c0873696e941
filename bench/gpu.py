"""Trivet beside PyTorch, cuBLAS and cuDNN on an NVIDIA GPU. Outputs are checked before anything is timed.

Inputs and outputs stay on the device. Times are between device events, around replayed CUDA graphs.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import torch

import contest
import gpu_attention
import gpu_quantised
import int8_files
import networks
import report
import torch_peer
import workloads
from report import SUBJECT, Row, Table
from workloads import Conv, Matmul, Operator, Workload

MODELS = ["resnet50", "mobilenetv2", "minilm"]
OTHER_MODELS = ["vit", "convnext-t", "efficientnet-b0"]
BATCHES = [1, 32]
CALLERS = 4
BEST = "PyTorch's best"
MATMULS = workloads.matmuls(
    (4096, 4096, 4096), (1024, 1024, 1024), (128, 1536, 384), (128, 384, 1536),
    (4096, 1536, 384), (4096, 384, 1536), (4096, 3072, 768),
)  # fmt: skip
STREAMING = {
    "add": Operator("Add", (65536, 1024), vectors=("bias",)),
    "softmax": Operator("Softmax", (65536, 1024)),
    "layer_norm": Operator("LayerNormalization", (65536, 1024), vectors=("scale", "bias")),
}


class Product(Matmul):
    """A matmul whose second operand is an input too, and so cannot be packed ahead."""


class Planar(Conv):
    """A convolution as an operator spec gives it: in NCHW, with weights that are inputs."""


# Each is a table: its title, its peer, its workloads and their batch.
Group = tuple[str, str, dict[str, Workload], int]
KERNELS: list[Group] = [
    ("GPU matmul", "cuBLAS", MATMULS, 1),
    ("GPU convolution layers at batch 1", "cuDNN", workloads.LAYERS, 1),
    ("GPU convolution layers at batch 32", "cuDNN", workloads.LAYERS, 32),
    ("GPU memory-bound operators", "PyTorch", STREAMING, 1),
    ("GPU awkward sizes", "PyTorch", workloads.AWKWARD, 1),
]
PRODUCTS = {f"inputs_{name}": Product(mm.m, mm.n, mm.k) for name, mm in MATMULS.items()}
PLANAR = {f"nchw_{name}": Planar(*astuple(layer)) for name, layer in workloads.LAYERS.items()}
OTHER_MATMULS = workloads.matmuls(
    (1, 4096, 4096), (64, 4096, 1024), (197, 768, 3072), (6304, 2304, 768), (1500, 384, 384), (512, 512, 512),
    (1000, 1000, 1000), (2048, 2048, 2048), (8192, 8192, 1024), (256, 256, 16384), (65536, 64, 64),
    (3001, 2003, 1009), (128, 50257, 768),
)  # fmt: skip
OTHER_LAYERS = {
    "vgg_3x3": Conv(112, 128, 128, 3),
    "narrow_3x3": Conv(160, 32, 32, 3),
    "strided_3x3": Conv(80, 64, 128, 3, 2),
    "unet_3x3": Conv(64, 320, 320, 3),
    "inception_5x5": Conv(35, 48, 64, 5),
    "groups_of_4": Conv(56, 128, 128, 3, groups=32),
    "groups_of_32": Conv(14, 1024, 1024, 3, groups=32),
    "dw_5x5": Conv(28, 240, 240, 5, groups=240),
    "dw_7x7": Conv(56, 96, 96, 7, groups=96),
}
OTHER_ROWS = {
    **{f"softmax_{m}x{n}": Operator("Softmax", (m, n)) for m, n in [(512, 50257), (75648, 197), (8, 1000000)]},
    **{
        f"layer_norm_{m}x{n}": Operator("LayerNormalization", (m, n), vectors=("scale", "bias"))
        for m, n in [(4096, 4096), (100352, 96)]
    },
}
SHAPES: list[Group] = [
    ("GPU matmul of two inputs", "cuBLAS", PRODUCTS, 1),
    ("GPU matmul at other sizes", "cuBLAS", OTHER_MATMULS, 1),
    ("GPU layers of other networks at batch 8", "cuDNN", OTHER_LAYERS, 8),
    ("GPU layers in NCHW with weights as inputs at batch 32", "cuDNN", PLANAR, 32),
    ("GPU rows of other lengths", "PyTorch", OTHER_ROWS, 1),
]
VULKAN_MATMULS = workloads.matmuls((4096, 4096, 4096), (3001, 2003, 1009))
KERNEL_TOLERANCE = 2e-3
TOLERANCES = {"f32": 1e-4, "f32, --extern cudnn": 1e-4, "bf16": 1e-1}
START = time.monotonic()


def progress(text: str) -> None:
    print(f"{time.monotonic() - START:4.0f} s: {text}", file=sys.stderr)


def build(model: Path, inputs: Path, label: str, *flags: str) -> Path:
    module = inputs.with_suffix(f".{label}.trivet")
    command = [os.environ["TRIVET"], "compile", model, "-o", module, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr.strip())
    return module


def channels_last(model: Path) -> None:
    """Gives a convolution's input and output the layout that cuDNN is timed in."""
    proto = onnx.load(model)
    nodes = proto.graph.node
    nodes[0].input[0], nodes[-1].output[0] = "x_nchw", "y_nchw"
    nodes.insert(0, onnx.helper.make_node("Transpose", ["x"], ["x_nchw"], perm=[0, 3, 1, 2]))
    nodes.append(onnx.helper.make_node("Transpose", ["y_nchw"], ["y"], perm=[0, 2, 3, 1]))
    for value in (*proto.graph.input, *proto.graph.output):
        _, c, h, w = value.type.tensor_type.shape.dim
        c.dim_value, h.dim_value, w.dim_value = h.dim_value, w.dim_value, c.dim_value
    onnx.save(proto, model)


def constants_as_inputs(model: Path) -> dict[str, np.ndarray]:
    """Makes a model's constants inputs, and returns their values."""
    proto = onnx.load(model)
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    for tensor in proto.graph.initializer:
        proto.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    del proto.graph.initializer[:]
    onnx.save(proto, model)
    return values


@dataclass
class Case:
    """A workload's inputs, the outputs that it should give, and its modules as they are being built."""

    model: Path
    inputs: Path
    want: Path
    modules: dict[str, Future] = field(default_factory=dict)
    target: str = "cuda"


class Suites:
    """Each public method is a suite, which yields its tables. Nothing is timed until all is compiled."""

    def __init__(self, options: argparse.Namespace, scratch: Path, pool: ThreadPoolExecutor, worker: subprocess.Popen):
        self.options, self.scratch, self.pool, self.worker = options, scratch, pool, worker
        self.failures: list[str] = []

    def models(self) -> Iterator[Table]:
        """whole models; Trivet takes float32 images in NCHW, PyTorch takes them converted already"""
        return self._networks([(name, batch) for batch in BATCHES for name in MODELS if self._wanted(name)], every_way=True)

    def others(self) -> Iterator[Table]:
        """the same in float16 only, for other kinds of image model at batch 32"""
        return self._networks([(name, BATCHES[-1]) for name in OTHER_MODELS if self._wanted(name)], every_way=False)

    def _networks(self, names: list[tuple[str, int]], every_way: bool) -> Iterator[Table]:
        tables = {batch: Table(f"GPU models at batch {batch}", "us", series=f"batch {batch}") for batch in BATCHES}
        others = Table("GPU models built in other ways", "us")
        with ExitStack() as running:
            peers = [running.enter_context(self._start_peer(*pair)) for pair in names]
            cases = [self._build_network(*pair, every_way) for pair in names]
            progress("exported the models")
            wait([module for case in cases for module in case.modules.values()])
            progress("compiled them; waiting for torch.compile")
            for (name, _), peer in zip(names, peers):
                contest.reply(name, peer)
            for (name, batch), peer, case in zip(names, peers, cases):
                progress(f"timing {name} at batch {batch}")
                ours = {who: self._measure(case, who, TOLERANCES.get(who, torch_peer.TOLERANCE)) for who in case.modules}
                print(file=peer.stdin, flush=True)
                theirs = contest.reply(name, peer)
                row = Row(name, notes={f"{way}, us": report.figure(theirs[way]) for way in torch_peer.HALF if way in theirs})
                if main := ours.pop(SUBJECT):
                    row.costs[SUBJECT], row.notes["error"] = main["us"], f"{main['error']:.1e}"
                row.costs[BEST] = min(theirs[way] for way in torch_peer.HALF if way in theirs)
                tables[batch].rows.append(row)
                notes = {who: report.figure(result["us"]) for who, result in ours.items() if result}
                notes |= {way: report.figure(cost) for way, cost in theirs.items() if way not in torch_peer.HALF}
                others.rows.append(Row(f"{name}, batch {batch}", notes=notes))
                self._save_profile(case)
            yield from (*tables.values(), others)
            for peer in peers:
                peer.stdin.close()

    def kernels(self) -> Iterator[Table]:
        """single operators; the peer's figure is the best of its ways, even one that leaves out bias and ReLU"""
        return self._operators(KERNELS, self.options.tune)

    def shapes(self) -> Iterator[Table]:
        """the same, for operators that none of the models has"""
        return self._operators(SHAPES)

    def attention(self) -> Iterator[Table]:
        """attention alone, beside PyTorch's fastest of flash attention and cuDNN, or in float32 of its other kernels"""
        shapes = {shape.name(): shape for shape in gpu_attention.SHAPES if self._wanted(shape.name())}
        cases = {name: self._case(name, shape.export(self.scratch / f"{name}.onnx"), shape.inputs()) for name, shape in shapes.items()}
        for case in cases.values():
            self._start(case, SUBJECT)
        wait([case.modules[SUBJECT] for case in cases.values()])
        table = Table("GPU attention", "us")
        for name, case in cases.items():
            want, theirs = shapes[name].by_pytorch(dict(np.load(case.inputs)))
            np.savez(case.want, y=want)
            table.rows.append(row := Row(name, notes={f"{way}, us": report.figure(cost) for way, cost in theirs.items()}))
            if ours := self._measure(case, SUBJECT, KERNEL_TOLERANCE, kernels=True):
                row.costs[SUBJECT] = ours["us"]
            row.costs[BEST] = min(theirs.values())
        yield table

    def host(self) -> Iterator[Table]:
        """whole calls at batch 32, from Go slices to Go slices, as multiples of the time on the device"""
        cases = {name: self._build_network(name, BATCHES[-1], every_way=False) for name in MODELS if self._wanted(name)}
        table = Table("GPU calls from the host", "us")
        for case in cases.values():
            np.savez(case.want, **int8_files.evaluate(case.model, [dict(np.load(case.inputs))]))
        wait([case.modules[SUBJECT] for case in cases.values()])
        for name, case in cases.items():
            if device := self._measure(case, SUBJECT, torch_peer.TOLERANCE):
                table.rows.append(row := Row(name, {SUBJECT: device["us"]}))
                for callers, call in product([1, CALLERS], ["Run", "RunInto"]):
                    if whole := self._measure(case, SUBJECT, torch_peer.TOLERANCE, callers=callers, into=call == "RunInto"):
                        row.notes[f"{call}, {callers} at once"] = report.times(whole["us"] / device["us"])
        yield table

    def quantised(self) -> Iterator[Table]:
        """int8 and fp8: a matmul beside the vendor's, and two models beside Trivet's own float16"""
        folder, side = Path(os.environ["TRIVET_MODELS"]), gpu_quantised.SIDE
        with int8_files.processes() as preparers:
            jobs = {
                name: preparers.submit(prepare, folder, False, gpu_quantised.BATCH)
                for name, (prepare, _) in gpu_quantised.MODELS.items()
                if self._wanted(name)
            }
            names = {kind: f"mm_{side}-{kind}" for kind in gpu_quantised.STEPS if self._wanted(f"mm_{side}-{kind}")}
            matmuls = {kind: gpu_quantised.Matmul(kind) for kind in gpu_quantised.STEPS if names}
            products = {kind: self._build_narrow_matmul(name, matmuls[kind]) for kind, name in names.items()}
            models = {name: self._build_narrow_network(name, job.result()) for name, job in jobs.items()}
        progress("prepared the models")
        wait([module for case in [*products.values(), *sum(models.values(), ())] for module in case.modules.values()])
        progress("compiled them")
        rows = [self._time_narrow_network(name, jobs[name].result(), *cases) for name, cases in models.items()]
        yield Table(f"GPU quantised models at batch {gpu_quantised.BATCH}", "us", rows)
        vendor = {kind: matmul.vendor_microseconds() for kind, matmul in matmuls.items()}
        yield Table("GPU quantised matmul", "us", [self._time_narrow_matmul(names[kind], kind, products[kind], vendor) for kind in names])

    def vulkan(self) -> Iterator[Table]:
        """the same GPU through Vulkan, beside Trivet's own CUDA"""
        pairs = {}
        for name, batch in product(filter(self._wanted, MODELS), BATCHES):
            pairs |= self._build_twin_networks(name, batch)
        operators = {name: workload for name, workload in (STREAMING | VULKAN_MATMULS).items() if self._wanted(name)}
        for name, workload in operators.items():
            case = self._build_kernel(name, workload, 1)
            pairs[name] = self._on_vulkan(case), case, KERNEL_TOLERANCE
            np.savez(case.want, y=torch_peer.kernel(workload, np.load(case.inputs)["x"], False)[0])
        wait([case.modules[SUBJECT] for *cases, _ in pairs.values() for case in cases])
        progress("compiled them")
        table = Table("GPU through Vulkan", "us")
        for name, (*cases, tolerance) in pairs.items():
            table.rows.append(row := Row(name))
            for who, case in zip([SUBJECT, "CUDA"], cases):
                if result := self._measure(case, SUBJECT, tolerance, kernels=name in operators):
                    row.costs[who], row.notes[f"{who}'s error"] = result["us"], f"{result['error']:.1e}"
            self._save_profile(cases[0])
        yield table

    def _build_twin_networks(self, name: str, batch: int) -> dict[str, tuple[Case, Case, float]]:
        """Returns, for each way to build a model, its case on Vulkan and on CUDA, and its tolerance."""
        model, arrays = networks.export(name, Path(os.environ["TRIVET_MODELS"]), pretrained=False, batch=batch), networks.inputs(name, batch)
        want, fixed = int8_files.evaluate(model, [arrays]), contest.fixed_shapes(arrays)
        ways = {"f16": ["--precision=f16", *fixed], "f32": fixed}
        if networks.NETWORKS[name].symbolic:
            ways["f16-symbolic"] = ["--precision=f16"]
        pairs = {}
        for way, flags in ways.items():
            case = self._case(f"{name}-{batch}-{way}", model, arrays)
            self._start(case, SUBJECT, *flags)
            np.savez(case.want, **want)
            pairs[case.inputs.stem] = self._on_vulkan(case, *flags), case, TOLERANCES.get(way, torch_peer.TOLERANCE)
        return pairs

    def _build_narrow_matmul(self, name: str, matmul: gpu_quantised.Matmul) -> Case:
        case = self._case(name, matmul.export(self.scratch / f"{name}.onnx"), matmul.inputs())
        self._start(case, SUBJECT)
        np.savez(case.want, **matmul.want())
        return case

    def _time_narrow_matmul(self, name: str, kind: str, case: Case, vendor: dict[str, float]) -> Row:
        row = Row(name)
        if ours := self._measure(case, SUBJECT, gpu_quantised.TOLERANCES[kind], kernels=True):
            row.costs[SUBJECT] = ours["longest_us" if kind == "fp8" else "us"]
            row.notes = {"all kernels, us": report.figure(ours["us"]), "error": f"{ours['error']:.1e}"}
        row.costs |= {f"the vendor's {theirs}": cost for theirs, cost in vendor.items()}
        self._save_profile(case)
        return row

    def _build_narrow_network(self, name: str, network: int8_files.Prepared) -> tuple[Case, Case]:
        narrow, half = self._case(name, network.quantised, network.inputs), self._case(f"{name}-f16", network.model, network.inputs)
        self._start(narrow, SUBJECT, *gpu_quantised.MODELS[name][1], *network.fixed_shapes())
        self._start(half, SUBJECT, "--precision=f16", *network.fixed_shapes())
        for case in (narrow, half):
            np.savez(case.want, **network.want)
        return narrow, half

    def _time_narrow_network(self, name: str, network: int8_files.Prepared, narrow: Case, half: Case) -> Row:
        row = Row(name, notes={"the reference from float32": f"{network.reference_distance:.2%}"})
        for who, case, limit in [(SUBJECT, narrow, network.limit()), ("Trivet in float16", half, gpu_quantised.HALF_DISTANCE)]:
            if result := self._measure(case, SUBJECT, limit, metric=int8_files.distance):
                row.costs[who], row.notes[f"{who} from float32"] = result["us"], f"{result['error']:.2%}"
            self._save_profile(case)
        return row

    def _save_profile(self, case: Case) -> None:
        if self.options.profile and not case.modules[SUBJECT].exception():
            self.options.out.mkdir(parents=True, exist_ok=True)
            with (self.options.out / "gpu-profiles.txt").open("a") as file:
                print(f"\n### {case.inputs.stem} on {case.target}\n", file=file, flush=True)
                flags = ["--profile", "--quiet", f"--device={case.target}:0", "--time=100ms", f"--input={case.inputs}"]
                if subprocess.run([os.environ["TRIVET"], "bench", case.modules[SUBJECT].result(), *flags], stdout=file).returncode:
                    self.failures.append(f"{case.inputs.stem}: the profile failed")

    def _operators(self, groups: list[Group], tune: str | None = None) -> Iterator[Table]:
        jobs = {
            (name, batch): self.pool.submit(self._build_kernel, f"{name}-{batch}", workload, batch)
            for _, _, group, batch in groups
            for name, workload in group.items()
            if self._wanted(name)
        }
        wait([module for job in jobs.values() for module in job.result().modules.values()])
        for title, peer, group, batch in groups:
            cases = {name: jobs[name, batch].result() for name in filter(self._wanted, group)}
            yield Table(title, "us", [self._time_kernel(name, group[name], peer, case, tune) for name, case in cases.items()])

    def _wanted(self, name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in self.options.only)

    def _measure(
        self, case: Case, who: str, tolerance: float, metric: Callable[..., float] = report.error, **how: int
    ) -> dict[str, float] | None:
        """Returns a module's time and its error. A failure is recorded, and leaves a gap in the table."""
        outputs = self.scratch / "outputs.npz"
        try:
            request = {"module": case.modules[who].result(), "inputs": case.inputs, "outputs": outputs, **how}
            request["device"] = f"{case.target}:0"
            print(json.dumps(request, default=str), file=self.worker.stdin, flush=True)
            result = contest.reply(SUBJECT, self.worker)
            if "error" in result:
                raise RuntimeError(result["error"])
            return result | {"error": report.check(who, dict(np.load(case.want)), dict(np.load(outputs)), tolerance, metric)}
        except (RuntimeError, ValueError) as error:
            self.failures.append(f"{case.inputs.stem}, {who}: {error}")
            return None

    def _case(self, label: str, model: Path, inputs: dict[str, np.ndarray]) -> Case:
        case = Case(model, self.scratch / f"{label}.npz", self.scratch / f"{label}.want.npz")
        np.savez(case.inputs, **inputs)
        return case

    def _start(self, case: Case, who: str, *flags: str) -> None:
        label = f"{case.target}{len(case.modules)}"
        case.modules[who] = self.pool.submit(build, case.model, case.inputs, label, f"--target={case.target}", *flags)

    def _on_vulkan(self, case: Case, *flags: str) -> Case:
        twin = Case(case.model, case.inputs, case.want, target="vulkan")
        self._start(twin, SUBJECT, *flags)
        return twin

    def _start_peer(self, name: str, batch: int) -> subprocess.Popen:
        want, lock = self.scratch / f"{name}-{batch}.want.npz", self.scratch / "lock"
        command = [sys.executable, torch_peer.__file__, name, str(batch), want, lock]
        # They all compile at once, and would each start a thread and a process for every core.
        share = dict.fromkeys(["OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"], str(max(os.cpu_count() // 4, 1)))
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | share)

    def _build_network(self, name: str, batch: int, every_way: bool) -> Case:
        model = networks.export(name, Path(os.environ["TRIVET_MODELS"]), pretrained=False, batch=batch)
        arrays = networks.inputs(name, batch)
        case = self._case(f"{name}-{batch}", model, arrays)
        fixed = contest.fixed_shapes(arrays)
        self._start(case, SUBJECT, "--precision=f16", *fixed)
        if not every_way:
            return case
        for precision in ("f32", "tf32", "bf16"):
            self._start(case, precision, f"--precision={precision}", *fixed)
        if networks.NETWORKS[name].symbolic:
            self._start(case, "f16, symbolic sizes", "--precision=f16")
        if self.options.cudnn and name == "resnet50":
            for precision in ("f32", "f16"):
                self._start(case, f"{precision}, --extern cudnn", f"--precision={precision}", "--extern=cudnn", *fixed)
        return case

    def _build_kernel(self, label: str, workload: Workload, batch: int) -> Case:
        model = workloads.export(workload, self.scratch / f"{label}.onnx", batch, np.float16)
        x = workloads.inputs(workload, batch)["x"].astype(np.float16)
        if type(workload) is Conv:
            channels_last(model)
            x = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
        weights = constants_as_inputs(model) if isinstance(workload, Product | Planar) else {}
        case = self._case(label, model, {"x": x} | weights)
        self._start(case, SUBJECT)
        return case

    def _time_kernel(self, name: str, workload: Workload, peer: str, case: Case, tune: str | None) -> Row:
        want, calls = torch_peer.kernel(workload, np.load(case.inputs)["x"], isinstance(workload, Planar))
        np.savez(case.want, y=want)
        if tune and isinstance(workload, Matmul | Conv):
            records = self.scratch / "records.json"
            self._start(case, "Trivet, tuned", f"--tune-budget={tune}", f"--tune-records={records}")
        wait(case.modules.values())
        ours = {who: self._measure(case, who, KERNEL_TOLERANCE, kernels=True) for who in case.modules}
        row = Row(name, {who: result["us"] for who, result in ours.items() if result})
        row.costs[peer] = min(torch_peer.best_microseconds(call) for call in calls)
        if workload in STREAMING.values():
            row.costs["a copy"] = torch_peer.copy_microseconds(workload.shape())
        return row


def main() -> int:
    suites = {name: method.__doc__ for name, method in vars(Suites).items() if not name.startswith("_")}
    listing = "".join(f"\n  {name:10}{about}" for name, about in suites.items())
    parser = argparse.ArgumentParser(
        "bench/run gpu", description=__doc__, epilog="suites:" + listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="+", choices=list(suites))
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="the workloads to run")
    parser.add_argument("--tune", metavar="DURATION", help="in kernels, also time each product after tuning it for this long")
    parser.add_argument("--cudnn", action="store_true", help="also time ResNet-50 with --extern cudnn")
    parser.add_argument("--profile", action="store_true", help="also add each model's profile to a file in --out")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results"), help="where results go")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no NVIDIA GPU")

    torch.set_num_threads(max(os.cpu_count() // 4, 1))
    tables = []
    worker = subprocess.Popen([os.environ["TRIVET_GPU_WORKER"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with worker, tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(8) as pool:
        runner = Suites(options, Path(scratch), pool, worker)
        for suite in options.suites:
            for table in getattr(runner, suite)():
                if table.rows:
                    tables.append(table)
                    print(table.markdown(), flush=True)
    machine = {"GPU": torch.cuda.get_device_name(), "PyTorch": torch.__version__, "cuDNN": str(torch.backends.cudnn.version())}
    report.save("-".join(["gpu", *options.suites]), machine, tables, options.out)
    report.overview(tables, BEST, options.out / "gpu-models.svg")
    for failure in runner.failures:
        print(failure, file=sys.stderr)
    return bool(runner.failures)


if __name__ == "__main__":
    sys.exit(main())
