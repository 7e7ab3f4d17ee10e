"""The package on host queues, PoCL and the CUDA test driver."""

import signal

import pytest

from cuda.cuda_harness import driver_env
from python_harness import ENV, EXAMPLES, needs_plain_build, output, python_with, scenarios, start

pytestmark = needs_plain_build
both_ways = pytest.mark.parametrize("hooked", [False, True], ids=["bare", "hooked"])


@both_ways
@pytest.mark.parametrize("name", scenarios("host.py"))
def test_host(board, name, hooked):
    output(start(board, "host.py", name, hooked=hooked))


@both_ways
def test_opencl(board, hooked):
    names, python = scenarios("opencl.py"), python_with("pyopencl")
    lines = output(start(board, "opencl.py", *names, python=python, hooked=hooked))
    assert lines == ["followed" if hooked else "refused"]


@both_ways
def test_stream_protocol(board, hooked):
    output(start(board, "protocol.py", *scenarios("protocol.py"), hooked=hooked, env=driver_env()))


@both_ways
def test_exit_runs_what_is_left(board, hooked):
    result = start(board, "host.py", "_leave_work", hooked=hooked).finish()
    assert (result.returncode, result.stdout) == (0, "ran\nran\n"), result.stderr
    assert result.stderr.count("Traceback") == 1 and "ZeroDivisionError" in result.stderr


def test_ctrl_c_ends_a_wait(board):
    program = start(board, "host.py", "_wait_for_ever")
    assert program.read() == "waiting"
    program.send_signal(signal.SIGINT)
    assert output(program) == ["interrupted", "ran"]


def test_opencl_example(board):
    program = board.start_bare(python_with("pyopencl"), EXAMPLES / "opencl_queues.py", env=ENV)
    lines = output(program)
    assert "the backlog has run" in lines
    assert lines[-1] == "batch kernels: 200, urgent kernels: 1"
