"""examples/operate/follow-focus.sh. The test plays the window manager."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import CEDE, PATIENCE_S, until
from operate import workers

SCRIPT = Path(__file__).parents[2] / "examples/operate/follow-focus.sh"
TOOLS = "Xvfb", "xprop", "xmessage", "xwininfo", "jq"


@pytest.fixture
def display(board):
    if not all(map(shutil.which, TOOLS)):
        pytest.skip(f"needs {', '.join(TOOLS)}")
    server = board.start_bare("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset")
    board.env["DISPLAY"] = f":{server.read()}"
    yield
    server.terminate()
    server.wait(PATIENCE_S)


def set_property(board, window, name, form, value):
    words = ["xprop", *window, "-f", name, form, "-set", name, str(value)]
    subprocess.run(words, env=board.env, check=True)


def open_window(board, pid):
    board.start_bare("xmessage", "-title", f"of-{pid}", "hello")

    def find():
        result = board.start_bare("xwininfo", "-name", f"of-{pid}").finish()
        return re.search(r"Window id: (0x\w+)", result.stdout)

    window = until(find, "the window opens")[1]
    set_property(board, ["-id", window], "_NET_WM_PID", "32c", pid)
    return window


def test_the_focus_raises_a_job_and_leaves_it_as_it_was(board, display):
    def focus(window):
        set_property(board, ["-root"], "_NET_ACTIVE_WINDOW", "32x", window)

    def expect(*priorities):
        until(
            lambda: tuple(workers.row(board, job)["priority"] for job in jobs) == priorities,
            f"the priorities are {priorities}",
        )

    jobs = [workers.start(board, priority=priority) for priority in (-4, 2)]
    first, second, stranger = (open_window(board, p) for p in [*(j.pid for j in jobs), os.getpid()])
    focus(first)
    env = {"PATH": f"{CEDE.parent}:{os.environ['PATH']}"}
    script = board.start_bare(SCRIPT, "7", env=env)
    expect(7, 2)
    for window, priorities in (second, (-4, 7)), (stranger, (-4, 2)), (first, (7, 2)):
        focus(window)
        expect(*priorities)
    script.terminate()
    assert script.finish().returncode == 0
    expect(-4, 2)
