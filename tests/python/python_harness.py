"""Runs scenarios, each in an interpreter of its own that has the build's package on its path."""

import ast
import functools
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, SANITIZE

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
EXAMPLES = ROOT / "examples/python"
ENV = {"PYTHONPATH": str(BUILD / "python"), "PYOPENCL_NO_CACHE": "1"}

needs_plain_build = pytest.mark.skipif(
    bool(SANITIZE), reason="Python cannot load a sanitized library"
)


@functools.cache
def python_with(package):
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({package!r}))"
    for python in sys.executable, "/usr/bin/python3":
        if Path(python).exists() and subprocess.run([python, "-c", probe]).returncode == 0:
            return python
    pytest.skip(f"no Python here has {package}")


def scenarios(file):
    """The names of a scenario file's public functions."""
    body = ast.parse((HERE / "scenarios" / file).read_text()).body
    return [node.name for node in body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]


def start(board, file, *names, python=sys.executable, hooked=False, env=None):
    begin = board.start if hooked else board.start_bare
    return begin(python, HERE / "scenarios" / file, *names, env=ENV | (env or {}))


def output(program):
    """The lines of a program that must succeed."""
    result = program.finish()
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stdout.splitlines()
