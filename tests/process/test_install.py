"""An installed prefix works wherever it is moved to."""

import subprocess
from pathlib import Path

import pytest

from harness import BUILD, foreign
from opencl import actors


@pytest.mark.parametrize("name", ["moved", "moved to here"])
def test_moved_prefix_schedules(board, tmp_path, name):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / name)
    link = tmp_path / "cede"
    link.symlink_to(prefix / "bin/cede")

    urgent = actors.start_urgent(board)
    lows = []
    for route in "layer", "preload":
        unset = [f"--unset={variable}" for variable in actors.ROUTES[route]]
        low = board.start_bare(
            link, "run", "--priority=low", "--", "env", *unset, actors.ACTOR, env=foreign()
        )
        actors.ask(low, "flood")
        board.wait_for(low, "held")
        assert f"{prefix}/lib" in Path(f"/proc/{low.pid}/maps").read_text()
        lows.append(low)
    actors.expect_clean_exit(urgent)
    for low in lows:
        actors.ask(low, "drain")
        actors.expect_clean_exit(low)
