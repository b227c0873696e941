"""The other side of the array tests: NumPy, safetensors and TVM.

    python exchange.py write FOLDER    writes FOLDER/NAME.FORMAT for Trivet to read
    python exchange.py check FOLDER    loads what Trivet made of them, FOLDER/NAME.FORMAT.FORMAT
"""

import pathlib
import sys

sys.modules["torch"] = None  # TVM would import it if it could, which is slow

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
import tvm

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()


def counting(dtype, shape=(2, 3, 4)):
    """0, 1, 2 and so on in row-major order, as the Go test expects."""
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


COMMON = {name: counting(name) for name in DTYPES}
COMMON |= {"scalar": counting("float32", ()), "empty": counting("int32", (0, 3)), 'a/b "é"': counting("uint8", (5,))}
WITH_BFLOAT = COMMON | {"bfloat16": counting(ml_dtypes.bfloat16)}
FLOAT8 = {name: np.arange(256, dtype="uint8").view(getattr(ml_dtypes, name)) for name in ("float8_e4m3fn", "float8_e5m2")}


def write(folder):
    np.savez(folder / "plain.npz", **COMMON)
    np.savez_compressed(folder / "compressed.npz", **COMMON)
    np.savez(folder / "fortran.npz", **{name: a.copy(order="F") for name, a in COMMON.items()})
    np.savez(folder / "big-endian.npz", **{name: a.astype(a.dtype.newbyteorder(">"), order="F") for name, a in COMMON.items()})
    for major in (1, 2, 3):
        with open(folder / f"version{major}.npy", "wb") as file:
            np.lib.format.write_array(file, counting("float32"), version=(major, 0))
    safetensors.numpy.save_file(WITH_BFLOAT, folder / "all.safetensors", metadata={"format": "np"})
    tvm.runtime.save_param_dict_to_file(WITH_BFLOAT, str(folder / "all.params"))

    other = folder / "other"
    other.mkdir()
    np.save(other / "objects.npy", np.array([{}, None]))
    safetensors.numpy.save_file(FLOAT8, other / "float8.safetensors")
    np.savez(other / "float8.npz", **{name: a.astype("float16") for name, a in FLOAT8.items()})


def load(path):
    if path.suffix == ".npy":
        return {path.name.split(".")[0]: np.load(path)}
    if path.suffix == ".npz":
        return dict(np.load(path))
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    return {str(name): a.numpy() for name, a in tvm.runtime.load_param_dict_from_file(str(path)).items()}


def check(folder):
    for path in sorted(folder.glob("*.*.*")):
        got, want = load(path), load(path.with_suffix(""))
        assert got.keys() == want.keys(), (path, got.keys())
        for name in want:
            native = want[name].astype(want[name].dtype.newbyteorder("="))
            np.testing.assert_array_equal(got[name], native, strict=True, err_msg=f"{path}: {name}")
        print(path.name)


{"write": write, "check": check}[sys.argv[1]](pathlib.Path(sys.argv[2]))
