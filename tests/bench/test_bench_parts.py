import importlib.util
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/serving"


@pytest.mark.parametrize(
    "cases, path", [("figures.py", "bench"), ("continuous_batching.py", "examples/serving")]
)
def test_cases_that_import_scripts(board, cases, path):
    """Each in a process of its own, since the scripts' names would hide those of other tests."""
    flags = ["--noconftest", f"--override-ini=pythonpath={path}"]
    result = board.start_bare(sys.executable, "-m", "pytest", *flags, HERE / cases).finish()
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize(
    "script, flags, expected",
    [("server.py", ["--check"], "agree with a full forward pass"), ("train.py", [], "loss")],
)
def test_the_serving_example_runs_on_a_cpu(board, script, flags, expected):
    command = [sys.executable, EXAMPLE / script, "--device=cpu", "--size=tiny", "--seconds=0.5"]
    result = board.start_bare(*command, *flags, env={"OMP_NUM_THREADS": "1"}).finish()
    assert expected in result.stdout, result.stderr
