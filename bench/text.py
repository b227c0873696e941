"""Tokenizing, embedding and reranking raw text, beside Hugging Face's tokenizers and sentence-transformers."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import contest
import report
from report import SUBJECT, Row, Table

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
TOKENIZERS = [
    "google-bert/bert-base-uncased", "google-bert/bert-base-cased", "openai-community/gpt2", "FacebookAI/roberta-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny", "google-t5/t5-small", "FacebookAI/xlm-roberta-base",
]  # fmt: skip
# How many texts there are, their median in words, and the spread of its logarithm.
MIXES = {"mixed": (192, 24, 0.9), "queries": (384, 7, 0.4), "passages": (64, 90, 0.4)}
PEER_BATCHES = (8, 32)  # sentence-transformers sorts by length, and pads each batch of so many. 32 is its default
LEAST_COSINE = {"float32": 0.99999, "int8": 0.9}
QUERY = "How do I compile a model for a GPU?"
ROOT = Path(__file__).parent.parent
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # which turns it off

Rows = Sequence[Sequence[float]] | NDArray[np.float32]
# Does a job once, and returns its seconds and its results.
Contestant = Callable[[], tuple[float, Rows]]


def draw_texts(count: int, median: int, spread: float, seed: int = 0) -> list[str]:
    """Returns runs of the manual's words."""
    words = [word for page in sorted(ROOT.glob("docs/*.md")) for word in page.read_text().split() if word.rstrip(".,").isalpha()]
    random = np.random.default_rng(seed)
    lengths = np.ceil(random.lognormal(np.log(median), spread, count)).astype(int)
    return [" ".join(words[start : start + n]) for n in lengths for start in [random.integers(len(words) - n)]]


def timed(job: Callable[[], Rows]) -> tuple[float, Rows]:
    start = time.perf_counter()
    rows = job()
    return time.perf_counter() - start, rows


class Suites:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.worker = subprocess.Popen(os.environ["TRIVET_TEXT_WORKER"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def trivet(self, calls: list[list[str]], **setup: str | int) -> tuple[float, Rows]:
        assert self.worker.stdin and self.worker.stdout
        print(json.dumps({"Calls": calls, **setup}), file=self.worker.stdin, flush=True)
        reply = json.loads(self.worker.stdout.readline())
        return reply["Seconds"], reply["Rows"]

    def race(self, contestants: dict[str, Contestant], check: Callable[[str, Rows], None]) -> dict[str, float]:
        """Checks each, and then returns its best milliseconds over turns that alternate."""
        for name, run in contestants.items():
            check(name, run()[1])
        best = dict.fromkeys(contestants, np.inf)
        for _ in range(self.options.rounds):
            for name, run in contestants.items():
                best[name] = min(best[name], 1e3 * run()[0])
                time.sleep(contest.SETTLE_SECONDS if self.options.threads > 1 else 0)
        return best

    def tokenize(self) -> Iterator[Table]:
        from huggingface_hub import hf_hub_download

        scripts = json.loads((ROOT / "text/tokenizer/testdata/texts.json").read_text())
        for title, texts in {"English": draw_texts(2000, *MIXES["mixed"][1:]), "many scripts": scripts * 200}.items():
            rows = [self.tokenizer_row(name, hf_hub_download(name, "tokenizer.json"), texts) for name in TOKENIZERS]
            yield Table(f"Tokenizing {title}", "ms", rows)

    def tokenizer_row(self, name: str, path: str, texts: list[str]) -> Row:
        from tokenizers import Tokenizer

        peer = Tokenizer.from_file(path)
        want = [list(map(float, peer.encode(text).ids)) for text in texts]

        def check(who: str, rows: Rows) -> None:
            if rows != want:
                raise ValueError(f"{who} gives other ids for {name}")

        contestants: dict[str, Contestant] = {
            SUBJECT: partial(self.trivet, [texts], Tokenizer=path),
            # Its fastest call, which works out no offsets.
            "tokenizers": partial(timed, lambda: [encoding.ids for encoding in peer.encode_batch_fast(texts)]),
        }
        return Row(name.split("/")[1], self.race(contestants, check))

    def exported(self, kind: Any, repository: str) -> Path:  # noqa: ANN401
        """Returns a folder with the model for each of sentence-transformers' back ends."""
        import openvino

        folder = Path(self.options.models, repository.split("/")[1])
        for_openvino = folder / "openvino/openvino_model.xml"
        if not for_openvino.exists():
            kind(repository, device="cpu").save_pretrained(str(folder))
            kind(str(folder), backend="onnx", device="cpu").save_pretrained(str(folder))
            # Its own export to OpenVINO needs TorchScript, which this PyTorch has dropped.
            openvino.save_model(openvino.convert_model(folder / "onnx/model.onnx"), for_openvino, compress_to_fp16=False)
        return folder

    def peers(self, kind: Any, folder: Path, precision: str) -> dict[str, Any]:  # noqa: ANN401
        import onnxruntime

        def load(backend: str, **arguments: object) -> object:
            return kind(str(folder), backend=backend, device="cpu", model_kwargs=arguments)

        session, threads = onnxruntime.SessionOptions(), {"INFERENCE_NUM_THREADS": self.options.threads}
        session.intra_op_num_threads = self.options.threads
        if precision == "float32":
            return {
                "PyTorch": load("torch"),
                "ONNX Runtime": load("onnx", file_name="onnx/model.onnx", session_options=session),
                "OpenVINO": load("openvino", file_name="openvino_model.xml", ov_config=threads | {"INFERENCE_PRECISION_HINT": "f32"}),
            }
        quantise_for_peers(folder, load("onnx", file_name="onnx/model.onnx"))
        return {
            "ONNX Runtime": load("onnx", file_name="onnx/model_int8.onnx", session_options=session),
            "OpenVINO": load("openvino", file_name="openvino_model_int8.xml", ov_config=threads),
            "OpenVINO, floats of its choice": load("openvino", file_name="openvino_model.xml", ov_config=threads),
        }

    def setup(self, folder: Path, precision: str, tokens: int) -> dict[str, str | int]:
        module = self.scratch / f"{folder.name}-{precision}.trivet"
        flags = ["--target=cpu:native", *(["--quantize=int8"] if precision == "int8" else [])]
        contest.compile_module(folder / "onnx/model.onnx", module, flags)
        return {"Tokenizer": str(folder / "tokenizer.json"), "Module": str(module), "MaxTokens": tokens}

    def embed(self) -> Iterator[Table]:
        from sentence_transformers import SentenceTransformer

        folder = self.exported(SentenceTransformer, self.options.embedder)
        reference = SentenceTransformer(str(folder), device="cpu")
        for precision in self.options.precisions:
            peers, setup = self.peers(SentenceTransformer, folder, precision), self.setup(folder, precision, reference.max_seq_length)
            rows = []
            for mix in self.options.mixes:
                texts = draw_texts(*MIXES[mix])
                rows.append(self.embedding_row(mix, texts, reference.encode(texts, normalize_embeddings=True), precision, peers, setup))
            yield Table(f"Embedding in {precision} on {report.on_threads(self.options.threads)}", "ms", rows)

    def embedding_row(
        self, mix: str, texts: list[str], want: NDArray[np.float32], precision: str, peers: dict[str, Any], setup: dict[str, str | int]
    ) -> Row:
        cosines: dict[str, float] = {}

        def check(who: str, rows: Rows) -> None:
            cosines[who] = float((np.array(rows) * want).sum(1).min())
            if not cosines[who] >= LEAST_COSINE[precision]:
                raise ValueError(f"{who} has a cosine of {cosines[who]} with sentence-transformers in float32")

        contestants: dict[str, Contestant] = {SUBJECT: partial(self.trivet, [texts], **setup)}
        for name, peer in peers.items():
            for batch in PEER_BATCHES:
                contestants[f"{name}/{batch}"] = partial(timed, partial(peer.encode, texts, batch_size=batch, normalize_embeddings=True))
        times = self.race(contestants, check)
        costs = {SUBJECT: times[SUBJECT]} | {name: min(times[f"{name}/{batch}"] for batch in PEER_BATCHES) for name in peers}
        lowest = ", ".join(f"{cosine:.6f}" for name, cosine in cosines.items() if not name.endswith(f"/{PEER_BATCHES[0]}"))
        return Row(mix, costs, {"texts a second": f"{1e3 * len(texts) / costs[SUBJECT]:.0f}", "lowest cosines": lowest})

    def together(self) -> Iterator[Table]:
        from sentence_transformers import SentenceTransformer

        setup = self.setup(self.exported(SentenceTransformer, self.options.embedder), "float32", 256)
        short, long = draw_texts(30, 8, 0.3), draw_texts(2, 200, 0)
        contestants: dict[str, Contestant] = {
            SUBJECT: partial(self.trivet, [short + long], **setup),
            "two calls": partial(self.trivet, [short, long], **setup),
            "a call for each": partial(self.trivet, [[text] for text in short + long], **setup),
        }
        want = {"vectors": np.array(contestants[SUBJECT]()[1])}

        def check(who: str, rows: Rows) -> None:
            report.check(who, want, {"vectors": np.array(rows)})

        yield Table("30 short texts and 2 long ones, in one call", "ms", [Row("float32", self.race(contestants, check))])

    def rerank(self) -> Iterator[Table]:
        from sentence_transformers import CrossEncoder

        folder, texts = self.exported(CrossEncoder, RERANKER), draw_texts(64, 50, 1.0)
        pairs, peers = [(QUERY, text) for text in texts], self.peers(CrossEncoder, folder, "float32")
        want, errors = {"scores": peers["PyTorch"].predict(pairs)}, {}

        def check(who: str, rows: Rows) -> None:
            errors[who] = report.check(who, want, {"scores": np.ravel(rows)})

        contestants: dict[str, Contestant] = {SUBJECT: partial(self.trivet, [texts], Query=QUERY, **self.setup(folder, "float32", 512))}
        contestants |= {name: partial(timed, partial(peer.predict, pairs, batch_size=PEER_BATCHES[0])) for name, peer in peers.items()}
        row = Row("64 documents", self.race(contestants, check), {"error": f"{errors[SUBJECT]:.1e}"})
        yield Table(f"Reranking on {report.on_threads(self.options.threads)}", "ms", [row])


def quantise_for_peers(folder: Path, in_onnx: Any) -> None:  # noqa: ANN401
    """Writes int8 models as sentence-transformers does: dynamic for ONNX Runtime, and calibrated by NNCF for OpenVINO."""
    import nncf
    import openvino
    from sentence_transformers import export_dynamic_quantized_onnx_model

    for_openvino = folder / "openvino/openvino_model_int8.xml"
    if for_openvino.exists():
        return
    export_dynamic_quantized_onnx_model(in_onnx, "avx512_vnni", str(folder), file_suffix="int8")
    model = openvino.Core().read_model(folder / "openvino/openvino_model.xml")
    encodings = [in_onnx.tokenizer([text], return_tensors="np", truncation=True) for text in draw_texts(*MIXES["mixed"], seed=1)]
    samples = [{port.any_name: encoding[port.any_name] for port in model.inputs} for encoding in encodings]
    openvino.save_model(nncf.quantize(model, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER), for_openvino, False)


def main() -> None:
    suites = ["tokenize", "embed", "together", "rerank"]
    parser = argparse.ArgumentParser(prog="bench/run text", description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", default=suites, choices=suites)
    add("--threads", type=int, default=1, help="every engine is held to so many cores; default: %(default)s")
    add("--embedder", default=EMBEDDER, help="a model that pools by the mean; default: %(default)s")
    add("--precisions", nargs="+", default=list(LEAST_COSINE), choices=LEAST_COSINE)
    add("--mixes", nargs="+", default=list(MIXES), choices=MIXES)
    add("--rounds", type=int, default=3, help="turns that each engine takes; default: %(default)s")
    add("--models", type=Path, default=os.environ["TRIVET_MODELS"], help="exported models; default: %(default)s")
    add("--out", type=Path, default=Path(__file__).with_name("results"), help="reports; default: %(default)s")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "RAYON_NUM_THREADS"], str(options.threads))
    os.environ["TOKENIZERS_PARALLELISM"] = str(options.threads > 1).lower()
    facts = {name: metadata.version(name) for name in ("sentence-transformers", "tokenizers", "torch", "onnxruntime", "openvino")}
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        runner = Suites(options, Path(scratch))
        for name in options.suites:
            for table in getattr(runner, name)():
                print(table.markdown(), flush=True)
                tables.append(table)
    report.save("text", facts, tables, options.out)


if __name__ == "__main__":
    main()
