"""examples/c, built as their comments say against an installed cede."""

import os
import re
import shutil

import pytest

from cuda.cuda_harness import ON_GPU
from harness import SANITIZE
from library.backends import CFLAGS, EXAMPLES, pkg_config, prefix, run

NVCC = shutil.which("nvcc", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
needs_no_gpu = pytest.mark.skipif(ON_GPU, reason="does not use the GPU")


@pytest.fixture
def build(board, tmp_path):
    board.env["LD_LIBRARY_PATH"] = f"{prefix()}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}"

    def build(source, compiler, *flags):
        program = tmp_path / "example"
        run(compiler, EXAMPLES / source, "-o", program, *pkg_config("--cflags", "--libs"), *flags)
        return program

    return build


def output(program):
    result = program.finish()
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@needs_no_gpu
def test_priorities(board, build):
    text = output(board.start_bare(build("c/priorities.c", "cc", *CFLAGS)))
    assert re.findall(r"request (\d) .* did [01] rows", text) == ["1", "2", "3"], text
    assert text.endswith("the batch did all 200 rows\n")


@needs_no_gpu
def test_suspend(board, build):
    program = board.start_bare(build("c/suspend.c", "cc", *CFLAGS, "-lOpenCL"))
    assert output(program) == "suspended: 55\nresumed: 5050\n"


@pytest.mark.skipif(not NVCC or bool(SANITIZE), reason="needs nvcc, and a build without sanitizers")
def test_server(board, build):
    program = build("c/server.cu", NVCC, "-arch=compute_75")
    if not ON_GPU:
        pytest.skip("it builds, but running it needs a real GPU: set CEDE_TEST_GPU=1")
    server = board.start(program, priority="high")
    for limit in 1, 100, 100000:
        server.send(limit)
        assert int(server.read()) == limit * (limit + 1) // 2
    assert board.wait_for(server, "idle")["priority"] == 10
    assert output(server) == ""


def test_the_example_back_end_is_short():
    sources = (EXAMPLES / "backend").glob("worker.[ch]")
    assert 0 < sum(len(source.read_text().splitlines()) for source in sources) < 150
