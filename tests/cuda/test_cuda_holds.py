"""A program's kernels stop while a more urgent program has work, and only then."""

import time

import pytest
from cuda_harness import LEVELS, Puppet, start_pair

from harness import until

each_level = pytest.mark.parametrize("level", LEVELS)
WAYS = [
    "plain",
    "configured",
    "cooperative",
    "graph",
    "library",
    "stream_0",
    "legacy",
    "per_thread",
    "twin",
]


@each_level
def test_every_way_to_launch_is_held_and_resumes(board, level):
    low, high = start_pair(board, level)
    for way in WAYS:
        print(way)
        low.ask(f"flood {way}")
        until(lambda: low.moves_within(0.01), "its kernels run")
        high.ask("block")
        low.wait_until_held()
        high.ask("rest")
        low.ask("rest")
    assert low.check_launches()[0]["level"] == level
    low.finish()
    high.finish()


@each_level
def test_a_held_program_gets_turns_and_is_freed_by_one_that_never_waits(board, level):
    low, high = start_pair(board, level)
    high.ask("block")
    low.ask("flood plain")
    low.wait_until_held()
    until(lambda: low.moves_within(0.1), "it gets a turn")
    low.wait_until_held()
    assert board.ps(high.program)[0]["state"] == "running"

    high.ask("unblock")
    low.wait_until_free()
    high.check_launches()
    high.ask("launch 20")
    high.check_launches()
    assert high.number("progress") == 22
    low.ask("rest")
    low.finish()


def test_level_3_stops_a_kernel_in_the_middle(board):
    low, high = start_pair(board, 3)
    low.ask("spin")
    low.wait_until_free()
    high.ask("block")
    low.wait_until_held()
    high.ask("rest")
    low.wait_until_free()
    low.ask("rest")
    assert low.check_launches()[0]["launches"] == 1


def test_level_3_holds_a_large_copy(board):
    low, high = start_pair(board, 3)
    low.program.send("download")
    assert low.program.read() == "preempt"
    high.ask("block")
    time.sleep(0.05)
    low.ask("go")
    board.wait_for(low.program, "held")
    time.sleep(0.2)  # far longer than the copy takes
    assert low.number("pending")
    high.ask("rest")
    until(lambda: not low.number("pending"), "the copy has run")
    assert low.check_launches()[0]["launches"] == 1


def test_level_3_holds_the_large_copy_of_a_paused_program(board):
    lone = Puppet(board, "open 0", "launch 1", "drain", level=3)
    lone.program.send("download")
    assert lone.program.read() == "preempt"
    assert board.cede("pause", lone.program.pid).returncode == 0
    lone.ask("go")
    time.sleep(0.2)
    assert lone.number("pending")
    assert board.cede("resume", lone.program.pid).returncode == 0
    until(lambda: not lone.number("pending"), "the copy has run")


def test_level_1_keeps_little_work_in_flight_even_alone(board):
    lone = Puppet(board, "open 0", level=1)

    def unfinished_after_launching():
        lone.ask("launch 500")
        return lone.number("made") - lone.number("progress")

    # The window gives way when the device stalls, as it may on a loaded machine.
    assert any(unfinished_after_launching() < 100 for _ in range(3))


def test_level_2_takes_launches_while_it_holds_them(board):
    low, high = start_pair(board, 2)
    low.ask("launch 1")  # a kernel's first launch loads it, which waits for the stream
    high.ask("block")
    low.ask("launch 1")
    board.wait_for(low.program, "held")

    def launches_return_and_none_runs():
        before = low.number("progress")
        low.ask("launch 20")
        return not low.moves_within(0.1) and low.number("progress") == before

    until(launches_return_and_none_runs, "launches wait on the device")
    high.ask("rest")
    low.ask("rest")
    low.check_launches()


@each_level
def test_every_context_is_held(board, level):
    low, high = start_pair(board, level)
    for command in "flood plain", "create 0", "flood legacy":
        low.ask(command)
    high.ask("block")
    for context in 0, 1:
        low.ask(f"use {context}")
        low.wait_until_held()
    high.ask("rest")
    for context in 0, 1:
        low.ask(f"use {context}")
        low.wait_until_free()
        low.ask("rest")
    assert len(low.check_launches()) == 1


def test_the_urgent_program_keeps_its_claim_while_the_driver_drains_it(board):
    low, high = start_pair(board, 3)
    low.ask("flood plain")
    high.ask("block")
    high.ask("drain")
    time.sleep(0.2)  # longer than a lease
    low.wait_until_held()
    high.ask("rest")
    low.ask("rest")


@each_level
def test_equals_and_lessers_hold_nobody(board, level):
    low, high = start_pair(board, level)
    low.ask("block")
    equal = Puppet(board, "open 0", "block", priority="high", level=level)
    high.ask("flood plain")
    high.wait_until_free()
    assert board.ps(equal.program)[0]["state"] == "running"
    high.ask("rest")


@each_level
@pytest.mark.parametrize("end", ["fault", "kill"])
def test_the_urgent_programs_end_lifts_the_hold(board, level, end):
    low, high = start_pair(board, level)
    low.ask("flood plain")
    high.ask("block")
    low.wait_until_held()
    if end == "kill":
        high.program.kill()
    else:
        high.ask("unblock")
        high.ask("fault")
    low.wait_until_free()
    low.ask("rest")
    low.finish()


@each_level
@pytest.mark.parametrize("last_commands", [[], ["close"]], ids=["exit", "destroy"])
def test_a_held_program_can_end(board, level, last_commands):
    high = Puppet(board, "open 0", priority="high", level=level)
    low = Puppet(board, "create 0", "launch 1", "spin", priority="low", level=level)
    high.ask("block")
    board.wait_for(low.program, "held")
    for command in ["launch 1", "unblock", *last_commands]:
        low.ask(command)
    low.finish()
    assert [row["pid"] for row in board.ps()] == [high.program.pid]
    high.ask("rest")
