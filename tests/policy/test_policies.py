"""Each policy in real programs, switched while they run."""

import os
import shutil
from pathlib import Path

import pytest

from cuda.cuda_harness import Puppet, driver_env, needs_test_driver
from harness import BUILD, until
from library.backends import BUILT, expect_held, start, tell
from process.system import BYSTANDER

POLICIES = [path.stem for path in (Path(__file__).parents[2] / "src/policy/builtin").glob("*.c")]
PLUGIN = BUILD / "tests/policy/libshortest-first.so"


def switch(board, *words):
    result = board.cede("policy", *words)
    assert result.returncode == 0, result.stderr


def busy(board, device=0, **flags):
    flags = {"level": 2} | flags
    return Puppet(board, f"open {device}", "block", env=driver_env(devices=2), **flags).program


def expect(board, **programs):
    """Waits until they are all in the states that name them, at once."""

    def states():
        found = {row["pid"]: row["state"] for row in board.ps()}
        return [found.get(program.pid) for program in programs.values()]

    wanted = [name.rstrip("_") for name in programs]
    until(lambda: states() == wanted, f"their states are {wanted}")


def test_switching_reorders_the_same_programs(board):
    first = busy(board, priority="low", deadline="1h")
    second = busy(board, priority="high")
    third = busy(board, deadline="1ms")
    expect(board, held=first, running=second, held_=third)
    switch(board, "oldest")
    expect(board, running=first, held=second, held_=third)
    switch(board, "deadline")
    expect(board, held=first, held_=second, running=third)
    switch(board, "deadline", "--at-once=2")
    expect(board, running=first, held=second, running_=third)
    switch(board, "priority")
    expect(board, held=first, running=second, held_=third)


def test_nice_follows_renice(board):
    switch(board, "nice")
    first, second = busy(board, priority="high"), busy(board)
    for program, niceness, other in (first, 10, second), (second, 19, first):
        os.setpriority(os.PRIO_PROCESS, program.pid, niceness)
        expect(board, held=program, running=other)


@needs_test_driver
def test_global_reaches_across_devices(board):
    low, high = busy(board, 0, priority="low"), busy(board, 1, priority="high")
    expect(board, running=low, running_=high)
    switch(board, "global")
    expect(board, held=low, running=high)


def test_requests_bring_their_own_deadlines(board):
    switch(board, "deadline")
    first, second = (start(board, "host", "hooked", [BUILT / "puppet"]) for _ in range(2))
    tell(first, "due-in-an-hour")
    expect_held(board, second)
    tell(second, "due-in-a-minute")
    expect_held(board, first)
    tell(second, "done")
    expect_held(board, second)
    tell(first, "done")
    tell(second, "become-free")


def test_a_plugin_brings_a_policy(board):
    switch(board, "--custom", "shortest")
    old = busy(board, plugin=PLUGIN, priority="high")
    until(lambda: board.ps(old)[0]["device_time_ns"] > 500e6, "it has had a long spell")
    new = busy(board, plugin=PLUGIN, priority="low")
    expect(board, held=old, running=new)


def test_plugins_add_up(board, tmp_path):
    other = shutil.copy(PLUGIN, tmp_path)
    result = board.cede("run", "--plugin", PLUGIN, "--plugin", other, "--", BYSTANDER)
    assert "there is a policy of that name already" in result.stderr


def test_a_program_without_the_boards_policy_says_so_and_runs(board):
    switch(board, "--custom", "shortest")
    result = Puppet(board, "open 0", "launch 5", "rest", level=2).program.finish()
    assert result.returncode == 0
    assert result.stderr.count("\n") == 1 and "shortest" in result.stderr


@needs_test_driver
@pytest.mark.parametrize("policy", sorted(POLICIES))
def test_jobs_whose_ranks_wait_for_each_other_both_finish(board, policy):
    switch(board, policy)
    env = driver_env(devices=2)
    expected = Puppet(board, env=env).ask("ranks 0")
    flags = {"level": 2, "deadline": "none" if policy == "priority" else "20ms"}
    jobs = [Puppet(board, "made", env=env, share=each, **flags) for each in (3, 1)]
    for late_rank, job in enumerate(jobs):
        job.program.send(f"ranks {late_rank}")
    for job in jobs:
        assert job.answer() == expected
        job.finish()
