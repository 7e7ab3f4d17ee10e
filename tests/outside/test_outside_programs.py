"""Other projects' OpenCL tests, as Debian packages them, give the same results under cede."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import SANITIZE
from opencl import actors

PIGLIT = [
    path
    for group in ("api", "custom")
    for path in sorted(Path("/usr/lib").glob(f"*/piglit/bin/cl-{group}-*"))
]
PYOPENCL = Path("/usr/share/doc/python-pyopencl-doc/examples/test_wrapper.py")

pytestmark = pytest.mark.skipif(
    bool(SANITIZE), reason="these programs are not built to load a sanitized hook"
)


def needs(package):
    try:
        status = subprocess.run(["dpkg-query", "--status", package], capture_output=True).stdout
    except FileNotFoundError:
        status = b""
    return pytest.mark.skipif(b"ok installed" not in status, reason=f"{package} is not installed")


def compare(board, command, verdicts, env=None):
    """Runs command bare, alone under cede and preempted. Returns the lines of its output that
    match verdicts, which must be the same each time, and whether it was seen held."""

    def outcome(program):
        result = program.finish()
        assert "cede:" not in result.stderr
        return result.returncode, re.findall(verdicts, result.stdout, re.M)

    bare = outcome(board.start_bare(*command, env=env))
    assert outcome(board.start(*command, env=env, priority="low")) == bare, "alone"
    urgent = actors.start_urgent(board)
    program = board.start(*command, env=env, priority="low")
    was_held = actors.preempt(board, urgent, program, lambda: program.poll() is not None)
    assert outcome(program) == bare, "preempted"
    return bare[1], was_held


@needs("piglit")
@pytest.mark.parametrize("program", PIGLIT, ids=lambda path: path.name)
def test_piglit(board, program):
    # Some fail on bare PoCL, so every complaint is compared, and not only the result.
    compare(board, [program], r"^PIGLIT: .*|^Unexpected CL error.*|^Expected CL error.*")


@needs("clblast-tests")
@pytest.mark.parametrize("routine", ["xaxpy", "xcopy", "xdot", "xswap"])
def test_clblast(board, routine):
    counts, was_held = compare(board, [f"clblast_test_{routine}", "-q"], r"\d+ test\(s\) \w+")
    assert any(re.fullmatch(r"[1-9].* passed", count) for count in counts)
    assert was_held


@needs("clblast-tests")
@needs("python3-pyopencl")
@pytest.mark.parametrize("kernel", ["XgemmDirectTN", "Xgemm"])
def test_clblast_gemm_is_sliced(board, kernel):
    command = ["/usr/bin/python3", Path(__file__).with_name("gemm.py")]
    env = {"PYOPENCL_CTX": "portable", "MEDDLE_KERNEL": kernel}
    bare = board.start_bare(*command, env=env).finish()
    sliced = board.start(*actors.meddled(), *command, env=env).finish()
    assert (bare.returncode, sliced.returncode) == (0, 0), bare.stderr + sliced.stderr
    assert sliced.stdout.startswith(bare.stdout)
    assert actors.count_slices(sliced.stdout) > 1


@needs("python3-pyopencl")
@needs("python-pyopencl-doc")
@needs("python3-pytest")
def test_pyopencl(board):
    options = ["-c", "/dev/null", "-p", "no:cacheprovider", "-rA", "--tb=no"]
    results, was_held = compare(
        board,
        ["/usr/bin/python3", "-B", "-m", "pytest", *options, PYOPENCL],
        r"^(?:PASSED|FAILED|ERROR|XFAIL|SKIPPED) .*",
        env={"PYOPENCL_TEST": "portable"},
    )
    assert any(result.startswith("PASSED") for result in results)
    assert was_held
