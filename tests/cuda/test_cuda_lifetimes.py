"""Work counts until it has run, whatever becomes of its stream, its thread or other contexts."""

import time

import pytest
from cuda_harness import DIRECTORY, LEVELS, Puppet, driver_env, needs_test_driver

pytestmark = pytest.mark.parametrize("level", LEVELS)


@pytest.mark.parametrize(
    "commands",
    [
        ["block", "release_reference"],
        ["block", "replace_stream"],
        pytest.param(["abandon_capture", "block"], marks=needs_test_driver),
    ],
    ids="-".join,
)
def test_unfinished_work_stays_busy(board, level, commands):
    puppet = Puppet(board, "open 0", *commands, level=level)
    time.sleep(0.2)  # several polls
    board.wait_for(puppet.program, "running")
    puppet.ask("rest")
    puppet.check_launches()


@needs_test_driver
@pytest.mark.parametrize("command", ["churn_contexts", "cancel"])
def test_scheduling_survives(board, level, command):
    puppet = Puppet(board, "open 0", "launch 1", "rest", level=level)
    puppet.check_launches()
    for each in command, "launch 1", "rest":
        puppet.ask(each)
    assert puppet.check_launches()[0]["level"] == level
    puppet.finish()


@needs_test_driver
def test_a_stub_in_front_of_the_driver_hides_no_launch(board, level):
    env = driver_env()
    env["LD_PRELOAD"] += f":{DIRECTORY}/libcuda-stub.so"
    puppet = Puppet(board, "open 0", "proc_address", "dlsym_on_handle", env=env, level=level)
    assert puppet.check_launches()[0]["launches"] > 0
