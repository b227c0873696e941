"""Has Apache TVM compile a matmul for this processor with each schedule of bench/schedules, into FOLDER/NAME.so.

usage: tvm_schedules.py FOLDER
"""

import sys
from pathlib import Path

import tvm
from tvm import s_tir, te

SIZE, ROWS, COLUMNS = 1024, 4, 64
STEPS = ["naive", "vectorized", "tiled", "staged", "parallel"]


def matmul() -> s_tir.Schedule:
    a, b = te.placeholder((SIZE, SIZE), name="a"), te.placeholder((SIZE, SIZE), name="b")
    k = te.reduce_axis((0, SIZE), name="k")
    c = te.compute((SIZE, SIZE), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    return s_tir.Schedule(te.create_prim_func([a, b, c]).with_attr("global_symbol", "matmul"))


def arrange(s: s_tir.Schedule, steps: list[str]) -> None:
    """Trivet keeps the sums inside a reduction in registers unasked. In TVM that is cache_write."""
    block = s.get_sblock("c")
    result = s.cache_write(block, 0, "local")
    i, j, k = s.get_loops(block)
    if "vectorized" not in steps:
        s.reverse_compute_at(result, j)
        s.decompose_reduction(block, k)
        return
    tile, rows = s.split(i, [None, ROWS if "tiled" in steps else 1])
    strip, columns = s.split(j, [None, COLUMNS])
    s.reorder(strip, tile, k, rows, columns)
    s.reverse_compute_at(result, tile, preserve_unit_loops=True)
    if "staged" in steps:
        copy = s.cache_read(block, 1, "local")
        s.compute_at(copy, strip)
        s.vectorize(s.get_loops(copy)[-1])
    for across, along in ((rows, columns), s.get_loops(result)[-2:]):
        s.unroll(across)
        s.vectorize(along)
    if "parallel" in steps:
        s.parallel(strip)
    s.decompose_reduction(block, k)


def main(folder: Path) -> None:
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    for done, name in enumerate(STEPS, 1):
        schedule = matmul()
        arrange(schedule, STEPS[:done])
        tvm.tirx.build(schedule.mod, target=target).export_library(str(folder / f"{name}.so"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
