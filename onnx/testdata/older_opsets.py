"""The onnx package's node tests in each older version of their operator, back to opset 7.

ONNX tests only an operator's newest version. Here a case is kept if an older one accepts it, either as it stands or
with its last inputs as the attributes that they once were. ONNX Runtime says what it means there.
"""

import collections
import re

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import cases

OLDEST = 7
CASES_PER_VERSION = 4
# The checker lets these through, but older versions have no mean reduction, and ONNX Runtime's MVN lacks its epsilon.
LEFT_OUT = re.compile("_expanded|scatter.*_mean|mvn_zero_variance")


def older_versions(operator, newest):
    versions = {
        onnx.defs.get_schema(operator, opset).since_version
        for opset in range(OLDEST, newest + 1)
        if onnx.defs.has(operator, opset)
    }
    return [max(version, OLDEST) for version in sorted(versions)[:-1]]


def downgraded(case, opset):
    model, inputs = onnx.ModelProto(), [np.asarray(value) for value in case.data_sets[0][0]]
    model.CopyFrom(case.model)
    model.ir_version, model.opset_import[0].version = 8, opset
    node = model.graph.node[0]
    newest, schema = onnx.defs.get_schema(node.op_type), onnx.defs.get_schema(node.op_type, opset)
    while schema.max_input < len(node.input) == len(inputs):
        name, value = newest.inputs[len(inputs) - 1].name, inputs.pop()
        node.input.pop(), model.graph.input.pop()
        if value.size:
            node.attribute.append(onnx.helper.make_attribute(name, value.tolist()))
    onnx.checker.check_model(model, full_check=True)
    return model, cases.run_onnxruntime(model, [inputs])


def write_cases(root):
    written = collections.Counter()
    for case in collect_testcases(None):
        node, *others = case.model.graph.node
        if others or node.domain or LEFT_OUT.search(case.name):
            continue
        for opset in older_versions(node.op_type, case.model.opset_import[0].version):
            if written[node.op_type, opset] == CASES_PER_VERSION:
                continue
            try:
                model, data_sets = downgraded(case, opset)
            except Exception:  # the checker's and ONNX Runtime's errors share no narrower class
                continue
            written[node.op_type, opset] += 1
            cases.write_case(root / f"{case.name.removeprefix('test_')}_opset{opset}", model, data_sets, 1e-3, 1e-7, 1e-5)


if __name__ == "__main__":
    cases.main(write_cases)
