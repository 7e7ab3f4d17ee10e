"""Other projects' OpenCL programs give the same results, and no false error."""

import re
from pathlib import Path

import pytest
from check_harness import check, needs_opencl

from harness import SANITIZE
from outside.test_outside_programs import PYOPENCL, needs

pytestmark = [
    needs_opencl,
    pytest.mark.skipif(bool(SANITIZE), reason="these programs cannot load a sanitized hook"),
]


@needs("clblast-tests")
@needs("python3-pyopencl")
@pytest.mark.parametrize("flags", [[], ["--red-zones"]])
def test_clblast_gemm(board, flags):
    """It checks its own products."""
    script = Path(__file__).parents[1] / "outside/gemm.py"
    env = {"PYOPENCL_CTX": "portable"}
    report, result = check(board, "/usr/bin/python3", script, flags=flags, env=env)
    assert (report["errors"], result.returncode) == (0, 0), result.stderr
    assert report["launches"]["red_zones" if flags else "guard_pages"]


@needs("python3-pyopencl")
@needs("python-pyopencl-doc")
@needs("python3-pytest")
def test_pyopencl(board):
    """test_capture_call does read a buffer that nothing has written."""
    options = ["-c", "/dev/null", "-p", "no:cacheprovider", "-k", "not test_capture_call"]
    command = ["/usr/bin/python3", "-B", "-m", "pytest", *options, PYOPENCL]
    report, result = check(board, *command, env={"PYOPENCL_TEST": "portable"})
    assert (report["errors"], result.returncode) == (0, 0), result.stdout + result.stderr
    assert re.search(r"\d\d passed", result.stdout)
