"""Runs the captured programs: on PoCL, and on the test driver or a real card."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from cuda.cuda_harness import ON_GPU, driver_env
from harness import BUILD, CEDE, PATIENCE_S

HERE = Path(__file__).parent
BUILT = BUILD / "tests/capture"
STORED = HERE / "version-1"
SOURCE, PTX = HERE / "kernels.cl", HERE / "gather.ptx"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

needs_opencl = pytest.mark.skipif(ON_GPU, reason="needs PoCL")
needs_toolkit = pytest.mark.skipif(
    not (TOOLKIT / "bin/nvcc").exists(), reason="needs the CUDA toolkit"
)


def program(api, steps):
    return [BUILT / f"captured-{api}", "open", *steps.split()]


def env_for(api, **more):
    own = {"CODE": SOURCE, "OPTIONS": "-DSHIFT=0.5f"} if api == "opencl" else {"CODE": PTX}
    return driver_env() | {name: str(value) for name, value in (own | more).items()}


def capture(board, api, steps, *flags, status=0, **env):
    """Returns the directory of the captures, and how the command ended."""
    directory = board.directory.parent / "captures"
    words = ["capture", "-o", directory, *flags, "--", *program(api, steps)]
    result = board.cede(*words, env=env_for(api, **env))
    assert result.returncode == status, result.stderr
    return directory, result


def only_file(directory):
    (path,) = directory.iterdir()
    return path


def replay(board, *words, status=0, env=None):
    result = board.cede("replay", *words, env=driver_env() | (env or {}))
    assert result.returncode == status, result.stdout + result.stderr
    return result


def reports(board, *words, **how):
    return json.loads(replay(board, "--json", *words, **how).stdout)


def expect_identical(board, path, count=1, *flags):
    found = reports(board, path, "--repeat=2", *flags)
    assert [(each["result"], each["runs"]) for each in found] == [("identical", 2)] * count
    return found


def refusal(board, *words):
    """The last line of a replay that fails."""
    result = replay(board, *words, status=2)
    assert "crashed" not in result.stderr and "Sanitizer" not in result.stderr
    return result.stderr.splitlines()[-1]


def edited(original, directory, old, new):
    text = original.read_text()
    assert old in text
    path = directory / f"edited{original.suffix}"
    path.write_text(text.replace(old, new))
    return path


def nvcc(source, output, *flags):
    command = [TOOLKIT / "bin/nvcc", "-arch=sm_90", *flags, source, "-o", output]
    subprocess.run(command, check=True, timeout=PATIENCE_S)
    return output


def start_capture(board, api, steps, *flags, wrapper=()):
    directory = board.directory.parent / "captures"
    words = [*wrapper, CEDE, "capture", "-o", directory, *flags, "--", *program(api, steps)]
    return directory, board.start_bare(*words, env=env_for(api))
