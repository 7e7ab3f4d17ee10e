"""Flows from Python, on the host, PoCL and the CUDA test driver."""

import re
import textwrap

import pytest

from cuda.cuda_harness import driver_env, needs_test_driver
from harness import BUILD
from python_harness import ENV, ROOT, needs_plain_build, output, python_with, scenarios, start

pytestmark = needs_plain_build


@pytest.mark.parametrize("name", scenarios("flow.py"))
def test_host(board, name):
    output(start(board, "flow.py", name, python=python_with("numpy")))


@pytest.mark.parametrize("hooked", [False, True], ids=["bare", "hooked"])
def test_opencl(board, hooked):
    names, python = scenarios("flow_opencl.py"), python_with("pyopencl")
    output(start(board, "flow_opencl.py", *names, python=python, hooked=hooked))


@needs_test_driver
def test_cuda(board):
    env = driver_env() | {"LD_LIBRARY_PATH": str(BUILD / "tests/flow/devices/driver")}
    names = scenarios("flow_cuda.py")
    output(start(board, "flow_cuda.py", *names, python=python_with("numpy"), env=env))


def test_exit_runs_what_is_left(board):
    result = start(board, "flow.py", "_leave_work", python=python_with("numpy")).finish()
    assert (result.returncode, result.stdout) == (0, "ran\n"), result.stderr
    assert "task 2 (<lambda>): ZeroDivisionError" in result.stderr


def test_the_manual(board):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/flows-python.md").read_text(), re.S)
    script = "\n".join(map(textwrap.dedent, blocks[:2]))
    assert output(board.start_bare(python_with("numpy"), "-c", script, env=ENV)) == ["True", "2"]
