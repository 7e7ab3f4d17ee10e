"""Flows from Python, on the host, PoCL and the CUDA test driver."""

import json
import re
import subprocess
import sys
import textwrap

import pytest

from cuda.cuda_harness import driver_env, needs_test_driver
from harness import BUILD
from python_harness import ENV, HERE, ROOT, needs_plain_build, output, python_with, scenarios, start

pytestmark = needs_plain_build


@pytest.mark.parametrize("name", scenarios("flow.py"))
def test_host(board, name):
    output(start(board, "flow.py", name, python=python_with("numpy")))


@pytest.mark.parametrize("hooked", [False, True], ids=["bare", "hooked"])
def test_opencl(board, hooked):
    names, python = scenarios("flow_opencl.py"), python_with("pyopencl")
    output(start(board, "flow_opencl.py", *names, python=python, hooked=hooked))


def test_cede_trace_shows_the_tasks_and_edges_of_a_flow_on_a_device(board, tmp_path):
    program = python_with("pyopencl"), HERE / "scenarios/flow_opencl.py"
    path, name = tmp_path / "trace.json", "sub_buffers_overlap_their_parent"
    result = board.cede("trace", "-o", path, "--", *program, name, env=ENV)
    assert result.returncode == 0, result.stderr
    events = json.loads(path.read_text())["traceEvents"]
    tasks = [event for event in events if event.get("cat") == "task"]
    assert [task["args"]["task"] for task in tasks] == [1, 2, 3]
    ends = [event["ts"] for event in events if event.get("cat") == "edge"]
    assert ends == [task["ts"] for task in tasks[:2]]


@needs_test_driver
def test_cuda(board):
    env = driver_env() | {"LD_LIBRARY_PATH": str(BUILD / "tests/flow/devices/driver")}
    names = scenarios("flow_cuda.py")
    output(start(board, "flow_cuda.py", *names, python=python_with("numpy"), env=env))


@needs_test_driver
def test_resident(board, tmp_path):
    folders = ":".join(str(BUILD / "tests/resident" / name) for name in ("driver", "nvrtc"))
    env = driver_env() | {"LD_LIBRARY_PATH": folders, "XDG_CACHE_HOME": str(tmp_path)}
    names = scenarios("flow_resident.py")
    output(start(board, "flow_resident.py", *names, python=python_with("numpy"), env=env))


def test_the_structures_are_those_of_the_headers(board):
    tags = {
        **{"BatchInfo": "batch_info", "Device": "flow_device", "Options": "flow_options"},
        **{"Counts": "flow_stats", "TaskArg": "task_arg", "Word": "signal"},
        **{"GroupOptions": "group_options"},
    }
    script = """if True:
        import ctypes, cede._flow_library as native
        for name, kind in vars(native).items():
            if isinstance(kind, type) and issubclass(kind, ctypes.Structure):
                for field, _ in kind._fields_:
                    print(name, ctypes.sizeof(kind), field.rstrip("_"), getattr(kind, field).offset)
    """
    lines = output(board.start_bare(sys.executable, "-c", script, env=ENV))
    assert len(lines) > 70
    source = "#include <cede/resident.h>\n"
    for name, size, field, offset in map(str.split, lines):
        kind = f"struct cede_{tags.get(name, name.lower())}"
        source += f'_Static_assert(sizeof({kind}) == {size}, "{name}");\n'
        source += f'_Static_assert(offsetof({kind}, {field}) == {offset}, "{field}");\n'
    command = ["cc", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_exit_runs_what_is_left(board):
    result = start(board, "flow.py", "_leave_work", python=python_with("numpy")).finish()
    assert (result.returncode, result.stdout) == (0, "ran\n"), result.stderr
    assert "task 2 (<lambda>): ZeroDivisionError" in result.stderr


def test_exit_after_ctrl_c_drops_what_is_left(board):
    result = start(board, "flow.py", "_leave_work_at_ctrl_c", python=python_with("numpy")).finish()
    assert result.stdout == "" and result.stderr.endswith("KeyboardInterrupt\n"), result.stderr


def test_the_version_is_that_of_the_command(board):
    script = "import cede; print('cede', cede.__version__)"
    lines = output(board.start_bare(sys.executable, "-c", script, env=ENV))
    assert lines == board.cede("--version").stdout.splitlines()


def test_the_manual(board):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/flows-python.md").read_text(), re.S)
    script = "\n".join(map(textwrap.dedent, blocks[:4]))
    lines = output(board.start_bare(python_with("numpy"), "-c", script, env=ENV))
    assert lines == ["True", "[0. 1. 4. 9.]", "2", "1.41421356"]
