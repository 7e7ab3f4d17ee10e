"""Other projects' kernels replay bit for bit."""

import importlib.util
import subprocess
import sys

import pytest
from capture_harness import HERE, expect_identical, needs_opencl

from cuda.cuda_harness import needs_gpu
from harness import PATIENCE_S, SANITIZE
from outside.test_outside_programs import needs

DEBIAN_PYTHON = "/usr/bin/python3"
POCL = {"PYOPENCL_CTX": "portable"}

pytestmark = pytest.mark.skipif(
    bool(SANITIZE), reason="these programs are not built to load a sanitized hook"
)


def round_trip(board, directory, command, *flags, env=None):
    """Returns the names of the kernels, all of which were captured and replay the same."""
    result = board.cede("capture", "-o", directory / "captures", *flags, "--", *command, env=env)
    assert result.returncode == 0 and "cannot capture" not in result.stderr, result.stderr
    count = len(list((directory / "captures").iterdir()))
    found = expect_identical(board, directory / "captures", count, "--export", directory)
    return [each["kernel"] for each in found]


@needs_opencl
@needs("clblast-tests")
def test_clblast(board, tmp_path):
    kernels = round_trip(board, tmp_path, ["clblast_test_xdot", "-q"], "--launch=0:4")
    assert kernels == ["Xdot", "XdotEpilogue"] * 2


@needs_opencl
@needs("python3-pyopencl")
def test_pyopencl_and_numpy(board, tmp_path):
    kernels = round_trip(
        board, tmp_path, [DEBIAN_PYTHON, HERE / "frameworks.py", "pyopencl"], env=POCL
    )
    assert kernels[0] == "axpb" and "reduce" in kernels[-1]
    check = """if 1:
        import glob, sys, numpy
        (path,) = glob.glob(sys.argv[1] + "/000000-axpb/*.replayed.npy")
        assert (numpy.load(path).view("f4") == 3 * numpy.arange(5000)).all()
    """
    subprocess.run([DEBIAN_PYTHON, "-c", check, tmp_path], check=True, timeout=PATIENCE_S)


@needs_gpu
@pytest.mark.parametrize(
    "work", ["torch_elementwise", "torch_product", "torch_attention", "triton", "cupy"]
)
def test_on_a_card(board, tmp_path, work):
    if not importlib.util.find_spec(package := work.split("_")[0]):
        pytest.skip(f"needs {package}")
    assert round_trip(
        board, tmp_path, ["timeout", "50", sys.executable, HERE / "frameworks.py", work]
    )
