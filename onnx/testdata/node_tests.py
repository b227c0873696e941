"""The onnx package's node tests, as they are."""

from onnx.backend.test.case.node import collect_testcases

import cases


def write_cases(root):
    for case in collect_testcases(None):
        cases.write_case(root / case.name.removeprefix("test_"), case.model, case.data_sets[:1], case.rtol, case.atol)


if __name__ == "__main__":
    cases.main(write_cases)
