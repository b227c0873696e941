"""Prints the class, score and corners of each box that ONNX Runtime's own Resize and NonMaxSuppression lead to."""

import sys

import numpy as np
import onnx.parser
import onnxruntime


def run(graph, **inputs):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]>' + graph)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


detector, frames = onnxruntime.InferenceSession(sys.argv[1]), np.load(sys.argv[2])
image = run(
    'g (float[n,c,h,w] x, int64[4] size) => (float[n,c,a,b] y) { y = Resize <mode = "linear"> (x, "", "", size) }',
    x=frames.transpose(0, 3, 1, 2).astype(np.float32),
    size=np.array([1, 3, 96, 96]),
)
boxes, scores = detector.run(None, {"image": image / 255})
picks = run(
    """g (float[1,a,4] boxes, float[1,c,a] scores) => (int64[k,3] y) <int64[1] most = {999}, float[1] overlap = {0.3}, float[1] least = {0.6}>
    { y = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap, least) }""",
    boxes=boxes.transpose(0, 2, 1),
    scores=scores * (scores == scores.max(1, keepdims=True)),
)
scale = np.array(frames.shape[2:0:-1]) / 96
for _, kind, anchor in sorted(picks, key=lambda pick: -scores[tuple(pick)]):
    centre, size = boxes[0, :, anchor].reshape(2, 2) * scale
    print(kind, scores[0, kind, anchor], *(centre - size / 2), *(centre + size / 2))
