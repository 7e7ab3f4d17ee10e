"""Programs with no use for a device run untouched, on old and new systems."""

import pytest

from harness import HOOK, SANITIZE, expect_only_glibc_2_28, foreign
from opencl import actors
from process.system import BYSTANDER, count, files

SCRIPT = 'read line; echo "$line"; cat; (echo out); echo err >&2; ls /nowhere; exit 7'
plain_only = pytest.mark.skipif(bool(SANITIZE), reason="needs the hook as it is released")


def observe(board, program):
    program.send("hello")
    assert program.read() == "hello"
    assert files(board) == set()
    threads = count(program, "task")
    result = program.finish()
    return threads, result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [
        pytest.param(["sh", "-c", SCRIPT], 7, id="shell"),
        pytest.param([BYSTANDER], 3, id="c"),
        pytest.param([f"{BYSTANDER}-asan"], 3, id="asan", marks=plain_only),
    ],
)
def test_runs_as_bare_with_no_thread_or_slot(board, command, status):
    env = foreign() if command[0] == "sh" else {}
    bare = observe(board, board.start_bare(*command))
    assert bare[1] == status
    assert observe(board, board.start(*command, env=env)) == bare


def test_no_descriptor_is_left_open(board):
    both = board.start_bare(BYSTANDER), board.start(BYSTANDER)
    for program in both:
        program.send("started")
        program.read()
    assert count(both[0], "fd") == count(both[1], "fd")


def test_no_driver_installed(board, tmp_path):
    env = {"OCL_ICD_VENDORS": str(tmp_path)}
    bare = board.start_bare(actors.ACTOR, env=env).finish()
    assert "GetPlatformIDs (status -1001)" in bare.stderr
    result = board.start(actors.ACTOR, env=env).finish()
    assert (result.returncode, result.stderr) == (bare.returncode, bare.stderr)


def test_no_slot_before_the_first_enqueue(board):
    actor = actors.start(board, "launches")
    assert board.ps() == []
    actors.ask(actor, "work 1")
    board.wait_for(actor, "idle")


@plain_only
def test_hook_loads_with_glibc_2_28():
    expect_only_glibc_2_28(HOOK)
