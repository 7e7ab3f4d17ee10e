"""Who runs when more than two programs want the device."""

import pytest

from harness import until
from opencl import actors


@pytest.mark.parametrize("priorities", [("high", "normal", "low"), (1, -1, -2)], ids=str)
def test_three_priorities_run_from_the_top(board, priorities):
    waiting = [actors.start(board, "flood", priority=priority) for priority in priorities]
    while waiting:
        first, *waiting = waiting
        for actor in waiting:
            actors.wait_until_stalled(actor)
        actors.wait_until_flowing(first)
        actors.ask(first, "drain")


def test_nobody_starves(board):
    actors.start_urgent(board)
    floods = [actors.start(board, "flood", priority=p) for p in ("normal", "low", "low")]
    for actor in floods:
        actors.wait_until_stalled(actor)
    stalled_at = {actor: actors.progress(actor) for actor in floods}
    until(
        lambda: all(actors.progress(actor) > count for actor, count in stalled_at.items()),
        "every flood has had a turn",
    )
    actors.wait_until_stalled(floods[0])


def test_equals_take_turns_only_beside_a_higher_priority(board):
    equals = [actors.start(board, "flood") for _ in range(2)]
    for actor in equals:
        actors.wait_until_flowing(actor)
    for _ in range(20):
        assert "held" not in [row["state"] for row in board.ps()]

    board.wait_for(actors.start(board, "work 1", priority="high"), "idle")
    for turn in ["running", "held"], ["held", "running"]:
        wanted = {(actor.pid, state) for actor, state in zip(equals, turn, strict=True)}
        until(
            lambda wanted=wanted: wanted <= {(row["pid"], row["state"]) for row in board.ps()},
            f"the equals are {turn}",
        )


def test_programs_on_another_board_are_not_held(board, tmp_path):
    actors.start_urgent(board)
    low = board.start(actors.ACTOR, priority="low", env={"CEDE_DIR": str(tmp_path / "other")})
    actors.ask(low, "flood")
    actors.wait_until_flowing(low)
    assert board.ps(low) == []
