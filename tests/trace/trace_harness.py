"""Runs the traced programs (script.h): on PoCL, and on the test driver or a real card."""

import csv
import json

import pytest

from cuda.cuda_harness import ON_GPU, driver_env
from harness import BUILD, CEDE

BUILT = BUILD / "tests/trace"
KERNEL = {"opencl": "add", "cuda": "step"}  # what the step `add` launches

both_apis = pytest.mark.parametrize("api", ["cuda"] if ON_GPU else ["opencl", "cuda"])
needs_opencl = pytest.mark.skipif(ON_GPU, reason="needs PoCL")


def program(api, steps):
    return [BUILT / f"traced-{api}", *steps.split()]


def env_for(api, **settings):
    return driver_env(**settings) if api == "cuda" else {}


def start_trace(board, api, steps, *flags, name="trace.csv", **settings):
    """Returns the running `cede trace` and the file that it will write."""
    path = board.directory.parent / name
    words = ["trace", "-o", path, *flags, "--", *program(api, steps)]
    return board.start_bare(CEDE, *words, env=env_for(api, **settings)), path


def load(path):
    """A CSV's rows, or a JSON file's events."""
    with path.open(newline="") as file:
        if path.suffix == ".json":
            return json.load(file)["traceEvents"]
        rows = list(csv.DictReader(file, strict=True))
    assert all(None not in row and None not in row.values() for row in rows)
    return rows


def trace(board, api, steps, *flags, status=0, **how):
    """Returns the trace and how the command ended."""
    running, path = start_trace(board, api, steps, *flags, **how)
    result = running.finish()
    assert result.returncode == status, result.stderr
    assert not list(path.parent.glob(".cede-*"))
    return load(path), result


def of_kind(rows, kind):
    return [row for row in rows if row.get("kind", row.get("cat")) == kind]
