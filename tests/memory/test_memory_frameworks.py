"""Frameworks size themselves to a cap, and meet it as a full device."""

from pathlib import Path

import pytest

from cuda.cuda_harness import needs_gpu
from python.python_harness import needs_plain_build, output, python_with

pytestmark = needs_plain_build


def run(board, package, **env):
    script = Path(__file__).with_name("frameworks.py")
    output(board.start(python_with(package), script, package, memory="2G", env=env))


@needs_gpu
@pytest.mark.parametrize("allocator", ["", "expandable_segments:True", "backend:cudaMallocAsync"])
def test_torch(board, allocator):
    run(board, "torch", PYTORCH_CUDA_ALLOC_CONF=allocator)


@needs_gpu
def test_jax(board):
    run(board, "jax")


def test_pyopencl(board):
    run(board, "pyopencl", POCL_MEMORY_LIMIT="4")
