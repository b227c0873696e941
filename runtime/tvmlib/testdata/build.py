"""Has Apache TVM, v0.19 or later, compile the libraries that the tests call.

    python build.py FOLDER TARGET...    writes FOLDER/TARGET.so for llvm, c, rocm or cuda
"""

import shutil
import sys

sys.modules["torch"] = None  # TVM would import it if it could, which is slow

import tvm
from tvm import te

tir = getattr(tvm, "tirx", None) or tvm.tir
Schedule = getattr(tvm, "s_tir", tir).Schedule
build = getattr(tir, "build", tvm.build)

n = te.var("n", "int64")
a = te.placeholder((n,), "float32", name="a")
b = te.placeholder((n,), "float32", name="b")


def schedule(*tensors):
    return Schedule(te.create_prim_func(list(tensors)))


def outer_loop(s, block):
    find = getattr(s, "get_sblock", None) or s.get_block
    return s.get_loops(find(block))[0]


def add():
    return schedule(a, b, te.compute((n,), lambda i: a[i] + b[i], name="c"))


def positive():
    return schedule(a, te.compute((n,), lambda i: a[i] > 0, name="c"))


def dense():
    """relu(x @ w), in parallel. The product has a symbolic size, so it lives in workspace."""
    x = te.placeholder((n, 48), "float32", name="x")
    w = te.placeholder((48, 32), "float32", name="w")
    k = te.reduce_axis((0, 48))
    product = te.compute((n, 32), lambda i, j: te.sum(x[i, k] * w[k, j], axis=k), name="product")
    s = schedule(x, w, te.compute((n, 32), lambda i, j: te.max(product[i, j], 0.0), name="y"))
    s.parallel(outer_loop(s, "product"))
    s.parallel(outer_loop(s, "y"))
    return s


def call_out():
    def call(inputs, outputs):
        return tir.call_packed("tvmlib.test.callee", inputs[0], outputs[0], 2.5, 7, "from the library")

    return schedule(a, te.extern((n,), [a], call, name="c"))


def reversed_sum():
    """Two GPU kernels, with workspace between them."""
    total = te.compute((n,), lambda i: a[i] + b[i], name="total")
    s = schedule(a, b, te.compute((n,), lambda i: total[n - 1 - i], name="c"))
    for block in ("total", "c"):
        outer, inner = s.split(outer_loop(s, block), [None, 64])
        s.bind(outer, "blockIdx.x")
        s.bind(inner, "threadIdx.x")
    return s


def do_without_rocm():
    """The kernels need none of ROCm's device libraries, only a linker."""
    from tvm.support import rocm

    tvm.register_global_func("tvm_callback_rocm_bitcode_path", lambda: [], override=True)
    rocm.find_lld = lambda required=True: [shutil.which("ld.lld-19") or "ld.lld"]


TARGETS = {
    "llvm": ("llvm", [add, positive, dense, call_out]),
    "c": ("c", [add]),
    "rocm": ({"kind": "rocm", "mcpu": "gfx942", "host": "llvm"}, [reversed_sum]),
    "cuda": ({"kind": "cuda", "arch": "sm_90", "host": "llvm"}, [reversed_sum]),
}

for name in sys.argv[2:]:
    if name == "rocm":
        do_without_rocm()
    description, makers = TARGETS[name]
    functions = {make.__name__: make().mod["main"].with_attr("global_symbol", make.__name__) for make in makers}
    with tvm.target.Target(description) as target:
        build(tvm.IRModule(functions), target=target).export_library(f"{sys.argv[1]}/{name}.so")
