"""The controls that level 3 sends, as the test driver's kernel module logs them."""

import pytest
from cuda_harness import Puppet, driver_env, needs_test_driver

from harness import until

pytestmark = needs_test_driver
DEFAULT_US = 2048


class Logged(Puppet):
    def __init__(self, board, name, **flags):
        self.log = board.directory.parent / f"{name}.log"
        self.log.touch()
        env = driver_env(log=self.log)
        super().__init__(board, "open 0", "launch 1", "rest", env=env, name=name, **flags)

    def controls(self):
        return self.log.read_text().splitlines()

    def slice_us(self):
        slices = [int(line.split()[1]) for line in self.controls() if line.startswith("slice")]
        return slices[-1] if slices else DEFAULT_US

    def wait_for_slice(self, kind):
        def kind_now():
            slice_us = self.slice_us()
            return (
                "short" if slice_us < DEFAULT_US else "long" if slice_us > DEFAULT_US else "default"
            )

        until(lambda: kind_now() == kind, f"{self.log.stem} has a {kind} timeslice")


def test_a_lone_program_keeps_the_drivers_defaults(board):
    lone = Logged(board, "lone", priority="low")
    lone.ask("flood plain")
    lone.wait_until_free()
    lone.ask("rest")
    assert lone.check_launches()[0]["level"] == 3
    assert set(lone.controls()) <= {f"slice {DEFAULT_US}", "disable 0"}


@pytest.mark.parametrize("leaver", ["low", "high"])
def test_slices_follow_the_set_of_programs(board, leaver):
    programs = {name: Logged(board, name, priority=name) for name in ("low", "high")}
    programs["low"].wait_for_slice("short")
    programs["high"].wait_for_slice("long")
    programs.pop(leaver).finish()
    (stayer,) = programs.values()
    stayer.wait_for_slice("default")


def test_only_a_sole_top_program_has_a_long_slice(board):
    low = Logged(board, "low", priority="low")
    first = Logged(board, "first", priority="high")
    first.wait_for_slice("long")
    second = Logged(board, "second", priority="high")
    first.wait_for_slice("default")
    low.wait_for_slice("short")
    second.finish()
    first.wait_for_slice("long")


def test_a_context_made_later_gets_the_slice_too(board):
    low = Logged(board, "low", priority="low")
    Logged(board, "high", priority="high")
    low.wait_for_slice("short")
    low.ask("close")
    low.log.write_text("")
    low.ask("open 0")
    low.ask("launch 1")
    low.wait_for_slice("short")


def test_an_idle_program_is_not_disabled(board):
    idle = Logged(board, "idle", priority="low")
    idle.check_launches()
    busy = Logged(board, "busy", priority="low")
    busy.ask("spin")
    Logged(board, "high", priority="high").ask("block")
    busy.wait_until_held()
    assert "disable 1" in busy.controls()
    assert "disable 1" not in idle.controls()


@pytest.mark.parametrize("level", [1, 2])
def test_lower_levels_send_no_control(board, level):
    low = Logged(board, "low", priority="low", level=level)
    high = Logged(board, "high", priority="high", level=level)
    low.ask("flood plain")
    high.ask("block")
    low.wait_until_held()
    assert low.controls() == high.controls() == []
