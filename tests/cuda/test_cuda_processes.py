"""CUDA programs that are stopped, killed, forked or replaced while one holds the other."""

import select
import signal

import pytest
from cuda_harness import LEVELS, ON_GPU, Puppet, start_pair

from harness import PATIENCE_S

pytestmark = pytest.mark.parametrize("level", LEVELS)


@pytest.fixture
def pair(board, level):
    """A flood, whose results must be right in the end, and the busy program that holds it."""
    low, high = start_pair(board, level)
    low.ask("flood plain")
    high.ask("block")
    low.wait_until_held()
    yield low, high
    low.ask("rest")
    low.finish()


def test_urgent_program_is_stopped_and_then_killed_while_its_child_lives(board, pair):
    low, high = pair
    high.program.send_signal(signal.SIGSTOP)
    low.wait_until_free()
    high.program.send_signal(signal.SIGCONT)
    low.wait_until_held()
    high.ask("fork_and_stay")
    high.program.kill()
    low.wait_until_free()
    assert [row["pid"] for row in board.ps()] == [low.program.pid]


def test_children_exit_and_then_the_urgent_program_execs(board, pair):
    low, high = pair
    for parent in pair:
        parent.ask("fork_and_exit")
    low.wait_until_held()
    for command in "unblock", "exec", "open 0", "launch 2":
        high.ask(command)
    assert len(high.check_launches()) == 1
    low.wait_until_free()


def test_exec_beside_a_living_child_goes_as_it_does_bare(board, level):
    """NVIDIA's libcuda cannot start again there: the child keeps a socket named after the PID."""

    def start_again(**flags):
        puppet = Puppet(board, "open 0", "launch 2", "fork_and_stay", "exec", **flags)
        program = puppet.program
        program.send("open 0")
        ready = select.select([program.stdout, program.stderr], [], [], PATIENCE_S)[0]
        return puppet, ready[0].readline()

    _, expected = start_again()
    puppet, line = start_again(level=level)
    assert line == expected
    if not ON_GPU:
        puppet.ask("launch 2")
        assert len(puppet.check_launches()) == 1
