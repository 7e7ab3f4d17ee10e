"""Drives worker.c, and the commands that act on it."""

import json
import os
import signal
import time
from pathlib import Path

from harness import BUILD, foreign, until
from process.system import only_line

WORKER = BUILD / "tests/operate/operate-worker"
TURN_S = 0.05  # how long a starved program gets to run
ODD_NAME = 'a "b" \\c\nd\x1b[2J模'


def ask(worker, word):
    worker.send(word)
    return int(worker.read())


def start(board, *words, **flags):
    """Returns a worker that has obeyed words, or else has run one block."""
    worker = board.start(WORKER, **flags)
    for word in words or ["once"]:
        ask(worker, word)
    until(lambda: board.ps(worker), "the worker is on the board")
    return worker


def start_script(board, script, **flags):
    """Runs a shell script as one job, with the worker's path as $0."""
    return board.start("sh", "-c", script, WORKER, env=foreign(), **flags)


def moves(worker):
    """Whether worker advances, for each of several spans that together outlast a turn."""
    before = ask(worker, "progress")
    for _ in range(4):
        time.sleep(TURN_S)
        after = ask(worker, "progress")
        yield after > before
        before = after


def wait_until_stalled(worker):
    until(lambda: not any(moves(worker)), f"{worker.args} stalls")


def wait_until_flowing(worker):
    until(lambda: all(moves(worker)), f"{worker.args} flows")


def stop(program):
    os.kill(program.pid, signal.SIGSTOP)
    tasks = Path(f"/proc/{program.pid}/task")
    until(
        lambda: all(") T " in (task / "stat").read_text() for task in tasks.iterdir()),
        "all its threads have stopped",
    )


def row(board, program):
    (only,) = until(lambda: board.ps(program), f"{program.args} is listed")
    return only


def terms(board):
    """Everything on the board that an order can change."""
    fields = "priority", "share", "limit_percent", "reserve_percent", "deadline_ns", "paused"
    rows = {row["pid"]: [row[field] for field in fields] for row in board.ps()}
    policy = json.loads(succeed(board, "policy", "--json"))
    return rows, policy["policy"], policy["at_once"]


def succeed(board, *words, env=None):
    result = board.cede(*words, env=env)
    assert (result.returncode, result.stderr) == (0, ""), result
    return result.stdout


def refuse(board, status, *words):
    """Returns the one line with which a command fails, having changed nothing."""
    before = terms(board)
    result = board.cede(*words)
    assert (result.returncode, result.stdout) == (status, ""), result
    assert terms(board) == before
    return only_line(result.stderr)
