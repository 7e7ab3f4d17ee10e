"""Each way of installing gives a package that finds its own library and command."""

import subprocess
import sys

import pytest

from harness import BUILD
from python_harness import ROOT, needs_plain_build, output

pytestmark = needs_plain_build

SCRIPT = """
import cede
with cede.Queue.host() as queue:
    queue.submit_callback(lambda: print(cede.sees_all_launches()))
print(*{line.split(None, 5)[5] for line in open("/proc/self/maps") if "libcede.so" in line})
"""


def check(board, home, python, command, env):
    for launcher in [], [*command, "run", "--"]:
        lines = output(board.start_bare(*launcher, python, "-c", SCRIPT, env=env))
        assert lines[0] == str(bool(launcher))
        assert lines[1].startswith(str(home))


def test_moved_prefix(board, tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    env = {"PYTHONPATH": str(prefix / "lib/cede/python")}
    check(board, prefix, sys.executable, [sys.executable, "-m", "cede"], env)


def test_pip(board, tmp_path):
    pip = [tmp_path / "venv/bin/pip", "install", "--quiet", "--retries=0"]
    for step in [sys.executable, "-m", "venv", tmp_path / "venv"], [*pip, "scikit-build-core"]:
        if (ended := subprocess.run(step, capture_output=True, text=True)).returncode:
            pytest.skip(f"cannot set up pip's build back end: {ended.stderr or ended.stdout}")
    subprocess.run([*pip, "--no-build-isolation", ROOT], check=True)
    scripts = tmp_path / "venv/bin"
    check(board, tmp_path, scripts / "python", [scripts / "cede"], {"PYTHONPATH": ""})
    assert list(tmp_path.glob("venv/lib/*/site-packages/cede/py.typed"))
