"""A quantised model as its publisher ships it, with ONNX Runtime's outputs."""

import pathlib
import urllib.request

import cases
import numpy as np
import onnx
import onnxruntime

MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model_quantized.onnx"
SENTENCES = [[101, 2023, 2003, 2019, 2742, 6251, 102], [101, 2169, 6251, 2003, 4991, 102, 0]]


def write_cases(root: pathlib.Path) -> None:
    with urllib.request.urlopen(MINILM) as response:
        model = onnx.load_from_string(response.read())
    batches = [np.array(SENTENCES), np.array(SENTENCES[:1])]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")  # or, without VNNI, its sums saturate
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = [{"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids} for ids in batches]
    data_sets = [([feed[info.name] for info in model.graph.input], session.run(None, feed)) for feed in feeds]
    # A value that rounds the other way moves by a whole step, and later layers spread that.
    cases.write_case(root / "minilm", model, data_sets, of_largest=0.03)


if __name__ == "__main__":
    cases.main(write_cases)
